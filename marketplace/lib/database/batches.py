"""Reads or changes many rows without holding up other organizations."""

from collections.abc import Iterator
from typing import TypeVar

from django.db.models import Model, QuerySet

from marketplace.lib.concurrency import fair_scheduler

Row = TypeVar("Row", bound=Model)
_BATCH = 1000


def of(rows: QuerySet[Row]) -> Iterator[QuerySet[Row]]:
    """The rows in batches, each of which is quick to update or delete."""
    ids = list(rows.values_list("pk", flat=True))
    for start in range(0, len(ids), _BATCH):
        yield rows.model._default_manager.filter(pk__in=ids[start : start + _BATCH])
        fair_scheduler.rest()


def newest_first(rows: QuerySet[Row]) -> Iterator[Row]:
    """Reads them a batch at a time, and lets others have a turn in between."""
    batch = list(rows.order_by("-pk")[:_BATCH])
    while batch:
        yield from batch
        fair_scheduler.rest()
        batch = list(rows.filter(pk__lt=batch[-1].pk).order_by("-pk")[:_BATCH])
