"""Daphne's HTTP connections, with what it lacks: a limit on a body as it arrives, and closing idle ones at a stop."""

import asyncio
import json
from typing import Any
from weakref import WeakSet

from daphne.http_protocol import HTTPFactory, WebRequest
from django.conf import settings

from marketplace.lib.text import jsonio

_MARGIN = 2**20
"""A body that is only a little too large is read, so that a form or an edge can refuse it in its own way."""
_LINGER_SECONDS = 5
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

    def close_idle(self) -> None:
        for channel in list(self._open):
            if channel.transport and not channel.requests:
                channel.transport.loseConnection()
