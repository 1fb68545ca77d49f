"""Plain ASGI for the routes that wait. A Django view would hold a thread and a connection meanwhile."""

import asyncio
import json
import logging
from collections.abc import AsyncGenerator, Awaitable
from contextlib import aclosing
from functools import partial
from typing import Any

from django.conf import settings
from sse_starlette import EventSourceResponse, ServerSentEvent
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from marketplace.lib.concurrency import fair_scheduler
from marketplace.lib.database import async_db
from marketplace.lib.errors import Refusal, invalid, unavailable
from marketplace.lib.text import jsonio, links

log = logging.getLogger(__name__)


KEEP_ALIVE_SECONDS = 15
_ALWAYS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


def as_refusal(error: Exception) -> Refusal:
    """What the outside may know of an exception, which is never its text."""
    if isinstance(error, Refusal):
        return error
    if isinstance(error, ClientDisconnect):
        return invalid("The request ended before its body did.")
    if async_db.is_outage(error):
        async_db.note_failure(error)
        return unavailable()
    log.error("A request failed unexpectedly", exc_info=error)
    return Refusal("internal_error", "Something went wrong on our side. It has been logged.")


class Exchange(Request):
    """A request, with the ways in which the edges reply to it."""

    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        super().__init__(scope, receive, send)
        self._send_on, self.has_begun = send, False

    async def send(self, message: Message) -> None:
        self.has_begun = True
        await self._send_on(message)

    def check_host(self) -> None:
        if not links.is_our_host(self.headers.get("host", "")):
            raise invalid("This site does not serve that host name. Whoever runs it can set DRIVETHRU_PUBLIC_URL.")
        links.check_is_local(self.scope["client"][0], self.headers)

    def check_origin(self) -> None:
        origin = self.headers.get("origin")
        if origin and not links.is_same_origin(origin, self.headers.get("host", "")):
            raise Refusal("forbidden", "Requests from a web page on another origin are not accepted.")

    async def body(self, most: int | None = None) -> bytes:
        read = bytearray()
        async for chunk in self.stream():
            read += chunk
            if most and len(read) > most:
                raise Refusal("too_large", f"The body is over {most:,} bytes.")
            if len(read) > settings.MAX_REQUEST_BYTES:
                raise jsonio.too_large()
        return bytes(read)

    async def reply(self, value: Any, status: int = 200, headers: dict[str, str] | None = None) -> None:
        body = fair_scheduler.charge_for(lambda: json.dumps(value, separators=(",", ":")).encode())
        await self.reply_with(body, status, headers)

    async def reply_with(self, body: bytes, status: int, headers: dict[str, str] | None) -> None:
        await Response(body, status, _ALWAYS | (headers or {}), "application/json")(self.scope, self.receive, self.send)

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

    async def reply_with_events(self, events: AsyncGenerator[Any], headers: dict[str, str]) -> None:
        """Server-sent events, with keep-alives. An error before the first event is raised with nothing sent."""

        async def encoded(first: Any) -> AsyncGenerator[str]:
            yield json.dumps(first)
            async for event in events:
                yield json.dumps(event)

        async with aclosing(events):
            response = EventSourceResponse(
                encoded(await anext(events)),
                headers=_ALWAYS | headers,
                sep="\n",
                ping=KEEP_ALIVE_SECONDS,
                ping_message_factory=partial(ServerSentEvent, comment="keep-alive", sep="\n"),
            )
            await response(self.scope, asyncio.Future, self.send)  # `unless_gone` hears the client leave.

    async def end_events_with(self, event: Any) -> None:
        """For a stream of events that was interrupted."""
        await self.send({"type": "http.response.body", "body": ServerSentEvent(json.dumps(event), sep="\n").encode()})
