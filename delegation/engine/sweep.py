"""Timers and recovery. Any number of processes may sweep at once: each finding is checked under its lock."""

import logging
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from delegation.backends.base import Job
from delegation.engine import leasing, questions, transitions
from delegation.engine.locking import locked
from delegation.models import Call, Question
from marketplace.lib.database import async_db, clock, raw_sql

log = logging.getLogger(__name__)

BATCH = 100
_CLOCKS_DIFFER = timedelta(seconds=0.1)
_ANYTHING_DUE = "SELECT " + " OR ".join(
    f"(SELECT MIN({column}) FROM delegation_{table} WHERE {column} IS NOT NULL) <= ?"
    for table, column in (("question", "due_at"), ("call", "deadline"), ("call", "send_by"), ("call", "due_at"))
)


def is_anything_due() -> bool:
    """Whether any timer or lease is due. Nearly every sweep finds nothing, so this is one raw query."""
    database = raw_sql.database()
    now, by_leases = map(database.ops.adapt_datetimefield_value, (timezone.now(), clock.now()))
    return bool(raw_sql.run(database, _ANYTHING_DUE, [now, now, now, by_leases])[0][0])


def run_timers() -> tuple[list[UUID], bool]:
    """Returns the questions to email about, and whether more is due at once."""
    now, to_email = timezone.now(), []
    due = list(Question.objects.filter(due_at__lte=now).order_by("due_at").values_list("pk", "root_id")[:BATCH])
    for question_id, root_id in due:
        with _isolated(question_id), locked(root_id) as chain:
            if questions.run_timers(chain, chain.question(question_id)):
                to_email.append(question_id)
    timers = (Q(deadline__lte=now), Q(send_by__lte=now))  # One query each, so that each uses its own small index.
    late = [row for timer in timers for row in Call.objects.filter(timer).values_list("pk", "root_id")[:BATCH]]
    for call_id, root_id in sorted(late):
        with _isolated(call_id), locked(root_id) as chain:
            call = chain.call(call_id)
            if any(time and time <= now for time in (call.deadline, call.send_by)):
                transitions.stop(chain, call, "timeout")
    return to_email, max(len(due), len(late)) >= BATCH


@contextmanager
def _isolated(row_id: UUID) -> Iterator[None]:
    """Logs an error and goes on, so that one bad row cannot stop the timers of all the others."""
    try:
        yield
    except async_db.CONNECTION_ERRORS:
        raise
    except Exception:
        log.exception("The sweep failed on %s", row_id)


def due_calls(full: Collection[tuple[str, int]]) -> list[UUID]:
    """Calls that are ready or whose lease has lapsed, leaving out those whose share is full."""
    due = Call.objects.filter(due_at__lte=clock.now())
    for kind, column in (("target", "target__in"), ("organization", "caller_org__in")):
        due = due.exclude(**{column: [id for each, id in full if each == kind]})
    return list(due.order_by("due_at").values_list("pk", flat=True)[:BATCH])


def take(call_id: UUID, has_room: Callable[[Call], bool], start: Callable[[Job], None]) -> None:
    """Leases the call if it is still due. Of two workers that try, the second finds nothing to do."""
    for root_id in Call.objects.filter(pk=call_id).values_list("root_id", flat=True):
        with _isolated(call_id), locked(root_id) as chain:
            call = chain.call(call_id)
            is_due = call.due_at and call.due_at <= clock.now() + (timedelta() if call.lease else _CLOCKS_DIFFER)
            if is_due and has_room(call) and (job := leasing.lease(chain, call)):
                transaction.on_commit(partial(start, job))


@transaction.atomic
def renew(jobs: list[Job]) -> dict[UUID, bool]:
    """Extends these leases. Returns those that are still ours, each with whether its step should stop."""
    async_db.limit_waits()
    ours = Call.objects.filter(pk__in=[job.call_id for job in jobs], lease__in=[job.lease for job in jobs])
    # Waiting for a row that a cancel has locked could deadlock with it. That one is renewed next time.
    free = list(ours.select_for_update(skip_locked=True, no_key=True).values_list("pk", flat=True))
    # Even with no lease it writes, so that it meets whatever keeps other processes from renewing theirs.
    Call.objects.filter(pk__in=free or [UUID(int=0)]).update(
        due_at=clock.now() + timedelta(seconds=settings.LEASE_SECONDS)
    )
    return {lease: bool(stop) for lease, stop in ours.values_list("lease", "stop") if lease}
