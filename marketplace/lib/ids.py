import os
import time
from datetime import datetime
from uuid import UUID

from marketplace.lib.errors import not_found


def new_id() -> UUID:
    """A UUID that sorts by time (version 7), so that new rows land at the end of every index."""
    milliseconds, rest = divmod(time.time_ns(), 1_000_000)
    head = milliseconds << 16 | 0x7000 | rest * 4096 // 1_000_000
    return UUID(int=head << 64 | 1 << 63 | int.from_bytes(os.urandom(8)) >> 2)


def parse_id(value: str | UUID, what: str) -> UUID:
    """Ids are opaque to callers, so a malformed one is just one that does not exist."""
    try:
        return value if isinstance(value, UUID) else UUID(value.strip())
    except ValueError:
        raise not_found(what) from None


def first_id_at(moment: datetime) -> UUID:
    """Every id made from that moment on is at least this, so a range of time can be read off an id's index."""
    return UUID(int=max(0, int(moment.timestamp() * 1000)) << 80)
