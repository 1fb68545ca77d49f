from collections import defaultdict
from collections.abc import Iterable
from typing import Any, Literal, NotRequired
from uuid import UUID

from typing_extensions import TypedDict

from accounts.principals import Principal
from delegation import access
from delegation.models import Call, Conversation, Entry, Hop, Question, Status
from delegation.shapes import questions
from delegation.shapes.questions import QuestionJSON, moment
from drivethru.sdk import _parts


class Result(TypedDict):
    text: str
    data: Any
    parts: list[dict[str, Any]]


class Error(TypedDict):
    code: str
    message: str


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
    status: str
    waiting_on: str | None
    questions: list[QuestionJSON]
    result: Result | None
    error: Error | None
    created_at: str
    finished_at: str | None
    operator: NotRequired[str]
    usage: NotRequired[dict[str, int]]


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
    reached: dict[UUID, list[QuestionJSON]] = defaultdict(list)
    if waiting := [call.pk for call in calls if call.open_questions]:
        hops = Hop.objects.filter(via__in=waiting, open=True, cause="", kind__in=[Hop.AGENT, Hop.PERSON])
        via = list(hops.exclude(outcome="skipped").order_by("question").values_list("question", "via"))
        rows = questions.loaded(Question.objects.filter(pk__in=[question for question, _ in via]))
        shaped = {row.pk: questions.shape(reader, row) for row in rows}
        for question_id, call_id in via:
            reached[call_id].append(shaped[question_id])
    return [_shape(reader, call, reached[call.pk]) for call in calls]


def result_of(call: Call) -> Result | None:
    if call.result is None:
        return None
    return {"text": _parts.text_of(call.result), "data": _parts.data_of(call.result), "parts": call.result}


def _shape(reader: Principal, call: Call, open_questions: list[QuestionJSON]) -> CallJSON:
    organization = reader.organization.pk
    is_caller = organization == call.caller_org_id
    is_callee = organization == call.target_org_id and (reader.agent is None or reader.agent.pk == call.target_id)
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
        "status": str(call.status),
        "waiting_on": call.waiting_on if call.waiting_on and call.status == Status.RUNNING else None,
        "questions": open_questions,
        "result": result_of(call),
        "error": {"code": call.error_code, "message": message} if call.error_code else None,
        "created_at": moment(call.created_at),
        "finished_at": moment(call.finished_at) if call.finished_at else None,
    }
    if is_caller and call.caller_agent_id and call.caller_user_id and call.caller_user:
        shown["operator"] = call.caller_user.email
    if organization == call.target_org_id and call.hosted:
        shown["usage"] = {"input_tokens": call.input_tokens, "output_tokens": call.output_tokens}
    return shown


def messages_json(reader: Principal, conversation: Conversation) -> list[MessageJSON]:
    """The thread, oldest first. It is read off the calls, so a call costs no write for it."""
    messages: list[MessageJSON] = []

    def add(role: Any, call: Call, text: str, data: Any, at: Any) -> None:
        messages.append({"role": role, "call_id": str(call.pk), "text": text, "data": data, "at": moment(at)})

    def add_outcome(role: str, call: Call) -> None:
        result = result_of(call)
        if result:
            add(role, call, result["text"], result["data"], call.finished_at)
        elif role == "task_result":
            add(role, call, call.error_message or "The task was canceled.", None, call.finished_at)

    calls = {call.pk: call for call in access.calls(reader).filter(conversation=conversation)}
    for call in calls.values():
        add("caller", call, call.message or "", call.arguments, call.created_at)
        add_outcome("agent", call)
    for post in Entry.objects.filter(call__in=[each.pk for each in calls.values() if each.hosted], posted=True):
        add("agent", calls[post.call_id], post.text, None, post.at)
    tasks = Call.objects.filter(scope=conversation.pk, is_task=True, finished_at__isnull=False)
    for task in tasks.filter(caller_org=reader.organization):
        if access.sees(reader, task):
            add_outcome("task_result", task)
    return sorted(messages, key=lambda message: message["at"])
