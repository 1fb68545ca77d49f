"""Runs the background jobs as Celery tasks, in the scaled-out mode."""

import fcntl
import tempfile

from celery import shared_task

from delegation import supervision
from delegation.runner.background_jobs import JOBS
from marketplace.lib.http import outbound

_LOCKS = {name: tempfile.TemporaryFile() for name in JOBS}  # noqa: SIM115
"""They are opened before Celery forks, so its processes share them. A lock ends with the process that holds it."""


async def _run(name: str) -> None:
    async with supervision.supervised(name, JOBS[name].every):
        await JOBS[name].work()


@shared_task  # type: ignore[untyped-decorator]
def run_background_job(name: str) -> None:
    """Runs the job, unless this worker is running it already, so that a slow one leaves room for the others."""
    try:
        fcntl.lockf(_LOCKS[name], fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return
    try:
        outbound.run(_run(name))
    finally:
        fcntl.lockf(_LOCKS[name], fcntl.LOCK_UN)
