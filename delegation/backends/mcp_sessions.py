"""MCP connections, kept between calls.

Over HTTP a call has a session to itself, and an idle one is used again only for the same customer.
A stdio server is one process, and one session, for all of its callers.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

import httpx2
from django.conf import settings
from mcp import Client, types
from mcp.client.streamable_http import streamable_http_client

from delegation.backends import auth
from drivethru.sdk import _mcp
from drivethru.sources import Source
from marketplace.lib import jsonio, outbound

Asker = Callable[[types.ElicitRequestParams], Awaitable[types.ElicitResult]]

_IDLE_SECONDS = 60
_AMBIGUITY_SECONDS = 5


class Session(_mcp.Held):
    def __init__(self, source: Source, key: tuple[int, str, str]) -> None:
        self.source, self.key = source, key
        self.askers: list[Asker] = []
        """One for each call in flight that is not already waiting for an answer."""
        self.headers: dict[str, str] = {}
        self.status, self.content_type = 0, ""
        """Of the last POST, since the SDK's errors leave them out."""
        self.expiry: asyncio.TimerHandle | None = None
        super().__init__(self._client)

    @property
    def is_shared(self) -> bool:
        return "command" in self.source.config

    def _client(self) -> Client:
        config = self.source.config
        server: Any
        if self.is_shared:
            server = _mcp.program(config["command"], config.get("args", []), self.source.secrets.get("env", {}))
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
            client_info=info,
            elicitation_callback=self._elicit,
            validate_tool_results=False,
            cache=None,
            middleware=[_mcp.forgiving],
        )

    async def _sign(self, request: httpx2.Request) -> None:
        request.headers.update(self.headers)

    async def _note(self, response: httpx2.Response) -> None:
        if response.request.method == "POST":
            self.status, self.content_type = response.status_code, response.headers.get("content-type", "")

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
_shared: dict[int, Session] = {}


async def take(source: Source, customer: str) -> Session:
    """A session that may still be opening."""
    key = (source.id, jsonio.digest([source.config, source.secrets]), customer)
    if "command" in source.config:
        session = _shared.get(source.id)
        if session is None or session.is_closed or session.key[1] != key[1]:
            if session and not session.askers:
                session.close()
            session = _shared[source.id] = Session(source, key)
        return session
    headers = await auth.headers(source)
    session = _idle[key][-1] if key in _idle else Session(source, key)
    _forget(session)
    session.headers, session.status, session.content_type = headers, 0, ""
    return session


def give_back(session: Session) -> None:
    if session.is_shared:
        if _shared.get(session.source.id) is not session and not session.askers:
            session.close()
    elif not session.is_closed:
        _idle.setdefault(session.key, []).append(session)
        session.expiry = asyncio.get_running_loop().call_later(_IDLE_SECONDS, _expire, session)


def drop(session: Session) -> None:
    """Closes a session that its server no longer knows, and the idle ones that are as old."""
    for each in [session, *_idle.get(session.key, [])]:
        _expire(each)


def _forget(session: Session) -> None:
    if session.expiry:
        session.expiry.cancel()
        session.expiry = None
        _idle[session.key].remove(session)
        if not _idle[session.key]:
            del _idle[session.key]


def _expire(session: Session) -> None:
    _forget(session)
    session.close()


async def close_all() -> None:
    sessions = [*_shared.values(), *(each for group in _idle.values() for each in group)]
    _shared.clear()
    for session in sessions:
        _forget(session)
    if sessions:
        await asyncio.wait([session.close() for session in sessions], timeout=5)
