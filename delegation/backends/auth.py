"""The credentials that an upstream is sent: a bearer, headers, or an OAuth token that is kept fresh."""

import asyncio
import time
from dataclasses import dataclass, field
from urllib.parse import quote_plus

import httpx

from drivethru.sdk.errors import Unauthenticated, Unreachable
from drivethru.sources import Source
from marketplace.lib import jsonio, outbound


@dataclass
class _Token:
    value: str = ""
    good_until: float = 0
    renewal: asyncio.Task[None] | None = field(default=None, repr=False)


_tokens: dict[str, _Token] = {}


def _token(source: Source) -> _Token:
    return _tokens.setdefault(jsonio.digest([source.config["oauth"], source.secrets.get("client_secret")]), _Token())


async def headers(source: Source) -> dict[str, str]:
    bearer = source.secrets.get("token")
    if "oauth" in source.config:
        token = _token(source)
        if token.good_until <= time.monotonic():
            renewal = token.renewal
            if renewal is None or renewal.done() or renewal.get_loop() is not asyncio.get_running_loop():
                renewal = token.renewal = asyncio.create_task(_renew(source, token))
            await asyncio.shield(renewal)  # Every call that finds it expired waits for the same renewal.
        bearer = token.value
    return ({"Authorization": f"Bearer {bearer}"} if bearer else {}) | dict(source.secrets.get("headers", {}))


def refused(source: Source, sent: dict[str, str]) -> bool:
    """Notes that the upstream refused these headers. Returns whether a new token is worth one more try."""
    if "oauth" not in source.config:
        return False
    token = _token(source)
    if sent.get("Authorization") == f"Bearer {token.value}":
        token.good_until = 0
    return True


async def _renew(source: Source, token: _Token) -> None:
    oauth, secret = source.config["oauth"], source.secrets.get("client_secret", "")
    form = {"grant_type": "client_credentials"} | ({"scope": oauth["scope"]} if oauth.get("scope") else {})
    basic = (quote_plus(oauth["client_id"]), quote_plus(secret))  # As RFC 6749, section 2.3.1, has it.
    try:
        response = await outbound.client().post(oauth["token_url"], data=form, auth=basic, timeout=15)
        if response.status_code in (400, 401):  # Some servers take the credentials only in the body.
            form |= {"client_id": oauth["client_id"], "client_secret": secret}
            response = await outbound.client().post(oauth["token_url"], data=form, timeout=15)
    except httpx.RequestError as error:
        raise Unreachable(f"Its token endpoint could not be reached: {error}.") from error
    try:
        body = response.raise_for_status().json()
        token.value, seconds = str(body["access_token"]), float(body.get("expires_in", 3600))
    except (httpx.HTTPStatusError, ValueError, KeyError, TypeError):
        raise Unauthenticated(f"Its token endpoint gave no token (HTTP {response.status_code}).") from None
    token.good_until = time.monotonic() + seconds - min(30, seconds / 10)
