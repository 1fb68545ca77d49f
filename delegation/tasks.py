"""The chores as Celery tasks, for the scaled-out mode. Steps are no tasks: a lease in the database holds those."""

import fcntl
import tempfile

from celery import shared_task

from delegation.runner.chores import CHORES
from marketplace.lib import db, outbound

_LOCKS = {name: tempfile.TemporaryFile() for name in CHORES}  # noqa: SIM115
"""They are opened before Celery forks, so its processes share them. A lock ends with the process that holds it."""


@shared_task(autoretry_for=db.AWAY, throws=db.AWAY, retry_backoff=True, max_retries=3)  # type: ignore[untyped-decorator]
def chore(name: str) -> None:
    """A worker runs each chore once at a time, so that a slow one leaves room for the others."""
    try:
        fcntl.lockf(_LOCKS[name], fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return
    try:
        outbound.run(CHORES[name].work())
    finally:
        fcntl.lockf(_LOCKS[name], fcntl.LOCK_UN)
