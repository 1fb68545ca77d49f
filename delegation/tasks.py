"""Celery's side of the scaled-out mode. A task only hands an id to its process's event loop, and returns."""

import asyncio
import threading
from collections.abc import Coroutine
from typing import Any
from uuid import UUID

from celery import shared_task, signals

from delegation import dispatch
from delegation.worker import Worker
from marketplace.lib import relay

# Beat asks for a sweep every second. This slower one of our own carries on while Redis is away.
_OWN_SWEEP_SECONDS = 3
_loop = asyncio.new_event_loop()


def _hand_over(work: Coroutine[Any, Any, None]) -> Any:
    return asyncio.run_coroutine_threadsafe(work, _loop)


@signals.worker_init.connect  # type: ignore[untyped-decorator]
def _start(**_: Any) -> None:
    async def start() -> None:
        relay.start()
        Worker(sweep_seconds=_OWN_SWEEP_SECONDS)

    threading.Thread(target=_loop.run_forever, name="steps", daemon=True).start()
    _hand_over(start()).result()


@signals.worker_shutdown.connect  # type: ignore[untyped-decorator]
def _stop(**_: Any) -> None:
    if dispatch.runner:
        _hand_over(dispatch.runner.close()).result()


@shared_task  # type: ignore[untyped-decorator]
def take(call_id: str) -> None:
    if dispatch.runner:
        _hand_over(dispatch.runner.take(UUID(call_id)))


@shared_task  # type: ignore[untyped-decorator]
def sweep() -> None:
    if dispatch.runner:
        _hand_over(dispatch.runner.sweep())
