"""Reads many rows without holding up other organizations."""

from collections.abc import Iterator
from typing import TypeVar

from django.db.models import Model, QuerySet

from marketplace.lib.concurrency import fair_scheduler

Row = TypeVar("Row", bound=Model)
_BATCH = 1000


def newest_first(rows: QuerySet[Row]) -> Iterator[Row]:
    """Reads them a batch at a time, and lets others have a turn in between."""
    batch = list(rows.order_by("-pk")[:_BATCH])
    while batch:
        yield from batch
        fair_scheduler.rest()
        batch = list(rows.filter(pk__lt=batch[-1].pk).order_by("-pk")[:_BATCH])
