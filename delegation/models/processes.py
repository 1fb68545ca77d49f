"""The running processes of a scaled-out site."""

from datetime import timedelta

from django.conf import settings
from django.db import models

from marketplace.lib.database import clock


class Process(models.Model):
    """A running `serve` or `worker`. It updates this row whenever it renews its leases."""

    WEB, WORKER = "web", "worker"
    LEAVING = "leaving"
    """A web process that has closed its sockets. Its row outlives it, so that its successor has time to start."""
    id = models.UUIDField(primary_key=True)
    role = models.CharField(max_length=8)
    seen_at = models.DateTimeField()

    @classmethod
    def live(cls) -> "models.QuerySet[Process]":
        return cls.objects.filter(seen_at__gt=clock.now() - timedelta(seconds=settings.LEASE_SECONDS))

    @classmethod
    def lacks_workers(cls) -> bool:
        return settings.SCALED_OUT and not cls.live().filter(role=cls.WORKER).exists()
