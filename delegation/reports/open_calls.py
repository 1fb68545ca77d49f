"""The calls that are open at one upstream, for a publisher who is replacing it."""

from collections.abc import Iterator
from typing import Any

from django.db.models import Q

from accounts.models import Agent
from delegation.models import OPEN, SENT, Call, Phase
from drivethru.models import Upstream


def _at(upstream: Upstream) -> Iterator[Call]:
    served = Agent.objects.filter(Q(pk=upstream.agent_id) | Q(sandbox=upstream.agent_id)).values("pk")
    calls = Call.objects.filter(OPEN, SENT | Q(phase=Phase.LEASED), target__in=served)
    for call in calls.only("route", "remote", "phase", "send_state").iterator():
        if (call.route.quote or call.route).upstream == upstream.pk:
            yield call


def at_former_addresses(upstream: Upstream) -> int:
    return sum(call.sent and call.route.upstream_version != upstream.version for call in _at(upstream))


def maybe_with(upstream: Upstream, instance: str) -> set[Any]:
    """The ids of the calls that one copy of a connected process has, or that are choosing a copy just now."""
    return {
        call.pk
        for call in _at(upstream)
        if call.remote.get("task_id", instance if call.phase == Phase.LEASED else "") == instance
    }
