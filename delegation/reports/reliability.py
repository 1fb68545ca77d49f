"""Each listing's record: how it has served other organizations lately. Its publisher's own calls cannot pad it."""

import math
from collections.abc import Collection
from datetime import timedelta
from statistics import fmean, median
from uuid import UUID

from django.conf import settings
from django.db.models import Count, F, Q, QuerySet
from django.utils import timezone

from accounts.models import Organization
from delegation.models import SENT, Call, ClaimStatus, ListingRecord, Status
from drivethru.models import Capability
from drivethru.search import Match
from marketplace.lib.ids import first_id_at

SORTS = {
    "success": ("-success", "-proved_customers", "-customers"),
    "customers": ("-proved_customers", "-customers", "-success"),
    "speed": ("median_ms", "-success"),
}
_DAYS = 30
_TIMED_CALLS = 1000
_CALLS_PER_SECOND = 100
"""A record of this many calls is kept for at least a second, so that a busy listing costs no more for each call."""
# A cancel, a rejected approval, an unanswered question and a call that expired unsent say nothing about the service.
FAULTS = Q(error_code__in=["upstream_error", "upstream_unreachable", "outcome_unknown"]) | Q(SENT, error_code="timeout")
_COMPLETED = Q(status=Status.COMPLETED)


def days() -> int:
    return min(_DAYS, math.ceil(settings.RETENTION_DAYS) or _DAYS)


def of(agent_id: int) -> ListingRecord:
    return ListingRecord.objects.filter(pk=agent_id).first() or ListingRecord(pk=agent_id)


def sort(matches: list[Match], by: str) -> list[Match]:
    """Orders the matches by their records. Those with none follow in their own order, and weak matches stay last."""
    records = ListingRecord.objects.filter(calls__gte=ListingRecord.FEWEST_CALLS).order_by(*SORTS[by], "pk")
    records = records.exclude(median_ms=None) if by == "speed" else records
    places = {agent_id: place for place, agent_id in enumerate(records.values_list("pk", flat=True))}
    return sorted(matches, key=lambda each: (each.is_weak, places.get(each.listing_id, len(places))))


def note_changes(call_ids: Collection[UUID]) -> None:
    """Has the records measured again of the listings that served these calls."""
    served = Call.objects.filter(pk__in=call_ids, verified=False, test=False, target_org__isnull=False)
    if agent_ids := sorted(set(served.values_list("target", flat=True))):
        ListingRecord.objects.bulk_create([ListingRecord(pk=each) for each in agent_ids], ignore_conflicts=True)
        ListingRecord.objects.filter(pk__in=agent_ids).update(due_at=F("kept_until"))


def measure_some() -> bool:
    """Measures one record that is due. Returns whether there was one."""
    now = timezone.now()
    for record in ListingRecord.objects.filter(due_at__lte=now).order_by("due_at")[:1]:
        row = ListingRecord.objects.filter(pk=record.pk)
        row.update(due_at=now + timedelta(days=1))  # A call that ends from here on makes it due again.
        figures = _measure(record.pk)
        row.update(**figures, kept_until=now + timedelta(seconds=(figures["calls"] or 0) // _CALLS_PER_SECOND))
        return True
    return False


def _measure(agent_id: int) -> dict[str, float | None]:
    published = Capability.objects.filter(agent=agent_id, published=True).values("name")
    since = first_id_at(timezone.now() - timedelta(days=days()))
    served = Call.objects.filter(target=agent_id, pk__gte=since, verified=False, test=False, capability__in=published)
    judged, is_order = served.filter(_COMPLETED | FAULTS), Q(is_order=True) & ~Q(effect="read")
    customers = list(
        judged.values("caller_org").annotate(
            calls=Count("pk"),
            completed=Count("pk", filter=_COMPLETED),
            orders=Count("pk", filter=_COMPLETED & is_order),
            disputed=Count("pk", filter=Q(order__claim_status=ClaimStatus.REJECTED)),
        )
    )
    proved = Organization.objects.filter(pk__in=[each["caller_org"] for each in customers]).exclude(domain="")
    success = fmean(each["completed"] / each["calls"] for each in customers) if customers else 0
    return {
        "customers": len(customers),
        "proved_customers": proved.count(),
        "success": math.floor(round(success * 1000, 6)) / 1000,  # Rounded down, so that one failure never reads as 1.
        "median_ms": _median_ms(served),
        **{name: sum(each[name] for each in customers) for name in ("calls", "orders", "disputed")},
    }


def _median_ms(served: QuerySet[Call]) -> int | None:
    newest = served.filter(_COMPLETED).order_by("-id").values_list("created_at", "finished_at")[:_TIMED_CALLS]
    seconds = [(end - start).total_seconds() for start, end in newest if end]
    return round(1000 * median(seconds)) if seconds else None
