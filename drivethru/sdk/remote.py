import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import aclosing
from typing import TYPE_CHECKING, Any, Literal, Self
from uuid import uuid4

import httpx

from drivethru.sdk import _parts, _tracing, cards
from drivethru.sdk._parts import Part
from drivethru.sdk._peer import Outgoing, Peer
from drivethru.sdk._tasks import TaskView
from drivethru.sdk.cards import Card
from drivethru.sdk.errors import CallFailed, ConnectionLost, DriveThruError, Refused, Unreachable
from drivethru.sdk.questions import Answers, Question
from drivethru.sdk.replies import File, Reply, StreamEvent

if TYPE_CHECKING:
    from a2a.types import Message

_STATUS = {"completed": "completed", "canceled": "canceled", "input-required": "input_required"}


class RemoteAgent:
    """Any A2A agent, of version 1.0 or 0.3. Make one with `connect`."""

    def __init__(self, card: Card, peer: Peer, retries: int) -> None:
        self.card = card
        self._peer, self._retries = peer, retries
        self._waiting: dict[str, TaskView] = {}

    @classmethod
    async def connect(
        cls, url: str, *, token: str | None = None, endpoint: str | None = None, retries: int = 5
    ) -> Self:
        """Fetches a fresh card. A token goes only to the card's own origin, or to `endpoint`."""
        bearer = {"Authorization": f"Bearer {token.strip()}"} if token else {}

        async def headers() -> dict[str, str]:
            return _tracing.headers() | bearer

        http = httpx.AsyncClient(follow_redirects=True, limits=httpx.Limits(max_connections=None))
        try:
            card = await cards.fetch_card(http, url, bearer)
            endpoint = endpoint or (not token and card.endpoint) or card.trusted_endpoint()
        except BaseException:
            await http.aclose()
            raise
        peer = Peer(http, endpoint, card.binding, card.version, card.streaming, headers, card.tenant)
        return cls(card, peer, retries)

    async def close(self) -> None:
        await self._peer.http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def send(
        self, message: str, *, session_id: str | None = None, files: Iterable[File] = (), message_id: str | None = None
    ) -> Reply:
        """Waits until the call ends or asks a question. Through Drive-Thru, `message_id` is an idempotency key."""
        return await _last(self.send_stream(message, session_id=session_id, files=files, message_id=message_id))

    async def invoke_capability(
        self,
        name: str,
        arguments: dict[str, Any] | None = None,
        *,
        session_id: str | None = None,
        message: str | None = None,
        files: Iterable[File] = (),
        message_id: str | None = None,
    ) -> Reply:
        parts: list[Part] = [{"text": message}] if message else []
        parts += [{"data": arguments or {}}, *(file._part() for file in files)]
        outgoing = Outgoing(message_id or str(uuid4()), parts, name)
        return await _last(self._exchange(TaskView(context_id=session_id or ""), outgoing))

    def send_stream(
        self, message: str, *, session_id: str | None = None, files: Iterable[File] = (), message_id: str | None = None
    ) -> AsyncIterator[StreamEvent]:
        parts: list[Part] = [{"text": message}, *(file._part() for file in files)]
        return self._exchange(TaskView(context_id=session_id or ""), Outgoing(message_id or str(uuid4()), parts))

    def send_stream_message(self, message: "Message") -> AsyncIterator[StreamEvent]:
        """Sends a whole message, as the official A2A SDK builds it."""
        from google.protobuf.json_format import MessageToDict

        raw = MessageToDict(message)
        task = self._waiting.get(message.task_id) or TaskView(message.task_id, message.context_id)
        rest = {key: raw[key] for key in ("metadata", "extensions", "referenceTaskIds") if key in raw}
        parts = _parts.from_a2a(raw.get("parts", []))
        return self._exchange(task, Outgoing(message.message_id or str(uuid4()), parts, fields=rest))

    async def answer(self, question: Question, answers: Answers | str, *, note: str | None = None) -> Reply:
        """`answers` may be plain text, where the question has one item. Waits as `send` does."""
        try:
            checked = question.check(question.read(answers) or {} if isinstance(answers, str) else answers)
        except ValueError as error:
            raise Refused(str(error), code="invalid_answer") from None
        data = {"answers": checked} | ({"note": note} if note else {})
        return await self._reply_to(question, question.answers_in_words(checked), _parts.ANSWER, data)

    async def decline(self, question: Question) -> Reply:
        return await self._reply_to(question, "The question was declined.", _parts.ANSWER, {"declined": True})

    async def escalate(
        self, question: Question, *, note: str | None = None, to: Literal["caller", "contacts"] | None = None
    ) -> Reply:
        """Passes the question up, and returns at once. `wait` picks the call up again."""
        if not question.id:
            raise Refused("Only a question that came through Drive-Thru can be escalated.", code="unsupported")
        task, data = self._task_of(question), {"question_id": question.id, "note": note, "to": to}
        await self._peer.post(task, Outgoing(str(uuid4()), [{"data": {_parts.ESCALATE: data}}]))
        return self._reply(task)

    async def wait(self, call: Reply | str) -> Reply:
        """Waits for a call, given as a reply or by its id, until it ends or asks."""
        task = TaskView(_id(call))
        async for _ in self._peer.follow(task):
            pass
        return self._reply(task)

    async def cancel(self, call: Reply | str) -> Reply:
        task = TaskView(_id(call))
        await self._peer.cancel(task)
        return self._reply(task)

    def _task_of(self, question: Question) -> TaskView:
        return self._waiting.get(question.call_id) or TaskView(question.call_id, state="input-required")

    async def _reply_to(self, question: Question, words: str, key: str, data: dict[str, Any]) -> Reply:
        parts: list[Part] = [{"text": words}]
        if question.id or _parts.tagged(self._task_of(question).status, _parts.QUESTION):
            parts.append({"data": {key: {"question_id": question.id, **data}}})
        return await _last(self._exchange(self._task_of(question), Outgoing(str(uuid4()), parts)))

    async def _exchange(self, task: TaskView, outgoing: Outgoing) -> AsyncIterator[StreamEvent]:
        before = (task.id, task.state, task.mark)
        for attempt in range(self._retries + 1):
            try:
                async with aclosing(self._peer.send(task, outgoing)) as updates:
                    async for update in updates:
                        if update.kind == "artifact-update":
                            yield StreamEvent("chunk", _parts.text_of(update.parts), task.id)
                        elif task.state in ("submitted", "working"):
                            yield StreamEvent("status", _parts.text_of(update.parts), task.id)
                break
            except DriveThruError as error:
                task.id, task.state, task.mark = before
                # After a lost reply, only an agent that recognizes the message's id may be sent it again.
                is_safe = isinstance(error, Unreachable) or error.code == "unavailable"
                is_safe = is_safe or (isinstance(error, ConnectionLost) and self.card.deduplicates)
                if not is_safe or attempt == self._retries:
                    raise
                await asyncio.sleep(0.2 * 2**attempt)
        reply = self._reply(task)
        yield StreamEvent("reply", reply.text, task.id, reply)

    def _reply(self, task: TaskView) -> Reply:
        self._waiting.pop(task.id, None)
        if task.state in ("failed", "rejected", "auth-required"):
            error = _parts.tagged(task.status, _parts.ERROR) or {}
            raise CallFailed(_parts.in_words(task.status) or f"The task is {task.state}.", code=error.get("code"))
        questions = []
        if task.state == "input-required":
            self._waiting[task.id] = task
            asked = _parts.tagged(task.status, _parts.QUESTIONS) or [task.question()[0].model_dump()]
            questions = [Question.model_validate(each | {"call_id": task.id}) for each in asked]
        parts = [part for part in task.status if "text" in part] if questions else task.reply()
        return Reply(_STATUS.get(task.state, "running"), parts, questions, task.context_id, task.id)


def _id(call: Reply | str) -> str:
    return call if isinstance(call, str) else call.call_id


async def _last(events: AsyncIterator[StreamEvent]) -> Reply:
    replies = [event.reply async for event in events if event.reply]
    return replies[-1]
