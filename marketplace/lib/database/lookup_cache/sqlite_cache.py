"""Keeps looked-up rows on SQLite for as long as nothing has been written.

SQLite says cheaply whether anything has been written: `data_version` for other connections, and `total_changes`
for this one. So a database thread may keep what it has read until either moves, and is never out of date.
"""

import threading
from typing import Any

_MOST = 2000


class _Cache(threading.local):
    def __init__(self) -> None:
        self._rows: dict[Any, Any] = {}
        self._seen: tuple[Any, int] | None = None
        self._changes = -1
        self._is_on = self._is_checked = False

    def begin(self) -> None:
        """Turns the cache on for a job, outside any transaction. A thread that never calls this caches nothing."""
        self._is_on, self._is_checked = True, False

    def check_again(self) -> None:
        """Call it after waiting for the write lock, since another connection may have written meanwhile."""
        self._is_checked = False

    def note_harmless(self, raw: Any, changes_before: int) -> None:
        """Notes that this thread's last write was to a table that is never cached, so the cache stays valid."""
        if self._changes == changes_before:
            self._changes = raw.total_changes

    def rows(self, raw: Any) -> dict[Any, Any]:
        """What is kept for this connection. More may be put in it."""
        if self._is_on and raw.total_changes != self._changes:
            # What a transaction has written could yet be rolled back, so from then on this job keeps nothing.
            self._rows, self._changes, self._is_on = {}, raw.total_changes, not raw.in_transaction
        if self._is_on and not self._is_checked:
            seen, self._is_checked = (raw, raw.execute("PRAGMA data_version").fetchall()[0][0]), True
            if seen != self._seen or len(self._rows) > _MOST:
                self._rows, self._seen = {}, seen
        return self._rows if self._is_on else {}


for_this_thread = _Cache()
