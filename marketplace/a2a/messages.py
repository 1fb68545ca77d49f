"""What a message does: it starts a call, or it answers or escalates a question of one."""

from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any
from uuid import UUID

from django.db import transaction

from delegation import access
from delegation.engine import answering, calls, duplicate_orders, quote_lists, refusal_log
from delegation.engine.calls import Arrival
from delegation.engine.requests import AnswerRequest, CallRequest, EscalateRequest
from delegation.models import Call, Hop, Question
from delegation.serializers import a2a
from drivethru.protocol.parts import (
    ANSWER,
    ESCALATE,
    MAX_PRICE,
    ORDER,
    REFERENCE,
    TEST,
    Part,
    file_name,
    files_of,
    from_a2a,
    tagged,
    text_of,
)
from drivethru.protocol.questions import DECLINED, answers_in_words, check_answers, read_answer
from drivethru.protocol.shared_orders import OrderMark
from marketplace.a2a import params, push
from marketplace.a2a.errors import UNSUPPORTED, ProtocolError
from marketplace.a2a.session import Session, Shown
from marketplace.lib.errors import Refusal, invalid
from marketplace.lib.http import tracing
from marketplace.lib.text import jsonio
from marketplace.lib.validation import parsing


def deliver(session: Session, sent: params.Send, new_id: UUID, *, waits: bool) -> Shown:
    try:
        parts = from_a2a(sent.message.parts)
    except ValueError as error:
        raise invalid(f"message.parts: {error}.") from None
    with ExitStack() as together:
        if sent.configuration and sent.configuration.push:
            together.enter_context(refusal_log.noted(session.actor, session.grant.target.address))
            together.enter_context(transaction.atomic())
        if sent.message.task_id:
            call = _reply(session, session.call(sent.message.task_id), sent.message, parts)
        else:
            call = _start(session, sent, parts, new_id, waits)
        if sent.configuration and sent.configuration.push:
            given = sent.configuration.push  # The same message, sent again, must not add it a second time.
            push.save(session, call, given, jsonio.digest([sent.message.message_id, given.url])[:32])
    return session.show(call)


def idempotency_key(message_id: str) -> str:
    return f"a2a:{message_id}"


def _start(session: Session, sent: params.Send, parts: list[Part], new_id: UUID, waits: bool) -> Call:
    data = [part["data"] for part in parts if "data" in part]
    if not all(isinstance(each, dict) for each in data):
        raise invalid("A data part holds the arguments, so it must be an object.")
    arguments: dict[str, Any] = {}
    for name, value in (pair for each in data for pair in each.items()):
        if arguments.setdefault(name, value) != value:
            raise invalid(f"Two data parts give '{name[:100]}' different values. Send it once.")
    stated_in_message = (sent.message.metadata or {}).get(TEST)
    request = {
        "target": session.grant.target.address,
        "capability": (sent.message.metadata or {}).get("skillId") or (sent.metadata or {}).get("skillId"),
        "message": text_of(parts),
        "arguments": arguments if data else None,
        "files": files_of(parts),
        "reference": (sent.metadata or {}).get(REFERENCE),
        "test": stated_in_message or (sent.metadata or {}).get(TEST, stated_in_message),
        "max_price": (sent.metadata or {}).get(MAX_PRICE) or (sent.message.metadata or {}).get(MAX_PRICE),
        "expires_in": (sent.metadata or {}).get("drivethru/expires_in"),
    }
    arrival = Arrival(
        "a2a",
        idempotency_key(sent.message.message_id),
        tracing.context(session.headers, sent.metadata),
        client_context=sent.message.context_id or None,
        is_task=not waits,
        call_id=new_id,
        has_chosen_key=False,
    )
    if (marked := (sent.metadata or {}).get(ORDER)) is not None:
        mark = parsing.parse(OrderMark, marked)
        arrival = replace(arrival, depth_at_other_site=mark.depth, has_chosen_key=mark.may_repeat)
        arrival = replace(arrival, is_quote=True, channel=quote_lists.CHANNEL) if mark.quote else arrival
    call, _ = calls.start(session.actor, parsing.parse(CallRequest, request), arrival)
    # A colleague's order is none of this caller's tasks, and another site would count an earlier one a second time.
    is_earlier = marked is not None and not duplicate_orders.was_started_with(
        call, session.actor, arrival.idempotency_key
    )
    if is_earlier or not access.made(session.actor, call):
        raise duplicate_orders.already_placed()
    return call


def _reply(session: Session, call: Call, message: params.Message, parts: list[Part]) -> Call:
    if message.context_id and message.context_id != a2a.context_id(call):
        raise invalid("That task belongs to another contextId.")
    reached = call.hops.filter(kind__in=[Hop.AGENT, Hop.PERSON], question__gate="").exclude(outcome="skipped")
    asked = {str(hop.question_id): hop.question for hop in reached.select_related("question")}
    answer, escalation = tagged(parts, ANSWER), tagged(parts, ESCALATE)
    if not (asked or answer or escalation):
        words = "has asked you nothing. Wait for it" if call.is_open else "has ended. Go on with its contextId alone"
        raise ProtocolError(
            UNSUPPORTED, f"This task {words}.", "conversation_busy" if call.is_open else "invalid_request"
        )
    # A retry must not be taken for the answer to the next question.
    if any((each.answered_by or {}).get("message") == message.message_id for each in asked.values()):
        return call
    still_open = [id for id, each in asked.items() if each.is_open]
    words = text_of(parts).strip()
    further = [
        each for each in parts if "text" not in each and not (tagged([each], ANSWER) or tagged([each], ESCALATE))
    ]
    sent: dict[str, Any] = {"message_id": message.message_id, "parts": further}
    try:
        if escalation is not None:
            if further:
                raise invalid("An escalation takes a note, and no file or further data.")
            id = _named(escalation, still_open)
            given = {key: value for key, value in escalation.items() if key != "question_id"}
            request = parsing.parse(EscalateRequest, given | {"note": given.get("note") or words})
            answering.escalate(session.actor, id, request)
        elif answer is not None and (still_open or call.is_open):
            id = _named(answer, still_open)
            answering.answer(session.actor, id, _answer_request(answer, words, asked.get(id)), by_model=True, **sent)
        elif still_open:
            names = ", ".join(file_name(each["name"]) for each in files_of(further))
            answering.answer_in_words(session.actor, call, words or names, **sent)
    except Refusal as refusal:
        if refusal.code != "question_closed":  # A late answer gets the task as it stands.
            raise
    return Call.objects.get(pk=call.pk)


def _answer_request(answer: dict[str, Any], words: str, question: Question | None) -> AnswerRequest:
    """Text beside a structured answer goes into its note, unless it only says the same in words."""
    parsing.refuse_unknown(answer, ["question_id", "answers", "declined", "note"], "key")
    is_declined, spec = answer.get("declined") is True, question and question.spec
    with suppress(ValueError):
        answers = check_answers(spec, answer.get("answers")) if spec and not is_declined else None
        same = (answers_in_words(spec, answers), answer.get("note")) if spec and answers is not None else (DECLINED,)
        words = "" if words in same or (spec and answers and read_answer(spec, words) == answers) else words
    note = "\n".join(filter(None, [words, str(answer.get("note") or "")]))
    return parsing.parse(AnswerRequest, {"answers": answer.get("answers"), "decline": is_declined, "note": note})


def _named(given: Any, still_open: list[str]) -> str:
    if not isinstance(given, dict):
        raise Refusal("invalid_answer", 'Send {"question_id": …, "answers": {…}}.')
    if given.get("question_id") or len(still_open) == 1:
        return str(given.get("question_id") or still_open[0])
    raise Refusal("invalid_answer" if still_open else "question_closed", "Give the question_id.")
