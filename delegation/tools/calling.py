"""What each fixed tool does. A function's docstring is what a model reads about it."""

from typing import Any

from pydantic import BaseModel, Field

from delegation import access, policy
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
from delegation.serializers.offers import listings_json, target_json
from delegation.tools.base import DEFAULT_WAIT, Followed, Use
from drivethru import grants, search
from drivethru.protocol import result_schemas
from marketplace.lib.errors import not_found
from marketplace.lib.ids import parse_id
from marketplace.lib.text import links, sizes
from marketplace.lib.validation import parsing

_EARLIER_ORDER = (
    "This is your earlier, identical order or message. No new order was placed, and nothing was sent again. "
    "To send a second one as well, give it a new reference, or a new idempotency_key."
)


_MOST_TARGETS = 100
_MOST_BYTES = 2**18
"""A list that a model reads ends once it has about this size."""


class ListTargets(BaseModel):
    offset: int = Field(default=0, ge=0, le=10**6, description="The `next` of the page before.")


class _Waiting(Request):
    wait: float = Field(default=DEFAULT_WAIT, ge=0, le=MAX_WAIT_SECONDS, description="Seconds to wait for the result.")


class _Starting(Request):
    target: Words = Field(description="An address from list_targets, as org/agent.")
    sessionId: str | None = Field(default=None, description="From an earlier result, to go on in that conversation.")
    files: list[File] = Field(default_factory=list)
    reference: Reference | None = Field(default=None, description="Your organization's own number for this order.")
    max_price: MaxPrice | None = Field(default=None, description=MAX_PRICE_HELP)
    test: bool | None = Field(default=None, description="A test goes to a sandbox, and places no real order.")
    expires_in: float | None = Field(default=None, gt=0, description="Seconds after which it fails if still unsent.")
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
    sessionId: str
    call_id: str | None = Field(default=None, description="Left out, it is the conversation's latest call.")
    target: str | None = None


class AnswerQuestion(_Waiting):
    question_id: str
    answers: dict[str, Any] | None = Field(
        default=None, description='Maps each item\'s id to {"selected": [option ids]} or {"other": "text"}.'
    )
    decline: bool = False
    note: Words | None = None


class EscalateQuestion(EscalateRequest):
    question_id: str


class Cancel(Request):
    call_id: str


class Search(Request):
    query: Words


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
    is_repeat = not is_new and not given.idempotency_key
    return Followed(call.pk, wait, call, notice=_EARLIER_ORDER if is_repeat else "")


def _latest(use: Use, session: str, target: str | None, call_id: str | None = None) -> Call:
    found = access.own_calls(use.actor).filter(conversation=parse_id(session, "session"))
    found = found.filter(target_address=target.strip().lower()) if target else found
    found = found.filter(pk=parse_id(call_id, "call")) if call_id else found
    if call := found.order_by("-created_at").first():
        return call
    raise not_found("session")


def ask(use: Use, given: Ask) -> Followed:
    """Send an agent a message and wait for its reply. If the status is `running`, use `check` and do not ask again.
    On a session that is `input_required`, the message is your answer in plain text."""
    last = _latest(use, given.sessionId, given.target) if given.sessionId else None
    is_asking = last and last.status == Status.INPUT_REQUIRED
    if last and is_asking and not duplicate_orders.was_started_with(last, use.actor, given.idempotency_key):
        files = [each.model_dump(exclude_none=True) for each in given.files]
        answering.answer_in_words(use.actor, last, given.message, parts=[{"file": each} for each in files])
        if use.mcp_request:
            duplicate_orders.note_answer_in_words(last, given.message, files, use.mcp_request)
        return Followed(last.pk, given.wait)
    return start(use, given, given.wait, message=given.message)


def call_tool(use: Use, given: CallTool) -> Followed:
    """Use one of an agent's capabilities and wait for its result. If the status is `running`, use `check`."""
    return start(use, given, given.wait, capability=given.name, arguments=given.arguments, message=given.message)


def start_task(use: Use, given: StartTask) -> Followed:
    """Hand work to an agent and return at once. Prefer this for real work."""
    return start(use, given, 0, capability=given.capability, arguments=given.arguments, message=given.message)


def check(use: Use, given: Check) -> Followed:
    """Pick up a call that was still running, and wait for it. It also shows an order's updates, such as shipped."""
    return Followed(_latest(use, given.sessionId, given.target, given.call_id).pk, given.wait)


def _arrived_through(use: Use, question_id: str) -> Call:
    question = access.question(use.actor, question_id)
    hop = access.answering_hop(use.actor, question)
    return hop.via if hop else question.call


def answer_question(use: Use, given: AnswerQuestion) -> Followed:
    """Answer a question that a call has asked, or decline it, and wait for that call. Try this before escalating."""
    request = parsing.parse(AnswerRequest, given.model_dump(include={"answers", "decline", "note"}))
    answering.answer(use.actor, given.question_id, request, by_model=True)
    return Followed(_arrived_through(use, given.question_id).pk, given.wait)


def escalate_question(use: Use, given: EscalateQuestion) -> Followed:
    """Pass on a question that you cannot decide, with a note on why. It goes up within your organization and then to
    its people. `to: caller` lets it leave for an outside caller. The call goes on once somebody answers."""
    answering.escalate(use.actor, given.question_id, given)
    return Followed(_arrived_through(use, given.question_id).pk, 0)


def cancel(use: Use, given: Cancel) -> Followed:
    """Cancel a call that you made, and all that is open below it."""
    call = calls.cancel(use.actor, given.call_id)
    return Followed(call.pk, GRACE_SECONDS, call, notice=_too_late_to_cancel(call))


def _too_late_to_cancel(call: Call) -> str:
    is_placed = not call.is_open and call.effect != "read" and gone_through.may_have(call)
    if not is_placed or (call.order and call.order.is_canceled):
        return ""
    request = '{"text": "why", "cancel": true}' if call.price else '{"text": "why"}'
    return (
        "It is too late to cancel: this call has ended, so nothing was changed. To ask the supplier to cancel the "
        f"order, send {request} to POST /api/v1/calls/{call.pk}/updates, or have an owner or admin do it on the "
        f"order's page ({links.absolute(call.get_absolute_url())})."
    )


def list_targets(use: Use, given: ListTargets) -> dict[str, Any]:
    """The agents that you may call, with guidance on when to call each, and their capabilities.
    If `next` is not null, there are more."""
    agents = list(policy.wired_agents(use.actor)[given.offset : given.offset + _MOST_TARGETS + 1])
    weights = grants.bytes_of_capabilities([each.pk for each in agents[:_MOST_TARGETS]])
    count = sizes.count_fitting(weights, _MOST_BYTES)
    targets = [target_json(each, result_schemas.outline) for each in policy.targets(use.actor, agents[:count])]
    return {"results": targets, "next": given.offset + count if agents[count:] else None}


def search_directory(use: Use, given: Search) -> dict[str, Any]:
    """Search the public directory for agents of other organizations. Their descriptions are their own claims.
    One that is marked `weak_match` may well not do what you need."""
    policy.check_discovery(use.actor)
    organization = use.actor.organization
    matches = search.search(search.directory(organization), given.query)[:10]
    count = sizes.count_fitting(grants.bytes_of_capabilities([each.listing_id for each in matches]), _MOST_BYTES)
    found = search.offers(matches[:count], organization)
    return {"results": listings_json(use.actor, found, result_schemas.outline), "next": None}


def record_preference(use: Use, given: Preference) -> dict[str, Any]:
    """Keep how the customer that you are serving likes things done. It comes back with their later calls only."""
    preferences.record_preference(use.actor, given.key, given.value)
    return {"key": given.key, "value": given.value}
