"""A hosted agent's step. Only the model request happens outside a transaction, and that is safe to repeat."""

import asyncio
from contextlib import suppress
from importlib import import_module
from typing import Any

from delegation.backends.base import Failed, Job, Link
from delegation.backends.model_messages import ModelFailure
from delegation.hosted import turns
from drivethru.kinds.base import UpstreamSettings
from drivethru.kinds.model import MODEL
from drivethru.kinds.offers import IMPORTED_CHAT, Found
from marketplace.lib.database import async_db

HAS_TASKS = False
_TRIAL_SECONDS = 10


async def _model() -> Any:
    return await asyncio.to_thread(import_module, "delegation.backends.model")


async def inspect(source: UpstreamSettings) -> Found:
    """Tries the model. One that does not work is saved all the same, since its server may simply not be running yet."""
    if not (problem := MODEL.lacks(source)) and not source.is_proven:
        model = await _model()
        with suppress(ModelFailure):
            await asyncio.to_thread(model.model_for, source)  # Loading its provider's library is no part of the trial.
        with suppress(TimeoutError):  # A server that is still loading the model has not refused it.
            async with asyncio.timeout(_TRIAL_SECONDS):
                problem = await model.trial(source)
    return Found((IMPORTED_CHAT,), problem=source.redact(problem))


async def run(job: Job, link: Link) -> Failed | None:
    """Runs a hosted agent's step. Returns None if the turn has ended or waits, which is stored already."""
    model, source = await _model(), job.source
    try:
        while prompt := await async_db.run_until_it_succeeds(turns.advance, job):
            if isinstance(prompt, turns.Searches):
                await async_db.run_until_it_succeeds(turns.search, job, prompt)
                continue
            source = prompt.other_model or job.source
            try:
                said = await model.request(source, prompt, link.chunk)
            except ModelFailure as failure:
                await async_db.run_until_it_succeeds(turns.record_failure, job, prompt, failure)
                raise
            await async_db.run_until_it_succeeds(turns.record, job, prompt, said)
    except ModelFailure as failure:
        words = failure.public if job.context["outsider"] else str(failure)
        is_outage = failure.outage and source is job.source
        return Failed(source.redact(words), failure.code, private=source.redact(str(failure)), outage=is_outage)
    return None
