"""Middleware that keeps one page or REST request from taking more than its organization's share."""

import threading
from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.db import DEFAULT_DB_ALIAS, connections
from django.http import HttpRequest
from django.http.response import HttpResponseBase

from marketplace.lib.concurrency import fair_scheduler

Respond = Callable[[HttpRequest], HttpResponseBase]


def _interrupt(database: Any) -> None:
    if raw := database.connection:
        raw.interrupt() if database.vendor == "sqlite" else raw.cancel_safe(timeout=3)


def fair_share_middleware(respond: Respond) -> Respond:
    """A request waits for its turn. One that only reads has its query stopped when its time is up."""

    def middleware(request: HttpRequest) -> HttpResponseBase:
        with fair_scheduler.charged():
            if request.method not in ("GET", "HEAD"):
                return respond(request)
            limit = threading.Timer(settings.PAGE_SECONDS, _interrupt, [connections[DEFAULT_DB_ALIAS]])
            limit.daemon = True
            limit.start()
            try:
                return respond(request)
            finally:
                limit.cancel()

    return middleware
