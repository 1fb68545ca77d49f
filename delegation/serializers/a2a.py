"""A Call as an A2A task, in either version. The A2A edge and push notifications both send these."""

from typing import Any

from delegation.models import Call
from delegation.serializers.calls import CallJSON
from drivethru.protocol.parts import ERROR, QUESTIONS, TEST, WAITING_ON, Part, to_a2a
from drivethru.protocol.questions import Question, question_in_words

REPLY = "reply"
"""The id of the one artifact that holds the whole reply."""
STATES = {
    "running": "working",
    "input_required": "input-required",
    "completed": "completed",
    "failed": "failed",
    "canceled": "canceled",
}


def context_id(call: Call) -> str:
    made_up = call.conversation.client_context
    return made_up.partition(":")[2] if made_up else str(call.conversation_id)


def tagged(kind: str, body: dict[str, Any], version: str) -> dict[str, Any]:
    return body if version == "1.0" else {"kind": kind, **body}


def state(name: str, version: str) -> str:
    return f"TASK_STATE_{name.upper().replace('-', '_')}" if version == "1.0" else name


def message(id: str, role: str, parts: list[Part], task_id: str, context: str, version: str) -> dict[str, Any]:
    body = {"messageId": id, "role": f"ROLE_{role.upper()}" if version == "1.0" else role}
    spelled = [to_a2a(part, version) for part in parts]
    return tagged("message", {**body, "parts": spelled, "taskId": task_id, "contextId": context}, version)


def artifact(parts: list[Part], version: str) -> dict[str, Any]:
    return {"artifactId": REPLY, "parts": [to_a2a(part, version) for part in parts]}


def status(call: CallJSON, context: str, version: str) -> dict[str, Any]:
    parts: list[Part] = []
    id, at = f"{call['id']}:{call['status']}", call["finished_at"] or call["created_at"]
    if call["status"] == "input_required" and call["questions"]:
        words = "\n\n".join(question_in_words(Question.model_validate(each)) for each in call["questions"])
        parts = [{"text": words}, {"data": {QUESTIONS: call["questions"]}}]
        parts += [part for each in call["questions"] for part in each.get("parts", []) if "text" not in part]
        id, at = call["questions"][-1]["id"], call["questions"][-1]["created_at"]
    elif call["error"]:
        parts = [{"text": call["error"]["message"]}, {"data": {ERROR: call["error"]}}]
    elif call["waiting_on"]:
        parts = [{"text": "Waiting for approval." if call["waiting_on"] == "approval" else "Waiting for an answer."}]
    if "gone_through" in call and call["status"] != "completed":
        parts.insert(0, {"text": call["gone_through"]})
    said = {"message": message(id, "agent", parts, call["id"], context, version)} if parts else {}
    if said and call["waiting_on"]:
        said["message"]["metadata"] = {WAITING_ON: call["waiting_on"]}
    return {"state": state(STATES[call["status"]], version), **said, "timestamp": at}


def task(
    call: CallJSON, context: str, version: str, *, history: int | None = None, artifacts: bool = True
) -> dict[str, Any]:
    body: dict[str, Any] = {"id": call["id"], "contextId": context, "status": status(call, context, version)}
    if call["test"]:
        body["metadata"] = {TEST: True}
    if artifacts and call["result"] and call["result"]["parts"]:
        body["artifacts"] = [artifact(call["result"]["parts"], version)]
    asked: list[Part] = [{"text": call["message"]}] if call["message"] else []
    asked += [{"data": call["arguments"]}] if call["arguments"] is not None else []
    asked += [{"file": file} for file in call["files"]]
    if asked and history != 0:
        body["history"] = [message(f"{call['id']}:request", "user", asked, call["id"], context, version)]
    return tagged("task", body, version)
