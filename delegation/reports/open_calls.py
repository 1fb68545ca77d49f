"""The calls that are open at one upstream, for a publisher who is replacing it."""

from collections.abc import Iterator
from typing import Any

from django.db.models import Q

from accounts.models import Agent
from delegation.models import OPEN, Call, Phase
from drivethru.models import Upstream


def _at(upstream: Upstream) -> Iterator[dict[str, Any]]:
    served = Agent.objects.filter(Q(pk=upstream.agent_id) | Q(sandbox=upstream.agent_id)).values("pk")
    calls = Call.objects.filter(OPEN, Q(sent=True) | Q(phase=Phase.LEASED), target__in=served)
    for each in calls.values("pk", "route", "remote", "phase", "sent").iterator():
        if each["route"].get("quote", each["route"])["upstream"] == upstream.pk:
            yield dict(each)


def at_former_addresses(upstream: Upstream) -> int:
    return sum(each["sent"] and each["route"].get("version", 1) != upstream.version for each in _at(upstream))


def maybe_with(upstream: Upstream, instance: str) -> set[Any]:
    """The ids of the calls that one copy of a connected process has, or that are choosing a copy just now."""
    return {
        each["pk"]
        for each in _at(upstream)
        if each["remote"].get("task_id", instance if each["phase"] == Phase.LEASED else "") == instance
    }
