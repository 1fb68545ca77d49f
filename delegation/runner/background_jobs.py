"""Background work that is no step of a call. One process runs it on its event loop, and scaled out Celery does."""

import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any

from django.db import connection

from accounts.actions import domains
from delegation import revocation_watch
from delegation.actions.erasure import organization_erasure
from delegation.automation import firing, hook_calls
from delegation.engine import earlier_prices, orders, refusal_log
from delegation.money import approval_ledger, budget_alerts, quotas
from delegation.outbox import mail
from delegation.reports import call_search, reliability
from delegation.runner import order_sharing, retention, syncs
from delegation.supervision import supervised
from drivethru.actions import buyer_notices, upstreams
from marketplace.lib.database import async_db

_STINT_SECONDS = 20


@dataclass(frozen=True)
class BackgroundJob:
    work: Callable[[], Coroutine[Any, Any, None]]
    every: float
    most_seconds: float = 60


async def _in_batches(batch: Callable[[], bool | None]) -> None:
    """Runs it for as long as it says that there is more to do. Its failure does not stop the work that follows it."""
    end = time.monotonic() + _STINT_SECONDS
    async with supervised(f"{batch.__module__.rpartition('.')[2]}.{batch.__name__}"):
        while await async_db.run(batch) and time.monotonic() < end:
            pass


async def _mail() -> None:
    await _in_batches(mail.about_notices)
    await mail.send_due()


async def _unattended() -> None:
    for batch in (firing.fire_some, firing.note_some_endings, budget_alerts.check_some, buyer_notices.tell_some):
        await _in_batches(batch)


async def _hooks() -> None:
    if not await async_db.run(hook_calls.has_open_runs):
        return
    for batch in (hook_calls.start_some_after_hooks, hook_calls.stop_some_silent_hooks, hook_calls.note_some_endings):
        await _in_batches(batch)


async def _index() -> None:
    if await async_db.run(call_search.is_behind):
        await _in_batches(call_search.index_some)
    await _in_batches(reliability.measure_some)


async def _tidy() -> None:
    for chore in (
        approval_ledger.forget_old_lines,
        quotas.forget_old_days,
        refusal_log.forget_old,
        earlier_prices.forget_old_quotes,
        revocation_watch.forget_old_changes,
        retention.forget_former_upstreams,
        organization_erasure.erase_deleted_organizations,
        orders.charge_overdue_quotes,
        upstreams.record_offline_processes,
        retention.forget_old_chains,
    ):
        await _in_batches(chore)


def _update_statistics() -> None:
    if connection.vendor == "sqlite":  # PostgreSQL does this by itself.
        with connection.cursor() as cursor:
            cursor.execute("PRAGMA analysis_limit = 1000")
            cursor.execute("PRAGMA optimize")


async def _statistics() -> None:
    await async_db.run(_update_statistics)


JOBS = {
    "mail": BackgroundJob(_mail, every=2, most_seconds=180),
    "unattended": BackgroundJob(_unattended, every=2, most_seconds=90),
    "hooks": BackgroundJob(_hooks, every=2),
    "index": BackgroundJob(_index, every=4),
    "syncs": BackgroundJob(syncs.sync_due, every=4, most_seconds=150),
    "other_sites": BackgroundJob(order_sharing.catch_up_with_other_sites, every=2),
    "domains": BackgroundJob(domains.check_due, every=14),
    "tidy": BackgroundJob(_tidy, every=6),
    "statistics": BackgroundJob(_statistics, every=300),
}
