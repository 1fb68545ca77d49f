"""Limits on how often something may happen, counted in Redis if there is one."""

import math
import time
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

from django.conf import settings
from django.db import connection

from marketplace.lib import outages
from marketplace.lib.concurrency import redis_relay
from marketplace.lib.errors import Refusal

_skipped_until = 0.0


@dataclass
class _Window:
    """A sliding minute. The limits library has one too, but starts a thread for nearly every use."""

    minute: int = 0
    used: int = 0
    before: int = 0

    def spend(self, most: int) -> float | None:
        """Counts one use, or returns how long to wait."""
        minute, second = divmod(time.monotonic(), 60)
        if minute != self.minute:
            self.minute, self.used, self.before = int(minute), 0, (self.used if minute == self.minute + 1 else 0)
        if self.used + self.before * (60 - second) // 60 >= most:
            return 60 / self.before if self.before and self.used < most else 60 - second
        self.used += 1
        return None


@lru_cache(maxsize=100_000)
def _own(key: str) -> _Window:
    return _Window()


@cache
def _shared() -> Any:
    from limits.storage import RedisStorage
    from limits.strategies import SlidingWindowCounterRateLimiter

    storage = RedisStorage(settings.REDIS_URL, wrap_exceptions=True, socket_timeout=0.5, socket_connect_timeout=0.5)
    return SlidingWindowCounterRateLimiter(storage)


def _wait_for(key: str, per_minute: int) -> float | None:
    global _skipped_until
    is_away = outages.redis_is_away or time.monotonic() < _skipped_until
    if redis_relay.site and not (is_away or connection.in_atomic_block):
        from limits import RateLimitItemPerMinute
        from limits.errors import StorageError

        named = RateLimitItemPerMinute(per_minute), f"{redis_relay.site}:{key}"
        try:
            return None if _shared().hit(*named) else _shared().get_window_stats(*named).reset_time - time.time()
        except StorageError:
            _skipped_until = time.monotonic() + 5
    return _own(key).spend(per_minute)


def spend(key: str, *, per_minute: int, what: str) -> None:
    """Counts one use, or refuses. Inside a transaction, or while Redis is away, each process counts for itself."""
    if (wait := _wait_for(key, per_minute)) is not None:
        detail = f"That is more than {per_minute:,} {what} a minute. Slow down."
        raise Refusal("rate_limited", detail, retry_after=min(max(math.ceil(wait), 1), 60))
