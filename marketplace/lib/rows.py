"""Look-ups by equality, and writes of one row, whose SQL is built once and goes straight to the driver.

Building a query costs the ORM several times what running it costs the database, and a call makes twenty of these.
With the ORM in their place, an A2A call took 2.4 times the CPU, measured side by side on SQLite.
"""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, TypeVar

from django.db import DEFAULT_DB_ALIAS, connection, connections, models
from django.db.models.base import ModelState
from django.db.models.sql import Query

from marketplace.lib.fields import JSONText
from marketplace.lib.recall import recall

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
def _select(model: type[models.Model], names: tuple[str, ...], lock: bool) -> tuple[str, list[Any], Any, Any]:
    meta, fields = model._meta, _fields(model, names)
    locking = connection.ops.for_update_sql(no_key=True) if lock and connection.features.has_select_for_update else ""
    selected = [each.get_col(meta.db_table) for each in meta.concrete_fields]
    converters = Query(model).get_compiler(connection=connection).get_converters(selected)
    sql = f'SELECT {_columns(model)} FROM "{meta.db_table}" WHERE {_equal(fields, " AND ")} {locking}'
    # Each reader gets JSON of its own, since it may change it.
    mutable = {index: each for index, each in converters.items() if isinstance(meta.concrete_fields[index], JSONText)}
    return sql, fields, {index: each for index, each in converters.items() if index not in mutable}, mutable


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
    if db.queries_logged:
        db.queries_log.append({"sql": sql, "time": "0"})
    given = [None if v is None else field.get_db_prep_value(v, db) for field, v in zip(fields, values, strict=True)]
    with db.wrap_database_errors:
        if sql.startswith("SELECT"):
            return list(db.connection.execute(sql, given).fetchall())
        before = getattr(db.connection, "total_changes", None)
        db.connection.execute(sql, given)
        if before is not None:
            recall.note_harmless(db.connection, before)
        return []


def _database() -> Any:
    if (db := connections[DEFAULT_DB_ALIAS]).connection is None:
        db.ensure_connection()
    return db


def _converted(db: Any, row: list[Any], converters: Any) -> list[Any]:
    for index, (conversions, column) in converters.items():
        for convert in conversions:
            row[index] = convert(row[index], column, db)
    return row


def _restored(model: type[M], values: list[Any]) -> M:
    """Made as unpickling does, which spares a descriptor for each column and two signals that nothing hears."""
    row = model.__new__(model)
    row.__dict__.update(zip(_attributes(model), values, strict=True), _state=ModelState())
    row._state.adding, row._state.db = False, DEFAULT_DB_ALIAS
    return row


def every(model: type[M], *, lock: bool = False, **equal: Any) -> list[M]:
    """`model.objects.filter(**equal)`, in no order. A foreign key is given by its id."""
    db = _database()
    sql, fields, plain, mutable = _select(model, tuple(equal), lock)
    # The rows that this module writes have UUIDs as keys, and are never kept.
    may_keep = db.vendor == "sqlite" and not isinstance(model._meta.pk, models.UUIDField)
    kept, key = recall.rows(db.connection) if may_keep else {}, (sql, *equal.values())
    if key not in kept:
        kept[key] = [_converted(db, list(row), plain) for row in _execute(db, sql, fields, equal.values())]
    return [_restored(model, _converted(db, row.copy(), mutable)) for row in kept[key]]


def first(model: type[M], *, lock: bool = False, **equal: Any) -> M | None:
    return next(iter(every(model, lock=lock, **equal)), None)


def one(model: type[M], *, lock: bool = False, **equal: Any) -> M:
    [row] = every(model, lock=lock, **equal)
    return row


@cache
def _defaults(model: type[models.Model]) -> tuple[dict[str, Any], dict[str, Callable[[], Any]]]:
    made = {
        each.attname: each.default
        for each in model._meta.concrete_fields
        if each.has_default() and callable(each.default)
    }
    return {each.attname: each.get_default() for each in model._meta.concrete_fields if each.attname not in made}, made


def new(model: type[M], **values: Any) -> M:
    """`model(**values)`, which is slow for a model with many columns."""
    row, (fixed, made) = model.__new__(model), _defaults(model)
    row.__dict__.update(
        fixed, **{name: make() for name, make in made.items() if name not in values}, _state=ModelState()
    )
    for name, value in values.items():
        setattr(row, name, value)
    return row


def insert(row: M) -> M:
    """For a row whose key is a UUID that it has already."""
    values = [row.__dict__[name] for name in _attributes(type(row))]
    _execute(_database(), _insert(type(row)), row._meta.concrete_fields, values)
    row._state.adding, row._state.db = False, DEFAULT_DB_ALIAS
    return row


def update(model: type[models.Model], pk: Any, **values: Any) -> None:
    _execute(_database(), *_update(model, tuple(values)), (*values.values(), pk))
