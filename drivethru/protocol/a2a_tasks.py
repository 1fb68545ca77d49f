"""Joining what an A2A agent sends, in either version, into one picture of its task."""

import hashlib
import json
import re
from dataclasses import dataclass, field
from typing import Any, Self

from pydantic import ValidationError

from drivethru.protocol import adk
from drivethru.protocol.jsontext import whole_characters
from drivethru.protocol.parts import (
    ANSWER,
    QUESTION,
    QUESTIONS,
    TEST,
    WAITING_ON,
    Part,
    append_chunk,
    from_a2a,
    in_words,
    tagged,
    text_of,
)
from drivethru.protocol.questions import Item, QuestionSpec, first_problem, visit_item
from drivethru.protocol.verdicts import Ending, Trouble

ENDED = ("completed", "failed", "canceled", "rejected")
PAUSED = ("input-required", "auth-required")
SETTLED = (*ENDED, *PAUSED)
_LINK = re.compile(r"https?://[^\s\x00-\x1f\x7f<>\"\\]*[^\s\x00-\x1f\x7f<>\"\\.,;:!?')\]]")
_SIGN_IN_KEY = re.compile(r'"auth(?:ori[sz]ation|orize)?_?ur[il]": "([^"]+)"', re.IGNORECASE)
_NO_WORDS = "The agent needs more input."
_PAUSE_NOTES = ("mark", "structured", "calls", "asked_in", "artifacts", "question_id")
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
    """For a piece of the reply: the id of the artifact that it belongs to."""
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
    missed_chunks: bool = False
    """The agent streams and we were not listening, so neighbouring text in a stored artifact is chunks."""
    cookies: dict[str, str] = field(default_factory=dict)
    """They go back with each request about this task, since a balancer may pin it to one replica by them."""
    structured: bool = False
    """Its last question was in our own form, so the answer is too."""
    calls: list[adk.FunctionCall] = field(default_factory=list)
    """The function calls that its last question stands for."""
    asked_in: list[str] = field(default_factory=list)
    """The artifacts that held a question's words, and so are no part of the reply."""
    question_id: str = ""
    """If a Drive-Thru site asked its last question: that site's id for it."""
    waiting_on: str = ""
    """If a Drive-Thru site waits for one of its own people: `approval` or `question`."""
    is_test: bool = False
    may_have_halves: bool = False
    """Its JSON had escapes that could be half of a character."""

    def pause_notes(self) -> dict[str, Any]:
        """What must be kept while a question is open, so that another process can answer it."""
        return {name: getattr(self, name) for name in _PAUSE_NOTES}

    @classmethod
    def from_notes(cls, notes: dict[str, Any]) -> Self:
        kept = json.loads(json.dumps({name: notes[name] for name in _PAUSE_NOTES if name in notes}))
        return cls(notes.get("task_id", ""), notes.get("context_id", ""), **kept)

    def take(self, event: Any, *, proto_03: bool = False) -> Update:
        try:
            return self._take(*_unwrap(event), proto_03)
        except (ValueError, TypeError, AttributeError, KeyError, RecursionError) as error:
            raise Trouble(Ending.UNREADABLE, f"The agent's reply is not valid A2A: {error}.") from None

    def _take(self, kind: str, body: dict[str, Any], proto_03: bool) -> Update:
        def parts(holder: dict[str, Any]) -> list[Part]:
            return from_a2a([each for each in _raw_parts(holder) if not adk.is_thought(each)], proto_03=proto_03)

        self.context_id = str(body.get("contextId") or self.context_id)
        if kind == "message":
            if self.state not in ("submitted", "working"):
                self.state, self.status = "completed", []
            # Some agents stream a reply as several messages under one id.
            return self._add(kind, f"message-{body.get('messageId', '')}", parts(body), append=True)
        self.id = str(body.get("id" if kind == "task" else "taskId") or self.id)
        self.is_test |= isinstance(body.get("metadata"), dict) and body["metadata"].get(TEST) is True
        if kind == "artifact-update":
            id = str(body["artifact"].get("artifactId") or len(self.artifacts))
            return self._add(kind, id, parts(body["artifact"]), append=bool(body.get("append")))
        for index, artifact in enumerate(body.get("artifacts") or []):
            self._keep(str(artifact.get("artifactId") or index), parts(artifact))
        status = body["status"]
        state = str(status.get("state", "unknown")).lower().removeprefix("task_state_").replace("_", "-")
        self.state = state.replace("cancelled", "canceled")
        if self.state not in _STATES:
            raise ValueError(f"'{state[:40]}' is not a task state")
        message = status.get("message") or {}
        self.status = parts(message)
        waiting_on = message["metadata"].get(WAITING_ON) if isinstance(message.get("metadata"), dict) else None
        self.waiting_on = waiting_on if self.state == "working" and waiting_on in ("approval", "question") else ""
        identity = message.get("messageId") or status
        self.mark = hashlib.sha256(json.dumps([identity, self.status], sort_keys=True).encode()).hexdigest()[:16]
        if self.state == "input-required":
            self.calls = adk.awaited_calls(_raw_parts(message))
            self.status = parts({"parts": [each for each in _raw_parts(message) if not adk.is_function_traffic(each)]})
        if self.state == "completed" and not self.status and not self.artifacts:
            last = (body.get("history") or [{}])[-1]
            self.status = parts(last) if str(last.get("role")).lower().endswith("agent") else []
        return Update(kind, self.status)

    def _add(self, kind: str, id: str, chunk: list[Part], *, append: bool) -> Update:
        was_question = self._is_no_longer_a_question(id)
        if append := append and id in self.artifacts and not was_question:
            append_chunk(self.artifacts[id], chunk)
        else:
            self.artifacts[id] = list(chunk)
        return Update(kind, chunk, id, append)

    def _keep(self, id: str, stored: list[Part]) -> None:
        joined: list[Part] = []
        for part in stored:
            append_chunk(joined, [part])
        if joined != self.artifacts.get(id) and stored != self.artifacts.get(id):
            self.artifacts[id] = joined if self.missed_chunks else stored
            self._is_no_longer_a_question(id)

    def _is_no_longer_a_question(self, id: str) -> bool:
        """An artifact has new content, so it is part of the reply. Returns whether it held a question until now."""
        was_question, self.asked_in = id in self.asked_in, [each for each in self.asked_in if each != id]
        return was_question

    def reply(self) -> list[Part]:
        """The artifacts, then the final status message unless it repeats them."""
        parts = [part for id, artifact in self.artifacts.items() if id not in self.asked_in for part in artifact]
        said = text_of(parts)
        parts += [part for part in self.status if part not in parts and part.get("text") != said]
        return [
            whole_characters(part) if self.may_have_halves or "data" not in part else part
            for part in parts
            if part != {"text": ""}
        ]

    def question(self) -> QuestionSpec:
        """What a paused task asks, with every further part that came with it."""
        status = whole_characters(self.status)
        asked = tagged(status, QUESTION)
        of_a_site = tagged(status, QUESTIONS)
        self.structured = asked is not None or bool(of_a_site)
        try:
            if asked is None and of_a_site:
                return self._question_of_a_site(of_a_site[0])
            if asked is None:
                return self._plain_question(status)
            spec = QuestionSpec.model_validate(asked)
        except ValidationError as error:
            words = f"The agent asked a malformed question. {first_problem(error)}"
            raise Trouble(Ending.UNREADABLE, words) from None
        except (KeyError, TypeError, AttributeError, ValueError):
            raise Trouble(Ending.UNREADABLE, "The agent paused on a function call that cannot be read.") from None
        # A text part that holds the question's own words is only its version for clients that read no data.
        others = [each for each in status if tagged([each], QUESTION) is None and each != {"text": ""}]
        spec.parts += [each for each in others if spec.items[0].text not in each.get("text", "")]
        return spec

    def _question_of_a_site(self, shown: dict[str, Any]) -> QuestionSpec:
        """A site lists its open questions. Each further one is read once the first has been answered."""
        self.question_id = str(shown["id"])[:200]
        return QuestionSpec.model_validate({key: each for key, each in shown.items() if key != "audience"})

    def _plain_question(self, status: list[Part]) -> QuestionSpec:
        others = [each for each in status if "text" not in each]
        if self.state == "auth-required":
            words = text_of(status).strip() or "The agent needs you to sign in."
            link = _sign_in_link(words, json.dumps(others))
            return QuestionSpec(items=[visit_item("reply", words)], link=link, parts=others, expires_in=86_400)
        words = text_of(status).strip() or self._words_in_artifact()
        if self.calls:
            return QuestionSpec(**whole_characters(adk.question(self.calls, words)), parts=others)
        return QuestionSpec(items=[Item(id="reply", text=words or in_words(others) or _NO_WORDS)], parts=others)

    def _words_in_artifact(self) -> str:
        """The newest artifact's text, for an agent that pauses with none in its status."""
        for id in reversed(self.artifacts):
            artifact = whole_characters(self.artifacts[id])
            if id not in self.asked_in and (words := text_of(artifact).strip()):
                self.asked_in += [id] if self.calls and all("text" in each for each in artifact) else []
                return words
        return ""

    def answer_parts(self, answer: dict[str, Any]) -> list[Part]:
        """The answer in the form that the question came in. `answer` has its `words`, and any further `parts`."""
        further = answer.get("parts", [])
        if self.calls and not self.structured:
            return [*adk.responses(self.calls, answer), *further]
        data = {key: value for key, value in answer.items() if key not in ("words", "parts")}
        if self.question_id:  # A site would keep the words as a note.
            return [{"data": {ANSWER: data | {"question_id": self.question_id}}}, *further]
        return [{"text": answer["words"]}, *([{"data": {ANSWER: data}}] if self.structured else []), *further]


def _sign_in_link(words: str, data: str) -> str | None:
    named = " ".join(_SIGN_IN_KEY.findall(data))
    return next((found[0] for text in (named, words, data) if (found := _LINK.search(text))), None)


def _raw_parts(holder: dict[str, Any]) -> list[Any]:
    parts = holder.get("parts", holder.get("content")) or []
    if not isinstance(parts, list):
        raise ValueError("parts must be a list of objects")
    return parts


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
