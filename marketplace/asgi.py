"""The ASGI application. Routes that wait are plain ASGI, and the rest go to Django."""

import os
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from functools import partial
from typing import Any

from django.conf import settings
from django.core.asgi import get_asgi_application
from starlette.routing import Match, Route
from starlette.types import Receive, Scope, Send

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "marketplace.settings")
_django: Any = get_asgi_application()


from delegation.runner.worker import Worker
from marketplace import health
from marketplace.a2a import cards
from marketplace.a2a import endpoint as a2a
from marketplace.api import (
    order_hints,
    trigger_deliveries,
    waiting_routes,
)
from marketplace.lib.concurrency import (
    bus,
    fair_scheduler,
)
from marketplace.lib.http.asgi_routes import (
    Exchange,
    as_refusal,
)
from marketplace.lib.text import jsonio
from marketplace.mcp import endpoint as mcp
from marketplace.ws.routing import sockets

_AGENT = "/agents/{organization}/{slug}"
_CARDS = [f"{under}/.well-known/{name}.json" for under in ("", "/a2a") for name in ("agent", "agent-card")]


class _Edge:
    """An ASGI application that hands the request to a handler, with the agent's address if the path has one."""

    def __init__(self, handle: Callable[..., Awaitable[None]]) -> None:
        self._handle = handle

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        given = dict(scope["path_params"])
        if "slug" in given:
            given["address"] = f"{given.pop('organization')}/{given.pop('slug')}"
        await self._handle(Exchange(scope, receive, send), **given)


ROUTES = [
    Route("/api/v1/calls", _Edge(waiting_routes.start_call), methods=["POST"]),
    Route("/api/v1/calls/{call_id}", _Edge(waiting_routes.await_call), methods=["GET"]),
    Route("/api/v1/quotes", _Edge(waiting_routes.get_quotes), methods=["POST"]),
    Route(f"{_AGENT}/a2a", _Edge(a2a.serve)),
    Route(f"{_AGENT}/mcp", _Edge(mcp.serve)),
    Route(f"{_AGENT}/triggers/{{name}}", _Edge(trigger_deliveries.receive), methods=["POST"]),
    Route("/order-hints/{token}", _Edge(order_hints.receive), methods=["POST"]),
    Route("/mcp", _Edge(partial(mcp.serve, address=None))),
    Route(f"{_AGENT}/a2a/v1/card", _Edge(cards.serve_extended), methods=["GET"]),
    *(Route(_AGENT + each, _Edge(cards.serve)) for each in _CARDS),
    *(Route(path, _Edge(probe)) for path, probe in health.PROBES.items()),
]


def start_engine() -> None:
    if not (Worker.current or bus.is_leaving):
        Worker("web" if settings.SCALED_OUT else "all")


async def application(scope: Scope, receive: Receive, send: Send) -> None:
    start_engine()
    headers = dict(scope.get("headers", ()))
    credential = headers.get(b"authorization") or headers.get(b"cookie", b"").partition(b"sessionid=")[2][:32]
    share = fair_scheduler.arrive(credential)
    if scope["type"] != "http":
        await sockets(scope, receive, send)
        return
    exchange, path = Exchange(scope, receive, send), scope["path"]
    try:
        bare = {**scope, "path": path.removesuffix("/")}
        for route in ROUTES:
            match, found = route.matches(bare)
            if match is Match.FULL:
                await route.handle({**scope, **found}, receive, send)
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
    async with share.pages if credential and not path.startswith("/static/") else nullcontext():
        await _django(scope, receive, send)
