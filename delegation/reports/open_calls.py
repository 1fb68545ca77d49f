"""The calls that are open at an agent or one of its upstreams, for a publisher who is changing it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from django.db import transaction
from django.db.models import Q, QuerySet

from accounts.models import Agent, Organization
from accounts.parts import change_impact
from delegation.models import OPEN, SENT, Call, Phase
from drivethru.models import Upstream

_MOST_NAMED = 10


def _named(calls: list[Call]) -> str:
    names = [
        f"{each.capability} from {each.public_caller}" + (f" (order {each.reference})" if each.reference else "")
        for each in calls[:_MOST_NAMED]
    ]
    return ", ".join(names) + (f", and {len(calls) - _MOST_NAMED} more" if calls[_MOST_NAMED:] else "")


def waiting_at(agents: Iterable[Agent]) -> QuerySet[Call]:
    """The calls that these agents' organization can see and that have not been sent to them yet."""
    return Call.objects.filter(OPEN, ~SENT, target__in=agents, target_org__isnull=False).order_by("id")


@contextmanager
def watched(owners: Iterable[Agent | Organization]) -> Iterator[list[str]]:
    """Gives a list that, once the block has ended, says in sentences what its changes loosen, cut off and end."""
    owners, sentences = list(owners), list[str]()
    waiting = waiting_at([each for each in owners if isinstance(each, Agent)])
    before = list(waiting.defer("message", "arguments", "files"))
    with change_impact.watched(owners) as consequences:
        yield sentences
    sentences += map(str, consequences)
    still_waiting = set(waiting.values_list("pk", flat=True)) if before else set()
    if gone := [each for each in before if each.pk not in still_waiting]:
        failed = set(Call.objects.filter(~OPEN, ~SENT, pk__in=[each.pk for each in gone]).values_list("pk", flat=True))
        if ended := [each for each in gone if each.pk in failed]:
            sentences.append(f"These waiting calls fail, unsent: {_named(ended)}.")


@transaction.atomic
def consequences_of(agents: Iterable[Agent], change: Callable[[], object]) -> list[str]:
    """Makes the change, says what `watched` does of it, and rolls it back."""
    with watched(agents) as sentences:
        change()
    transaction.set_rollback(True)
    return sentences


def sent_to(upstream: Upstream) -> str:
    """Names the calls that it has been sent and has not finished. It is empty if there are none."""
    ids = [each.pk for each in _at(upstream) if each.sent][:1000]
    return _named(list(Call.objects.filter(pk__in=ids).defer("message", "arguments", "files").order_by("id")))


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
