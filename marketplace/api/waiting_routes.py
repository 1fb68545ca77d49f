"""The routes that wait for calls. They are plain ASGI, so that waiting holds no thread."""

from functools import partial

from pydantic import Field

from accounts.principals import Principal
from delegation.engine import quote_lists, waiting
from delegation.engine.calls import Arrival
from delegation.engine.requests import MAX_WAIT_SECONDS, CallRequest, QuotesRequest, Request
from delegation.revocation_watch import RevocationWatch
from marketplace.api.base import identify, parse_body
from marketplace.lib.database import async_db
from marketplace.lib.errors import Refusal, invalid
from marketplace.lib.http import tracing
from marketplace.lib.http.asgi_routes import Exchange
from marketplace.lib.validation import parsing


class _Query(Request):
    wait: float = Field(default=0, ge=0, le=MAX_WAIT_SECONDS)


def _authenticate(exchange: Exchange) -> Principal:
    exchange.check_host()
    return identify(exchange.headers)


async def start_call(exchange: Exchange) -> None:
    try:
        request = parse_body(CallRequest, await exchange.body())
        parsing.refuse_unknown(exchange.query_params, [], "query parameter")
        header = exchange.headers.get("idempotency-key") or None
        if header and request.idempotency_key not in (None, "", header):
            raise invalid("The Idempotency-Key header and idempotency_key differ. Give one, or the same in both.")
    except Refusal:
        await async_db.run(_authenticate, exchange)  # A missing credential is the first thing to say.
        raise
    arrival = Arrival("rest", header or request.idempotency_key, tracing.context(exchange.headers))
    revocation = RevocationWatch(partial(_authenticate, exchange))
    async with revocation.kept():
        call, created = await waiting.start(revocation.identify, request, arrival)
    await exchange.reply(call, 201 if created else 200)


async def get_quotes(exchange: Exchange) -> None:
    revocation = RevocationWatch(partial(_authenticate, exchange))
    caller = await async_db.run(revocation.identify)
    request = parse_body(QuotesRequest, await exchange.body())
    parsing.refuse_unknown(exchange.query_params, [], "query parameter")
    arrival = Arrival("rest", trace=tracing.context(exchange.headers))
    async with revocation.kept():
        started = await async_db.run(quote_lists.start, caller, request.orders, arrival)
        calls = await quote_lists.wait(caller, started)
    await exchange.reply({"results": list(map(quote_lists.quote_json, started, calls)), "next": None})


async def await_call(exchange: Exchange, call_id: str) -> None:
    revocation = RevocationWatch(partial(_authenticate, exchange))
    reader = await async_db.run(revocation.identify)
    query = parsing.parse(_Query, {key: value for key, value in exchange.query_params.items() if value})
    async with revocation.kept():
        call = await waiting.wait(reader, call_id, query.wait)
    await exchange.reply(call)
