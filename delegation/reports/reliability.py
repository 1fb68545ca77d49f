"""How a drive-thru has served other organizations lately. Its publisher's own calls cannot pad the figures."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta
from statistics import median

from django.conf import settings
from django.db.models import Q
from django.utils import timezone

from accounts.models import Agent
from delegation.models import SENT, Call
from delegation.models.calls import Status
from marketplace.lib.ids import first_id_at

FEWEST_CALLS = 10
MOST_CALLS = 1000
_DAYS = 30
# A cancel, a rejected approval, an unanswered question and a call that expired unsent say nothing about the service.
FAULTS = Q(error_code__in=["upstream_error", "upstream_unreachable", "outcome_unknown"]) | Q(SENT, error_code="timeout")


@dataclass(frozen=True)
class Reliability:
    days: int
    calls: int
    completed: int
    median_seconds: float | None

    @property
    def is_telling(self) -> bool:
        return self.calls >= FEWEST_CALLS

    @property
    def is_sample(self) -> bool:
        return self.calls == MOST_CALLS

    @property
    def percent(self) -> float:
        """Rounded down, so that one failure never reads as 100."""
        return 1000 * self.completed // self.calls / 10


def measure(agent: Agent, capabilities: Iterable[str]) -> Reliability:
    days = min(_DAYS, math.ceil(settings.RETENTION_DAYS) or _DAYS)
    since = first_id_at(timezone.now() - timedelta(days=days))
    served = Call.objects.filter(
        target=agent, pk__gte=since, verified=False, test=False, capability__in=list(capabilities)
    )
    judged = served.filter(Q(status=Status.COMPLETED) | FAULTS).order_by("-id")[:MOST_CALLS]
    rows = list(judged.values_list("status", "created_at", "finished_at"))
    times = [(end - start).total_seconds() for status, start, end in rows if end and status == Status.COMPLETED]
    return Reliability(days, len(rows), len(times), median(times) if times else None)
