"""Background work that is no step of a call. One process runs it on its event loop, and scaled out Celery does."""

import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any

from django.db import connection

from accounts.actions import domains
from delegation import vigil
from delegation.actions import emptying
from delegation.automation import firing
from delegation.engine import earlier_prices, orders, refusals
from delegation.money import alerts, ledger, quotas
from delegation.outbox import mail
from delegation.reports import finding
from delegation.runner import retention, syncs
from marketplace.lib import db

_STINT_SECONDS = 20


@dataclass(frozen=True)
class Chore:
    work: Callable[[], Coroutine[Any, Any, None]]
    every: float
    most_seconds: float = 60


async def _in_batches(batch: Callable[[], bool]) -> None:
    end = time.monotonic() + _STINT_SECONDS
    while await db.run(batch) and time.monotonic() < end:
        pass


async def _mail() -> None:
    await db.run(mail.about_notices)
    await mail.send_due()


async def _unattended() -> None:
    for batch in (firing.fire_some, firing.note_some_endings, alerts.look_at_some):
        await _in_batches(batch)


async def _index() -> None:
    if await db.run(finding.is_behind):
        await _in_batches(finding.index_some)


async def _tidy() -> None:
    for forget in (
        ledger.forget_old_lines,
        quotas.forget_old_days,
        refusals.forget_old,
        earlier_prices.forget_old_quotes,
        vigil.forget_old_changes,
        retention.forget_former_upstreams,
        emptying.empty_deleted,
    ):
        await db.run(forget)
    await _in_batches(orders.charge_overdue_quotes)
    await _in_batches(retention.forget_old_chains)


def _update_statistics() -> None:
    if connection.vendor == "sqlite":  # PostgreSQL does this by itself.
        with connection.cursor() as cursor:
            cursor.execute("PRAGMA analysis_limit = 1000")
            cursor.execute("PRAGMA optimize")


async def _statistics() -> None:
    await db.run(_update_statistics)


CHORES = {
    "mail": Chore(_mail, every=2, most_seconds=180),
    "unattended": Chore(_unattended, every=2, most_seconds=90),
    "index": Chore(_index, every=4),
    "syncs": Chore(syncs.sync_due, every=4, most_seconds=150),
    "domains": Chore(domains.check_due, every=14),
    "tidy": Chore(_tidy, every=6),
    "statistics": Chore(_statistics, every=300),
}
