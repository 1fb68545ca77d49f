"""Runs steps on this process's event loop, keeps their leases, and sweeps for work that is due."""

import asyncio
import logging
import sys
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any
from uuid import UUID

from django.conf import settings

from delegation import deliveries, dispatch, imports, mail, retention, topics
from delegation.backends.base import Job
from delegation.engine import claims, sweep
from delegation.models import Call
from delegation.step import Step
from marketplace.lib import bus, db, outbound

log = logging.getLogger(__name__)


class Worker:
    def __init__(self, *, sweep_seconds: float | None, first_steps_only: bool = False) -> None:
        """With no `sweep_seconds` it runs only the steps that become ready in this process."""
        self._first_steps_only = first_steps_only
        self._loop = asyncio.get_running_loop()
        self._sweep_seconds = sweep_seconds
        self._steps: dict[UUID, Step] = {}
        self._load: Counter[tuple[str, int]] = Counter()
        self._chores: dict[object, asyncio.Task[None]] = {}
        self._closing = False
        dispatch.runner = self
        self._spawn("hints", self._listen())
        self._spawn("leases", _every(settings.LEASE_SECONDS / 3, self._renew))
        if sweep_seconds:
            self._spawn("sweeps", _every(sweep_seconds, self.sweep))
            self._spawn("upkeep", _every(2, self._upkeep))

    # These three are called from database threads.

    def takes_at_once(self, call: Call) -> bool:
        return self._has_room(call) and not (self._first_steps_only and (call.sent or call.is_task))

    def _has_room(self, call: Call) -> bool:
        if self._closing or len(self._steps) >= settings.MAX_STEPS:
            return False
        # No one upstream or calling organization gets more than half of the room that is left to it.
        free = settings.MAX_STEPS - len(self._steps)
        return all(self._load[share] < free for share in claims.shares(call))

    def start(self, job: Job) -> None:
        self._loop.call_soon_threadsafe(self._start, job)

    def _start(self, job: Job) -> None:
        step = self._steps[job.lease] = Step(job)
        self._load.update(job.shares)
        step.task.add_done_callback(lambda task: self._ended(job, task))

    def _ended(self, job: Job, task: asyncio.Task[None]) -> None:
        del self._steps[job.lease]
        self._load -= Counter(job.shares)
        if not task.cancelled() and (error := task.exception()):
            log.error("A step could not be written down; its lease will lapse", exc_info=error)

    def _spawn(self, name: object, work: Coroutine[Any, Any, None]) -> None:
        """Runs a chore in the background, unless its last run is still going."""
        if name in self._chores or self._closing:
            work.close()
            return
        self._chores[name] = self._loop.create_task(_logged(work))
        self._chores[name].add_done_callback(lambda _: self._chores.pop(name))

    async def take(self, call_id: UUID) -> None:
        await db.run(sweep.take, call_id, self._may_take, self.start)

    def _may_take(self, call: Call) -> bool:
        # While the database was away nobody could renew, so a lapsed lease's holder may well have its reply.
        too_soon = call.lease and time.monotonic() - db.away_at < settings.LEASE_SECONDS
        return not too_soon and call.lease not in self._steps and self._has_room(call)

    async def _listen(self) -> None:
        with bus.listen(topics.WORKERS) as hints:
            while hint := await hints.next():
                if hint["type"] == "stop" and (step := self._steps.get(UUID(hint["lease"]))):
                    step.stop()
                elif hint["type"] == "deliveries" and self._sweep_seconds:
                    self._spawn(object(), deliveries.send_due())

    async def _renew(self) -> None:
        steps = list(self._steps.values())
        ours = await db.run(sweep.renew, [step.job for step in steps]) if steps else {}
        for step in steps:
            if step.job.lease not in ours:
                step.task.cancel()
            elif ours[step.job.lease]:
                step.stop()

    async def sweep(self) -> None:
        more = True
        while more:
            to_email, more = await db.run(sweep.run_timers)
            for question_id in to_email:
                self._spawn(question_id, mail.about_question(question_id))
        free = settings.MAX_STEPS - len(self._steps)
        full = [share for share, load in self._load.items() if load >= free]
        while due := await db.run(sweep.due_calls, full):
            before = len(self._steps)
            await asyncio.gather(*map(self.take, due))
            if len(due) < sweep.BATCH or len(self._steps) <= before:
                break

    async def _upkeep(self) -> None:
        self._spawn(object(), deliveries.send_due())
        self._spawn("notices", mail.about_notices())
        self._spawn("imports", imports.sync_due())
        if settings.RETENTION_DAYS:
            self._spawn("retention", db.run(retention.forget_old_chains))

    async def close(self) -> None:
        """Lets steps finish for a few seconds, and then gives up their leases, so that others go on at once."""
        self._closing = True
        if self._steps:
            await asyncio.wait([step.task for step in self._steps.values()], timeout=settings.DRAIN_SECONDS)
        left = list(self._steps.values())
        for task in (*self._chores.values(), *(step.task for step in left)):
            task.cancel()
        await _logged(db.run(sweep.renew, [step.job for step in left], 0))
        if sessions := sys.modules.get("delegation.backends.mcp_sessions"):
            await sessions.close_all()
        await outbound.close()
        dispatch.runner = None


async def _logged(work: Awaitable[Any]) -> None:
    try:
        await work
    except db.AWAY:
        log.warning("The database is away")
    except Exception:
        log.exception("A background chore failed")


async def _every(seconds: float, work: Callable[[], Awaitable[None]]) -> None:
    while True:
        await _logged(work())
        await asyncio.sleep(seconds)
