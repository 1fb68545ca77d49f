"""How many calls a publisher takes from each outside organization."""

from datetime import timedelta
from math import ceil

from django.db.models import F, Sum
from django.template.defaultfilters import pluralize
from django.utils import timezone

from delegation.models import Call, QuotaUse
from delegation.money import charges, periods
from drivethru.grants import CustomerOffer
from marketplace.lib.errors import Refusal

_KEPT = timedelta(days=32)


def spend(call: Call, offer: CustomerOffer | None) -> None:
    """Counts a new call, or refuses it."""
    if call.verified or call.test or offer is None or not (quota := offer.quota):
        return
    charges.lock_spending(call.caller_org_id)
    day = periods.day_of(call.created_at)
    period, theirs = (
        periods.around(day, quota["per"]),
        {"agent_id": call.target_id, "organization_id": call.caller_org_id},
    )
    used = QuotaUse.objects.filter(**theirs, day__range=(period.first, period.last)).aggregate(calls=Sum("calls"))
    if (used["calls"] or 0) >= quota["calls"]:
        calls = f"{quota['calls']:,} call{pluralize(quota['calls'])}"
        words = f"Your organization has used its quota of {calls} a {quota['per']} at {call.target_address}."
        seconds = max(1, ceil((period.ends_at - timezone.now()).total_seconds()))
        raise Refusal(
            "rate_limited", f"{words} It starts again on {period.ends_at:%Y-%m-%d} at 00:00 UTC.", retry_after=seconds
        )
    if not QuotaUse.objects.filter(**theirs, day=day).update(calls=F("calls") + 1):
        QuotaUse.objects.create(**theirs, day=day, calls=1)


def forget_old_days() -> None:
    if (old := QuotaUse.objects.filter(day__lt=periods.day_of(timezone.now() - _KEPT))).exists():
        old.delete()
