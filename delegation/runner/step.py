"""One running step: the backend's work, a request to stop it, and writing down how it ended."""

import asyncio
import logging
import time
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from django.conf import settings

from delegation import bus_topics
from delegation.backends.base import GRACE_SECONDS, Asked, Done, Failed, Job, Outcome
from delegation.engine import outcomes
from delegation.runner import backend_loader
from delegation.runner.login_renewal import signed_in
from drivethru.protocol.jsontext import has_halves, whole_characters
from drivethru.protocol.parts import Part
from drivethru.protocol.verdicts import Ending, Trouble
from marketplace.lib import logs
from marketplace.lib.concurrency import bus, fair_scheduler
from marketplace.lib.database import async_db
from marketplace.lib.http import tracing
from marketplace.lib.text import jsonio

log = logging.getLogger(__name__)

_QUICK_SECONDS = 0.05
_QUOTE_SECONDS = 60
_ENDED = "A step at %s ended after %s s: %s"


class Step:
    """Runs one leased step. It is also the `Link` through which its backend reaches the engine."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.remote = dict(job.remote)
        self.is_tied = self.is_ending = False
        loop = asyncio.get_running_loop()
        self._stopped: asyncio.Future[None] = loop.create_future()
        self._attached: asyncio.Future[None] = loop.create_future()
        self._saving: asyncio.Task[None] | None = None
        self.task = asyncio.create_task(self._run())

    def stop(self) -> None:
        if not self._stopped.done():
            self._stopped.set_result(None)

    @property
    def can_move(self) -> bool:
        """Whether another process could take over now, with no doubt about what was done."""
        can_resume = "task_id" in self.remote or not self.job.must_confirm
        return can_resume and not (self.is_tied or self.is_ending or self._stopped.done() or self.job.stopping)

    async def hand_over(self) -> None:
        """Gives the step to another process. Its asyncio task must have been cancelled first."""
        await asyncio.wait([self.task])
        with suppress(outcomes.LeaseLost):
            await async_db.run_until_it_succeeds(outcomes.hand_over, self.job, self.remote)

    async def _run(self) -> None:
        job, began = self.job, time.monotonic()
        fair_scheduler.work_for(job.organization_id)
        logs.about.set(ids := {"call_id": str(job.call_id), "root_id": str(job.root_id)})
        try:
            try:
                with tracing.span(f"call {job.context['capability']}", job.trace, ids) as trace:
                    outcome = await self._outcome(job if trace is job.trace else replace(job, trace=trace))
            except outcomes.LeaseLost:
                raise
            except Trouble as trouble:
                outcome = trouble
            except Exception:
                log.exception("A step failed unexpectedly")
                words = "The call could not be carried through."
                outcome = Failed(words) if job.hosted else Trouble(Ending.UNREADABLE, words)
            self.is_ending = True
            if self._saving:
                self._saving.cancel()
            if outcome:
                await async_db.run_until_it_succeeds(outcomes.finish, job, outcome, self.remote)
            how, seconds = type(outcome).__name__ if outcome else "Hosted", round(time.monotonic() - began, 3)
            log.info(_ENDED, job.target, seconds, how, extra={"target": job.target, "seconds": seconds})
        except outcomes.LeaseLost:
            log.warning("The step's lease had passed to another worker")

    async def _outcome(self, job: Job) -> Outcome | None:
        if job.source.is_lost:
            return Trouble(
                Ending.UNSENT, "The agent cannot be reached until its publisher sets it up again.", final=True
            )
        backend = await backend_loader.backend(job.source.kind.name)
        if not job.stopping:
            work: asyncio.Future[Any] = asyncio.create_task(signed_in(backend.run, job, self))
            try:
                patience = _QUOTE_SECONDS if job.quote_id else None
                await asyncio.wait([work, self._stopped], timeout=patience, return_when=asyncio.FIRST_COMPLETED)
                if job.quote_id and not work.done():
                    return Trouble(Ending.LOST, f"It did not answer within {_QUOTE_SECONDS} seconds.", final=True)
                # Stopping takes the remote task's id. Without one, an order is given time to end by itself.
                if not work.done() and "task_id" not in self.remote and (backend.HAS_TASKS or job.must_confirm):
                    await asyncio.wait(
                        [work, self._attached], timeout=GRACE_SECONDS, return_when=asyncio.FIRST_COMPLETED
                    )
                if work.done():
                    self.is_ending = True
                    return await _fitted(work.result())
            finally:
                work.cancel()
        if "task_id" not in self.remote:
            return Trouble(Ending.LOST, "The call was stopped before it replied.", final=True)
        return await _fitted(await signed_in(backend.cancel_remote, job, self))

    def learned(self, **notes: Any) -> None:
        self.remote |= notes
        if not self._attached.done():
            self._attached.set_result(None)
        self._saving = asyncio.create_task(self._save())

    async def _save(self) -> None:
        await asyncio.sleep(_QUICK_SECONDS)  # A call that ends at once is spared this write.
        with suppress(outcomes.LeaseLost):
            await async_db.run_until_it_succeeds(outcomes.save_notes, self.job, dict(self.remote))

    def chunk(self, artifact: str, parts: list[Part], *, append: bool) -> None:
        self._pass_on({"type": "chunk", "artifact": artifact, "parts": parts, "append": append})

    def progress(self, text: str) -> None:
        self._pass_on({"type": "progress", "text": text})

    def _pass_on(self, hint: bus.Hint) -> None:
        hint = whole_characters(hint) | {"call": str(self.job.call_id)}
        for topic in self.job.topics:
            bus.publish(topic, hint)

    async def ask(self, asked: Asked) -> dict[str, Any] | None:
        with bus.listen(bus_topics.call(self.job.call_id)) as hints:
            question_id = await async_db.run_until_it_succeeds(outcomes.ask_live, self.job, asked)
            while question_id:
                closed, answer = await async_db.run_until_it_succeeds(outcomes.live_answer, question_id)
                if closed:
                    return answer
                await hints.next(30)
        return None

    async def withdraw(self) -> None:
        await async_db.run_until_it_succeeds(outcomes.withdraw_questions, self.job)


async def _fitted(outcome: Outcome | None) -> Outcome | None:
    is_large = isinstance(outcome, Done) and jsonio.is_large(outcome.parts)
    fit = partial(_fit_to_store, outcome)
    return await asyncio.to_thread(fair_scheduler.charge_for, fit) if is_large else fit()


def _fit_to_store(outcome: Outcome | None) -> Outcome | None:
    """Holds what any backend brings to the nesting limit, and replaces half characters in it."""
    too_deep, most = f"The reply nests more than {settings.MAX_JSON_DEPTH} levels deep.", settings.MAX_JSON_DEPTH + 1
    match outcome:
        case Done(parts) if any(jsonio.depth(each) > most for each in parts):
            return Trouble(Ending.UNREADABLE, too_deep)
        case Asked(question) if any(jsonio.depth(each) > most for each in (question.facts, *question.parts)):
            return Failed(too_deep, abandoned=True)
        case Done(parts) if has_halves(parts):
            return Done(whole_characters(parts))
        case Failed():
            return replace(outcome, message=whole_characters(outcome.message))
    return outcome
