"""Where ready work goes. This is the one module of the engine that knows whether the site is scaled out."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TYPE_CHECKING
from uuid import UUID

from django.conf import settings

if TYPE_CHECKING:
    from delegation.worker import Worker

runner: "Worker | None" = None
"""What runs steps in this process, if anything does."""

_sender = ThreadPoolExecutor(1, thread_name_prefix="broker")


def hint(call_id: UUID) -> None:
    """Says that a call is ready. If nobody hears, the sweep finds it."""
    if settings.SCALED_OUT:
        _sender.submit(_send, str(call_id))


def _send(call_id: str) -> None:
    from marketplace.celery import app

    with suppress(Exception):
        app.send_task("delegation.tasks.take", [call_id], retry=False, expires=60)
