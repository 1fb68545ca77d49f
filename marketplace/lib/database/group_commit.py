"""Commits the jobs that were waiting for SQLite's one database thread together.

Nobody hears a job's outcome before the commit. A job that fails rolls back only its own savepoint. If the shared
transaction is lost, each job runs again by itself. PostgreSQL shares its commits among connections without our help.
"""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from django.db import DEFAULT_DB_ALIAS, DatabaseError, connections

from marketplace.lib.concurrency import loop_callbacks
from marketplace.lib.database.sqlite_backend import write_lock

_MOST_SECONDS = 0.02


@dataclass(slots=True)
class Job:
    work: Callable[[], Any]
    report: Callable[["Job"], None]
    """It is called once the outcome is durable."""
    result: Any = None
    error: BaseException | None = None

    def run(self) -> None:
        try:
            self.result, self.error = self.work(), None
        except BaseException as error:
            self.error = error


class _Group(threading.local):
    def __init__(self) -> None:
        self.jobs: list[Job] = []
        self.began = 0.0


_group = _Group()


def run_alone(job: Job) -> None:
    commit()
    job.run()
    job.report(job)


def run(job: Job) -> None:
    """Runs the job as part of this thread's group. The thread must call `commit` before it waits for more work."""
    db: Any = connections[DEFAULT_DB_ALIAS]
    if db.vendor != "sqlite":
        run_alone(job)
        return
    if not _group.jobs:
        _group.began = time.monotonic()
    db.defers_commits = True
    job.run()
    if not (db.defers_commits or db.has_deferred_commit):  # It called `commit_so_far`, so it must never run again.
        job.report(job)
        return
    _group.jobs.append(job)
    has_failed = db.has_lost_deferred_commit or not db.defers_commits
    if has_failed or write_lock.is_wanted() or time.monotonic() - _group.began > _MOST_SECONDS:
        commit()


def commit() -> None:
    if not _group.jobs:
        return
    try:
        commit_so_far()
    except DatabaseError:
        db: Any = connections[DEFAULT_DB_ALIAS]
        db.drop_deferred()
        jobs, _group.jobs = _group.jobs, []
        for job in jobs:
            run_alone(job)


def commit_so_far() -> None:
    """A running job calls this before it does something slow. The rest of that job then commits as usual."""
    db: Any = connections[DEFAULT_DB_ALIAS]
    if db.vendor == "sqlite" and not db.in_atomic_block:
        with loop_callbacks.together():
            db.commit_deferred()
            jobs, _group.jobs = _group.jobs, []
            for job in jobs:
                job.report(job)
