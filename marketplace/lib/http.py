"""Plain ASGI for the routes that wait. A Django view would hold a thread and a connection meanwhile."""

import asyncio
import json
import logging
from collections.abc import AsyncGenerator, Awaitable, Callable, MutableMapping
from contextlib import aclosing
from functools import cached_property
from typing import Any
from urllib.parse import parse_qsl

from django.conf import settings

from marketplace.lib import db, jsonio, links
from marketplace.lib.errors import Refusal, invalid, unavailable

log = logging.getLogger(__name__)

Scope = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[MutableMapping[str, Any]]]
Send = Callable[[MutableMapping[str, Any]], Awaitable[None]]

KEEP_ALIVE_SECONDS = 15


def as_refusal(error: Exception) -> Refusal:
    """What the outside may know of an exception, which is never its text."""
    if isinstance(error, Refusal):
        return error
    if isinstance(error, db.AWAY):
        return unavailable()
    log.error("A request failed unexpectedly", exc_info=error)
    return Refusal("internal_error", "Something went wrong on our side. It has been logged.")


def headers_of(scope: Scope) -> dict[str, str]:
    return {name.decode("latin-1").lower(): value.decode("latin-1") for name, value in scope["headers"]}


class Exchange:
    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.scope, self.receive, self.send = scope, receive, send
        self.method: str = scope["method"]
        self.headers = headers_of(scope)

    @cached_property
    def query(self) -> dict[str, str]:
        return dict(parse_qsl(self.scope["query_string"].decode("latin-1")))

    def check_host(self) -> None:
        if not links.is_our_host(self.headers.get("host", "")):
            raise invalid("This site does not serve that host name. Whoever runs it can set DRIVETHRU_PUBLIC_URL.")

    def check_origin(self) -> None:
        origin = self.headers.get("origin")
        if origin and not links.is_same_origin(origin, self.headers.get("host", "")):
            raise Refusal("forbidden", "Requests from a web page on another origin are not accepted.")

    async def body(self) -> bytes:
        chunks, size, more = [], 0, True
        while more:
            message = await self.receive()
            chunks.append(message.get("body", b""))
            size, more = size + len(chunks[-1]), message.get("more_body", False)
            if size > settings.MAX_REQUEST_BYTES:
                raise jsonio.too_large()
        return b"".join(chunks)

    async def _start(self, status: int, headers: dict[str, str]) -> None:
        headers = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"} | headers
        encoded = [(name.encode(), value.encode()) for name, value in headers.items()]
        await self.send({"type": "http.response.start", "status": status, "headers": encoded})

    async def reply(self, value: Any, status: int = 200, headers: dict[str, str] | None = None) -> None:
        await self.reply_with(json.dumps(value, separators=(",", ":")).encode(), status, headers)

    async def reply_with(self, body: bytes, status: int, headers: dict[str, str] | None) -> None:
        await self._start(
            status, {"Content-Type": "application/json", "Content-Length": str(len(body))} | (headers or {})
        )
        await self.send({"type": "http.response.body", "body": body})

    async def refuse(self, refusal: Refusal) -> None:
        headers = {"Content-Type": "application/problem+json"} | refusal.headers
        await self.reply(refusal.as_problem(), refusal.status, headers)

    async def unless_gone(self, work: Awaitable[None]) -> None:
        """Does the work, but only while the client is there. Call it once the body is read."""
        tasks = [asyncio.ensure_future(work), asyncio.ensure_future(self.receive())]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            if tasks[0].done():
                tasks[0].result()
        finally:
            for task in tasks:
                task.cancel()

    async def stream(self, events: AsyncGenerator[Any], headers: dict[str, str]) -> None:
        """Server-sent events, with keep-alives. An error before the first event is raised with nothing sent."""

        async def write(text: str) -> None:
            await self.send({"type": "http.response.body", "body": text.encode(), "more_body": True})

        async def keep_alive() -> None:
            while True:
                await asyncio.sleep(KEEP_ALIVE_SECONDS)
                await write(": keep-alive\n\n")

        async with aclosing(events):
            first = await anext(events)
            await self._start(200, {"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"} | headers)
            beating = asyncio.create_task(keep_alive())
            try:
                await write(f"data: {json.dumps(first)}\n\n")
                async for event in events:
                    await write(f"data: {json.dumps(event)}\n\n")
            finally:
                beating.cancel()
        await self.send({"type": "http.response.body", "body": b""})
