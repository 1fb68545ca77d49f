"""Lets the threads of one process take turns at SQLite's single write lock.

SQLite's own waiters poll, so a thread that writes batch after batch would keep the lock until it had finished.
"""

import threading
import time
from sqlite3 import OperationalError

_lock = threading.Lock()
_next_in_line = threading.Lock()
"""A thread holds this while it waits for the lock. So whoever has just let go cannot take the lock again first."""


def acquire(seconds: float) -> None:
    give_up = time.monotonic() + seconds
    if _next_in_line.acquire(timeout=seconds):
        try:
            if _lock.acquire(timeout=max(0, give_up - time.monotonic())):
                return
        finally:
            _next_in_line.release()
    raise OperationalError("database is locked")


def release() -> None:
    _lock.release()


def is_wanted() -> bool:
    return _next_in_line.locked()
