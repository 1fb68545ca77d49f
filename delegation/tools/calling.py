"""The tools that start and follow calls. A function's docstring is what a model reads about it."""

from dataclasses import replace
from typing import Any

from pydantic import Field

from accounts.principals import Principal
from delegation import access
from delegation.actions import preferences
from delegation.backends.base import GRACE_SECONDS
from delegation.engine import answering, calls, duplicate_orders, gone_through
from delegation.engine.calls import Arrival
from delegation.engine.requests import (
    MAX_PRICE_HELP,
    MAX_WAIT_SECONDS,
    AnswerRequest,
    CallRequest,
    EscalateRequest,
    File,
    MaxPrice,
    Reference,
    Request,
    Words,
)
from delegation.models import Call, Status
from delegation.reports import inbox_stats
from delegation.tools.base import DEFAULT_WAIT, Followed, Use
from marketplace.lib.errors import Refusal, not_found
from marketplace.lib.ids import parse_id
from marketplace.lib.validation import parsing

_EARLIER_ORDER = (
    "This is your earlier, identical order or message. No new order was placed, and nothing was sent again. "
    "To send a second one as well, give it a new reference, or a new idempotency_key."
)
_SECOND_ORDER = (
    "This is a further order under that reference: it differs from your earlier one, {}, which still stands. "
    "If you meant only one, cancel this one now."
)
_SUGGESTED = "Your answer is sent, and suggested to your people as a rule. It applies once one of them saves it."
_NOT_SUGGESTED = (
    "Your answer is sent, and no rule is suggested. None comes from a test, a refusal or work for an outside caller, "
    "and none that your people have dismissed before."
)


class _Waiting(Request):
    wait: float = Field(default=DEFAULT_WAIT, ge=0, le=MAX_WAIT_SECONDS, description="In seconds.")


class _Starting(Request):
    target: Words = Field(description="As org/agent.")
    sessionId: str | None = Field(default=None, description="To go on in an earlier conversation.")
    files: list[File] = Field(default_factory=list)
    reference: Reference | None = Field(default=None, description="Your own number for this order.")
    max_price: MaxPrice | None = Field(default=None, description=MAX_PRICE_HELP)
    test: bool | None = Field(default=None, description="A test places no real order.")
    expires_in: float | None = Field(default=None, gt=0, description="Seconds until it fails, if still unsent.")
    idempotency_key: str | None = Field(default=None, description="Repeating a key gives the first call again.")


class Ask(_Waiting, _Starting):
    message: Words = Field(description="All that the agent needs to know. It sees nothing else of your conversation.")


class CallTool(_Waiting, _Starting):
    name: Words = Field(description="The capability's name.")
    arguments: dict[str, Any] = Field(default_factory=dict)
    message: Words | None = None


class StartTask(_Starting):
    message: Words | None = None
    capability: Words | None = Field(default=None, description="Left out, the message goes to the agent's chat.")
    arguments: dict[str, Any] | None = None


class Check(_Waiting):
    call_id: str | None = None
    sessionId: str | None = Field(default=None, description="Without call_id, you get this conversation's latest call.")
    target: str | None = None


class AnswerQuestion(_Waiting):
    question_id: str
    answers: dict[str, Any] | None = Field(
        default=None, description='Maps each item\'s id to {"selected": [option ids]} or {"other": "text"}.'
    )
    decline: bool = False
    note: Words | None = None
    remember: bool = Field(default=False, description="Suggests to your people that this is always the answer.")


class EscalateQuestion(EscalateRequest):
    question_id: str


class Cancel(Request):
    call_id: str


class Preference(Request):
    key: Words
    value: Any = Field(description="Short text, or any JSON.")


def start(use: Use, given: _Starting, wait: float, **request: Any) -> Followed:
    request |= {"target": given.target, "conversation_id": given.sessionId or None}
    request |= {"files": given.files, "expires_in": given.expires_in, "reference": given.reference}
    request |= {"test": given.test if use.test is None else given.test or use.test, "max_price": given.max_price}
    arrival = Arrival(
        use.channel,
        given.idempotency_key or None,
        use.trace,
        from_model=True,
        is_task=not wait,
        call_id=use.call_id,
        mcp_request=use.mcp_request,
    )
    call, is_new = calls.start(use.actor, parsing.parse(CallRequest, request, "invalid_arguments"), arrival)
    notice = "" if is_new or given.idempotency_key else _EARLIER_ORDER
    if is_new and call.reference and call.effect != "read":
        other = duplicate_orders.other_order_with_reference(use.actor, call)
        notice = _SECOND_ORDER.format(other.pk) if other else ""
    return Followed(call.pk, wait, call, notice=notice)


def _latest(reader: Principal, session: str | None, target: str | None, call_id: str | None = None) -> Call:
    found = access.own_calls(reader)
    found = found.filter(conversation=parse_id(session, "session")) if session else found
    found = found.filter(target_address=target.strip().lower()) if target else found
    found = found.filter(pk=parse_id(call_id, "call")) if call_id else found
    if call := found.order_by("-created_at").first():
        return call
    raise not_found("session" if session else "call")


def ask(use: Use, given: Ask) -> Followed:
    """Send an agent a message and wait for its reply. On a session that is `input_required`, the message is your
    answer in plain text."""
    last = _latest(use.actor, given.sessionId, given.target) if given.sessionId else None
    is_asking = last and last.status == Status.INPUT_REQUIRED
    if last and is_asking and not duplicate_orders.was_started_with(last, use.actor, given.idempotency_key):
        files = [each.model_dump(exclude_none=True) for each in given.files]
        answering.answer_in_words(use.actor, last, given.message, parts=[{"file": each} for each in files])
        if use.mcp_request:
            duplicate_orders.note_answer_in_words(last, given.message, files, use.mcp_request)
        return Followed(last.pk, given.wait)
    return start(use, given, given.wait, message=given.message)


def call_tool(use: Use, given: CallTool) -> Followed:
    """Use one of an agent's capabilities, such as placing an order, and wait for its result."""
    return start(use, given, given.wait, capability=given.name, arguments=given.arguments, message=given.message)


def start_task(use: Use, given: StartTask) -> Followed:
    """Hand work to an agent and return at once."""
    return start(use, given, 0, capability=given.capability, arguments=given.arguments, message=given.message)


def check(use: Use, given: Check) -> Followed:
    """Pick up a call from any conversation, and wait for it if it is running. It also shows an order's updates."""
    if not (given.call_id or given.sessionId):
        raise Refusal("invalid_arguments", "Give a call_id, which is the `id` of an earlier result.")
    return use.follow(_latest(use.reader, given.sessionId, given.target, given.call_id), given.wait)


def _arrived_through(use: Use, question_id: str) -> Call:
    question = access.question(use.reader, question_id)
    hop = access.answering_hop(use.reader, question)
    return hop.via if hop else question.call


def answer_question(use: Use, given: AnswerQuestion) -> Followed:
    """Answer a question that a call has asked, or decline it, and wait for that call. Try this before escalating."""
    request = parsing.parse(AnswerRequest, given.model_dump(include={"answers", "decline", "note"}))
    suggests = given.remember and not use.outsider
    question = answering.answer(use.reader, given.question_id, request, by_model=True, suggests_rule=suggests)
    followed = use.follow(_arrived_through(use, given.question_id), given.wait)
    if not given.remember:
        return followed
    is_suggested = suggests and inbox_stats.announce_suggestion(use.actor.organization, question)
    return replace(followed, notice=_SUGGESTED if is_suggested else _NOT_SUGGESTED)


def escalate_question(use: Use, given: EscalateQuestion) -> Followed:
    """Pass on a question that you cannot decide, with a note on why. It goes up within your organization and then to
    its people. `to: caller` lets it leave for an outside caller."""
    answering.escalate(use.reader, given.question_id, given)
    return use.follow(_arrived_through(use, given.question_id), 0)


def cancel(use: Use, given: Cancel) -> Followed:
    """Cancel a call that you made and that has not ended, with all that is open below it."""
    call = calls.cancel(use.reader, given.call_id)
    return use.follow(call, GRACE_SECONDS, notice=_too_late_to_cancel(call))


def _too_late_to_cancel(call: Call) -> str:
    is_placed = not call.is_open and call.effect != "read" and gone_through.may_have(call)
    if not is_placed or (call.order and call.order.is_canceled):
        return ""
    request = "with cancel: true" if call.price else "and say so in its text"
    return (
        "It is too late to cancel: this call has ended, so nothing was changed. To ask the supplier to cancel the "
        f"order, use update_order {request}."
    )


def record_preference(use: Use, given: Preference) -> dict[str, Any]:
    """Keep how the customer that you are serving likes things done. It comes back with their later calls only."""
    preferences.record_preference(use.actor, given.key, given.value)
    return {"key": given.key, "value": given.value}
