"""Asking the person at an MCP client. That takes OAuth, the protocol's new era, and a client that declares it."""

from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django.core import signing
from mcp import types
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from accounts import access as accounts
from accounts.principals import Principal
from delegation import access
from delegation.engine import answering
from delegation.engine.requests import AnswerRequest
from delegation.models import Question, QuestionStatus
from delegation.serializers.calls import CallJSON
from delegation.serializers.questions import QuestionJSON
from drivethru.protocol.questions import Answers, Item
from marketplace.lib.errors import Refusal, invalid
from marketplace.lib.ids import parse_id
from marketplace.lib.text import invisible_characters, links

_SALT = "drivethru.elicitation"
_KEY = "question"


def modes(context: Any, actor: Principal) -> set[str]:
    """The ways in which this client's person can be asked."""
    if not (actor.agent and actor.user and context.protocol_version in MODERN_PROTOCOL_VERSIONS):
        return set()
    declared = getattr(context.session.client_capabilities, "elicitation", None)
    named = {each for each in ("form", "url") if getattr(declared, each, None) is not None}
    return named or ({"form"} if declared is not None else set())


def _ask(actor: Principal, call: CallJSON, question_id: str, params: Any) -> types.InputRequiredResult:
    state = signing.dumps([actor.key, actor.user and actor.user.pk, call["id"], question_id], salt=_SALT)
    return types.InputRequiredResult(input_requests={_KEY: types.ElicitRequest(params=params)}, request_state=state)


def _label(option: Any) -> str:
    about = [option.description, option.price and f"{option.price} in all"]
    return invisible_characters.marked(" – ".join(filter(None, [option.label, *about])))


def _other(item: Item) -> str:
    return f"{item.id} (other)" if item.options else item.id


def _fields(item: Item) -> dict[str, Any]:
    title, choices = (
        invisible_characters.marked(item.text),
        [{"const": each.id, "title": _label(each)} for each in item.options],
    )
    if not choices:
        return {item.id: {"type": "string", "title": title}}
    choice = {"type": "array", "items": {"anyOf": choices}} if item.multiple else {"type": "string", "oneOf": choices}
    other = {_other(item): {"type": "string", "title": "Or, in your own words"}} if item.allow_other else {}
    return {item.id: choice | {"title": title}} | other


def form(actor: Principal, call: CallJSON, question: QuestionJSON) -> types.InputRequiredResult:
    items = [Item.model_validate(each) for each in question["items"]]
    lines = [
        f"{'[Test] ' * question['test']}{question['asked_by']} asks: {' '.join(each.text for each in items)}",
        *(f"{name}: {value}" for name, value in question["facts"].items()),
        *(each["text"] for each in question.get("parts", []) if "text" in each),
        *([f"It gave this link, which Drive-Thru has not checked: {question['link']}"] if "link" in question else []),
    ]
    schema = {
        "type": "object",
        "properties": {name: field for item in items for name, field in _fields(item).items()},
        "required": [each.id for each in items if each.required and not (each.options and each.allow_other)],
    }
    message = invisible_characters.marked("\n".join(lines)[:8000])
    return _ask(actor, call, question["id"], types.ElicitRequestFormParams(message=message, requested_schema=schema))


def awaited_approval(actor: Principal, call: CallJSON) -> Question | None:
    """The approval that this call waits for, if it is in the operator's own inbox."""
    member = accounts.own_membership(actor) if call["waiting_on"] == "approval" else None
    inbox = access.inbox(Principal.person(member)) if member else Question.objects.none()
    return inbox.filter(call=UUID(call["id"])).exclude(gate="").first()


def link(actor: Principal, call: CallJSON, approval: Question) -> types.InputRequiredResult:
    message = f"{call['capability']} at {call['target']} needs your approval, which you can give only on the site."
    params = types.ElicitRequestURLParams(message=message, url=links.absolute(approval.get_absolute_url()))
    return _ask(actor, call, str(approval.pk), params)


@dataclass(frozen=True)
class Resumed:
    call_id: Any
    question_id: str
    """It is not asked again in this request."""
    notice: str = ""


def resume(actor: Principal, params: types.CallToolRequestParams) -> Resumed:
    """Passes the person's answer on. The request repeats its first arguments, which must not start a second call."""
    try:
        key, user_id, call_id, question_id = signing.loads(params.request_state or "", salt=_SALT)
    except signing.BadSignature:
        key = user_id = None
    if actor.user is None or (key, user_id) != (actor.key, actor.user.pk):
        raise invalid("This requestState is not one that you were given, so nothing was done. Use check.")
    response, notice = (params.input_responses or {}).get(_KEY), ""
    question = Question.objects.filter(pk=question_id, gate="", status=QuestionStatus.OPEN).first()
    if question and isinstance(response, types.ElicitResult) and response.action != "cancel":
        is_declined = response.action == "decline"
        answers = None if is_declined else _answers(question.spec.items, response.content or {})
        try:
            request = AnswerRequest(answers=answers, decline=is_declined)
            answering.answer(actor, question_id, request, by_model=True, in_person=True)
        except Refusal as refusal:
            notice = f"The person's answer was not taken. {refusal.detail}"
    return Resumed(parse_id(call_id, "call"), question_id, notice)


def _answers(items: list[Item], content: dict[str, Any]) -> Answers:
    found: dict[str, Any] = {}
    for item in items:
        chosen, other = content.get(item.id) if item.options else None, content.get(_other(item))
        answer: dict[str, Any] = {"selected": chosen if isinstance(chosen, list) else [chosen]} if chosen else {}
        if answer := answer | ({"other": str(other)} if other not in (None, "") else {}):
            found[item.id] = answer
    return found
