"""One running step: the backend's work, a request to stop it, and writing down how it ended."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import replace
from typing import Any

from django.conf import settings

from delegation import imports, topics
from delegation.backends.base import GRACE_SECONDS, Asked, Done, Failed, Job, Lost, Outcome
from delegation.engine import steps
from drivethru.sdk._parts import Part
from marketplace.lib import bus, db, jsonio, logs, traces

log = logging.getLogger(__name__)

_QUICK_SECONDS = 0.05


class Step:
    """Also the `Link` that its backend gets."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.remote = dict(job.remote)
        loop = asyncio.get_running_loop()
        self._stopped: asyncio.Future[None] = loop.create_future()
        self._attached: asyncio.Future[None] = loop.create_future()
        self._saving: asyncio.Task[None] | None = None
        self.task = asyncio.create_task(self._run())

    def stop(self) -> None:
        if not self._stopped.done():
            self._stopped.set_result(None)

    async def _run(self) -> None:
        job = self.job
        logs.about.set(ids := {"call_id": str(job.call_id), "root_id": str(job.root_id)})
        try:
            try:
                with traces.span(f"call {job.context['capability']}", job.trace, ids) as trace:
                    outcome = await self._outcome(replace(job, trace=trace))
            except steps.LeaseLost:
                raise
            except Exception:
                log.exception("A step failed unexpectedly")
                words = "The call could not be carried through."
                outcome = Lost(words) if job.irreversible else Failed(words, abandoned=True)
            if self._saving:
                self._saving.cancel()
            if outcome:
                await db.insist(steps.finish, job, outcome, self.remote)
            log.info("A step ended: %s", type(outcome).__name__ if outcome else "Hosted")
        except steps.LeaseLost:
            log.warning("The step's lease had passed to another worker")

    async def _outcome(self, job: Job) -> Outcome | None:
        backend = await imports.backend(job.source.kind)
        if not job.stopping:
            work: asyncio.Future[Any] = asyncio.create_task(backend.run(job, self))
            try:
                await asyncio.wait([work, self._stopped], return_when=asyncio.FIRST_COMPLETED)
                # Stopping takes the remote task's id. Without one, an order is given time to end by itself.
                if not work.done() and "task_id" not in self.remote and (backend.HAS_TASKS or job.irreversible):
                    await asyncio.wait(
                        [work, self._attached], timeout=GRACE_SECONDS, return_when=asyncio.FIRST_COMPLETED
                    )
                if work.done():
                    return _within_limits(work.result())
            finally:
                work.cancel()
        if "task_id" not in self.remote:
            return Lost("The call was stopped before it replied.")
        outcome: Outcome = await backend.recall(job, self)
        return outcome

    def learned(self, **notes: Any) -> None:
        self.remote |= notes
        if not self._attached.done():
            self._attached.set_result(None)
        self._saving = asyncio.create_task(self._save())

    async def _save(self) -> None:
        await asyncio.sleep(_QUICK_SECONDS)  # A call that ends at once is spared this write.
        with suppress(steps.LeaseLost):
            await db.insist(steps.save_notes, self.job, dict(self.remote))

    def chunk(self, artifact: str, parts: list[Part], *, append: bool) -> None:
        self._pass_on({"type": "chunk", "artifact": artifact, "parts": parts, "append": append})

    def progress(self, text: str) -> None:
        self._pass_on({"type": "progress", "text": text})

    def _pass_on(self, hint: bus.Hint) -> None:
        for topic in self.job.topics:
            bus.publish(topic, hint | {"call": str(self.job.call_id)})

    async def ask(self, asked: Asked) -> dict[str, Any] | None:
        with bus.listen(topics.call(self.job.call_id)) as hints:
            question_id = await db.insist(steps.ask_live, self.job, asked)
            while question_id:
                closed, answer = await db.insist(steps.live_answer, question_id)
                if closed:
                    return answer
                await hints.next(30)
        return None


def _within_limits(outcome: Outcome | None) -> Outcome | None:
    values = (
        outcome.parts if isinstance(outcome, Done) else [outcome.question.facts] if isinstance(outcome, Asked) else []
    )
    if any(jsonio.depth(each) > settings.MAX_JSON_DEPTH + 1 for each in values):
        return Failed(
            f"The reply nests more than {settings.MAX_JSON_DEPTH} levels deep.", abandoned=isinstance(outcome, Asked)
        )
    return outcome
