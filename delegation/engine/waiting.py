"""Waiting for a call. A waiter holds no thread and no database connection: a hint wakes it."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from uuid import UUID

from accounts.principals import Principal
from delegation import access, bus_topics
from delegation.engine import calls
from delegation.engine.calls import Arrival
from delegation.engine.requests import CallRequest
from delegation.models import Call
from delegation.serializers.calls import CallJSON, call_json
from marketplace.lib.concurrency import bus
from marketplace.lib.database import async_db
from marketplace.lib.ids import parse_id

Passing = Callable[[bus.Hint], Awaitable[None]]
"""Is given each `chunk` and `progress` hint."""

_REREAD_SECONDS = 10


def read(reader: Principal, call_id: str | UUID) -> CallJSON:
    return call_json(reader, access.call(reader, call_id))


async def changes(
    reader: Principal, call: CallJSON, hints: bus.Listener, seconds: float | None = None
) -> AsyncGenerator[tuple[CallJSON, bus.Hint | None]]:
    """Until the call stops running or the time is up: the call whenever it changes, and each chunk or progress."""
    clock = asyncio.get_running_loop().time
    end = float("inf") if seconds is None else clock() + seconds
    while call["status"] == "running" and (left := end - clock()) > 0 and not bus.is_leaving:
        hint = await hints.next(min(left, _REREAD_SECONDS))
        if hint and hint["type"] in ("chunk", "progress"):
            yield call, hint
        elif isinstance(hint, bus.HintWithPayload) and _is_final(hint.thing):
            call = call_json(reader, hint.thing)
            yield call, None
        elif not hint or hint.get("state") != [call["status"], call["waiting_on"]]:
            call = await async_db.run(read, reader, call["id"])
            yield call, None


def _is_final(call: Call) -> bool:
    """Whether this row can be shown as it is, because it will not change again and needs no other row."""
    has_operator = call.caller_agent_id and call.caller_user_id
    return call.has_order_at_hand and not (call.is_open or call.open_questions or has_operator)


async def settled(
    reader: Principal, call: CallJSON, hints: bus.Listener, seconds: float | None, passing: Passing | None = None
) -> CallJSON:
    async with aclosing(changes(reader, call, hints, seconds)) as changing:
        async for latest, hint in changing:
            call = latest
            if hint and passing:
                await passing(hint)
    return call


async def wait(
    reader: Principal, call_id: str | UUID, seconds: float | None, passing: Passing | None = None
) -> CallJSON:
    with bus.listen(bus_topics.call(parse_id(call_id, "call"))) as hints:
        return await settled(reader, await async_db.run(read, reader, call_id), hints, seconds, passing)


async def start(
    identify: Callable[[], Principal],
    request: CallRequest,
    arrival: Arrival,
) -> tuple[CallJSON, bool]:
    """Starts a call and waits as it asks. One database job both identifies the caller and accepts the call."""

    def accept() -> tuple[Principal, CallJSON, bool]:
        principal = identify()
        call, created = calls.start(principal, request, arrival)
        return principal, call_json(principal, call), created

    with bus.listen(bus_topics.call(arrival.call_id)) as hints:
        principal, call, created = await async_db.run(accept)
        if created:
            return await settled(principal, call, hints, request.wait), True
    return await wait(principal, call["id"], request.wait), False
