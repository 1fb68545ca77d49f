"""Look-ups by equality whose SQL is built once.

Building a query costs the ORM several times what running it costs the database, and a call makes a dozen of these.
"""

from functools import cache
from typing import Any, TypeVar

from django.db import connection, models
from django.db.models.sql import Query

M = TypeVar("M", bound=models.Model)


@cache
def _prepared(model: type[models.Model], names: tuple[str, ...], lock: bool) -> tuple[str, list[Any], Any]:
    meta, quote = model._meta, connection.ops.quote_name
    fields: list[Any] = [meta.pk if name == "pk" else meta.get_field(name) for name in names]
    columns = ", ".join(quote(str(each.column)) for each in meta.concrete_fields)
    conditions = " AND ".join(f"{quote(each.column)} = %s" for each in fields)
    locking = connection.ops.for_update_sql(no_key=True) if lock and connection.features.has_select_for_update else ""
    selected = [each.get_col(meta.db_table) for each in meta.concrete_fields]
    converters = Query(model).get_compiler(connection=connection).get_converters(selected)
    return f"SELECT {columns} FROM {quote(meta.db_table)} WHERE {conditions} {locking}", fields, converters


def every(model: type[M], *, lock: bool = False, **equal: Any) -> list[M]:
    """`model.objects.filter(**equal)`, in no order. A foreign key is given by its id."""
    sql, fields, converters = _prepared(model, tuple(equal), lock)
    with connection.cursor() as cursor:
        cursor.execute(sql, [f.get_db_prep_value(v, cursor.db) for f, v in zip(fields, equal.values(), strict=True)])
        found = [list(row) for row in cursor.fetchall()]
    for row in found:
        for index, (conversions, column) in converters.items():
            for convert in conversions:
                row[index] = convert(row[index], column, cursor.db)
    return [model.from_db(cursor.db.alias, (), row) for row in found]


def first(model: type[M], *, lock: bool = False, **equal: Any) -> M | None:
    return next(iter(every(model, lock=lock, **equal)), None)


def one(model: type[M], *, lock: bool = False, **equal: Any) -> M:
    [row] = every(model, lock=lock, **equal)
    return row
