"""A hosted agent's step. Only the model request happens outside a transaction, and that is safe to repeat."""

import asyncio
from importlib import import_module

from delegation.backends.base import Failed, Job, Link
from delegation.backends.dialogue import ModelFailure
from delegation.hosted import turns
from drivethru.sources import CHAT_OFFER, Found, Source
from marketplace.lib import db

HAS_TASKS = False


async def inspect(source: Source) -> Found:
    return Found((CHAT_OFFER,))


async def run(job: Job, link: Link) -> Failed | None:
    """Returns None if the turn has ended or waits, both of which are written down already."""
    model = await asyncio.to_thread(import_module, "delegation.backends.model")
    try:
        while prompt := await db.insist(turns.advance, job):
            try:
                said = await model.request(job.source, prompt, link)
            except ModelFailure:
                await db.insist(turns.refund, job, prompt)
                raise
            await db.insist(turns.record, job, prompt, said)
    except ModelFailure as failure:
        return Failed(failure.public if job.context["outsider"] else str(failure), failure.code, private=str(failure))
    return None
