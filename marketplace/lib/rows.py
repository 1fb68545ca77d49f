"""Look-ups by equality, and writes of one row, whose SQL is built once and goes straight to the driver.

Building a query costs the ORM several times what running it costs the database, and a call makes twenty of these.
"""

from collections.abc import Iterable
from functools import cache
from typing import Any, TypeVar

from django.db import DEFAULT_DB_ALIAS, connection, connections, models
from django.db.models.base import ModelState
from django.db.models.sql import Query

M = TypeVar("M", bound=models.Model)


def _mark() -> str:
    return "?" if connection.vendor == "sqlite" else "%s"


def _fields(model: type[models.Model], names: Iterable[str]) -> list[Any]:
    return [model._meta.pk if name == "pk" else model._meta.get_field(name) for name in names]


def _equal(fields: Iterable[Any], separator: str) -> str:
    return separator.join(f'"{each.column}" = {_mark()}' for each in fields)


def _columns(model: type[models.Model]) -> str:
    return ", ".join(f'"{each.column}"' for each in model._meta.concrete_fields)


@cache
def _attributes(model: type[models.Model]) -> list[str]:
    return [each.attname for each in model._meta.concrete_fields]


@cache
def _select(model: type[models.Model], names: tuple[str, ...], lock: bool) -> tuple[str, list[Any], Any]:
    meta, fields = model._meta, _fields(model, names)
    locking = connection.ops.for_update_sql(no_key=True) if lock and connection.features.has_select_for_update else ""
    selected = [each.get_col(meta.db_table) for each in meta.concrete_fields]
    converters = Query(model).get_compiler(connection=connection).get_converters(selected)
    sql = f'SELECT {_columns(model)} FROM "{meta.db_table}" WHERE {_equal(fields, " AND ")} {locking}'
    return sql, fields, converters


@cache
def _insert(model: type[models.Model]) -> str:
    marks = ", ".join([_mark()] * len(model._meta.concrete_fields))
    return f'INSERT INTO "{model._meta.db_table}" ({_columns(model)}) VALUES ({marks})'


@cache
def _update(model: type[models.Model], names: tuple[str, ...]) -> tuple[str, list[Any]]:
    fields = _fields(model, (*names, "pk"))
    return f'UPDATE "{model._meta.db_table}" SET {_equal(fields[:-1], ", ")} WHERE {_equal(fields[-1:], "")}', fields


def _execute(db: Any, sql: str, fields: Iterable[Any], values: Iterable[Any]) -> list[Any]:
    """Keeps what matters of Django's cursor: its check of the transaction, its errors and its log."""
    db.validate_no_broken_transaction()
    if db.connection is None:
        db.ensure_connection()
    if db.queries_logged:
        db.queries_log.append({"sql": sql, "time": "0"})
    given = [None if v is None else field.get_db_prep_value(v, db) for field, v in zip(fields, values, strict=True)]
    with db.wrap_database_errors:
        cursor = db.connection.execute(sql, given)
        return cursor.fetchall() if sql.startswith("SELECT") else []


def _restored(model: type[M], values: list[Any]) -> M:
    """Made as unpickling does, which spares a descriptor for each column and two signals that nothing hears."""
    row = model.__new__(model)
    row.__dict__.update(zip(_attributes(model), values, strict=True), _state=ModelState())
    row._state.adding, row._state.db = False, DEFAULT_DB_ALIAS
    return row


def every(model: type[M], *, lock: bool = False, **equal: Any) -> list[M]:
    """`model.objects.filter(**equal)`, in no order. A foreign key is given by its id."""
    db = connections[DEFAULT_DB_ALIAS]
    sql, fields, converters = _select(model, tuple(equal), lock)
    found = [list(row) for row in _execute(db, sql, fields, equal.values())]
    for row in found:
        for index, (conversions, column) in converters.items():
            for convert in conversions:
                row[index] = convert(row[index], column, db)
    return [_restored(model, row) for row in found]


def first(model: type[M], *, lock: bool = False, **equal: Any) -> M | None:
    return next(iter(every(model, lock=lock, **equal)), None)


def one(model: type[M], *, lock: bool = False, **equal: Any) -> M:
    [row] = every(model, lock=lock, **equal)
    return row


def insert(row: M) -> M:
    """For a row that has its key already."""
    values = [row.__dict__[name] for name in _attributes(type(row))]
    _execute(connections[DEFAULT_DB_ALIAS], _insert(type(row)), row._meta.concrete_fields, values)
    row._state.adding, row._state.db = False, DEFAULT_DB_ALIAS
    return row


def update(model: type[models.Model], pk: Any, **values: Any) -> None:
    _execute(connections[DEFAULT_DB_ALIAS], *_update(model, tuple(values)), (*values.values(), pk))
