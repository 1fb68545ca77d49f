"""A call and its conversation as JSON, as one reader may see them."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from typing import Any, Literal, NotRequired, cast
from uuid import UUID

from django.db.models import Q, prefetch_related_objects
from typing_extensions import TypedDict

from accounts.principals import Principal
from delegation import access
from delegation.models import OPEN, Call, Entry, Order, Question, Status, Variant
from delegation.serializers import questions, waiting_for
from delegation.serializers.questions import QuestionJSON, moment
from drivethru.protocol.parts import data_of, text_of

_CANCELED = "The task was canceled."


class Result(TypedDict):
    text: str
    data: Any
    parts: list[dict[str, Any]]


class Error(TypedDict):
    code: str
    message: str


class CallPrice(TypedDict):
    currency: str
    quoted: str
    charged: str | None


class Settlement(TypedDict):
    placed: bool
    note: str | None
    at: str


class Claim(TypedDict):
    side: Literal["calling", "serving"]
    charged: str
    cancel: bool
    status: Literal["open", "rejected"]


class Approval(TypedDict):
    side: Literal["calling", "serving"]
    outcome: Literal["approved", "rejected", "expired", "signed"]
    """`signed` is one signature of an approval that needed a further one."""
    by: questions.Party | None
    note: str | None
    at: str


class Feedback(TypedDict):
    good: bool
    note: str | None


class HookJSON(TypedDict):
    name: str
    call_id: str
    """The call that the hook is about."""


class CallJSON(TypedDict):
    id: str
    conversation_id: str
    root_conversation_id: str
    parent_id: str | None
    depth: int
    caller: str
    trust: Literal["verified", "unverified"]
    outsider: str | None
    target: str
    capability: str
    message: str | None
    arguments: dict[str, Any] | None
    files: list[dict[str, Any]]
    reference: str | None
    test: bool
    price: CallPrice | None
    settlement: Settlement | None
    claim: Claim | None
    order_canceled: bool
    status: str
    waiting_on: str | None
    questions: list[QuestionJSON]
    approvals: list[Approval]
    result: Result | None
    error: Error | None
    created_at: str
    finished_at: str | None
    waiting_for: NotRequired[str]
    """Whose decision it needs, and why."""
    erased: NotRequired[bool]
    stopped_because: NotRequired[str]
    gone_through: NotRequired[str]
    latest_status: NotRequired[str]
    invoice: NotRequired[str]
    covered_by: NotRequired[str]
    operator: NotRequired[str]
    usage: NotRequired[dict[str, int]]
    revision: NotRequired[int]
    consulted: NotRequired[dict[str, list[str]]]
    variant: NotRequired[Literal["control", "trial"]]
    feedback: NotRequired[Feedback]
    hook: NotRequired[HookJSON]


class MessageJSON(TypedDict):
    role: Literal["caller", "agent", "task_result"]
    call_id: str
    text: str
    data: Any
    at: str


def call_json(reader: Principal, call: Call) -> CallJSON:
    return calls_json(reader, [call])[0]


def calls_json(reader: Principal, calls: Iterable[Call]) -> list[CallJSON]:
    calls = list(calls)
    if orders := [call for call in calls if not call.has_order_at_hand]:
        prefetch_related_objects(orders, "stored_order")
    reached, waiting = questions_shown_on(reader, calls), waiting_for.sentences(reader, calls)
    return [_shape(reader, call, reached[call.pk], waiting.get(call.pk, "")) for call in calls]


def questions_shown_on(reader: Principal, calls: list[Call]) -> dict[UUID, list[QuestionJSON]]:
    """For each call, the open questions that have reached its caller."""
    reached: dict[UUID, list[QuestionJSON]] = defaultdict(list)
    if waiting := [call.pk for call in calls if call.open_questions]:
        hops = access.hops_shown_on_calls().filter(via__in=waiting)
        via = list(hops.order_by("question").values_list("question", "via"))
        rows = questions.loaded(Question.objects.filter(pk__in=[question for question, _ in via]))
        shaped = {row.pk: questions.shape(reader, row) for row in rows}
        for question_id, call_id in via:
            reached[call_id].append(shaped[question_id])
    return reached


def result_of(call: Call) -> Result | None:
    if call.result is None:
        return None
    return {"text": text_of(call.result), "data": data_of(call.result), "parts": call.result}


def price_of(order: Order) -> CallPrice | None:
    return {"currency": order.currency, "quoted": order.quoted, "charged": order.charged} if order.quoted else None


def claim_of(order: Order) -> Claim | None:
    claim = {"side": order.claim_side, "charged": order.claim_amount, "cancel": order.claim_cancels}
    return cast(Claim, claim | {"status": order.claim_status}) if order.claim_status else None


def _add_order(shown: CallJSON, order: Order) -> None:
    shown["price"], shown["claim"] = price_of(order), claim_of(order)
    if stored := order.settlement:
        shown["settlement"] = {"placed": stored["placed"], "note": stored["note"], "at": stored["at"]}
    shown["order_canceled"] = order.is_canceled
    if order.latest_status:
        shown["latest_status"] = order.latest_status
    if order.invoice:
        shown["invoice"] = order.invoice


def _shape(reader: Principal, call: Call, open_questions: list[QuestionJSON], decision: str) -> CallJSON:
    organization = reader.organization.pk
    call = call.seen_by(organization)
    is_caller = organization == call.caller_org_id
    is_served_here = organization == call.target_org_id
    is_callee = is_served_here and (reader.agent is None or reader.agent.pk == call.target_id)
    sees_parent = call.parent_id and (is_caller or organization == call.parent_org_id)
    message = call.error_private if call.error_private and is_callee and not reader.agent else call.error_message
    shown: CallJSON = {
        "id": str(call.pk),
        "conversation_id": str(call.conversation_id),
        "root_conversation_id": str(call.root_conversation_id),
        "parent_id": str(call.parent_id) if sees_parent else None,
        "depth": call.depth,
        "caller": call.caller if is_caller else call.public_caller,
        "trust": "verified" if call.verified else "unverified",
        "outsider": call.outsider or None,
        "target": call.target_address,
        "capability": call.capability,
        "message": call.message,
        "arguments": call.arguments,
        "files": call.files,
        "reference": call.reference,
        "test": call.test,
        "price": None,
        "settlement": None,
        "claim": None,
        "order_canceled": False,
        "status": str(call.status),
        "waiting_on": call.waiting_on if call.waiting_on and call.status == Status.RUNNING else None,
        "questions": open_questions,
        "approvals": [each for each in call.approvals if (is_caller if each["side"] == "calling" else is_served_here)],
        "result": result_of(call),
        "error": {"code": call.error_code, "message": message} if call.error_code else None,
        "created_at": moment(call.created_at),
        "finished_at": moment(call.finished_at) if call.finished_at else None,
    }
    if decision:
        shown["waiting_for"] = decision
    if call.is_erased_by(organization):
        shown["erased"] = True
    if call.stopped_because and call.status != Status.COMPLETED:
        shown["stopped_because"] = call.stopped_because
    if call.gone_through:
        shown["gone_through"] = call.gone_through
    if call.covered_by and is_caller:
        shown["covered_by"] = str(call.covered_by)
    if call.order:
        _add_order(shown, call.order.seen_by(organization))
    if is_caller and call.caller_agent_id and call.caller_user_id and call.caller_user:
        shown["operator"] = call.caller_user.email
    if call.feedback:
        shown["feedback"] = call.feedback
    if call.hook:
        shown["hook"] = {"name": call.hook["name"], "call_id": call.hook["call_id"]}
    if is_served_here and call.variant in (Variant.CONTROL, Variant.TRIAL):
        shown["variant"] = "trial" if call.variant == Variant.TRIAL else "control"
    if is_served_here and call.hosted:
        shown["usage"] = {"input_tokens": call.input_tokens, "output_tokens": call.output_tokens}
        if call.revision:
            shown["revision"] = call.revision
        if call.route.consulted:
            shown["consulted"] = call.route.consulted
    return shown


def messages_json(reader: Principal, calls: list[Call]) -> list[MessageJSON]:
    """These calls of one conversation as a thread. It is read off the calls, so a call costs no write for it."""
    placed: list[tuple[datetime, MessageJSON]] = []
    calls = [each.seen_by(reader.organization.pk) for each in calls]

    def add(role: Any, call: Call, text: str, data: Any, at: Any, not_before: datetime | None = None) -> None:
        message: MessageJSON = {"role": role, "call_id": str(call.pk), "text": text, "data": data, "at": moment(at)}
        placed.append((max(at, not_before or at), message))

    posts: dict[UUID, list[Entry]] = defaultdict(list)
    for post in Entry.objects.filter(call__in=[each.pk for each in calls if each.hosted], posted=True).order_by("id"):
        posts[post.call_id].append(post.seen_by(reader.organization.pk))
    began = calls[0].created_at if calls else None
    for call in calls:
        # If the clock has stepped back since the turn before, this one still comes after all that is known of that.
        began = max(place for place, _ in placed) if began and call.created_at < began else call.created_at
        add("caller", call, call.message or "", call.arguments, call.created_at, began)
        for post in posts[call.pk]:
            add("agent", call, post.text, None, post.at, placed[-1][0])
        if result := result_of(call):
            add("agent", call, result["text"], result["data"], call.finished_at, placed[-1][0])
    started = Q(scope__in={each.conversation_id for each in calls}, parent_id__in=[each.pk for each in calls])
    for task in Call.objects.filter(started, ~OPEN, is_task=True):
        if task.caller_org_id == reader.organization.pk and access.sees(reader, task):
            result = result_of(task := task.seen_by(reader.organization.pk))
            text, data = (result["text"], result["data"]) if result else (task.error_message or _CANCELED, None)
            add("task_result", task, text, data, task.finished_at)
    return [message for _, message in sorted(placed, key=lambda each: each[0])]
