"""Keeps looked-up rows on PostgreSQL, and checks all of a request's rows for changes in one round trip.

Every version of a row has its own place and transaction, `ctid` and `xmin`. One query asks for those of all the rows
that the look-ups found last time. What is unchanged is not read again, so what is kept is never out of date.
"""

import threading
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from marketplace.lib.database import raw_sql

_LookUp = tuple[str, tuple[Any, ...]]
_VERSION = "concat(ctid, xmin)"
_MOST = 2000
_earlier_look_ups: dict[Hashable, list[_LookUp]] = {}
_kept: dict[_LookUp, tuple[set[str], list[Any]]] = {}
"""For each look-up, the versions that it found, and those rows."""


class _Block(threading.local):
    made: list[_LookUp] | None = None
    unchanged: dict[_LookUp, list[Any]]


_block = _Block()


@contextmanager
def checked_at_once(purpose: Hashable) -> Iterator[None]:
    """Caches the look-ups in this block, which must not read what it writes. Blocks with one `purpose` make the same
    look-ups.
    """
    db = raw_sql.database()
    if db.vendor != "postgresql" or are_kept():
        yield
        return
    _block.unchanged = _unchanged(db, _earlier_look_ups.get(purpose, []))
    _block.made = made = list[_LookUp]()
    try:
        yield
    finally:
        _block.made, _block.unchanged = None, {}
        if len(_earlier_look_ups) + len(_kept) > _MOST:
            _earlier_look_ups.clear()
            _kept.clear()
        _earlier_look_ups[purpose] = made


def _unchanged(db: Any, look_ups: list[_LookUp]) -> dict[_LookUp, list[Any]]:
    if not look_ups:
        return {}
    sql = " UNION ALL ".join(f"SELECT {number}, {_VERSION} {source}" for number, (source, _) in enumerate(look_ups))
    now = defaultdict(set)
    for number, version in raw_sql.run(db, sql, [each for _, values in look_ups for each in values]):
        now[number].add(version)
    earlier = ((number, each, _kept.get(each)) for number, each in enumerate(look_ups))
    return {each: kept[1] for number, each, kept in earlier if kept and kept[0] == now[number]}


def are_kept() -> bool:
    return _block.made is not None


def read(db: Any, columns: str, source: str, values: Sequence[Any]) -> list[Any]:
    """Like `raw_sql.select`, inside `checked_at_once`."""
    assert _block.made is not None
    _block.made.append(look_up := (source, tuple(values)))
    if look_up not in _block.unchanged:
        found = raw_sql.select(db, f"{_VERSION}, {columns}", source, values)
        _kept[look_up] = {row[0] for row in found}, (rows := [row[1:] for row in found])
        _block.unchanged[look_up] = rows
    return _block.unchanged[look_up]
