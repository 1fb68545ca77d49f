"""`/mcp` and each agent's `mcp`: what is checked before the SDK sees a request."""

import asyncio
from functools import cache, partial
from importlib import import_module
from typing import Any
from urllib.parse import quote

from accounts.actions import oauth_clients
from accounts.principals import Principal
from delegation import credentials
from delegation.engine import admission, duplicate_orders
from delegation.policy import Grant
from delegation.revocation_watch import RevocationWatch
from delegation.tools.base import Use
from marketplace.lib.concurrency import fair_scheduler
from marketplace.lib.database import async_db
from marketplace.lib.errors import Refusal
from marketplace.lib.http import jsonrpc
from marketplace.lib.http.asgi_routes import Exchange, as_refusal
from marketplace.lib.ids import new_id
from marketplace.lib.text import jsonio, links


def _identify(exchange: Exchange, resource: str) -> Principal:
    header = exchange.headers.get("authorization", "")
    try:
        return credentials.authenticate(header)
    except Refusal:
        scheme, _, token = header.partition(" ")
        if scheme.lower() != "bearer":
            raise
    return oauth_clients.from_access_token(token.strip(), resource)


def _admit(exchange: Exchange, revocation: RevocationWatch, address: str | None) -> tuple[Principal, Grant | None]:
    header = exchange.headers.get("authorization", "")
    actor, grant = admission.admit(header, revocation.identify, address) if address else (revocation.identify(), None)
    fair_scheduler.belongs_to(actor.organization.pk)
    return actor, grant


def _wants_progress(request: Any) -> bool:
    """Whether the client asked for progress.

    Only then is the reply a stream of events, which costs far more than JSON.
    """
    match request:
        case {"params": {"_meta": {"progressToken": _}}}:
            return True
    return False


@cache
def _server() -> "asyncio.Future[Any]":
    """Loads the MCP server at the first MCP request, since the SDK takes most of a second to import."""
    return asyncio.ensure_future(asyncio.to_thread(import_module, "marketplace.mcp.server"))


async def serve(exchange: Exchange, address: str | None) -> None:
    base, path = links.base(exchange.headers.get("host", "")), f"/agents/{address}/mcp" if address else "/mcp"
    call_id = new_id()  # It says when the request came, however long it then waits for the SDK or the database.
    number, revocation = jsonrpc.INVALID_REQUEST, RevocationWatch(partial(_identify, exchange, base + path))
    try:
        exchange.check_host()
        exchange.check_origin()
        actor, grant = await async_db.run(_admit, exchange, revocation, address)
        if exchange.method != "POST":
            raise Refusal("method_not_allowed", "This endpoint keeps no sessions, and takes only POST.")
        body, number = await exchange.body(), jsonrpc.PARSE_ERROR
        request = jsonio.loads(body)
        match request:
            case {"method": "notifications/cancelled", "params": {"requestId": request_id}}:
                await async_db.run(
                    duplicate_orders.note_canceled_request, duplicate_orders.request_name(actor, request_id)
                )
    except Exception as error:
        refusal = as_refusal(error)
        headers = refusal.headers | ({"Allow": "POST"} if refusal.status == 405 else {})
        if refusal.status == 401:
            metadata = f"{base}/.well-known/oauth-protected-resource{quote(path)}"
            headers["WWW-Authenticate"] = f'Bearer resource_metadata="{metadata}", scope="mcp"'
        await exchange.reply(jsonrpc.refused(None, refusal, number), refusal.status, headers)
        return
    use = Use(actor, "mcp", granted=grant, call_id=call_id)
    await (await asyncio.shield(_server())).handle(exchange, body, use, revocation, streams=_wants_progress(request))
