"""Each agent's `a2a`: JSON-RPC, in versions 1.0 and 0.3.

It works on the JSON itself, because the official server passes data through protobuf, which rounds large integers.
"""

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import replace
from functools import partial
from typing import Any

from delegation import bus_topics, credentials
from delegation.backends.base import GRACE_SECONDS
from delegation.engine import admission, calls, waiting
from delegation.revocation_watch import RevocationWatch
from drivethru.protocol import shared_orders as wire
from drivethru.protocol.cards import EXTENSION
from marketplace.a2a import cards, errors, messages, params, push, shared_orders, streams, tasks
from marketplace.a2a.errors import ProtocolError
from marketplace.a2a.session import Session, Shown
from marketplace.lib.concurrency import bus
from marketplace.lib.database import async_db
from marketplace.lib.errors import Refusal
from marketplace.lib.http import jsonrpc
from marketplace.lib.http.asgi_routes import Exchange, as_refusal
from marketplace.lib.ids import new_id
from marketplace.lib.text import jsonio
from marketplace.lib.validation import parsing


async def _send(session: Session, given: dict[str, Any], *, streaming: bool = False) -> AsyncGenerator[Any]:
    sent, call_id = parsing.parse(params.Send, given), new_id()
    options = sent.configuration or params.Configuration()
    waits = streaming or not (options.return_immediately or options.blocking is False)
    with bus.listen(bus_topics.call(call_id), bus_topics.call((sent.message.task_id or "").lower())) as hints:
        shown = await async_db.run(messages.deliver, session, sent, call_id, waits=waits)
        if shown.call["id"] in (str(call_id), sent.message.task_id):
            async for event in _outcome(session, shown, hints, options, streaming, waits):
                yield event
            return
    with bus.listen(bus_topics.call(shown.call["id"])) as hints:  # The message was a retry.
        shown = await async_db.run(_read, session, shown.call["id"])
        async for event in _outcome(session, shown, hints, options, streaming, waits):
            yield event


async def _outcome(
    session: Session, shown: Shown, hints: bus.Listener, options: params.Configuration, streaming: bool, waits: bool
) -> AsyncGenerator[Any]:
    if streaming:
        async for event in streams.events(session, shown, hints):
            yield event
        return
    call = await waiting.settled(session.actor, shown.call, hints, None if waits else 0)
    yield streams.wrapped("task", session.task(replace(shown, call=call), options.history_length), session.version)


def _stream(session: Session, given: dict[str, Any]) -> AsyncGenerator[Any]:
    return _send(session, given, streaming=True)


def _read(session: Session, task_id: str) -> Shown:
    return session.show(session.call(task_id))


async def _subscribe(session: Session, given: dict[str, Any]) -> AsyncGenerator[Any]:
    task_id = parsing.parse(params.Task, given).id
    with bus.listen(bus_topics.call(task_id.lower())) as hints:
        shown = await async_db.run(_read, session, task_id)
        if shown.call["finished_at"]:
            raise ProtocolError(errors.UNSUPPORTED, "This task has ended. Get it instead.")
        async for event in streams.events(session, shown, hints, past_question=session.version == "1.0"):
            yield event


async def _cancel(session: Session, given: dict[str, Any]) -> AsyncGenerator[Any]:
    def cancel() -> Shown:
        call = session.call(parsing.parse(params.Task, given).id)
        if not call.is_open:
            raise ProtocolError(errors.NOT_CANCELABLE, f"This task has ended: it is {call.status}.")
        return session.show(calls.cancel(session.actor, call.pk))

    shown = await async_db.run(cancel)
    yield session.task(replace(shown, call=await waiting.wait(session.actor, shown.call["id"], GRACE_SECONDS)))


def _plain(work: Callable[[Session, dict[str, Any]], Any]) -> Callable[..., AsyncGenerator[Any]]:
    async def once(session: Session, given: dict[str, Any]) -> AsyncGenerator[Any]:
        yield await async_db.run(work, session, given)

    return once


_OPERATIONS: list[tuple[str, str, Callable[..., AsyncGenerator[Any]]]] = [
    ("SendMessage", "message/send", _send),
    ("SendStreamingMessage", "message/stream", _stream),
    ("GetTask", "tasks/get", _plain(tasks.get)),
    ("ListTasks", "tasks/list", _plain(tasks.list_all)),
    ("CancelTask", "tasks/cancel", _cancel),
    ("SubscribeToTask", "tasks/resubscribe", _subscribe),
    ("CreateTaskPushNotificationConfig", "tasks/pushNotificationConfig/set", _plain(push.create)),
    ("GetTaskPushNotificationConfig", "tasks/pushNotificationConfig/get", _plain(push.get)),
    ("ListTaskPushNotificationConfigs", "tasks/pushNotificationConfig/list", _plain(push.list_all)),
    ("DeleteTaskPushNotificationConfig", "tasks/pushNotificationConfig/delete", _plain(push.delete)),
    ("GetExtendedAgentCard", "agent/getAuthenticatedExtendedCard", _plain(cards.extended)),
]
_METHODS = {"1.0": {new: run for new, _, run in _OPERATIONS}, "0.3": {old: run for _, old, run in _OPERATIONS}}
_METHODS["1.0"] |= {
    wire.LIST_CHANGED_ORDERS: _plain(shared_orders.list_changed),
    wire.GET_ORDER: _plain(shared_orders.get),
    wire.POST_ORDER_UPDATE: _plain(shared_orders.post_update),
    wire.DECIDE_CLAIM: _plain(shared_orders.decide_claim),
}


def _admit(exchange: Exchange, address: str, version: str) -> Session:
    header = exchange.headers.get("authorization", "")
    actor, grant = admission.admit(header, partial(credentials.authenticate, header), address)
    return Session(actor, grant, version, exchange.headers)


def _operation(request: Any, version: str) -> Callable[..., AsyncGenerator[Any]]:
    if not isinstance(request, dict) or request.get("jsonrpc") != "2.0" or not isinstance(request.get("method"), str):
        raise ProtocolError(jsonrpc.INVALID_REQUEST, 'Send one object with "jsonrpc": "2.0", an id and a method.')
    if not isinstance(request.get("id"), str | int | None):
        raise ProtocolError(jsonrpc.INVALID_REQUEST, "The id is a string or a whole number.")
    if version not in _METHODS or (version == "0.3" and request["method"] in _METHODS["1.0"]):
        raise ProtocolError(errors.BAD_VERSION, "Send 'A2A-Version: 1.0' with 1.0's methods, or no version with 0.3's.")
    if request["method"] not in _METHODS[version]:
        raise ProtocolError(
            jsonrpc.METHOD_NOT_FOUND, f"Method not found: A2A {version} has no '{request['method'][:60]}'."
        )
    if not isinstance(request.get("params"), dict | None):
        raise ProtocolError(jsonrpc.INVALID_PARAMS, "params must be an object.")
    return _METHODS[version][request["method"]]


async def serve(exchange: Exchange, address: str) -> None:
    stated = exchange.headers.get("a2a-version") or exchange.query_params.get("A2A-Version") or "0.3"
    version = ".".join(stated.strip().split(".")[:2])
    try:
        exchange.check_host()
        exchange.check_origin()
        session = await async_db.run(_admit, exchange, address, version)
        if exchange.method != "POST":
            raise Refusal("method_not_allowed", "Send JSON-RPC with POST.")
        body = await exchange.body()
    except Exception as error:
        refusal = as_refusal(error)
        await exchange.reply(jsonrpc.refused(None, refusal, jsonrpc.INVALID_REQUEST), refusal.status, refusal.headers)
        return
    await exchange.unless_gone(_respond(exchange, session, body))


async def _respond(exchange: Exchange, session: Session, body: bytes) -> None:
    id, begun = None, False
    headers = {
        name: EXTENSION
        for name in ("a2a-extensions", "x-a2a-extensions")
        if EXTENSION in exchange.headers.get(name, "")
    }

    async def replies(results: AsyncGenerator[Any]) -> AsyncGenerator[Any]:
        nonlocal begun
        try:
            async with aclosing(results):
                async for result in results:
                    begun = True
                    yield {"jsonrpc": "2.0", "id": id, "result": result}
        except Exception as error:
            if not begun and (operation, session.version) != (_subscribe, "0.3"):  # Its clients expect a stream.
                raise
            yield errors.reply(id, as_refusal(error), session.version)

    try:
        if "json" not in exchange.headers.get("content-type", "json"):
            raise ProtocolError(errors.BAD_CONTENT_TYPE, "Send Content-Type: application/json.")
        try:
            request = jsonio.loads(body)
        except Refusal as refusal:
            raise ProtocolError(jsonrpc.PARSE_ERROR, refusal.detail) from None
        id = request.get("id") if isinstance(request, dict) and isinstance(request.get("id"), str | int) else None
        operation = _operation(request, session.version)
        results = replies(operation(session, request.get("params") or {}))
        async with RevocationWatch(
            partial(credentials.authenticate, exchange.headers["authorization"]), session.actor
        ).kept():
            if operation in (_stream, _subscribe):
                await exchange.reply_with_events(results, headers)
                return
            [reply] = [each async for each in results]
        await exchange.reply(reply, headers=headers)
    except Exception as error:
        cause = as_refusal(error)
        failure = errors.reply(id, cause, session.version)
        if exchange.has_begun:
            await exchange.end_events_with(failure)
        else:
            await exchange.reply(failure, *((401, cause.headers) if cause.status == 401 else ()))
