"""Asking for several quotes side by side."""

import asyncio
from dataclasses import replace
from typing import Any, NotRequired
from uuid import UUID

from typing_extensions import TypedDict

from accounts.principals import Principal
from delegation.engine import calls, waiting
from delegation.engine.calls import Arrival
from delegation.engine.requests import CallRequest, QuotedOrder
from delegation.models import Call, Status
from drivethru.protocol.parts import data_of
from marketplace.lib.database import async_db
from marketplace.lib.errors import Refusal
from marketplace.lib.ids import new_id

CHANNEL = "quote"
SECONDS = 25
"""A quote that takes longer is given up."""


class Started(TypedDict):
    """One order's request for a quote. It has the id of its call, or the error with which it was refused."""

    call_id: NotRequired[str]
    error: NotRequired[dict[str, Any]]


class QuoteJSON(TypedDict):
    """Either `price`, `data` and `needs_approval`, or else `error`."""

    price: NotRequired[dict[str, str] | None]
    data: NotRequired[Any]
    needs_approval: NotRequired[str | None]
    error: NotRequired[dict[str, Any]]


def start(caller: Principal, orders: list[QuotedOrder], arrival: Arrival) -> list[Started]:
    """Starts a call for each quote. One that is refused does not stop the others."""
    caller.must_not_only_read()
    started: list[Started] = []
    for order in orders:
        request = CallRequest(**order.model_dump(), expires_in=SECONDS)
        try:
            call, _ = calls.start(
                caller, request, replace(arrival, channel=CHANNEL, call_id=new_id(), is_quote=True, is_task=False)
            )
            started.append({"call_id": str(call.pk)})
        except Refusal as refusal:
            if refusal.code == "unauthenticated":
                raise
            started.append({"error": {"code": refusal.code, "message": refusal.detail, **refusal.extra}})
    return started


def calls_of(started: list[Started]) -> list[Call | None]:
    rows = Call.objects.in_bulk([each["call_id"] for each in started if "call_id" in each])
    return [rows[UUID(each["call_id"])] if "call_id" in each else None for each in started]


def quote_json(started: Started, call: Call | None) -> QuoteJSON:
    if call is None:
        return {"error": started["error"]}
    if call.status == Status.COMPLETED:
        quote: QuoteJSON = data_of(call.result)
        return quote
    if call.error_code not in ("", "timeout"):
        return {"error": {"code": call.error_code, "message": call.error_message}}
    late = f"{call.target_address} gave no quote within {SECONDS} seconds."
    return {"error": {"code": "timeout", "message": call.stopped_because or late}}


async def wait(reader: Principal, started: list[Started]) -> list[Call | None]:
    """The calls, once all of them have ended or their time is up."""
    await asyncio.gather(*(waiting.wait(reader, each["call_id"], SECONDS) for each in started if "call_id" in each))
    return await async_db.run(calls_of, started)
