"""`/mcp` and each agent's `mcp`: what is checked before the SDK sees a request."""

import asyncio
from functools import cache
from importlib import import_module
from typing import Any
from urllib.parse import quote

from accounts.actions import clients
from accounts.principals import Principal
from delegation import credentials, policy
from delegation.policy import Grant
from marketplace.lib import db, jsonio, jsonrpc, links
from marketplace.lib.errors import Refusal
from marketplace.lib.http import Exchange, as_refusal


def _admit(exchange: Exchange, address: str | None, resource: str) -> tuple[Principal, Grant | None]:
    header = exchange.headers.get("authorization", "")
    try:
        actor = credentials.authenticate(header)
    except Refusal:
        scheme, _, token = header.partition(" ")
        if scheme.lower() != "bearer":
            raise
        actor = clients.from_access_token(token.strip(), resource)
    return actor, policy.grant(actor, address) if address else None


def _wants_progress(request: Any) -> bool:
    """Only then is the reply a stream of events, which costs far more than plain JSON."""
    match request:
        case {"params": {"_meta": {"progressToken": _}}}:
            return True
    return False


@cache
def _server() -> "asyncio.Future[Any]":
    """The SDK takes most of a second to load, so that waits for the first MCP request."""
    return asyncio.ensure_future(asyncio.to_thread(import_module, "marketplace.mcp.server"))


async def serve(exchange: Exchange, address: str | None) -> None:
    base, path = links.base(exchange.headers.get("host", "")), f"/agents/{address}/mcp" if address else "/mcp"
    number = jsonrpc.INVALID_REQUEST
    try:
        exchange.check_host()
        exchange.check_origin()
        actor, grant = await db.run(_admit, exchange, address, base + path)
        if exchange.method != "POST":
            raise Refusal("method_not_allowed", "This endpoint keeps no sessions, and takes only POST.")
        body, number = await exchange.body(), jsonrpc.PARSE_ERROR
        streams = _wants_progress(jsonio.loads(body))
    except Exception as error:
        refusal = as_refusal(error)
        headers = refusal.headers | ({"Allow": "POST"} if refusal.status == 405 else {})
        if refusal.status == 401:
            metadata = f"{base}/.well-known/oauth-protected-resource{quote(path)}"
            headers["WWW-Authenticate"] = f'Bearer resource_metadata="{metadata}", scope="mcp"'
        await exchange.reply(jsonrpc.refused(None, refusal, number), refusal.status, headers)
        return
    await (await asyncio.shield(_server())).handle(exchange, body, actor, grant, streams=streams)
