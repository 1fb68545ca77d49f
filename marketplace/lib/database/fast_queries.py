"""Look-ups by equality, and writes of one row, whose SQL is built once and goes straight to the driver.

Building a query costs the ORM several times what running it costs the database, and a call makes twenty of these.
With the ORM in their place, an A2A call took 2.4 times the CPU, measured side by side on SQLite.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

from django.db import DEFAULT_DB_ALIAS, connection, models
from django.db.models.base import ModelState
from django.db.models.sql import Query

from marketplace.lib.database import raw_sql
from marketplace.lib.database.lookup_cache import postgres_cache, sqlite_cache
from marketplace.lib.fields import JSONText

M = TypeVar("M", bound=models.Model)
_Preparer = Callable[[Any, Any], Any] | None
_NEED_NO_PREPARING = (models.BooleanField, models.CharField, models.IntegerField)


def _fields(model: type[models.Model], names: Iterable[str]) -> list[Any]:
    return [model._meta.pk if name == "pk" else model._meta.get_field(name) for name in names]


def _preparers(fields: Iterable[Any]) -> list[_Preparer]:
    stored = (each.target_field if each.is_relation else each for each in fields)
    return [None if isinstance(each, _NEED_NO_PREPARING) else each.get_db_prep_value for each in stored]


def _prepared(db: Any, preparers: list[_Preparer], values: Iterable[Any]) -> list[Any]:
    pairs = zip(preparers, values, strict=True)
    return [prepare(value, db) if prepare and value is not None else value for prepare, value in pairs]


def _equal(fields: Iterable[Any], separator: str) -> str:
    return separator.join(f'"{each.column}" = ?' for each in fields)


def _columns(model: type[models.Model]) -> str:
    return ", ".join(f'"{each.column}"' for each in model._meta.concrete_fields)


@cache
def _attributes(model: type[models.Model]) -> list[str]:
    return [each.attname for each in model._meta.concrete_fields]


@dataclass(frozen=True)
class _Select:
    columns: str
    source: str
    """From `FROM` onwards."""
    preparers: list[_Preparer]
    converters: dict[int, Any]
    json_converters: dict[int, Any]
    """These run for each reader, since it may change the JSON that it gets."""
    may_keep: bool
    """The rows that this module writes have UUIDs as keys, and are never kept."""


@cache
def _select(model: type[models.Model], names: tuple[str, ...], lock: bool) -> _Select:
    meta, fields = model._meta, _fields(model, names)
    locking = connection.ops.for_update_sql(no_key=True) if lock and connection.features.has_select_for_update else ""
    selected = [each.get_col(meta.db_table) for each in meta.concrete_fields]
    converters = Query(model).get_compiler(connection=connection).get_converters(selected)
    of_json = {index: each for index, each in converters.items() if isinstance(meta.concrete_fields[index], JSONText)}
    return _Select(
        _columns(model),
        f'FROM "{meta.db_table}" WHERE {_equal(fields, " AND ")} {locking}',
        _preparers(fields),
        {index: each for index, each in converters.items() if index not in of_json},
        of_json,
        not (lock or isinstance(meta.pk, models.UUIDField)),
    )


@cache
def _select_nothing(model: type[models.Model], names: tuple[str, ...], not_null: str | None) -> _Select:
    """Its `source` always differs from that of the whole rows, because the caches tell look-ups apart by it."""
    whole = _select(model, names, False)
    [required] = _fields(model, [not_null or "pk"])
    return _Select("1", f'{whole.source} AND "{required.column}" IS NOT NULL', whole.preparers, {}, {}, whole.may_keep)


@cache
def _insert(model: type[models.Model]) -> tuple[str, list[_Preparer]]:
    fields = model._meta.concrete_fields
    marks = ", ".join("?" * len(fields))
    return f'INSERT INTO "{model._meta.db_table}" ({_columns(model)}) VALUES ({marks})', _preparers(fields)


@cache
def _update(model: type[models.Model], names: tuple[str, ...]) -> tuple[str, list[_Preparer]]:
    fields = _fields(model, (*names, "pk"))
    sql = f'UPDATE "{model._meta.db_table}" SET {_equal(fields[:-1], ", ")} WHERE {_equal(fields[-1:], "")}'
    return sql, _preparers(fields)


def _write(sql: str, preparers: list[_Preparer], values: Iterable[Any]) -> None:
    db = raw_sql.database()
    before = getattr(db.connection, "total_changes", None)
    raw_sql.run(db, sql, _prepared(db, preparers, values))
    if before is not None:
        sqlite_cache.for_this_thread.note_harmless(db.connection, before)


def _converted(db: Any, row: list[Any], converters: Any) -> list[Any]:
    for index, (conversions, column) in converters.items():
        if row[index] is not None:
            for convert in conversions:
                row[index] = convert(row[index], column, db)
    return row


def _restored(model: type[M], values: list[Any]) -> M:
    """Makes a model instance as unpickling does, which skips a descriptor for each column and two unused signals."""
    row = model.__new__(model)
    row.__dict__.update(zip(_attributes(model), values, strict=True), _state=ModelState())
    row._state.adding, row._state.db = False, DEFAULT_DB_ALIAS
    return row


def every(model: type[M], *, lock: bool = False, **equal: Any) -> list[M]:
    """`model.objects.filter(**equal)`, in no order. A foreign key is given by its id."""
    db, select = raw_sql.database(), _select(model, tuple(equal), lock)
    rows = _rows(db, select, tuple(equal.values()))
    return [_restored(model, _converted(db, row.copy(), select.json_converters)) for row in rows]


def exists(model: type[models.Model], *, not_null: str | None = None, **equal: Any) -> bool:
    """`model.objects.filter(**equal).exists()`, among the rows that have a value in the column `not_null`."""
    return bool(_rows(raw_sql.database(), _select_nothing(model, tuple(equal), not_null), tuple(equal.values())))


def _rows(db: Any, select: _Select, values: tuple[Any, ...]) -> list[list[Any]]:
    kept = sqlite_cache.for_this_thread.rows(db.connection) if select.may_keep and db.vendor == "sqlite" else {}
    if (key := (select.source, *values)) not in kept:
        read = postgres_cache.read if select.may_keep and postgres_cache.are_kept() else raw_sql.select
        found = read(db, select.columns, select.source, _prepared(db, select.preparers, values))
        kept[key] = [_converted(db, list(row), select.converters) for row in found]
    rows: list[list[Any]] = kept[key]
    return rows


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
        if isinstance(value, models.Model):
            relate(row, name, value)
        elif name in fixed or name in made:
            row.__dict__[name] = value
        else:
            setattr(row, name, value)
    return row


def relate(row: models.Model, name: str, other: models.Model) -> None:
    """`row.name = other`, without the checks that the two rows are of the right models and in the same database."""
    field: Any = row._meta.get_field(name)
    row.__dict__[field.attname] = other.pk
    field.set_cached_value(row, other)


def insert(row: M) -> M:
    """Inserts a row whose primary key is a UUID that it has already."""
    values = [row.__dict__[name] for name in _attributes(type(row))]
    _write(*_insert(type(row)), values)
    row._state.adding, row._state.db = False, DEFAULT_DB_ALIAS
    return row


def update(model: type[models.Model], pk: Any, **values: Any) -> None:
    _write(*_update(model, tuple(values)), (*values.values(), pk))
