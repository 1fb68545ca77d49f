"""Renewing this process's leases, and knowing whether the others have been able to renew theirs."""

import logging
import time
from contextlib import suppress
from datetime import timedelta
from uuid import UUID, uuid4

from django.conf import settings
from django.db import connection

from delegation.backends.base import Job
from delegation.engine import sweep
from delegation.models import Process
from marketplace.lib import outages
from marketplace.lib.database import async_db, clock

log = logging.getLogger(__name__)
NO_WORKER = "No worker is running, so tasks wait in the queue. Start one with: drivethru worker --beat"


class Heartbeat:
    def __init__(self, role: str) -> None:
        """`role` is how it appears among the site's processes. With none, it does not appear."""
        self.id, self.role = uuid4(), role
        self.workers: list[UUID] = []
        self._steady_since = self._beat_at = self._warned_at = time.monotonic()

    @property
    def is_steady(self) -> bool:
        """Whether a lapsed lease means that its holder has died.

        It does not just after the database has stalled or been away, or any process has failed to renew its leases.
        """
        now = time.monotonic()
        return now - self._beat_at < _two_beats() <= now - self._steady_since

    async def beat(self, jobs: list[Job]) -> dict[UUID, bool]:
        """Returns the leases that are still ours, each with whether its step should stop."""
        try:
            ours = await async_db.run_at_once(self._write, jobs)
        except async_db.CONNECTION_ERRORS:
            outages.note()
            raise
        now = time.monotonic()
        if now - self._beat_at > _two_beats():
            self._steady_since = now
            outages.note()
        self._beat_at = now
        is_alone = self.role == Process.WEB and not self.workers and self.is_steady
        if is_alone and now - self._warned_at > 2 * settings.LEASE_SECONDS:
            self._warned_at = now
            log.warning(NO_WORKER)
        return ours

    def _write(self, jobs: list[Job]) -> dict[UUID, bool]:
        clock.read()
        try:
            ours = sweep.renew(jobs) if jobs or connection.vendor != "sqlite" else {}
        except async_db.CONNECTION_ERRORS:
            # On a full disk some writes work and others do not, so the other processes may have noticed nothing.
            with suppress(*async_db.CONNECTION_ERRORS):
                Process.objects.filter(pk=self.id).update(seen_at=clock.now(), failed_at=clock.now())
            raise
        if self.role:
            if not Process.objects.filter(pk=self.id).update(role=self.role, seen_at=clock.now()):
                Process.objects.filter(seen_at__lt=clock.now() - timedelta(hours=1)).delete()
                Process.objects.create(pk=self.id, role=self.role, seen_at=clock.now())
            if Process.objects.filter(failed_at__gt=clock.now() - timedelta(seconds=_two_beats())).exists():
                self._steady_since = time.monotonic()
            live = dict(Process.live().values_list("pk", "role"))
            self.workers = [pk for pk, role in live.items() if role == Process.WORKER]
            lately = Process.objects.filter(seen_at__gt=clock.now() - timedelta(seconds=4 * settings.LEASE_SECONDS))
            if Process.WEB not in live.values() or lately.filter(role=Process.LEAVING).exists():
                outages.note()  # A connected agent may have nowhere to dial in.
        return ours

    async def resign(self) -> None:
        """Says that this process takes no more work. It goes on renewing the leases that it holds."""
        if self.role == Process.WEB:
            self.role = Process.LEAVING
            await async_db.run_at_once(self._write, [])
        elif self.role:
            self.role = ""
            await async_db.run_at_once(Process.objects.filter(pk=self.id).delete)


def _two_beats() -> float:
    return float(settings.LEASE_SECONDS) * 2 / 3
