"""How queries are compiled. A write that stands alone gets a transaction, so that it too waits for the write lock."""

from typing import Any

from django.db import transaction
from django.db.models.fields.tuple_lookups import TupleIn
from django.db.models.lookups import In
from django.db.models.sql import compiler
from django.db.models.sql.compiler import SQLAggregateCompiler, SQLCompiler

__all__ = ["SQLAggregateCompiler", "SQLCompiler", "SQLDeleteCompiler", "SQLInsertCompiler", "SQLUpdateCompiler"]


def _as_plain_in(lookup: TupleIn, compiler: SQLCompiler, connection: Any) -> Any:
    """Django prefetches a foreign key with a chain of ORs, which SQLite refuses beyond 1,000 rows."""
    if len(lookup.lhs) == 1 and lookup.rhs_is_direct_value():
        [column] = lookup.lhs
        return compiler.compile(In(column, [value for [value] in lookup.rhs]))
    return lookup.as_sql(compiler, connection)


TupleIn.as_sqlite = _as_plain_in  # type: ignore[attr-defined]


class _InTransaction(SQLCompiler):
    def execute_sql(self, *args: Any, **kwargs: Any) -> Any:
        if self.connection.in_atomic_block:
            return super().execute_sql(*args, **kwargs)
        with transaction.atomic(self.using):
            return super().execute_sql(*args, **kwargs)


class SQLInsertCompiler(_InTransaction, compiler.SQLInsertCompiler):
    pass


class SQLUpdateCompiler(_InTransaction, compiler.SQLUpdateCompiler):
    pass


class SQLDeleteCompiler(_InTransaction, compiler.SQLDeleteCompiler):
    pass
