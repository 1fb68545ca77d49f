"""The base class of both sockets."""

import asyncio
import json
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from autobahn.exception import Disconnected
from channels.generic.websocket import AsyncWebsocketConsumer
from starlette.datastructures import Headers

from accounts.principals import Principal
from delegation.revocation_watch import RevocationWatch
from marketplace.lib.database import async_db
from marketplace.lib.errors import Refusal, invalid
from marketplace.lib.http.asgi_routes import as_refusal
from marketplace.lib.text import jsonio, links

REVOKED = 4401
TRY_AGAIN = 4503


_open: set["Socket"] = set()


async def close_all() -> None:
    """Closes every socket because this process is stopping, so that each client connects to another."""
    for socket in list(_open):
        with suppress(Disconnected):
            await socket.close(TRY_AGAIN)


class Socket(AsyncWebsocketConsumer):
    """A socket of JSON frames, whose credential is checked again whenever it is used or may have ended."""

    channel_layer_alias = "none"  # Hints come over the bus.
    principal: Principal
    _pump: asyncio.Task[None] | None = None

    def identify(self) -> Principal:
        raise NotImplementedError

    def is_our_page(self) -> bool:
        return False

    def pump(self) -> Coroutine[Any, Any, None]:
        """Sends frames for as long as the socket is open."""
        raise NotImplementedError

    async def handle(self, frame: dict[str, Any]) -> None:
        raise NotImplementedError

    async def connect(self) -> None:
        self.headers = Headers(scope=dict(self.scope))
        try:
            if not links.is_our_host(self.headers.get("host", "")):
                raise invalid("This site does not serve that host name.")
            links.check_is_local(self.scope["client"][0], self.headers)  # type: ignore[index]
            self.principal = await async_db.run(self.identify)
        except (Refusal, *async_db.CONNECTION_ERRORS) as error:
            # A refused handshake tells a program that its key is bad, and tells a page nothing at all.
            if not isinstance(error, Refusal) or self.is_our_page():
                await self.accept()
            await self.close(REVOKED if isinstance(error, Refusal) else TRY_AGAIN)
            return
        self.revocation = RevocationWatch(self.identify, self.principal)
        await self.accept()
        _open.add(self)
        self._pump = asyncio.create_task(self._pump_until_refused())

    async def _pump_until_refused(self) -> None:
        try:
            async with self.revocation.kept():
                await self.pump()
        except Exception as error:
            refusal = as_refusal(error)
            await self.send_frame({"type": "error", "ref": None, "code": refusal.code, "detail": refusal.detail})
            await self.close(REVOKED if refusal.code == "unauthenticated" else TRY_AGAIN)

    async def disconnect(self, code: int) -> None:
        _open.discard(self)
        if self._pump:
            self._pump.cancel()

    async def receive(self, text_data: str | None = None, bytes_data: bytes | None = None) -> None:
        frame = None
        try:
            frame = self.read(text_data or bytes_data or "")
            if not isinstance(frame, dict):
                raise invalid("A frame is a JSON object with a type.")
            await self.handle(frame)
        except Exception as error:
            refusal, ref = as_refusal(error), frame.get("ref") if isinstance(frame, dict) else None
            await self.send_frame({"type": "error", "ref": ref, "code": refusal.code, "detail": refusal.detail})

    def read(self, data: str | bytes) -> Any:
        return jsonio.loads(data)

    async def send_frame(self, frame: dict[str, Any]) -> None:
        with suppress(Disconnected):  # Daphne tells us of a close a moment after it has happened.
            await self.send(json.dumps(frame))
