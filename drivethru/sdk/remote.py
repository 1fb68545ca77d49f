"""`RemoteAgent`, the client for calling any A2A agent."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Iterator
from contextlib import aclosing, contextmanager, suppress
from typing import TYPE_CHECKING, Any, Literal, Self
from uuid import uuid4

import httpx

from drivethru.protocol import cards
from drivethru.protocol.a2a_client import A2AClient, Outgoing
from drivethru.protocol.a2a_tasks import PAUSED, TaskView
from drivethru.protocol.cards import Card, trusted_endpoint
from drivethru.protocol.errors import (
    BadReply,
    CallFailed,
    ConnectionLost,
    DriveThruError,
    Refused,
    Unauthenticated,
    Unreachable,
)
from drivethru.protocol.jsontext import whole_characters
from drivethru.protocol.money import Price
from drivethru.protocol.parts import (
    ERROR,
    ESCALATE,
    MAX_PRICE,
    QUESTIONS,
    REFERENCE,
    TEST,
    Part,
    from_a2a,
    in_words,
    tagged,
    text_of,
)
from drivethru.protocol.questions import DECLINED, Answers, Question, answers_in_words, check_answers, read_answer
from drivethru.protocol.verdicts import Ending, Sent, Trouble, Verdict, advice, judge, may_have_arrived, pause, waited
from drivethru.sdk import _tracing
from drivethru.sdk.replies import File, Reply, StreamEvent

if TYPE_CHECKING:
    from a2a.types import Message

_STATUS = {"completed": "completed", "canceled": "canceled"}
_FOLLOW_SECONDS = 300


class RemoteAgent:
    """Any A2A agent, of version 1.0 or 0.3. Make one with `connect`."""

    def __init__(self, card: Card, peer: A2AClient, retries: int) -> None:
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
            endpoint = endpoint or (not token and card.endpoint) or trusted_endpoint(card)
        except BaseException:
            await http.aclose()
            raise
        peer = A2AClient(http, endpoint, card.binding, card.version, card.streaming, headers, card.tenant)
        return cls(card, peer, retries)

    async def close(self) -> None:
        await self._peer.http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def send(
        self,
        message: str,
        *,
        session_id: str | None = None,
        files: Iterable[File] = (),
        message_id: str | None = None,
        wait: float | None = None,
        test: bool | None = None,
        reference: str | None = None,
        max_price: Price | None = None,
    ) -> Reply:
        """Waits until the call ends or asks a question. After `wait` seconds, the reply is `running` instead.

        Through Drive-Thru, `message_id` is an idempotency key.
        """
        outgoing = self._outgoing([{"text": message}], "", files, message_id, test, reference, max_price)
        return await self._within(wait, TaskView(context_id=session_id or ""), outgoing)

    async def invoke_capability(
        self,
        name: str,
        arguments: dict[str, Any] | None = None,
        *,
        session_id: str | None = None,
        message: str | None = None,
        files: Iterable[File] = (),
        message_id: str | None = None,
        wait: float | None = None,
        test: bool | None = None,
        reference: str | None = None,
        max_price: Price | None = None,
    ) -> Reply:
        parts: list[Part] = [*([{"text": message}] if message else []), {"data": arguments or {}}]
        outgoing = self._outgoing(parts, name, files, message_id, test, reference, max_price)
        return await self._within(wait, TaskView(context_id=session_id or ""), outgoing)

    def send_stream(
        self,
        message: str,
        *,
        session_id: str | None = None,
        files: Iterable[File] = (),
        message_id: str | None = None,
        test: bool | None = None,
        reference: str | None = None,
        max_price: Price | None = None,
    ) -> AsyncIterator[StreamEvent]:
        outgoing = self._outgoing([{"text": message}], "", files, message_id, test, reference, max_price)
        return self._exchange(TaskView(context_id=session_id or ""), outgoing)

    def _outgoing(
        self,
        parts: list[Part],
        skill: str,
        files: Iterable[File],
        id: str | None,
        test: bool | None,
        reference: str | None,
        max_price: Price | None,
    ) -> Outgoing:
        if test and not self.card.takes_tests:
            words = f"{self.card.name} would take a test for a live call, so nothing was sent."
            raise Refused(words, code="no_sandbox")
        if max_price and not self.card.takes_max_price:
            words = f"{self.card.name} would not hold the call to a max_price, so nothing was sent."
            raise Refused(words, code="invalid_request")
        given = {TEST: test, REFERENCE: reference or None, MAX_PRICE: max_price and max_price.model_dump()}
        metadata = {key: value for key, value in given.items() if value is not None}
        return Outgoing(id or str(uuid4()), [*parts, *(file._part() for file in files)], skill, metadata)

    async def _within(self, seconds: float | None, task: TaskView, outgoing: Outgoing) -> Reply:
        """Waits for at most that long, but always until the call's id is known, since the call could not be found again
        without it.
        """
        if seconds is not None and not seconds >= 0:
            raise ValueError("wait is a number of seconds, from 0 on.")
        began = asyncio.get_running_loop().time()
        with suppress(TimeoutError):
            async with asyncio.timeout(None) as limit, aclosing(self._exchange(task, outgoing)) as events:
                async for event in events:
                    if event.reply:
                        return event.reply
                    if seconds is not None and task.id and limit.when() is None:
                        limit.reschedule(began + seconds)
        return Reply("running", [], [], task.context_id, task.id, task.is_test)

    def send_stream_message(self, message: "Message") -> AsyncIterator[StreamEvent]:
        """Sends a whole message, as the official A2A SDK builds it."""
        from google.protobuf.json_format import MessageToDict

        raw = MessageToDict(message)
        task = self._waiting.get(message.task_id) or TaskView(message.task_id, message.context_id)
        rest = {key: raw[key] for key in ("metadata", "extensions", "referenceTaskIds") if key in raw}
        parts = from_a2a(raw.get("parts", []))
        return self._exchange(task, Outgoing(message.message_id or str(uuid4()), parts, fields=rest))

    async def answer(self, question: Question, answers: Answers | str, *, note: str | None = None) -> Reply:
        """`answers` may be plain text, where the question has one item. Waits as `send` does."""
        try:
            checked = check_answers(
                question, read_answer(question, answers) or {} if isinstance(answers, str) else answers
            )
        except ValueError as error:
            raise Refused(str(error), code="invalid_answer") from None
        data = {"answers": checked} | ({"note": note} if note else {})
        return await self._reply_to(question, answers_in_words(question, checked), data)

    async def decline(self, question: Question) -> Reply:
        return await self._reply_to(question, DECLINED, {"declined": True})

    async def escalate(
        self, question: Question, *, note: str | None = None, to: Literal["caller", "contacts"] | None = None
    ) -> Reply:
        """Passes the question up, and returns at once. `wait` picks the call up again."""
        if not question.id:
            raise Refused("Only a question that came through Drive-Thru can be escalated.", code="unsupported")
        task, data = self._task_of(question), {"question_id": question.id, "note": note, "to": to}
        with _as_public_error():
            await self._peer.post(task, Outgoing(str(uuid4()), [{"data": {ESCALATE: data}}]))
        return self._reply(task)

    async def wait(self, call: Reply | str) -> Reply:
        """Waits for a call, given as a reply or by its id, until it ends or asks."""
        return await _last(self._exchange(TaskView(_id(call)), None))

    async def cancel(self, call: Reply | str) -> Reply:
        task = TaskView(_id(call))
        with _as_public_error():
            await self._peer.cancel(task)
        return self._reply(task)

    def _task_of(self, question: Question) -> TaskView:
        return self._waiting.get(question.call_id) or TaskView(question.call_id, state="input-required")

    async def _reply_to(self, question: Question, words: str, answer: dict[str, Any]) -> Reply:
        task = self._task_of(question)
        task.structured |= bool(question.id)
        parts = task.answer_parts({"question_id": question.id, "words": words, **answer})
        return await _last(self._exchange(task, Outgoing(str(uuid4()), parts)))

    async def _exchange(self, task: TaskView, outgoing: Outgoing | None) -> AsyncGenerator[StreamEvent]:
        """Sends the message, or with none only follows the task, for as long as the verdict on each trouble allows."""
        effect = next((each.effect for each in self.card.skills if outgoing and each.id == outgoing.skill), None)
        asked_at = task.mark if outgoing and task.id else None
        must_send, in_doubt, attempts = outgoing is not None, False, 0
        while True:
            try:
                if asked_at is not None and attempts and not (must_send and self.card.deduplicates):
                    await self._peer.get(task)  # The answer may have arrived after all.
                    must_send = task.state in PAUSED and task.mark == asked_at
                steps = self._peer.send(task, outgoing) if outgoing and must_send else self._peer.follow(task)
                async with aclosing(steps) as updates:
                    async for update in updates:
                        must_send, attempts = False, 0
                        if update.artifact:
                            yield StreamEvent("chunk", whole_characters(text_of(update.parts)), task.id)
                        elif task.state in ("submitted", "working"):
                            yield StreamEvent("status", whole_characters(text_of(update.parts)), task.id)
                break
            except Trouble as trouble:
                # Only an agent that recognizes a message's id may be sent that message twice.
                sent = Sent(effect or "write", self.card.deduplicates, task_known=bool(task.id), in_doubt=in_doubt)
                patient = waited(attempts) < _FOLLOW_SECONDS if task.id else attempts < self._retries
                patient = patient and self._retries > 0 and trouble.ending is not Ending.UNAUTHENTICATED
                if judge(trouble.ending, sent, patient=patient) not in (Verdict.FOLLOW, Verdict.TRY_AGAIN):
                    raise _public_error(trouble, sent) from None
                in_doubt, attempts = may_have_arrived(trouble.ending, sent), attempts + 1
                if not task.id:
                    must_send, task.artifacts = True, {}
                await asyncio.sleep(max(trouble.retry_after, pause(attempts)))
        reply = self._reply(task)
        yield StreamEvent("reply", reply.text, task.id, reply)

    def _reply(self, task: TaskView) -> Reply:
        self._waiting.pop(task.id, None)
        if task.state in ("failed", "rejected"):
            error = tagged(task.status, ERROR) or {}
            words = whole_characters(in_words(task.status)) or f"The task is {task.state}."
            raise CallFailed(words, code=error.get("code"))
        if task.state not in PAUSED:
            return Reply(_STATUS.get(task.state, "running"), task.reply(), [], task.context_id, task.id, task.is_test)
        self._waiting[task.id] = task
        with _as_public_error():
            asked = tagged(task.status, QUESTIONS) or [task.question().model_dump()]
        questions = [Question.model_validate(each | {"call_id": task.id}) for each in asked]
        parts = whole_characters([part for part in task.status if "data" not in part])
        return Reply("input_required", parts, questions, task.context_id, task.id, task.is_test)


def _public_error(trouble: Trouble, sent: Sent) -> DriveThruError:
    verdict = judge(trouble.ending, sent, patient=False)
    if trouble.ending is Ending.UNAUTHENTICATED:
        return Unauthenticated(trouble.message)
    if trouble.ending is Ending.REFUSED and (trouble.code or not sent.in_doubt):
        return Refused(trouble.message, code=trouble.code)
    words = f"{trouble.message} {advice(verdict, trouble.ending, sent)}".strip()
    if verdict is Verdict.UNKNOWN:
        return BadReply(words, code=verdict.value) if trouble.ending is Ending.UNREADABLE else ConnectionLost(words)
    if trouble.ending is Ending.BUSY:
        return Refused(words, code="rate_limited")
    return Unreachable(words) if verdict is Verdict.UNSENT else BadReply(words)


@contextmanager
def _as_public_error() -> Iterator[None]:
    try:
        yield
    except Trouble as trouble:
        raise _public_error(trouble, Sent("write")) from None


def _id(call: Reply | str) -> str:
    return call if isinstance(call, str) else call.call_id


async def _last(events: AsyncIterator[StreamEvent]) -> Reply:
    replies = [event.reply async for event in events if event.reply]
    return replies[-1]
