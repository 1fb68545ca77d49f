"""What a message does: it starts a call, or it answers or escalates a question of one."""

from contextlib import nullcontext
from typing import Any
from uuid import UUID

from django.db import transaction

from delegation.engine import answering, calls
from delegation.engine.calls import Arrival
from delegation.engine.requests import AnswerRequest, CallRequest, EscalateRequest
from delegation.models import Call, Hop
from delegation.shapes import a2a
from drivethru.sdk import _parts
from drivethru.sdk._parts import Part
from marketplace.a2a import params, push
from marketplace.a2a.errors import UNSUPPORTED, ProtocolError
from marketplace.a2a.session import Session, Shown
from marketplace.lib import traces, validation
from marketplace.lib.errors import Refusal, invalid


def deliver(session: Session, sent: params.Send, new_id: UUID, *, waits: bool) -> Shown:
    try:
        parts = _parts.from_a2a(sent.message.parts)
    except ValueError as error:
        raise invalid(f"message.parts: {error}.") from None
    with transaction.atomic() if sent.configuration and sent.configuration.push else nullcontext():
        if sent.message.task_id:
            call = _reply(session, session.call(sent.message.task_id), sent.message, parts)
        else:
            call = _start(session, sent, parts, new_id, waits)
        if sent.configuration and sent.configuration.push:
            push.save(session, call, sent.configuration.push)
    return session.show(call)


def _start(session: Session, sent: params.Send, parts: list[Part], new_id: UUID, waits: bool) -> Call:
    data = [part["data"] for part in parts if "data" in part]
    if not all(isinstance(each, dict) for each in data):
        raise invalid("A data part holds the arguments, so it must be an object.")
    request = {
        "target": session.grant.target.address,
        "capability": (sent.message.metadata or {}).get("skillId") or (sent.metadata or {}).get("skillId"),
        "message": _parts.text_of(parts),
        "arguments": {key: value for each in data for key, value in each.items()} if data else None,
        "files": [part["file"] for part in parts if "file" in part],
        "expires_in": (sent.metadata or {}).get("drivethru/expires_in"),
    }
    arrival = Arrival(
        "a2a",
        f"a2a:{sent.message.message_id}",
        traces.context(session.headers, sent.metadata),
        client_context=sent.message.context_id or None,
        is_task=not waits,
        call_id=new_id,
        granted=session.grant,
    )
    return calls.start(session.actor, validation.parse(CallRequest, request), arrival)[0]


def _reply(session: Session, call: Call, message: params.Message, parts: list[Part]) -> Call:
    if message.context_id and message.context_id != a2a.context_id(call):
        raise invalid("That task belongs to another contextId.")
    reached = call.hops.filter(kind__in=[Hop.AGENT, Hop.PERSON], question__gate="").exclude(outcome="skipped")
    asked = {str(hop.question_id): hop.question for hop in reached.select_related("question")}
    answer, escalation = _parts.tagged(parts, _parts.ANSWER), _parts.tagged(parts, _parts.ESCALATE)
    if not (asked or answer or escalation):
        words = "has asked you nothing. Wait for it" if call.is_open else "has ended. Go on with its contextId alone"
        raise ProtocolError(
            UNSUPPORTED, f"This task {words}.", "conversation_busy" if call.is_open else "invalid_request"
        )
    # A retry must not be taken for the answer to the next question.
    if any((each.answered_by or {}).get("message") == message.message_id for each in asked.values()):
        return call
    still_open = [id for id, each in asked.items() if each.is_open]
    try:
        if escalation is not None:
            request = validation.parse(EscalateRequest, escalation)
            answering.escalate(session.actor, _named(escalation, still_open), request)
        elif answer is not None and (still_open or call.is_open):
            id = _named(answer, still_open)
            given = AnswerRequest.model_validate(
                {"answers": answer.get("answers"), "decline": answer.get("declined") is True}
            )
            given.note = str(answer.get("note") or "")[:2000]
            answering.answer(session.actor, id, given, by_model=True, message_id=message.message_id)
        elif still_open:
            answering.answer_in_words(session.actor, call, _parts.text_of(parts), message_id=message.message_id)
    except Refusal as refusal:
        if refusal.code != "question_closed":  # A late answer gets the task as it stands.
            raise
    return Call.objects.get(pk=call.pk)


def _named(given: Any, still_open: list[str]) -> str:
    if not isinstance(given, dict):
        raise Refusal("invalid_answer", 'Send {"question_id": …, "answers": {…}}.')
    if given.get("question_id") or len(still_open) == 1:
        return str(given.get("question_id") or still_open[0])
    raise Refusal("invalid_answer" if still_open else "question_closed", "Give the question_id.")
