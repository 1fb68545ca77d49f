"""The two routes that wait for a call. They are plain ASGI, so that waiting holds no thread."""

from functools import partial

from pydantic import BaseModel, Field

from accounts.principals import Principal
from delegation import credentials, waiting
from delegation.engine.calls import Arrival
from delegation.engine.requests import MAX_WAIT_SECONDS, CallRequest
from marketplace.lib import db, jsonio, traces, validation
from marketplace.lib.errors import Refusal
from marketplace.lib.http import Exchange


class _Query(BaseModel):
    wait: float = Field(default=0, ge=0, le=MAX_WAIT_SECONDS)


def _authenticate(exchange: Exchange) -> Principal:
    exchange.check_host()
    return credentials.authenticate(exchange.headers.get("authorization", ""))


async def start_call(exchange: Exchange) -> None:
    try:
        request = validation.parse(CallRequest, jsonio.loads(await exchange.body()))
    except Refusal:
        await db.run(_authenticate, exchange)  # A missing credential is the first thing to say.
        raise
    arrival = Arrival("rest", exchange.headers.get("idempotency-key") or None, traces.context(exchange.headers))
    call, created = await waiting.start(partial(_authenticate, exchange), request, arrival)
    await exchange.reply(call, 201 if created else 200)


async def await_call(exchange: Exchange, call_id: str) -> None:
    reader = await db.run(_authenticate, exchange)
    query = validation.parse(_Query, {key: value for key, value in exchange.query.items() if value})
    await exchange.reply(await waiting.wait(reader, call_id, query.wait))
