"""Asking an upstream's OAuth server for a token."""

from dataclasses import dataclass, field
from typing import Any

import httpx2
from authlib.integrations.httpx_client import AsyncOAuth2Client

from drivethru.kinds.base import UpstreamSettings
from drivethru.protocol.verdicts import ABOUT_THE_CLIENT, Ending, Trouble, ending_of, retry_after
from marketplace.lib.http import outbound

_USUAL_SECONDS, _LONGEST_SECONDS = 3600, 10 * 365 * 86_400
_METHODS = ("client_secret_basic", "client_secret_post")
_ABOUT_THE_REQUEST = ("invalid_scope", "invalid_target", "unsupported_grant_type")
"""After one of these errors, sending the credentials in another way would change nothing."""
_MAY_MEAN_NO_CLIENT = ("", "invalid_request", "unauthorized_client")


@dataclass(frozen=True)
class Client:
    token_url: str
    id: str
    secret: str = field(repr=False)


_methods: dict[Client, str] = {}
"""The way of sending its secret that each client's server last took."""


async def fetch_token(source: UpstreamSettings, resource: str) -> tuple[str, float]:
    """The publisher's own token, and how many seconds it lasts. Raises `Trouble`."""
    oauth = source.config["oauth"]
    client = Client(oauth["token_url"], oauth["client_id"], source.secrets.get("client_secret", ""))
    grant = {key: oauth[key] for key in ("scope", "audience", "resource") if oauth.get(key)}
    grant["grant_type"] = "client_credentials"
    try:
        token = await ask(client, ({"resource": resource} if resource else {}) | grant)
    except Trouble as trouble:
        refuses_resource = trouble.code == "invalid_target" or "resource" in trouble.message.lower()
        if not (resource and refuses_resource) or "resource" in grant:
            raise
        token = await ask(client, grant)  # Nobody asked for `resource`, and this server refuses it.
    return token["access_token"], token["expires_in"] or _USUAL_SECONDS


async def ask(client: Client, grant: dict[str, str]) -> dict[str, Any]:
    """Requests a token. Returns `access_token`, `expires_in` and `refresh_token`, where the last two may be None.
    Raises `Trouble`.
    """
    is_customers = grant["grant_type"] != "client_credentials"
    if is_customers and not client.secret:
        return await _fetch(client, "none", grant)
    first, second = sorted(_METHODS, key=lambda each: each != _methods.get(client))
    try:
        return await _fetch(client, first, grant)
    except Trouble as trouble:
        is_about_grant = trouble.code in _ABOUT_THE_REQUEST or (is_customers and trouble.code == "invalid_grant")
        if trouble.ending is not Ending.UNAUTHENTICATED or is_about_grant:
            raise
        refusal = trouble
    try:
        return await _fetch(client, second, grant)
    except Trouble as trouble:
        # A server that takes only the first way calls the client invalid now, which must not hide its first answer.
        knew_the_client = _methods.get(client) == first or refusal.code not in _MAY_MEAN_NO_CLIENT
        raise (refusal if trouble.code in ABOUT_THE_CLIENT and knew_the_client else trouble) from None


async def _fetch(client: Client, method: str, grant: dict[str, Any]) -> dict[str, Any]:
    http = AsyncOAuth2Client(
        client.id,
        client.secret,
        token_endpoint_auth_method=method,
        transport=outbound.transport_for(httpx2),
        trust_env=False,
        timeout=15,
    )
    http.register_compliance_hook("access_token_response", _checked)
    try:
        async with http:
            token = await http.fetch_token(client.token_url, **grant)
        access, seconds = str(token["access_token"]), token.get("expires_in")
        if not (access.isascii() and access.isprintable()):
            raise ValueError
        lasts = min(float(seconds), _LONGEST_SECONDS) if seconds else None
        _methods[client] = method
        return {"access_token": access, "expires_in": lasts, "refresh_token": token.get("refresh_token")}
    except httpx2.RequestError as error:
        raise Trouble(Ending.UNSENT, f"Its token endpoint could not be reached: {error}.") from error
    except (ValueError, TypeError, OverflowError):
        raise Trouble(Ending.UNAUTHENTICATED, "Its token endpoint gave a token that cannot be read.") from None


def _checked(response: httpx2.Response) -> httpx2.Response:
    """Raises `Trouble`, in the server's own words, unless the response holds a token."""
    try:
        body: dict[str, Any] = dict(response.json())
    except (ValueError, TypeError):
        body = {}
    if response.is_success and body.get("access_token") and "error" not in body:
        return response
    said = ": ".join(str(body[key]) for key in ("error", "error_description") if body.get(key))[:500]
    words = f"Its token endpoint gave no token (HTTP {response.status_code})." + (f" It said: {said}" if said else "")
    if response.is_error and ending_of(response.status_code) in (Ending.BUSY, Ending.GARBLED):
        raise Trouble(Ending.UNSENT, words, retry_after=retry_after(response.headers.get("retry-after")))
    raise Trouble(Ending.UNAUTHENTICATED, words, code=str(body.get("error", "")))
