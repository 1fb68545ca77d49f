"""The running processes of a scaled-out site, and the background work that has failed in any process."""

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
    # When it last failed to renew its leases. Writing this needs no new space, so it works on a full disk.
    failed_at = models.DateTimeField(null=True)

    @classmethod
    def live(cls) -> "models.QuerySet[Process]":
        return cls.objects.filter(seen_at__gt=clock.now() - timedelta(seconds=settings.LEASE_SECONDS))

    @classmethod
    def lacks_workers(cls) -> bool:
        return settings.SCALED_OUT and not cls.live().filter(role=cls.WORKER).exists()


class BackgroundFailure(models.Model):
    """The last error of one kind of background work. It is shown until that work has had time to succeed again."""

    name = models.CharField(max_length=100, primary_key=True)
    # The exception's class. Its message could quote a customer, so only the log has that.
    error = models.CharField(max_length=100)
    at = models.DateTimeField()
    shown_until = models.DateTimeField()

    def __str__(self) -> str:
        return f"{self.name} failed with {self.error} at {self.at:%H:%M:%S} UTC"

    @classmethod
    def recent(cls) -> list["BackgroundFailure"]:
        return list(cls.objects.filter(shown_until__gt=clock.now()).order_by("name"))
