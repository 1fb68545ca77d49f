"""Runs the background jobs as Celery tasks, in the scaled-out mode."""

import fcntl
import tempfile

from celery import shared_task

from delegation.runner.background_jobs import JOBS
from marketplace.lib.database import async_db
from marketplace.lib.http import outbound

_LOCKS = {name: tempfile.TemporaryFile() for name in JOBS}  # noqa: SIM115
"""They are opened before Celery forks, so its processes share them. A lock ends with the process that holds it."""


@shared_task(
    autoretry_for=async_db.CONNECTION_ERRORS, throws=async_db.CONNECTION_ERRORS, retry_backoff=True, max_retries=3
)  # type: ignore[untyped-decorator]
def run_background_job(name: str) -> None:
    """Runs the job, unless this worker is running it already, so that a slow one leaves room for the others."""
    try:
        fcntl.lockf(_LOCKS[name], fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return
    try:
        outbound.run(JOBS[name].work())
    finally:
        fcntl.lockf(_LOCKS[name], fcntl.LOCK_UN)
