"""Runs steps on this process's event loop, keeps their leases, and sweeps for work that is due."""

import asyncio
import logging
import random
import sys
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, ClassVar, Literal
from uuid import UUID

from django.conf import settings

from accounts import email_queue
from accounts.models import Canary
from delegation import bus_topics, revocation_watch, supervision
from delegation.backends.base import Job
from delegation.engine import dispatch, leasing, sweep
from delegation.models import Call
from delegation.outbox import mail, sending
from delegation.runner import login_renewal
from delegation.runner.background_jobs import JOBS
from delegation.runner.heartbeat import Heartbeat
from delegation.runner.step import Step
from marketplace.lib.concurrency import bus, loop_callbacks, redis_relay
from marketplace.lib.database import async_db
from marketplace.lib.http import outbound

log = logging.getLogger(__name__)


Role = Literal["all", "web", "worker", "command"]
"""`all` is the one-process mode. Scaled out, `web` takes only the first step of a call whose caller waits."""
_SWEEP_SECONDS = {"all": 0.4, "worker": 1.0}
_QUICK_SECONDS = 0.5


class Worker:
    current: "ClassVar[Worker | None]" = None

    def __init__(self, role: Role) -> None:
        self._role, is_scaled_out = role, role in ("web", "worker")
        self._loop = asyncio.get_running_loop()
        self._steps: dict[UUID, Step] = {}
        self._load: Counter[tuple[str, int]] = Counter()
        self._tasks: dict[object, asyncio.Task[None]] = {}
        self._closing = False
        self._heartbeat = Heartbeat(role if is_scaled_out else "")
        Worker.current = dispatch.runner = self
        dispatch.hint = self._hint if is_scaled_out else None
        if is_scaled_out:
            redis_relay.start(async_db.run_until_it_succeeds(Canary.site_name))
        loops = {"hints": self._listen, "revocations": revocation_watch.watch}
        self._repeat("leases", settings.LEASE_SECONDS / 3, self._renew)
        if role in _SWEEP_SECONDS:
            self._repeat("sweeps", _SWEEP_SECONDS[role], self._sweep)
            loops["deliveries"] = sending.keep_sending
        for name, loop in loops.items():
            self._spawn(name, supervision.keep_running(name, loop))
        for name, job in JOBS.items() if role == "all" else ():
            self._repeat(name, job.every, job.work, woken_by=email_queue.QUEUED if name == "mail" else "")

    def _repeat(self, name: str, seconds: float, work: Callable[[], Awaitable[None]], woken_by: str = "") -> None:
        async def loop() -> None:
            with bus.listen(*filter(None, [woken_by])) as hints:
                while True:
                    async with supervision.supervised(name, seconds):
                        await work()
                    await hints.next(seconds)

        self._spawn(name, supervision.keep_running(name, loop))

    def _hint(self, call_id: UUID) -> None:
        """Asks one worker to take the call. If it does not hear, the sweep finds the call."""
        workers = [each for each in self._heartbeat.workers if not (self._closing and each == self._heartbeat.id)]
        chosen = random.choice(workers).hex if workers else None
        bus.publish(bus_topics.WORKERS, {"type": "ready", "call": str(call_id), "worker": chosen})

    # These three are called from database threads.

    def takes_at_once(self, call: Call) -> bool:
        return self._has_room(call) and not (self._role == "web" and (call.sent or call.is_task))

    def _has_room(self, call: Call) -> bool:
        if self._closing or len(self._steps) >= settings.MAX_STEPS:
            return False
        # A step starts only if its target agent and its calling organization each have fewer steps running here
        # than there are free slots. So neither can fill more than half of MAX_STEPS.
        free = settings.MAX_STEPS - len(self._steps)
        return all(self._load[share] < free for share in leasing.shares(call))

    def start(self, job: Job) -> None:
        loop_callbacks.call_soon(self._loop, self._start, job)

    def _start(self, job: Job) -> None:
        step = self._steps[job.lease] = Step(job)
        self._load.update(job.shares)
        step.task.add_done_callback(lambda task: self._ended(job, task))

    def _ended(self, job: Job, task: asyncio.Task[None]) -> None:
        del self._steps[job.lease]
        for share in job.shares:
            self._load[share] -= 1
            if not self._load[share]:
                del self._load[share]
        if not task.cancelled() and (error := task.exception()):
            log.error("A step could not be written down; its lease will lapse", exc_info=error)

    def _spawn(self, name: object, work: Coroutine[Any, Any, None]) -> None:
        """Runs it in the background, unless its last run is still going."""
        if name in self._tasks or self._closing:
            work.close()
            return
        self._tasks[name] = self._loop.create_task(_logged(work), name=f"background {name}")
        self._tasks[name].add_done_callback(lambda _: self._tasks.pop(name))

    async def _take(self, call_id: UUID) -> None:
        await async_db.run(sweep.take, call_id, self._may_take, self.start)

    def _may_take(self, call: Call) -> bool:
        is_free = call.lease is None or (self._heartbeat.is_steady and call.lease not in self._steps)
        return is_free and self._has_room(call)

    async def _listen(self) -> None:
        me = self._heartbeat.id.hex
        with bus.listen(bus_topics.WORKERS) as hints:
            while hint := await hints.next():
                if hint["type"] == "stop" and (step := self._steps.get(UUID(hint["lease"]))):
                    step.stop()
                elif hint["type"] == "ready" and self._role == "worker" and hint["worker"] in (None, me):
                    self._spawn(object(), self._take(UUID(hint["call"])))

    async def _renew(self) -> None:
        steps = list(self._steps.values())
        ours = await self._heartbeat.beat([step.job for step in steps])
        for step in steps:
            if step.job.lease not in ours and not step.is_ending:
                step.task.cancel()
            elif ours.get(step.job.lease):
                step.stop()

    async def _sweep(self) -> None:
        if not await async_db.run(sweep.is_anything_due):
            return
        more = True
        while more:
            to_email, more = await async_db.run(sweep.run_timers)
            for question_id in to_email:
                self._spawn(question_id, async_db.run(mail.about_question, question_id))
        free = settings.MAX_STEPS - len(self._steps)
        full = [share for share, load in self._load.items() if load >= free]
        while due := await async_db.run(sweep.due_calls, full):
            before = len(self._steps)
            await asyncio.gather(*map(self._take, due))
            if len(due) < sweep.BATCH or len(self._steps) <= before:
                break

    @property
    def needs_sockets(self) -> bool:
        """Whether a connected agent has yet to say that it has a call which was sent from here."""
        return any(step.is_tied for step in self._steps.values())

    async def close(self) -> None:
        """Hands over at once each step that another process can go on with, and waits for the orders that are left."""
        self._closing, end = True, time.monotonic() + settings.DRAIN_SECONDS
        for name, task in self._tasks.items():
            if name in ("sweeps", "deliveries", *JOBS):
                task.cancel()
        await _logged(self._heartbeat.resign())
        if self._steps:
            await asyncio.wait([step.task for step in self._steps.values()], timeout=_QUICK_SECONDS)
        handing, has_said = [], False
        while self._steps:
            is_late = time.monotonic() >= end
            leaving = [each for each in self._steps.values() if each.can_move or is_late]
            for step in leaving:
                step.task.cancel()
                handing.append(asyncio.create_task(_logged(step.hand_over())))
            if (staying := len(self._steps) - len(leaving)) and not has_said:
                has_said = True
                log.warning("Waiting up to %g s for %s sent order(s) to end", settings.DRAIN_SECONDS, staying)
            await asyncio.sleep(0.1)
        if handing:
            await asyncio.wait(handing, timeout=settings.LEASE_SECONDS)
        for task in (*self._tasks.values(), *handing):
            task.cancel()
        await login_renewal.finish_renewals()
        if sessions := sys.modules.get("delegation.backends.mcp_sessions"):
            await sessions.close_all()
        await outbound.close()
        Worker.current = dispatch.runner = None


async def _logged(work: Awaitable[Any]) -> None:
    async with supervision.supervised("worker"):
        await work
