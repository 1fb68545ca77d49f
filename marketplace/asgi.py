"""The front door. Routes that wait are plain ASGI; the rest is Django's."""

import os
import re
from collections.abc import Awaitable, Callable
from typing import Any

from django.conf import settings
from django.core.asgi import get_asgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "marketplace.settings")
_django: Any = get_asgi_application()

from delegation import dispatch  # noqa: E402
from delegation.worker import Worker  # noqa: E402
from marketplace import health  # noqa: E402
from marketplace.a2a import cards  # noqa: E402
from marketplace.a2a import endpoint as a2a  # noqa: E402
from marketplace.api import waits  # noqa: E402
from marketplace.lib import jsonio, relay  # noqa: E402
from marketplace.lib.http import Exchange, Receive, Scope, Send, as_refusal  # noqa: E402
from marketplace.mcp import endpoint as mcp  # noqa: E402
from marketplace.ws.routing import sockets  # noqa: E402

_AGENT = r"/agents/(?P<address>[^/]+/[^/]+)"
_ROUTES: list[tuple[str, re.Pattern[str], Callable[..., Awaitable[None]]]] = [
    ("POST", re.compile(r"/api/v1/calls/?"), waits.start_call),
    ("GET", re.compile(r"/api/v1/calls/(?P<call_id>[^/]+)/?"), waits.await_call),
    ("*", re.compile(rf"{_AGENT}/a2a/?"), a2a.serve),
    ("*", re.compile(rf"{_AGENT}(/a2a)?/\.well-known/agent(-card)?\.json"), cards.serve),
    ("GET", re.compile(rf"{_AGENT}/a2a/v1/card"), cards.serve_extended),
    ("*", re.compile(rf"({_AGENT})?/mcp/?"), mcp.serve),
]


def start_engine() -> None:
    if dispatch.runner is None:
        if settings.SCALED_OUT:
            relay.start()
        Worker(sweep_seconds=None if settings.SCALED_OUT else 0.4, first_steps_only=settings.SCALED_OUT)


async def application(scope: Scope, receive: Receive, send: Send) -> None:
    start_engine()
    if scope["type"] != "http":
        await sockets(scope, receive, send)
        return
    exchange, path = Exchange(scope, receive, send), scope["path"]
    try:
        if probe := health.PROBES.get(path.rstrip("/")):
            await probe(exchange)
            return
        for method, pattern, handle in _ROUTES:
            if method in ("*", exchange.method) and (match := pattern.fullmatch(path)):
                await handle(exchange, **match.groupdict())
                return
        exchange.check_host()
        length = exchange.headers.get("content-length", "")
        if length.isdecimal() and int(length) > settings.MAX_REQUEST_BYTES and path.startswith("/api/"):
            raise jsonio.too_large()
    except Exception as error:
        await exchange.refuse(as_refusal(error))
        return
    if path.startswith("/api/v1/"):
        scope["path"] = path.removesuffix("/")
    if settings.PUBLIC_URL.startswith("https://"):
        scope["scheme"] = "https"  # Whatever the proxy's last hop was, every URL that Django builds is public.
    await _django(scope, receive, send)
