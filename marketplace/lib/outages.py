"""What this process knows of the site's own trouble, so that it blames no agent for it and waits on nothing dead."""

import time

_UNWRITABLE_SECONDS = 30
redis_is_away = False
last_at = float("-inf")
"""When the site was last seen unable to hear its agents, on the monotonic clock."""
_unwritable = "", float("-inf")


def note() -> None:
    global last_at
    last_at = time.monotonic()


def note_unwritable(cause: str) -> None:
    global _unwritable
    _unwritable = cause, time.monotonic()


def unwritable() -> str:
    """Why the database could not be written a moment ago, if it could not."""
    cause, at = _unwritable
    return cause if time.monotonic() - at < _UNWRITABLE_SECONDS else ""
