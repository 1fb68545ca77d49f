"""One call inside an agent's process, whichever way it came."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from typing import Any, Protocol, TypeVar

import httpx

from drivethru.protocol.errors import CallFailed, DriveThruError
from drivethru.protocol.parts import Part
from drivethru.protocol.questions import Answers, Question, QuestionSpec
from drivethru.sdk._handlers import Handler, invoke
from drivethru.sdk.context import CallContext, PrivateRefusal
from drivethru.sdk.replies import File

log = logging.getLogger("drivethru.sdk")

T = TypeVar("T")
ENDED = ("completed", "failed", "canceled")


class Host(Protocol):
    """What serving a call needs of its `Agent`."""

    name: str
    description: str
    _handlers: dict[str, Handler]
    _on_question: Callable[..., Any] | None
    _runs: "set[Run]"
    _is_draining: bool
    _serves_api: bool

    def _http(self) -> httpx.AsyncClient: ...


class Run:
    """One call in the agent's process.

    Its handler runs in an asyncio task of its own, so a question only suspends it.
    """

    def __init__(self, agent: Host, id: str, request: dict[str, Any], tell: Callable[[dict[str, Any]], None]) -> None:
        """`tell` is given each new `state`, and each `progress`."""
        self.id, self.http = id, agent._http()
        self._agent, self._tell = agent, tell
        self._handler = agent._handlers.get(request["capability"])
        self.effect = (self._handler.effect or "irreversible") if self._handler else "read"
        self.state: dict[str, Any] = {"state": "working"}
        self.question: QuestionSpec | None = None
        self._turn, self._asking = 0, asyncio.Lock()
        self._answer: asyncio.Future[Answers | None] | None = None
        self._helpers: list[asyncio.Task[Any]] = []
        self.task = asyncio.create_task(self._work(request))
        agent._runs.add(self)
        self.task.add_done_callback(self._ended)

    def _become(self, state: str, **more: Any) -> None:
        self.state = {"state": state, **more}
        self._tell(self.state)

    async def _work(self, request: dict[str, Any]) -> list[Part]:
        if self._handler is None:
            raise CallFailed(
                f"This agent has no '{request['capability']}'. It has: {', '.join(self._agent._handlers)}."
            )
        if request.get("is_anonymous") and self.effect == "irreversible":
            words = "may do something irreversible, and this agent cannot tell who is calling"
            raise CallFailed(f"'{self._handler.name}' {words}. Its owner can give asgi() a token, or state its effect.")
        files = [File._of(each) for each in request.get("files") or []]
        call = CallContext(self, request.get("context") or {}, request.get("message") or "", files)
        return await self._handler.run(call, request.get("arguments") or {})

    def _ended(self, task: asyncio.Task[list[Part]]) -> None:
        self._agent._runs.discard(self)
        for helper in self._helpers:
            helper.cancel()
        if task.cancelled():
            self._become("canceled")
        elif (error := task.exception()) is None:
            self._become("completed", parts=task.result())
        elif isinstance(error, DriveThruError) and not isinstance(error, PrivateRefusal):
            self._become("failed", message=error.message, code=error.code)
        else:
            log.error("Call %s failed", self.id, exc_info=error)
            cause = f"{type(error).__name__}: {error}".removesuffix(": ")[:2000].encode(errors="replace").decode()
            self._become(
                "failed", message="The agent failed while handling this call. Its log has the details.", cause=cause
            )

    def report(self, text: str) -> None:
        self._tell({"progress": text})

    async def ask(self, question: QuestionSpec) -> Answers | None:
        async with self._asking:
            self._turn += 1
            self.question, self._answer = question, asyncio.get_running_loop().create_future()
            self._become("asking", turn=self._turn, question=question.model_dump(mode="json", exclude_none=True))
            return await self._answer

    def answer(self, answers: Answers | None) -> None:
        if self._answer and not self._answer.done():
            self._answer.set_result(answers)
            self.state = {"state": "working"}

    def cancel(self) -> None:
        """A function that changes something is stopped only while it waits on a question, and otherwise finishes."""
        if self.state["state"] == "asking" or (self._handler and self._handler.interruptible):
            self.task.cancel()

    def beside(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        task.add_done_callback(lambda done: done.cancelled() or done.exception())  # Nobody need ask for the result.
        self._helpers.append(task)
        return task

    async def on_question(self, call: CallContext, question: Question) -> Answers | None:
        try:
            answers: Answers | None = self._agent._on_question and await invoke(
                self._agent._on_question, call, question
            )
        except Exception:
            log.exception("on_question failed, so the question is passed up")
            return None
        return answers
