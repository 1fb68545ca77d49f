"""Making and reading the ids of rows."""

import secrets
import threading
from datetime import UTC, datetime
from uuid import UUID

from uuid_utils.compat import uuid7

from marketplace.lib.errors import not_found

_latest, _counting = UUID(int=0), threading.Lock()


def new_id() -> UUID:
    """A UUID that sorts by time (version 7), so that new rows land at the end of every index.

    If the clock steps back, ids still count up, so what is listed by id stays in order.
    """
    global _latest
    with _counting:
        made = uuid7()
        _latest = made = made if made > _latest else UUID(int=_latest.int + 1)
    return made


def parse_id(value: str | UUID, what: str) -> UUID:
    """Reads an id. Ids are opaque to callers, so a malformed one is refused as not found."""
    try:
        return value if isinstance(value, UUID) else UUID(value.strip())
    except ValueError:
        raise not_found(what) from None


def made_at(id: UUID) -> datetime:
    return datetime.fromtimestamp((id.int >> 80) / 1000, UTC)


def first_id_at(moment: datetime) -> UUID:
    """The lowest id that can be made at that moment, so that a range of time can be read off an id's index."""
    return UUID(int=max(0, int(moment.timestamp() * 1000)) << 80)


def random_id() -> int:
    """A random integer id, for rows that are read by the thousand, where a UUID is slow."""
    return secrets.randbits(62)
