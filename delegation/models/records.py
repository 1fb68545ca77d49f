"""How each listing has served other organizations lately."""

from django.db import models
from django.utils import timezone

from accounts.models import Agent


class ListingRecord(models.Model):
    """The figures that `delegation.reports.reliability` has last measured, so that no page has to count calls."""

    FEWEST_CALLS = 10
    """With fewer calls than this, the figures say too little to be shown."""

    agent = models.OneToOneField(Agent, models.CASCADE, primary_key=True, related_name="+")
    customers = models.IntegerField(default=0)
    proved_customers = models.IntegerField(default=0)
    calls = models.BigIntegerField(default=0)
    # The mean of each customer's own rate, from 0 to 1.
    success = models.FloatField(default=0)
    median_ms = models.BigIntegerField(null=True)
    orders = models.BigIntegerField(default=0)
    disputed = models.BigIntegerField(default=0)
    # When it is measured again, and the earliest time to which a further call can bring that forward.
    due_at = models.DateTimeField(default=timezone.now, db_index=True)
    kept_until = models.DateTimeField(default=timezone.now)

    @property
    def is_telling(self) -> bool:
        return self.calls >= self.FEWEST_CALLS

    @property
    def median_seconds(self) -> float:
        return (self.median_ms or 0) / 1000

    @property
    def percent(self) -> float:
        return round(100 * self.success, 1)
