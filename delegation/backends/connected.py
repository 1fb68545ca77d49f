"""Processes that dial in. Their sockets may be on any web process, so frames cross on the bus.

Every frame may be lost or repeated: a quiet call is asked for its state again, and the process answers with all of it.
"""

import asyncio
import random
import time
from typing import Any

from django.conf import settings

from delegation import bus_topics
from delegation.backends.base import GRACE_SECONDS, Asked, Canceled, Done, Job, Link, Outcome, failure, unconfirmed
from drivethru.kinds.base import UpstreamSettings
from drivethru.kinds.offers import IMPORTED_CHAT, Found
from drivethru.protocol.questions import QuestionSpec
from drivethru.protocol.verdicts import Ending, Trouble
from marketplace.lib import outages
from marketplace.lib.concurrency import bus

HAS_TASKS = True
_POLL_SECONDS = 1.0


async def inspect(source: UpstreamSettings) -> Found:
    """What the agent offers. Until its process first connects, that is only chat."""
    return Found((IMPORTED_CHAT,))


async def run(job: Job, link: Link) -> Outcome:
    with bus.listen(bus_topics.reports(job.source.id, job.request_id)) as reports:
        if "task_id" in link.remote:
            answer = job.answer and job.answer | {"turn": link.remote["turn"]}
            return await _follow(job, link, reports, {"type": "call.check", "answer": answer})
        instance = await _choose(job, reports)
        if instance is None:
            words = "The agent is offline: its process is not connected."
            return Trouble(Ending.UNSENT, words, final=not bus.is_leaving)
        link.is_tied = True  # Until the process has answered, only this step knows that it may lack the call.
        link.learned(task_id=instance)
        request = {"capability": job.tool, "message": job.message, "arguments": job.arguments, "files": job.files}
        start = {"type": "call.start", **request, "context": job.context, "trace": job.trace}
        return await _follow(job, link, reports, start)


async def cancel_remote(job: Job, link: Link) -> Outcome:
    with bus.listen(bus_topics.reports(job.source.id, job.request_id)) as reports:
        try:
            async with asyncio.timeout(GRACE_SECONDS):
                return await _follow(job, link, reports, {"type": "call.cancel"})
        except TimeoutError:
            return unconfirmed()


def _silence(since: float) -> float:
    """How long the agent has been silent, leaving out any time in which the site itself could not have heard it."""
    return time.monotonic() - max(since, outages.last_at)


async def _choose(job: Job, reports: bus.Listener) -> str | None:
    """One of the copies that answer a roll-call. A process that is stopping leaves the choice to another."""
    began = time.monotonic()
    while _silence(began) < settings.OFFLINE_SECONDS and not bus.is_leaving:
        bus.publish(
            bus_topics.processes(job.source.id), {"type": "roll_call", "call_id": job.request_id, "tool": job.tool}
        )
        present, patience = [], 0.25
        while report := await reports.next(patience):
            if report["type"] == "present":
                present.append(report["instance"])
                patience = 0.001
            elif report["type"] == "coming":  # A copy is connected, and its key is being checked.
                began = time.monotonic()
        if present and not bus.is_leaving:
            return str(random.choice(present))
    return None


async def _follow(job: Job, link: Link, reports: bus.Listener, frame: dict[str, Any]) -> Outcome:
    """Sends the frame, and again whenever the process has been quiet, until its state is one to act on."""
    instance, heard, quiet = link.remote["task_id"], time.monotonic(), True
    # An answer that somebody gave is worth a longer wait for the process to come back.
    patience, is_answering = settings.OFFLINE_SECONDS, bool(frame.get("answer"))
    while _silence(heard) < patience * (3 if is_answering else 1):
        if quiet:
            bus.publish(bus_topics.processes(job.source.id, instance), frame | {"call_id": job.request_id})
        report = await reports.next(_POLL_SECONDS)
        quiet = report is None
        if not report or report.get("instance") != instance or report["type"] in ("present", "coming"):
            continue
        heard, is_answering, link.is_tied = time.monotonic(), False, False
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
                return failure(report["message"], report.get("code"), report.get("cause"))
            case "canceled":
                return Canceled()
            case "unknown":
                return Trouble(Ending.GONE, "The agent's process no longer has this call.")
            case "unreadable":
                return Trouble(Ending.UNREADABLE, report["message"])
    if is_answering:
        return Trouble(
            Ending.GONE, "The process that asked the question was stopped before it could be given the answer."
        )
    return Trouble(Ending.GONE, "The agent's process went offline during the call.")
