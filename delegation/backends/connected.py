"""Processes that dial in. Their sockets may be on any web process, so frames cross on the bus.

Every frame may be lost or repeated: a quiet call is asked for its state again, and the process answers with all of it.
"""

import asyncio
import random
from typing import Any

from django.conf import settings

from delegation import topics
from delegation.backends.base import GRACE_SECONDS, Asked, Canceled, Done, Failed, Job, Link, Lost, Outcome, Unsent
from drivethru.sdk.questions import QuestionSpec
from drivethru.sources import CHAT_OFFER, Found, Source
from marketplace.lib import bus

HAS_TASKS = True
_POLL_SECONDS = 1.0


async def inspect(source: Source) -> Found:
    """Until the process first connects and says what it can do, it is taken to chat."""
    return Found((CHAT_OFFER,))


async def run(job: Job, link: Link) -> Outcome:
    with bus.listen(topics.reports(job.source.id, job.call_id)) as reports:
        if "task_id" in link.remote:
            answer = job.answer and job.answer | {"turn": link.remote["turn"]}
            outcome = await _follow(job, link, reports, {"type": "call.check", "answer": answer})
            if not (isinstance(outcome, Lost) and job.repeatable and "turn" not in link.remote):
                return outcome
        instance = await _choose(job, reports)
        if instance is None:
            return Unsent("The agent is offline: its process is not connected.")
        link.learned(task_id=instance)
        request = {"capability": job.tool, "message": job.message, "arguments": job.arguments, "files": job.files}
        start = {"type": "call.start", **request, "context": job.context, "trace": job.trace}
        return await _follow(job, link, reports, start)


async def recall(job: Job, link: Link) -> Outcome:
    with bus.listen(topics.reports(job.source.id, job.call_id)) as reports:
        try:
            async with asyncio.timeout(GRACE_SECONDS):
                return await _follow(job, link, reports, {"type": "call.cancel"})
        except TimeoutError:
            return Lost("The agent did not confirm that it had stopped.")


async def _choose(job: Job, reports: bus.Listener) -> str | None:
    """One of the copies that answer a roll-call."""
    for _ in range(int(settings.OFFLINE_SECONDS * 4)):
        bus.publish(topics.processes(job.source.id), {"type": "roll_call", "call_id": str(job.call_id)})
        present, patience = [], 0.25
        while report := await reports.next(patience):
            if report["type"] == "present":
                present.append(report["instance"])
                patience = 0.001
        if present:
            return str(random.choice(present))
    return None


async def _follow(job: Job, link: Link, reports: bus.Listener, frame: dict[str, Any]) -> Outcome:
    """Sends the frame, and again whenever the process has been quiet, until its state is one to act on."""
    instance, clock = link.remote["task_id"], asyncio.get_running_loop().time
    heard, quiet = clock(), True
    while clock() - heard < settings.OFFLINE_SECONDS:
        if quiet:
            bus.publish(topics.processes(job.source.id, instance), frame | {"call_id": str(job.call_id)})
        report = await reports.next(_POLL_SECONDS)
        quiet = report is None
        if not report or report.get("instance") != instance or report["type"] == "present":
            continue
        heard = clock()
        if frame["type"] == "call.start":
            frame = {"type": "call.check"}
        match report.get("state"):
            case None:
                link.progress(report["text"])
            case "asking" if frame["type"] != "call.cancel" and report["turn"] != link.remote.get("turn"):
                link.remote["turn"] = report["turn"]
                return Asked(QuestionSpec.model_validate(report["question"]))
            case "completed":
                return Done(report["parts"])
            case "failed":
                return Failed(report["message"])
            case "canceled":
                return Canceled()
            case "unknown":
                return Lost("The agent's process no longer has this call.")
    return Lost("The agent's process went offline during the call.")
