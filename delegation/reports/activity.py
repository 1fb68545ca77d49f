"""How an agent's calls went, for its publisher. Ended calls are added to tallies, and the few others counted afresh."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from datetime import UTC, date
from typing import Any
from uuid import UUID

from django.db.models import Count, Exists, F, OuterRef, Q, QuerySet, Subquery, Sum
from django.db.models.functions import TruncDate

from accounts.models import Agent, Organization
from delegation.engine import housekeeping
from delegation.models import OPEN, SUBAGENTS, UNKNOWN, Call, Question, Status, Tally
from delegation.reports import revision_stats
from delegation.reports.reliability import FAULTS

_MEASURES = ("calls", "failed", "faults", "timed", "seconds")


def _counted(calls: QuerySet[Call]) -> list[Tally]:
    # A call that waited for a person would drown every other in the average.
    meanwhile = {"created_at__gte": OuterRef("created_at"), "created_at__lte": OuterRef("finished_at")}
    unhindered = Q(status=Status.COMPLETED) & ~Q(
        Exists(Question.objects.filter(root_id=OuterRef("root_id"), **meanwhile))
    )
    outsider = Subquery(Organization.objects.filter(pk=OuterRef("outsider_org_id")).values("slug"))
    groups = (
        calls.filter(target_org__isnull=False, test=False)
        .exclude(SUBAGENTS)
        .values(
            "target", "target_address", "capability", "outsider", slug=outsider, day=TruncDate("created_at", tzinfo=UTC)
        )
        .annotate(
            calls=Count("id"),
            failed=Count("id", filter=Q(status=Status.FAILED)),
            faults=Count("id", filter=FAULTS),
            timed=Count("id", filter=unhindered),
            took=Sum(F("finished_at") - F("created_at"), filter=unhindered),
        )
    )
    return [
        Tally(
            agent_id=each["target"],
            customer=each["slug"] or UNKNOWN if each["outsider"] else each["target_address"].partition("/")[0],
            seconds=each["took"].total_seconds() if each["took"] else 0,
            **{key: each[key] for key in ("day", "capability", *_MEASURES[:-1])},  # type: ignore[literal-required]
        )
        for each in groups
    ]


def _named(tally: Tally) -> dict[str, Any]:
    return {key: getattr(tally, key) for key in ("agent_id", "day", "customer", "capability")}


def add_to_tallies(call_ids: list[UUID]) -> None:
    """Counts those that have ended, each once. The caller holds their rows' locks."""
    ended = Call.objects.filter(~OPEN, pk__in=call_ids, tallied=False)
    counted = sorted(_counted(ended), key=lambda each: tuple(_named(each).values()))  # Locks are taken in one order.
    Tally.objects.bulk_create([Tally(**_named(each)) for each in counted], ignore_conflicts=True)
    for each in counted:
        Tally.objects.filter(**_named(each)).update(**{key: F(key) + getattr(each, key) for key in _MEASURES})
    revision_stats.add_to_revisions(ended)
    housekeeping.mark_tallied(ended)


def untallied(agent: Agent) -> QuerySet[Call]:
    # Each of these is a small index. Naming the target beside them would tempt the database to walk its whole history.
    ids = Call.objects.filter(OPEN, target=agent).values("pk").union(Call.objects.filter(indexed=False).values("pk"))
    return Call.objects.filter(pk__in=ids, tallied=False).alias(whose=F("target") + 0).filter(whose=agent.pk)


def served(agent: Agent, since: date, **chosen: str) -> list[Tally]:
    """The agent's tallies for the period. `chosen` may name a `customer` and a `capability`."""
    fresh = _counted(untallied(agent))
    wanted = [each for each in fresh if each.day >= since and all(getattr(each, k) == v for k, v in chosen.items())]
    return [*Tally.objects.filter(agent=agent, day__gte=since, **chosen), *wanted]


def total(tallies: Iterable[Tally]) -> dict[str, Any]:
    """Their sums, and as `latency` the mean seconds of a call, or None."""
    sums: Counter[str] = Counter(dict.fromkeys(_MEASURES, 0))
    for each in tallies:
        sums.update({key: getattr(each, key) for key in _MEASURES})
    return {**sums, "latency": sums["seconds"] / sums["timed"] if sums["timed"] else None}


def totals(tallies: list[Tally], by: Callable[[Tally], Any]) -> dict[Any, dict[str, Any]]:
    groups = defaultdict(list)
    for each in tallies:
        groups[by(each)].append(each)
    return {key: total(group) for key, group in groups.items()}
