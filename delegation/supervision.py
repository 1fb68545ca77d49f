"""Keeps background work going after an error, and records the error where `/readyz` and `doctor` can find it."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from datetime import timedelta

from django.db import DatabaseError, InterfaceError

from delegation.models import BackgroundFailure
from marketplace.lib.database import async_db, clock

log = logging.getLogger(__name__)
_SHOWN_SECONDS = 60
_RESTART_SECONDS = 1


@asynccontextmanager
async def supervised(name: str, every: float = 0) -> AsyncIterator[None]:
    """Logs and records any error in the block, and goes on. `every` is how many seconds pass until the next try."""
    try:
        yield
    except Exception as error:
        if async_db.is_outage(error):
            async_db.note_failure(error)
            return
        log.exception("The background work '%s' failed", name)
        with suppress(DatabaseError, InterfaceError):
            await async_db.run_at_once(_record, name, error, every)


def _record(name: str, error: Exception, every: float) -> None:
    shown_until = clock.now() + timedelta(seconds=every + _SHOWN_SECONDS)
    values = {"error": type(error).__name__, "at": clock.now(), "shown_until": shown_until}
    BackgroundFailure.objects.update_or_create(name=name, defaults=values)


async def keep_running(name: str, loop: Callable[[], Awaitable[None]]) -> None:
    """Runs a loop that should never end, and starts it again whenever it does."""
    while True:
        async with supervised(name):
            await loop()
        await asyncio.sleep(_RESTART_SECONDS)
