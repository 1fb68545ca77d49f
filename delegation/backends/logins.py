"""OAuth for a customer's own login: where its server is, the link to sign in at, and its tokens."""

import secrets
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import httpx
from authlib.oauth2.rfc6749.parameters import prepare_grant_uri
from authlib.oauth2.rfc7636 import create_s256_code_challenge

from delegation.backends import oauth
from drivethru.kinds.base import UpstreamSettings
from drivethru.protocol.cards import origin
from drivethru.protocol.errors import DriveThruError
from marketplace.lib.errors import Refusal
from marketplace.lib.http import outbound
from marketplace.lib.text import links


@dataclass(frozen=True)
class Invitation:
    url: str
    state: str
    verifier: str


def _resource(source: UpstreamSettings) -> dict[str, str]:
    """The `resource` for a token. MCP requires that it names the one server that will get the token."""
    return (
        {"resource": source.account.get("resource") or source.config["url"]}
        if source.kind.names_its_oauth_server
        else {}
    )


def invitation(source: UpstreamSettings, redirect_uri: str, further_scopes: str = "") -> Invitation:
    account, state, verifier = source.account, secrets.token_urlsafe(24), secrets.token_urlsafe(48)
    url = prepare_grant_uri(
        account["authorize_url"],
        account["client_id"],
        "code",
        redirect_uri,
        " ".join(dict.fromkeys(f"{account.get('scope') or ''} {further_scopes}".split())) or None,
        state,
        code_challenge=create_s256_code_challenge(verifier),
        code_challenge_method="S256",
        **_resource(source),
    )
    return Invitation(url, state, verifier)


def is_from_issuer(source: UpstreamSettings, stated: str | None) -> bool:
    """Whether a callback's `iss` is that of the server to which the customer was sent, as RFC 9207 asks."""
    issuer = source.account.get("issuer")
    return not issuer or (stated == issuer if stated is not None else not source.account.get("states_issuer"))


async def _token(source: UpstreamSettings, **grant: str) -> dict[str, Any]:
    client = oauth.Client(
        source.account["token_url"], source.account["client_id"], source.secrets.get("account_secret", "")
    )
    return await oauth.ask(client, grant | _resource(source))


async def redeem(source: UpstreamSettings, code: str, verifier: str, redirect_uri: str) -> dict[str, Any]:
    """Exchanges an authorization code for tokens. Raises `Trouble`."""
    grant = {"code": code, "code_verifier": verifier, "redirect_uri": redirect_uri}
    return await _token(source, grant_type="authorization_code", **grant)


async def renew(source: UpstreamSettings, refresh_token: str) -> dict[str, Any]:
    """Exchanges a refresh token for new tokens. Raises `Trouble`."""
    return await _token(source, grant_type="refresh_token", refresh_token=refresh_token)


async def discover(url: str) -> dict[str, str]:
    """Where an MCP server's metadata says that its customers sign in."""
    from mcp.client.auth import utils  # It is large, and only an MCP server needs it.

    named = asked_scope = None
    with suppress(httpx.HTTPError):
        ping = {"jsonrpc": "2.0", "id": 0, "method": "ping"}
        refusal: Any = await outbound.client().post(url, json=ping, timeout=10)
        named = utils.extract_resource_metadata_from_www_auth(refusal)
        asked_scope = utils.extract_scope_from_www_auth(refusal)
    places = utils.build_protected_resource_metadata_discovery_urls(
        named if origin(named or "") == origin(url) else None, url
    )
    resource = await _first_with(places, "authorization_servers")
    issuer = next((each for each in resource.get("authorization_servers", []) if isinstance(each, str)), None)
    server = await _first_with(
        utils.build_oauth_authorization_server_metadata_discovery_urls(issuer, url), "token_endpoint"
    )
    try:
        authorize, token = (
            links.clean_url(str(server.get(each))) for each in ("authorization_endpoint", "token_endpoint")
        )
    except Refusal:
        words = "Its metadata does not say where customers sign in. Give the account's authorize_url and token_url."
        raise DriveThruError(words, code="account_needed") from None
    stated, scopes = str(resource.get("resource")), asked_scope.split() if asked_scope else _scopes(resource)
    if scopes and "offline_access" in _scopes(server):
        scopes.append("offline_access")  # Such a server gives a refresh token only if it is asked for one.
    return {
        "scope": " ".join(dict.fromkeys(scopes)),
        "issuer": str(server.get("issuer") or ""),
        "states_issuer": "yes" if server.get("authorization_response_iss_parameter_supported") is True else "",
        "authorize_url": authorize,
        "token_url": token,
        "resource": stated if origin(stated) == origin(url) else url,
    }


def _scopes(metadata: dict[str, Any]) -> list[str]:
    listed = metadata.get("scopes_supported")
    return [each for each in listed if isinstance(each, str)] if isinstance(listed, list) else []


async def _first_with(urls: list[str], key: str) -> dict[str, Any]:
    for url in urls:
        with suppress(httpx.HTTPError, httpx.InvalidURL, ValueError):
            found = (await outbound.client().get(url, timeout=10)).raise_for_status().json()
            if isinstance(found, dict) and isinstance(found.get(key), list | str):
                return found
    return {}
