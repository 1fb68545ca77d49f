import math
import threading
import time
from functools import cache

from django.conf import settings
from limits import RateLimitItemPerMinute
from limits.errors import StorageError
from limits.storage import MemoryStorage, RedisStorage
from limits.strategies import SlidingWindowCounterRateLimiter

from marketplace.lib.errors import Refusal


class _Memory(MemoryStorage):
    """Its parent starts a thread to drop old counts at nearly every use. Once a minute is enough."""

    def incr(self, key: str, expiry: float, amount: int = 1) -> int:
        if not self.timer.is_alive():
            self.timer = threading.Timer(60, self.timer.function)
            self.timer.daemon = True
            self.timer.start()
        return super().incr(key, expiry, amount)


@cache
def _limiter(redis_url: str) -> SlidingWindowCounterRateLimiter:
    if not redis_url:
        return SlidingWindowCounterRateLimiter(_Memory())
    storage = RedisStorage(redis_url, wrap_exceptions=True, socket_timeout=0.5, socket_connect_timeout=0.5)
    return SlidingWindowCounterRateLimiter(storage)


def spend(key: str, *, per_minute: int, what: str) -> None:
    """Counts one use, or refuses. While Redis is away each process counts for itself."""
    try:
        _spend(_limiter(settings.REDIS_URL), key, per_minute, what)
    except StorageError:
        _spend(_limiter(""), key, per_minute, what)


def _spend(limiter: SlidingWindowCounterRateLimiter, key: str, per_minute: int, what: str) -> None:
    rate = RateLimitItemPerMinute(per_minute)
    if not limiter.hit(rate, key):
        wait = math.ceil(limiter.get_window_stats(rate, key).reset_time - time.time())
        detail = f"That is more than {per_minute:,} {what} a minute. Slow down."
        raise Refusal("rate_limited", detail, retry_after=min(max(wait, 1), 60))
