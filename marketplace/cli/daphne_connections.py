"""Daphne's HTTP connections, with what it lacks: a limit on a body as it arrives, and closing idle ones at a stop."""

import asyncio
import json
import time
from typing import Any
from weakref import WeakSet

from daphne.http_protocol import HTTPFactory, WebRequest
from django.conf import settings

from marketplace.lib.text import jsonio

_MARGIN = 2**20
"""A body that is only a little too large is read, so that a form or an edge can refuse it in its own way."""
_LINGER_SECONDS = 5
_IDLE_SECONDS = 0.3
"""A proxy's request may be on its way down a connection that looks idle, and closing that would give a 502."""
_MOST_HEAD_BYTES = 2**17
"""For a request's address and headers. At Twisted's own limit, a long search would be cut off with no reply."""


class _Request(WebRequest):  # type: ignore[misc]
    _size = 0

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs | {"parsePOSTFormSubmission": False})  # Django parses forms.

    def gotLength(self, length: int | None) -> None:
        super().gotLength(0 if self._refuses(length or 0) else length)

    def handleContentChunk(self, data: bytes) -> None:
        if not self._refuses(self._size + len(data)):
            self._size += len(data)
            super().handleContentChunk(data)

    def handle_reply(self, message: dict[str, Any]) -> None:
        if not self.startedWriting and self.channel and self.channel.factory.is_stopping:
            self.setHeader(b"connection", b"close")
            self.channel.persistent = False
        super().handle_reply(message)

    def _refuses(self, size: int) -> bool:
        if size > settings.MAX_REQUEST_BYTES + _MARGIN and self._size >= 0:
            self._size, channel = -1, self.channel
            body = json.dumps(jsonio.too_large().as_problem())
            head = f"Content-Type: application/problem+json\r\nContent-Length: {len(body)}\r\nConnection: close"
            channel.transport.write(f"HTTP/1.1 413 Content Too Large\r\n{head}\r\n\r\n{body}".encode())
            # What still comes is dropped for a while, since a client that is cut off may never read the reply.
            self.requestHeaders.removeHeader(b"expect")
            channel.dataReceived = channel.allContentReceived = self.requestReceived = lambda *_: None
            asyncio.get_running_loop().call_later(_LINGER_SECONDS, channel.transport.abortConnection)
        return self._size < 0


class Factory(HTTPFactory):  # type: ignore[misc]
    def __init__(self, server: Any) -> None:
        super().__init__(server)
        self._open: WeakSet[Any] = WeakSet()
        self._close_idle_at: float | None = None

    def buildProtocol(self, addr: Any) -> Any:
        protocol = super().buildProtocol(addr)
        protocol.requestFactory = _Request
        channel = protocol._channel
        channel.MAX_LENGTH = channel.totalHeadersSize = _MOST_HEAD_BYTES
        channel.lineLengthExceeded = lambda _: channel._respondToBadRequestAndDisconnect()
        self._open.add(channel)
        return protocol

    def log(self, request: Any) -> None:
        """Twisted would write a line for each request, which Daphne throws away."""

    @property
    def is_stopping(self) -> bool:
        return self._close_idle_at is not None

    def begin_stopping(self) -> None:
        """From now on, each reply tells its client that the connection ends with it."""
        self._close_idle_at = time.monotonic() + _IDLE_SECONDS

    def close_idle(self) -> bool:
        """Closes the connections that have had time for a last request. Returns whether any is still open."""
        still_open = [each for each in self._open if each.transport and each.transport.connected]
        for channel in still_open if time.monotonic() > (self._close_idle_at or 0) else ():
            if not channel.requests:
                channel.transport.loseConnection()
        return any(not each.transport.disconnecting for each in still_open)
