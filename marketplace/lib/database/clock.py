"""The database's clock, by which leases are measured, so that the machines' own clocks may differ or jump."""

import time
from datetime import UTC, datetime

from django.db import connection

_offset: float | None = None


def now() -> datetime:
    return datetime.now(UTC) if _offset is None else datetime.fromtimestamp(time.monotonic() + _offset, UTC)


def read() -> None:
    """Reads the database's time. For SQLite that is this machine's own."""
    global _offset
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            asked = time.monotonic()
            cursor.execute("SELECT clock_timestamp()")
            if _offset is None or time.monotonic() - asked < 0.1:  # A slow answer says little.
                _offset = cursor.fetchone()[0].timestamp() - time.monotonic()
