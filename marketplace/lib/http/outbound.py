"""The one way out: every outbound request passes the address guard and the reply limit here.

Callers see httpx. aiohttp carries the bytes, because httpx's own pool slows down as it grows.
"""

import asyncio
import socket
import ssl
from collections.abc import AsyncIterator, Coroutine
from functools import cache
from http.cookiejar import CookieJar, DefaultCookiePolicy
from types import ModuleType
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import aiohttp
import httpx
from django.conf import settings
from yarl import URL

from marketplace.lib.http import address_guard

T = TypeVar("T")

ONCE = "once"
"""The extension of a request that must leave at most once, so that not even a redirect repeats it."""
MOST_BYTES = "most_bytes"
"""The extension of a request whose reply has a limit of its own."""
_CONNECT_SECONDS = 10
_REDIRECTS = 5
_sessions: WeakKeyDictionary[asyncio.AbstractEventLoop, aiohttp.ClientSession] = WeakKeyDictionary()


def _guarded_socket(target: aiohttp.AddrInfoType) -> socket.socket:
    # This sees the very address that is about to be dialled, so a name cannot change its answer in between.
    family, kind, protocol, _, address = target
    address_guard.check_address(str(address[0]))
    return socket.socket(family, kind, protocol)


@cache
def tls_context() -> ssl.SSLContext:
    context = httpx.create_ssl_context()
    if settings.OUTBOUND_CA_FILE:
        context.load_verify_locations(settings.OUTBOUND_CA_FILE)
    return context


def _session() -> aiohttp.ClientSession:
    loop = asyncio.get_running_loop()
    if loop not in _sessions:
        connector = aiohttp.TCPConnector(
            limit=0,
            ssl=tls_context(),
            socket_factory=None if settings.OUTBOUND_PROXY else _guarded_socket,
            # Below common servers' idle time-outs: a connection that dies under an order leaves it in doubt.
            keepalive_timeout=1.5,
        )
        _sessions[loop] = aiohttp.ClientSession(
            connector=connector, cookie_jar=aiohttp.DummyCookieJar(), proxy=settings.OUTBOUND_PROXY or None
        )
    return _sessions[loop]


async def _unrepeated(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    """Stops aiohttp from sending a GET, PUT or DELETE a second time by itself after a lost connection."""
    try:
        return await send(request)
    except aiohttp.ClientConnectorError:
        raise
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        raise aiohttp.ClientConnectionError from error


async def _open(request: Any) -> aiohttp.ClientResponse:
    url, body = URL(str(request.url), encoded=True), await request.aread()
    headers = {k: v for k, v in request.headers.items() if k not in ("accept-encoding", "transfer-encoding")}
    read = request.extensions.get("timeout", {}).get("read")
    is_once = ONCE in request.extensions
    if settings.OUTBOUND_PROXY:
        for *_, address in await asyncio.get_running_loop().getaddrinfo(url.host, url.port):
            address_guard.check_address(str(address[0]))
    for _ in range(_REDIRECTS):
        response = await _session().request(
            request.method,
            url,
            headers=headers,
            data=body or None,
            skip_auto_headers=["Content-Type"],  # aiohttp would give a POST with no body a type, which servers refuse.
            allow_redirects=False,
            timeout=aiohttp.ClientTimeout(connect=_CONNECT_SECONDS, sock_read=read),
            middlewares=(_unrepeated,) if is_once else None,
        )
        if is_once:
            break
        keeps_request = response.status in (307, 308) or (
            request.method in ("GET", "HEAD") and 300 < response.status < 304
        )
        moved = url.join(URL(response.headers.get("location", ""))) if keeps_request else url
        if moved == url or (moved.scheme, moved.host, moved.port) != (url.scheme, url.host, url.port):
            break
        response.release()
        url = moved
    return response


def transport_for(http: ModuleType) -> Any:
    """A guarded transport for `httpx`, or for `httpx2`, which the MCP and model libraries use."""
    return _transport_class(http)()


@cache
def _transport_class(http: Any) -> Any:
    class Body(http.AsyncByteStream):  # type: ignore[misc]
        def __init__(self, response: aiohttp.ClientResponse, most: int) -> None:
            self._response, self._most = response, most

        async def __aiter__(self) -> AsyncIterator[bytes]:
            size = 0
            try:
                async for chunk in self._response.content.iter_any():
                    size += len(chunk)  # Counted after decompression.
                    if size > self._most:
                        raise http.DecodingError(f"its reply is over {self._most:,} bytes")
                    yield chunk
            except TimeoutError as error:
                raise http.ReadTimeout("it stopped answering") from error
            except (aiohttp.ClientError, OSError) as error:
                raise http.ReadError("the connection was lost in the middle of its reply") from error

        async def aclose(self) -> None:
            self._response.release()

    class Transport(http.AsyncBaseTransport):  # type: ignore[misc]
        async def handle_async_request(self, request: Any) -> Any:
            try:
                response = await _open(request)
            except aiohttp.ClientSSLError as error:
                raise http.ConnectError("its TLS certificate was not accepted") from error
            except (aiohttp.ClientConnectorError, address_guard.Blocked, socket.gaierror) as error:
                raise http.ConnectError(_why_not(getattr(error, "os_error", error))) from error
            except aiohttp.ConnectionTimeoutError as error:
                raise http.ConnectTimeout(f"it took no connection within {_CONNECT_SECONDS} seconds") from error
            except (aiohttp.ClientHttpProxyError, ValueError) as error:
                raise http.ConnectError("its address or headers cannot be used") from error
            except aiohttp.ClientResponseError as error:
                raise http.DecodingError("its reply is not HTTP") from error
            except TimeoutError as error:
                raise http.ReadTimeout("it did not answer in time") from error
            except (aiohttp.ClientError, OSError) as error:
                raise http.ReadError("the connection was lost before it replied") from error
            decoded = (b"content-encoding", b"content-length")
            headers = [(name, value) for name, value in response.raw_headers if name.lower() not in decoded]
            most = request.extensions.get(MOST_BYTES, settings.MAX_REPLY_BYTES)
            return http.Response(response.status, headers=headers, stream=Body(response, most))

    return Transport


def _why_not(error: BaseException) -> str:
    if isinstance(error, address_guard.Blocked):
        return str(error)
    return "its host name was not found" if isinstance(error, socket.gaierror) else "it took no connection"


class _Client(httpx.AsyncClient):
    async def send(self, request: httpx.Request, **options: Any) -> httpx.Response:
        """A plain streamed request skips httpx's handling of logins, redirects and cookies, which it does not use."""
        if options != {"stream": True} or request.url.userinfo:
            return await super().send(request, **options)
        response: httpx.Response = await transport_for(httpx).handle_async_request(request)
        response.request = request
        return response


@cache
def client() -> httpx.AsyncClient:
    """The shared client. It keeps no cookies and sets no deadline: each use brings its own."""
    headers = {"User-Agent": "drivethru"}
    no_cookies = CookieJar(DefaultCookiePolicy(allowed_domains=[]))
    return _Client(transport=transport_for(httpx), timeout=None, trust_env=False, headers=headers, cookies=no_cookies)


async def close() -> None:
    if session := _sessions.pop(asyncio.get_running_loop(), None):
        await session.close()


def run(work: Coroutine[Any, Any, T]) -> T:
    """Does outbound work from synchronous code."""

    async def then_close() -> T:
        try:
            return await work
        finally:
            await close()

    return asyncio.run(then_close())
