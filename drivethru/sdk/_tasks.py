"""Joining what an A2A agent sends, in either version, into one picture of its task."""

import hashlib
import json
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from drivethru.sdk import _parts
from drivethru.sdk._parts import Part
from drivethru.sdk.errors import BadReply
from drivethru.sdk.questions import Item, QuestionSpec

ENDED = ("completed", "failed", "canceled", "rejected")
SETTLED = (*ENDED, "input-required", "auth-required")
_STATES = {*SETTLED, "submitted", "working", "unknown", "unspecified"}
_KINDS = {
    "task": "task",
    "message": "message",
    "msg": "message",
    "statusUpdate": "status-update",
    "artifactUpdate": "artifact-update",
}


@dataclass(frozen=True)
class Update:
    kind: str
    parts: list[Part]
    artifact: str = ""
    append: bool = False


@dataclass
class TaskView:
    id: str = ""
    context_id: str = ""
    state: str = ""
    artifacts: dict[str, list[Part]] = field(default_factory=dict)
    status: list[Part] = field(default_factory=list)
    mark: str = ""
    """Tells one status from the next, even if both ask the same thing."""
    metadata: dict[str, Any] = field(default_factory=dict)
    missed_chunks: bool = False
    """The agent streams and we were not listening, so neighbouring text in a stored artifact is chunks."""

    def take(self, event: Any, *, proto_03: bool = False) -> Update:
        try:
            return self._take(*_unwrap(event), proto_03)
        except (ValueError, TypeError, AttributeError, KeyError, RecursionError) as error:
            raise BadReply(f"The agent's reply is not valid A2A: {error}.") from None

    def _take(self, kind: str, body: dict[str, Any], proto_03: bool) -> Update:
        def parts(holder: dict[str, Any]) -> list[Part]:
            return _parts.from_a2a(holder.get("parts", holder.get("content", [])), proto_03=proto_03)

        self.context_id = str(body.get("contextId") or self.context_id)
        if kind == "message":
            self.status = parts(body)
            if self.state not in ("submitted", "working"):
                self.state = "completed"
            return Update(kind, self.status)
        self.id = str(body.get("id" if kind == "task" else "taskId") or self.id)
        self.metadata |= body.get("metadata") or {}
        if kind == "artifact-update":
            id, chunk = str(body["artifact"].get("artifactId") or len(self.artifacts)), parts(body["artifact"])
            if append := bool(body.get("append")) and id in self.artifacts:
                _parts.extend(self.artifacts[id], chunk)
            else:
                self.artifacts[id] = list(chunk)
            return Update(kind, chunk, id, append)
        for index, artifact in enumerate(body.get("artifacts") or []):
            self._keep(str(artifact.get("artifactId") or index), parts(artifact))
        status = body["status"]
        state = str(status.get("state", "unknown")).lower().removeprefix("task_state_").replace("_", "-")
        self.state = state.replace("cancelled", "canceled")
        if self.state not in _STATES:
            raise ValueError(f"'{state[:40]}' is not a task state")
        message = status.get("message") or {}
        self.status = parts(message)
        identity = message.get("messageId") or status
        self.mark = hashlib.sha256(json.dumps([identity, self.status], sort_keys=True).encode()).hexdigest()[:16]
        if self.state == "completed" and not self.status and not self.artifacts:
            last = (body.get("history") or [{}])[-1]
            self.status = parts(last) if str(last.get("role")).lower().endswith("agent") else []
        return Update(kind, self.status)

    def _keep(self, id: str, stored: list[Part]) -> None:
        joined: list[Part] = []
        for part in stored:
            _parts.extend(joined, [part])
        if joined != self.artifacts.get(id) and stored != self.artifacts.get(id):
            self.artifacts[id] = joined if self.missed_chunks else stored

    def reply(self) -> list[Part]:
        """The artifacts, then the final status message unless it repeats them."""
        parts = [part for artifact in self.artifacts.values() for part in artifact]
        said = _parts.text_of(parts)
        return parts + [part for part in self.status if part not in parts and part.get("text") != said]

    def question(self) -> tuple[QuestionSpec, bool]:
        """What an input-required task asks, and whether it asked in our structured form."""
        asked = _parts.tagged(self.status, _parts.QUESTION)
        if asked is None:
            text = _parts.in_words(self.status).strip() or "The agent needs more input."
            return QuestionSpec(items=[Item(id="reply", text=text)]), False
        try:
            return QuestionSpec.model_validate(asked), True
        except ValidationError as error:
            first = error.errors()[0]
            where = ".".join(map(str, first["loc"])) or "question"
            raise BadReply(f"The agent asked a malformed question. {where}: {first['msg']}.") from None


def _unwrap(event: Any) -> tuple[str, dict[str, Any]]:
    if not isinstance(event, dict):
        raise ValueError("it is not an object")
    if event.get("kind") in _KINDS.values():
        return event["kind"], event
    for key, kind in _KINDS.items():
        if isinstance(event.get(key), dict) and "status" not in event:
            return kind, event[key]
    if "artifact" in event:
        return "artifact-update", event
    if "status" in event:
        return ("task" if "id" in event else "status-update"), event
    if "parts" in event:
        return "message", event
    raise ValueError("it is neither a task nor a message")
