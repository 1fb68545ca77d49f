"""`/ws/v1/agent`: a process that dials in to be an agent's runtime. `docs/sockets.md` has the frames."""

import asyncio
import json
from contextlib import suppress
from datetime import timedelta
from typing import Annotated, Any, Literal, Self

from django.conf import settings
from django.utils import timezone
from pydantic import AfterValidator, BaseModel, Field, model_validator

from accounts.principals import Principal, unauthenticated
from delegation import bus_topics, credentials
from delegation.reports import open_calls
from drivethru import kinds
from drivethru.actions import upstreams
from drivethru.kinds.offers import Found, ImportedCapability
from drivethru.models import Upstream
from drivethru.protocol import jsontext
from drivethru.protocol.parts import Part, checked_part
from drivethru.protocol.questions import QuestionSpec
from marketplace.lib.concurrency import bus
from marketplace.lib.database import async_db
from marketplace.lib.errors import Refusal, invalid
from marketplace.lib.text import jsonio
from marketplace.lib.validation import parsing
from marketplace.ws.base import Socket

_BEAT_SECONDS = 3


class _Capability(BaseModel):
    name: str = Field(pattern=r"^[^\x00-\x1f]{1,200}$")
    description: str = ""
    effect: Literal["read", "write", "irreversible"] | None = None
    idempotent: bool = False
    input_schema: dict[str, Any] | None = None
    output_schema: dict[str, Any] | None = None
    examples: tuple[str, ...] = ()


class _Register(BaseModel):
    instance: str = Field(pattern=r"^[A-Za-z0-9_-]{8,64}$")
    capabilities: list[_Capability]
    draining: bool = False
    serves_api: bool = False

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        if len({each.name for each in self.capabilities}) < len(self.capabilities):
            raise ValueError("Two capabilities have the same name")
        return self


class _Report(BaseModel):
    type: Literal["call.state", "call.progress"]
    call_id: str
    state: Literal["working", "asking", "completed", "failed", "canceled", "unknown"] | None = None
    text: str = ""
    turn: int = 0
    question: QuestionSpec | None = None
    parts: list[Annotated[Part, AfterValidator(checked_part)]] = Field(default_factory=list)
    message: str = "The agent failed, and gave no reason."
    code: str = ""
    cause: str = ""

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if (self.type == "call.state") != bool(self.state) or (self.state == "asking" and not self.question):
            raise ValueError("A call.state has a state, and asking has a question")
        return self


class AgentSocket(Socket):
    _instance = ""
    _is_draining = False
    _awaited: set[Any] | None = None
    """While it drains: the calls whose outcome the site has yet to store."""

    def identify(self) -> Principal:
        actor = credentials.authenticate(self.headers.get("authorization", ""))
        upstream = Upstream.objects.filter(agent=actor.agent, kind__in=kinds.names("dials_in")).first()
        if upstream is None or actor.call_id or upstream.pk != getattr(self, "_upstream", upstream).pk:
            raise unauthenticated()
        actor.must_not_only_read()
        if actor.test:
            raise unauthenticated()  # It would be given live calls.
        self._upstream: Upstream = upstream
        return actor

    def _beat(self, seconds: float) -> None:
        self.identify()
        if not self._is_draining:
            Upstream.objects.filter(pk=self._upstream.pk).update(
                online_until=timezone.now() + timedelta(seconds=seconds)
            )

    async def connect(self) -> None:
        self._registered, self._offered = asyncio.Event(), set[str]()
        await super().connect()

    async def pump(self) -> None:
        await self._registered.wait()
        upstream, background_jobs = self._upstream.pk, bus.Listener()
        with bus.listen(bus_topics.processes(upstream), bus_topics.processes(upstream, self._instance)) as frames:
            await async_db.run(self._beat, 3 * _BEAT_SECONDS)
            await self.send_frame({"type": "registered", "agent": self.principal.address})
            both = [
                asyncio.create_task(self._pass_on(frames, background_jobs)),
                asyncio.create_task(self._attend(background_jobs)),
            ]
            try:
                await next(asyncio.as_completed(both))
            finally:
                for task in both:
                    task.cancel()

    async def _pass_on(self, frames: bus.Listener, background_jobs: bus.Listener) -> None:
        """Forwards frames to the process. It never waits for the database, so our own backlog cannot make the process
        look silent.
        """
        while frame := await frames.next():
            if frame["type"] == "resync":
                background_jobs.put(frame)
            elif frame["type"] != "roll_call":
                await self.send_frame(frame)
            elif not self._is_draining and frame["tool"] in self._offered:  # Copies may differ in version.
                self._report(frame["call_id"], {"type": "coming"})
                background_jobs.put(frame)

    async def _attend(self, background_jobs: bus.Listener) -> None:
        """Says that it is online, and answers all waiting roll calls after one look at its key."""
        clock = asyncio.get_running_loop().time
        beat_at = clock() + _BEAT_SECONDS
        while True:
            due = [await background_jobs.next(max(0, beat_at - clock())) or bus.RESYNC, *background_jobs.clear()]
            if any(each["type"] == "resync" for each in due) or clock() >= beat_at:
                await async_db.run(self._beat, 3 * _BEAT_SECONDS)
                beat_at = clock() + _BEAT_SECONDS
            else:
                await async_db.run(self.identify)  # A revoked key gets no further call.
            for call_id in {each["call_id"] for each in due if "call_id" in each and not self._is_draining}:
                self._report(call_id, {"type": "present"})

    async def disconnect(self, code: int) -> None:
        await super().disconnect(code)
        if self._instance:
            with suppress(*async_db.CONNECTION_ERRORS):
                await async_db.run(Upstream.objects.filter(pk=self._upstream.pk).update, online_until=timezone.now())
            bus.publish(
                bus_topics.processes(self._upstream.pk), bus.RESYNC
            )  # Any other copy says that it is still here.

    def read(self, data: str | bytes) -> Any:
        try:
            return jsontext.whole_characters(jsontext.loads(data))
        except (ValueError, RecursionError) as error:
            raise invalid(f"The frame is not valid JSON: {error}.") from None

    def _report(self, call_id: str, report: dict[str, Any]) -> None:
        # The topic names this upstream, so a process can speak only of its own agent's calls.
        bus.publish(bus_topics.reports(self._upstream.pk, call_id), report | {"instance": self._instance})

    async def _drain(self) -> None:
        """Stops answering roll calls, so that this copy of the agent gets no new calls."""
        self._is_draining = True
        now = await async_db.run(open_calls.maybe_with, self._upstream, self._instance)
        self._awaited = now if self._awaited is None else self._awaited & now
        await self.send_frame({"type": "draining", "open": len(self._awaited)})

    async def handle(self, frame: dict[str, Any]) -> None:
        if frame.get("type") == "register" and not self._instance:
            jsonio.check(frame)
            registration = parsing.parse(_Register, frame)
            offers = tuple(ImportedCapability(**each.model_dump()) for each in registration.capabilities)
            self._offered, self._is_draining = {each.name for each in offers}, registration.draining
            if not self._is_draining:  # What its successor offers must stand.
                facts = {"registered": True, "serves_api": registration.serves_api}
                await async_db.run(upstreams.record_sync, self._upstream, Found(offers, facts=facts))
            self._instance = registration.instance
            self._registered.set()
            return
        if self._instance and frame.get("type") == "drain":
            await self._drain()
            return
        if not self._instance or frame.get("type") not in ("call.state", "call.progress"):
            raise invalid("Send register once, and then call.state, call.progress and drain.")
        try:
            if len(json.dumps(frame)) > settings.MAX_REPLY_BYTES:
                raise Refusal("too_large", f"It is over {settings.MAX_REPLY_BYTES:,} bytes.")
            jsonio.check(frame)
            report = parsing.parse(_Report, frame)
        except Refusal as refusal:
            failure = {
                "type": "call.state",
                "state": "unreadable",
                "message": f"The agent's reply was not read. {refusal}",
            }
            self._report(str(frame.get("call_id")), failure)
            raise
        self._report(report.call_id, report.model_dump())
