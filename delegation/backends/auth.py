"""The credentials that an upstream is sent: a bearer, headers, or an OAuth token that is kept fresh."""

import asyncio
import time
from dataclasses import dataclass, field
from importlib import import_module

from drivethru.kinds.base import UpstreamSettings
from marketplace.lib.text import jsonio


@dataclass
class _Token:
    value: str = ""
    good_until: float = 0
    renewal: asyncio.Task[None] | None = field(default=None, repr=False)


_tokens: dict[str, _Token] = {}


def _token(source: UpstreamSettings, resource: str) -> _Token:
    key = jsonio.digest([source.config["oauth"], source.secrets.get("client_secret"), resource])
    return _tokens.setdefault(key, _Token())


async def headers(source: UpstreamSettings, resource: str = "") -> dict[str, str]:
    """The headers that sign a request in.

    `resource` is what a token is asked for, unless the publisher named another. Raises `Trouble`.
    """
    bearer = source.secrets.get("token")
    if "oauth" in source.config:
        token = _token(source, resource)
        if token.good_until <= time.monotonic():
            renewal = token.renewal
            if renewal is None or renewal.done() or renewal.get_loop() is not asyncio.get_running_loop():
                renewal = token.renewal = asyncio.create_task(_renew(source, resource, token))
            await asyncio.shield(renewal)  # Every call that finds it expired waits for the same renewal.
        bearer = token.value
    return ({"Authorization": f"Bearer {bearer}"} if bearer else {}) | dict(source.secrets.get("headers", {}))


def refused(source: UpstreamSettings, sent: dict[str, str], resource: str = "") -> bool:
    """Notes that the upstream refused these headers. Returns whether a new token is worth one more try."""
    if "oauth" not in source.config or not sent:
        return False
    token = _token(source, resource)
    if sent.get("Authorization") == f"Bearer {token.value}":
        token.good_until = 0
    return True


async def _renew(source: UpstreamSettings, resource: str, token: _Token) -> None:
    oauth = await asyncio.to_thread(import_module, "delegation.backends.oauth")  # Few sites need its libraries.
    token.value, seconds = await oauth.fetch_token(source, resource)
    token.good_until = time.monotonic() + seconds - min(30, seconds / 10)
