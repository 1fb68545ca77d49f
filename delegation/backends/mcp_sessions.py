"""MCP connections, kept between calls.

Over HTTP a call has a session to itself, with its cookies. An idle one is used again only for the same customer.
A stdio server has a process for each customer, unless it is `shared`. One that is idle is stopped after a while.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from typing import Any

import httpx2
from django.conf import settings
from mcp import Client, types
from mcp.client.streamable_http import streamable_http_client

from delegation.backends import auth
from drivethru.kinds.base import UpstreamSettings
from drivethru.protocol import jsontext, mcp_client, stdio_supervisor
from drivethru.protocol.verdicts import Ending, Trouble
from marketplace.lib.http import outbound
from marketplace.lib.text import jsonio

Asker = Callable[[types.ElicitRequestParams], Awaitable[types.ElicitResult]]

_IDLE_SECONDS = 60
_IDLE_PROGRAM_SECONDS = 600
_PATIENCE_SECONDS = 30
_AMBIGUITY_SECONDS = 5


class _Mended(httpx2.AsyncByteStream):
    """A reply's bytes, with each JSON document in them mended before the SDK parses it."""

    def __init__(self, response: httpx2.Response) -> None:
        self._stream: Any = response.stream
        self._is_events = "text/event-stream" in response.headers.get("content-type", "")

    async def __aiter__(self) -> AsyncIterator[bytes]:
        pending: list[bytes] = []
        async for chunk in self._stream:
            pending.append(chunk)
            if self._is_events and (b"\n" in chunk or b"\r" in chunk):
                lines = b"".join(pending).splitlines(keepends=True)
                pending = [] if lines[-1].endswith((b"\n", b"\r")) else [lines.pop()]
                yield b"".join(map(_mended_line, lines))
        yield (_mended_line if self._is_events else jsontext.mended)(b"".join(pending))

    async def aclose(self) -> None:
        await self._stream.aclose()


def _mended_line(line: bytes) -> bytes:
    bare = line.rstrip(b"\r\n")
    return b"data:" + jsontext.mended(bare[5:]) + line[len(bare) :] if line.startswith(b"data:") else line


class Session(mcp_client.OpenClient):
    def __init__(self, source: UpstreamSettings, key: tuple[int, str, str]) -> None:
        self.source, self.key = source, key
        self.askers: list[Asker] = []
        """One for each call in flight that is not already waiting for an answer."""
        self.headers: dict[str, str] = {}
        self.response: httpx2.Response | None = None
        """The reply to the request that is under way, since the SDK's errors leave out its status and headers."""
        self.users = 0
        """How many calls have taken this program, and have yet to give it back."""
        self.said_too_much = False
        self.calls = 0
        """How many tool calls have been sent in this session."""
        self.expiry: asyncio.TimerHandle | None = None
        super().__init__(
            *(partial(self._client, era) for era in (mcp_client.STDIO_ERAS if self.is_program else ["auto"]))
        )

    @property
    def is_program(self) -> bool:
        return "command" in self.source.config

    def _client(self, era: Any) -> Client:
        config = self.source.config
        server: Any
        if self.is_program:
            server = mcp_client.program(
                config["command"], config.get("args", []), self.source.secrets.get("env", {}), settings.MAX_REPLY_BYTES
            )
        else:
            http = httpx2.AsyncClient(
                transport=outbound.transport_for(httpx2),
                timeout=None,
                trust_env=False,
                event_hooks={"request": [self._sign], "response": [self._note]},
            )
            server = streamable_http_client(
                config["url"],
                http_client=http,
                max_sse_event_size=settings.MAX_REPLY_BYTES,
                keep_open_on_network_error=True,
            )
        info = types.Implementation(name="drivethru", version="1")
        return Client(
            server,
            mode=era,
            client_info=info,
            elicitation_callback=self._elicit,
            logging_callback=self._hear,
            validate_tool_results=False,
            cache=None,
            middleware=[mcp_client.forgiving],
        )

    async def _hear(self, params: types.LoggingMessageNotificationParams) -> None:
        self.said_too_much |= params.data == stdio_supervisor.TOO_LONG

    async def _sign(self, request: httpx2.Request) -> None:
        request.headers.update(self.headers)

    async def _note(self, response: httpx2.Response) -> None:
        # Notifications, and our answers to a running tool, are requests too. They say nothing about the call itself.
        is_the_call = self.response is None and b'"tools/call"' in response.request.content
        if response.request.method == "POST" and (is_the_call or not self.calls):
            self.response = response
        response.stream = _Mended(response)

    async def _elicit(self, context: Any, params: types.ElicitRequestParams) -> types.ElicitResult | types.ErrorData:
        # An old-era request does not say which call it belongs to. Guessing could show it to another customer.
        for _ in range(_AMBIGUITY_SECONDS * 20):
            if len(self.askers) <= 1:
                break
            await asyncio.sleep(0.05)
        if len(self.askers) != 1:
            return types.ErrorData(code=types.INVALID_REQUEST, message="Several calls are open. Ask again later.")
        return await self.askers[0](params)


_idle: dict[tuple[int, str, str], list[Session]] = {}
_programs: dict[tuple[int, str, str], Session] = {}
"""The running ones, the least recently used first."""


async def take(source: UpstreamSettings, customer: str) -> Session:
    """A session that may still be opening."""
    key = (source.id, jsonio.digest([source.config, source.secrets]), customer)
    if "command" in source.config:
        return await _take_program(source, (*key[:2], "" if source.config.get("shared") else customer))
    headers = await auth.headers(source, source.config["url"])
    session = _idle[key][-1] if key in _idle else Session(source, key)
    _forget(session)
    session.headers, session.response = headers, None
    return session


async def _take_program(source: UpstreamSettings, key: tuple[int, str, str]) -> Session:
    """When as many run as may, it stops the one that has been idle longest, or else waits for one to be."""
    patience = _PATIENCE_SECONDS * 10
    while key not in _programs and len(_programs) >= settings.MAX_PROGRAMS:
        if idle := next((each for each in _programs.values() if not each.users), None):
            _expire(idle)
        elif (patience := patience - 1) > 0:
            await asyncio.sleep(0.1)
        else:
            raise Trouble(Ending.UNSENT, f"All {settings.MAX_PROGRAMS} programs that this site may run were busy.")
    session = _programs.pop(key, None)
    session = _programs[key] = session if session and not session.is_closed else Session(source, key)
    if session.expiry:
        session.expiry.cancel()
    session.users += 1
    return session


def give_back(session: Session) -> None:
    later = asyncio.get_running_loop().call_later
    if session.is_program:
        session.users -= 1
        session.expiry = None if session.users else later(_IDLE_PROGRAM_SECONDS, _expire, session)
    elif not session.is_closed:
        _idle.setdefault(session.key, []).append(session)
        session.expiry = later(_IDLE_SECONDS, _expire, session)


def drop(session: Session) -> None:
    """Closes a session that its server no longer knows, and the idle ones that are as old."""
    for each in [session, *_idle.get(session.key, [])]:
        _expire(each)


def _forget(session: Session) -> None:
    if session.is_program:
        if _programs.get(session.key) is session:
            del _programs[session.key]
    elif session.expiry:
        session.expiry.cancel()
        session.expiry = None
        _idle[session.key].remove(session)
        if not _idle[session.key]:
            del _idle[session.key]


def _expire(session: Session) -> None:
    _forget(session)
    session.close()


async def close_all() -> None:
    sessions = [*_programs.values(), *(each for group in _idle.values() for each in group)]
    for session in sessions:
        _forget(session)
    if sessions:
        await asyncio.wait([session.close() for session in sessions], timeout=5)
