"""The crossing from the event loop into the ORM."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import ParamSpec, TypeVar

from django.conf import settings
from django.db import InterfaceError, OperationalError, connection

P = ParamSpec("P")
T = TypeVar("T")

AWAY = (OperationalError, InterfaceError)
_DEADLOCK = "40P01"
away_at = float("-inf")
"""When this process last found the database away, on the monotonic clock."""


@cache
def _threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(settings.DATABASE_THREADS, thread_name_prefix="db")


def _attempt(work: Callable[[], T], retries: int = 3) -> T:
    global away_at
    try:
        return work()
    except AWAY as error:
        connection.close()
        if retries and getattr(error.__cause__, "sqlstate", None) == _DEADLOCK:
            return _attempt(work, retries - 1)
        away_at = time.monotonic()
        raise


async def run(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Runs `work` on a long-lived thread that keeps its connection, so that no waiter ever holds one."""
    return await asyncio.get_running_loop().run_in_executor(_threads(), _attempt, partial(work, *args, **kwargs))


async def insist(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Like `run`, but outlasts a database that is away. For what must not be thrown out."""
    while True:
        try:
            return await run(work, *args, **kwargs)
        except AWAY:
            await asyncio.sleep(0.5)
