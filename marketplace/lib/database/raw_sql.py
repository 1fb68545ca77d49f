"""Running SQL straight on the driver, for what every call runs. A `?` stands for each value."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import count
from typing import Any

from django.db import DEFAULT_DB_ALIAS, NotSupportedError, OperationalError, connections

STALE_STATEMENT = "0A000"
"""PostgreSQL's code for "cached plan must not change result type"."""
_MOST_CURSORS = 100


def database() -> Any:
    if (db := connections[DEFAULT_DB_ALIAS]).connection is None:
        db.ensure_connection()
    return db


def run(db: Any, sql: str, values: Sequence[Any] = ()) -> list[Any]:
    """Runs a statement on the driver.

    Like Django's cursor, it checks the transaction, wraps errors and logs the query.
    """
    db.validate_no_broken_transaction()
    if db.queries_logged:
        db.queries_log.append({"sql": sql, "time": "0"})
    if db.vendor == "sqlite":
        with db.wrap_database_errors:
            found: list[Any] = db.connection.execute(sql, values).fetchall()
        return found
    try:
        with db.wrap_database_errors:
            cursor = _cursor(db.connection, sql).execute(_numbered(sql), values, prepare=True)
            found = cursor.fetchall() if sql.startswith("SELECT") else []
    except NotSupportedError as error:
        # A migration has changed a column since the statement was prepared, and only a new connection forgets it.
        raise OperationalError(*error.args) from error.__cause__
    cursor.pgresult.clear()  # The cursor is kept, and a row can be megabytes.
    return found


def set_for_transaction(db: Any, settings: bytes) -> None:
    """Runs `SET LOCAL` statements on PostgreSQL. If the driver has yet to send `BEGIN`, one round trip does both."""
    import psycopg
    from psycopg import pq

    db.validate_no_broken_transaction()
    line = db.connection.pgconn
    begin = b"BEGIN; " if db.in_atomic_block and line.transaction_status == pq.TransactionStatus.IDLE else b""
    with db.wrap_database_errors:
        if (result := line.exec_(begin + settings)).status != pq.ExecStatus.COMMAND_OK:
            raise psycopg.OperationalError(result.get_error_message())


def select(db: Any, columns: str, source: str, values: Sequence[Any]) -> list[Any]:
    return run(db, f"SELECT {columns} {source}", values)


@lru_cache(maxsize=1000)
def _numbered(sql: str) -> bytes:
    numbers = count(1)
    return re.sub(r"\?", lambda _: f"${next(numbers)}", sql).encode()


def _cursor(raw: Any, sql: str) -> Any:
    """A statement's own cursor, which remembers how its values and columns are converted."""
    if (cursors := vars(raw).get("kept_cursors")) is None:
        # Django switches prepared statements off, because a pooler would lose them. A pooler makes its process id up.
        if raw.execute("SELECT pg_backend_pid()").fetchone()[0] == raw.info.backend_pid:
            raw.prepare_threshold = 0
        cursors = raw.kept_cursors = {}
    if sql not in cursors:
        from psycopg import RawCursor

        if len(cursors) >= _MOST_CURSORS:
            cursors.clear()
        cursors[sql] = RawCursor(raw)
    return cursors[sql]
