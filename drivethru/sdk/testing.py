"""A stand-in for a drive-thru in a buyer's own tests. It runs in process, and needs no site."""

import json
from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self
from uuid import uuid4

import httpx

from drivethru.protocol import parts as spelling
from drivethru.protocol import schema_validation
from drivethru.protocol.a2a_client import A2AClient
from drivethru.protocol.cards import Card, read_card
from drivethru.protocol.errors import Refused
from drivethru.protocol.money import Price
from drivethru.protocol.parts import Part
from drivethru.protocol.questions import Answers, Item, Option, QuestionSpec, check_answers, question_in_words
from drivethru.protocol.verdicts import MAY_HAVE_GONE_THROUGH
from drivethru.sdk.remote import RemoteAgent
from drivethru.sdk.replies import File

__all__ = ["FakeCall", "FakeSupplier", "Script"]

_URL = "https://supplier.invalid/"
_HOLD = "hold"


@dataclass
class FakeCall:
    """A call that the supplier took."""

    id: str
    capability: str
    arguments: dict[str, Any] | None
    message: str
    files: list[File]
    reference: str | None
    test: bool
    answers: list[Answers | None] = field(default_factory=list)
    """One for each question. None stands for a declined one."""
    max_price: Price | None = None
    """The limit that came with it. The fake has no prices, so only a script can fail a call as `price_too_high`."""


class Script:
    """What one call does: any questions and holds, in order, and then one ending."""

    def __init__(self, output_schema: dict[str, Any] | None) -> None:
        self._output_schema = output_schema
        self._steps: list[QuestionSpec | str] = []
        self._ending: tuple[str, list[Part]] = ("completed", [])

    def asks(self, question: QuestionSpec | str, *, options: dict[str, str] | None = None, **more: Any) -> Self:
        """Takes a whole question, or what `CallContext.ask` takes."""
        if isinstance(question, str):
            offered = [Option(id=id, label=label) for id, label in (options or {}).items()]
            question = QuestionSpec(
                items=[Item(id="choice" if offered else "reply", text=question, options=offered)], **more
            )
        self._steps.append(question)
        return self

    def holds(self) -> Self:
        """The call stays `running`, as it does while a person approves it, until `FakeSupplier.release`."""
        self._steps.append(_HOLD)
        return self

    def returns(self, data: Any = None, *, text: str = "") -> None:
        """Raises `ValueError` if the data does not fit the result's schema on the card."""
        if (
            data is not None
            and self._output_schema
            and (problem := schema_validation.violation(self._output_schema, data))
        ):
            raise ValueError(f"The supplier's card describes another result. {problem}.")
        self._ending = "completed", [*([{"text": text}] if text else []), *([] if data is None else [{"data": data}])]

    def fails(self, message: str, *, code: str = "upstream_error") -> None:
        self._ending = "failed", [{"text": message}, {"data": {spelling.ERROR: {"code": code, "message": message}}}]

    def is_rejected(self) -> None:
        """A person refuses its approval."""
        self.fails("The supplier rejected this call.", code="approval_denied")

    def is_lost(self) -> None:
        """Nobody knows whether it went through."""
        self.fails(f"The call was cut off. {MAY_HAVE_GONE_THROUGH}", code="outcome_unknown")


@dataclass
class _Task:
    call: FakeCall
    context: str
    steps: list[QuestionSpec | str]
    ending: tuple[str, list[Part]]

    @property
    def question_id(self) -> str:
        return f"{self.call.id}:{len(self.call.answers)}"

    @property
    def may_have_gone_through(self) -> bool:
        state, parts = self.ending
        is_unknown = (spelling.tagged(parts, spelling.ERROR) or {}).get("code") == "outcome_unknown"
        return bool(self.steps) or state == "completed" or is_unknown

    def as_a2a(self) -> dict[str, Any]:
        state, parts = ("working", []) if self.steps else self.ending
        if self.steps and isinstance(asked := self.steps[0], QuestionSpec):
            shown = asked.model_dump(mode="json", exclude={"audience", "expires_in"}) | {"id": self.question_id}
            data = {spelling.QUESTIONS: [shown | {"test": self.call.test}]}
            state, parts = "input_required", [{"text": question_in_words(asked)}, {"data": data}]
        spelled = [spelling.to_a2a(each, "1.0") for each in parts]
        said = {"messageId": self.question_id, "parts": [] if state == "completed" else spelled}
        return {
            "id": self.call.id,
            "contextId": self.context,
            "status": {"state": f"TASK_STATE_{state.upper()}", "message": said},
            "artifacts": [{"artifactId": "reply", "parts": spelled}] if state == "completed" else [],
            "metadata": {spelling.TEST: self.call.test},
        }


class FakeSupplier:
    """It speaks A2A to a real `RemoteAgent`, checks each call against the card, and plays your scripts."""

    def __init__(self, card: Card | dict[str, Any] | str | Path) -> None:
        """`card` is the supplier's agent card, or the path of a file that you saved it to."""
        if not isinstance(card, Card):
            card = read_card(json.dumps(card).encode() if isinstance(card, dict) else Path(card).read_bytes(), _URL)
        self.card = card
        self.calls: list[FakeCall] = []
        self._skills = {each.id: each for each in card.skills}
        self._scripts: dict[str, list[Script]] = defaultdict(list)
        self._tasks: dict[str, _Task] = {}
        self._sent: dict[tuple[str, bool], tuple[Any, _Task]] = {}

    def on(self, capability: str) -> Script:
        """Scripts the next call to it that has no script yet. A call with none raises `AssertionError`."""
        if capability not in self._skills:
            raise ValueError(f"The card has no '{capability}'. It has: {', '.join(self._skills)}.")
        self._scripts[capability].append(script := Script(self._skills[capability].output_schema))
        return script

    async def connect(self) -> RemoteAgent:
        """Takes the place of `RemoteAgent.connect`."""

        async def headers() -> dict[str, str]:
            return {}

        http = httpx.AsyncClient(transport=httpx.MockTransport(self._respond))
        return RemoteAgent(
            replace(self.card, takes_max_price=True), A2AClient(http, _URL, "JSONRPC", "1.0", False, headers), retries=0
        )

    def release(self) -> None:
        """Every call that is held goes on."""
        for task in self._tasks.values():
            task.steps = task.steps[task.steps[:1] == [_HOLD] :]

    def _respond(self, request: httpx.Request) -> httpx.Response:
        body = json.loads(request.content)
        try:
            reply = {"result": self._task_for(body["method"], body["params"]).as_a2a()}
        except Refused as refusal:
            reply = {"error": {"code": -32600, "message": refusal.message, "data": {"code": refusal.code}}}
        return httpx.Response(200, json={"jsonrpc": "2.0", "id": body["id"], **reply})

    def _task_for(self, method: str, params: dict[str, Any]) -> _Task:
        message = params.get("message", {})
        if message and "taskId" not in message:
            return self._start(message, params["metadata"])
        if (task := self._tasks.get(params.get("id") or message["taskId"])) is None:
            raise Refused("Task not found: you have no such task at this agent.", code="not_found")
        if method == "CancelTask" and not task.steps:
            raise Refused("This task has ended.", code="invalid_request")
        if method == "CancelTask":
            task.steps, task.ending = [], ("canceled", [])
        elif message:
            self._answer(task, spelling.from_a2a(message["parts"]))
        return task

    def _answer(self, task: _Task, parts: list[Part]) -> None:
        given = spelling.tagged(parts, spelling.ANSWER)  # An escalation leaves the question open.
        if (
            given
            and task.steps
            and isinstance(asked := task.steps[0], QuestionSpec)
            and given["question_id"] == task.question_id
        ):
            try:
                task.call.answers.append(None if given.get("declined") else check_answers(asked, given["answers"]))
            except ValueError as error:
                raise Refused(str(error), code="invalid_answer") from None
            task.steps.pop(0)

    def _start(self, message: dict[str, Any], metadata: dict[str, Any]) -> _Task:
        parts, name = spelling.from_a2a(message["parts"]), message.get("metadata", {}).get("skillId", "chat")
        reference, test = metadata.get(spelling.REFERENCE), bool(metadata.get(spelling.TEST))
        key, request = (message["messageId"], test), (name, parts, reference)
        if key in self._sent:
            if self._sent[key][0] != request:
                raise Refused("That key was used for a different request. Use a new key.", code="idempotency_conflict")
            return self._sent[key][1]
        for earlier, task in self._sent.values() if reference and name in self._skills else ():
            is_same = (earlier, task.call.test) == (request, test) and self._skills[name].effect != "read"
            if is_same and task.may_have_gone_through:
                return task
        files = [File._of(each) for each in spelling.files_of(parts)]
        call = FakeCall(str(uuid4()), name, spelling.data_of(parts), spelling.text_of(parts), files, reference, test)
        call.max_price = Price(**metadata[spelling.MAX_PRICE]) if spelling.MAX_PRICE in metadata else None
        context = message.get("contextId") or str(uuid4())
        self._check(call, context)
        script = self._scripts[name].pop(0)
        task = self._tasks[call.id] = _Task(call, context, list(script._steps), script._ending)
        self._sent[key] = request, task
        self.calls.append(call)
        return task

    def _check(self, call: FakeCall, context: str) -> None:
        if (skill := self._skills.get(call.capability)) is None:
            words = f"You may not use '{call.capability}'. You may use: {', '.join(self._skills)}."
            raise Refused(words, code="capability_disabled")
        if skill.id == "chat" and not (call.message.strip() or call.arguments or call.files):
            raise Refused("Give a message, or name a capability.", code="invalid_request")
        if skill.input_schema and (problem := schema_validation.violation(skill.input_schema, call.arguments or {})):
            raise Refused(f"The arguments do not fit {skill.id}. {problem}.", code="invalid_arguments")
        for earlier in (each for each in self._tasks.values() if each.context == context):
            if earlier.call.test != call.test:
                raise Refused("Tests and live calls share no conversation. Start a new one.", code="not_found")
            if earlier.steps:
                raise Refused(f"Call {earlier.call.id} is still open in this conversation.", code="conversation_busy")
        if not self._scripts[skill.id]:
            raise AssertionError(f"This call to {skill.id} has no script. Give one with on('{skill.id}').")
