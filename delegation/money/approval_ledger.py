"""The ledger of calls that standing approvals let through, and what each limit makes of it."""

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Any
from uuid import UUID

from django.utils import timezone

from delegation.models import Call, Spend, StandingApproval
from drivethru.protocol import money
from marketplace.lib.validation import bounds

PRICE = "$price"
_KEPT = timedelta(days=32)
_LONGEST_TEXT = 2000
_SETTLES_IN = timedelta(minutes=5)
"""By then a line has been committed, or never will be."""


@dataclass(frozen=True)
class Allowance:
    """One part of a limit: a number of calls, or the total of one argument."""

    path: str
    """Empty for the number of calls."""
    spent: Decimal
    most: float

    @property
    def name(self) -> str:
        return self.path or "calls"

    def cost(self, facts: dict[str, Any]) -> Decimal | None:
        """What a call uses up of this allowance, or None if the argument is missing or negative."""
        return bounds.total(facts, self.path) if self.path else Decimal(1)

    def has_room_for(self, cost: Decimal) -> bool:
        return self.spent + cost <= Decimal(str(self.most))


def record(agent_id: int, capability: str, asked_by: str, target: str, call_id: UUID, facts: dict[str, Any]) -> None:
    line = {"agent_id": agent_id, "capability": capability, "target": target, "call_id": call_id}
    Spend.objects.create(**line, asked_by=asked_by, facts=_brief(facts))


def with_price(arguments: dict[str, Any], price: dict[str, str] | None) -> dict[str, Any]:
    """What a standing approval's bounds see. `$price` is always the quote, and never an argument."""
    facts = {name: value for name, value in arguments.items() if name != PRICE}
    return facts | {PRICE: Decimal(price["amount"])} if price else facts


def as_recorded(line: Spend) -> dict[str, Any]:
    with suppress(KeyError, ValueError):
        money.amount(line.facts[PRICE])  # Before 0.2, this could be any argument of that name.
        return with_price(line.facts, {"amount": str(line.facts[PRICE])})
    return dict(line.facts)


def has_counted(agent_id: int, target: str, call: Call) -> bool:
    since = Spend.objects.filter(agent=agent_id, capability=call.capability, at__gte=call.created_at)
    return since.filter(call_id=call.pk, target=target).exists()


def _brief(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _brief(each) for key, each in value.items()}
    if isinstance(value, Decimal):
        return str(value)
    if isinstance(value, list):
        return [_brief(each) for each in value]
    return value[:_LONGEST_TEXT] if isinstance(value, str) else value


@dataclass
class _Spent:
    """What a rule's lines add up to, from the start of its period until that moment."""

    until: datetime
    calls: int = 0
    sums: dict[str, Decimal] = field(default_factory=dict)

    def plus(self, rule: StandingApproval, lines: list[Spend], until: datetime) -> "_Spent":
        calls, sums, when = (
            self.calls,
            {path: self.sums.get(path, Decimal()) for path in rule.limit.get("sum", {})},
            _brief(rule.when),
        )
        for line in (each for each in lines if self.until <= each.at < until and each.capability == rule.capability):
            if not rule.is_about(line.asked_by, line.target):
                continue
            if line.totals and _may_overlap(line.totals["when"], rule.when):
                calls += line.totals["calls"]
                sums = {path: total + Decimal(line.totals["sum"].get(path, 0)) for path, total in sums.items()}
            elif not line.totals and bounds.hold(when, facts := as_recorded(line)):
                calls += 1
                sums = {path: total + (bounds.total(facts, path) or 0) for path, total in sums.items()}
        return _Spent(max(until, self.until), calls, sums)


@lru_cache(maxsize=4096)
def _settled(rule_as_it_stands: str, since: datetime) -> list[_Spent]:
    """The total of the older lines, which this process keeps, so that a check reads only the last minutes of the
    ledger.
    """
    return [_Spent(since)]


def allowances_of(rules: list[StandingApproval]) -> dict[StandingApproval, list[Allowance]]:
    """What is spent of each limit in this day or month, by every approved call that its rule is about.

    The rules are all one agent's.
    """
    now, known = timezone.now(), {}
    today = now.replace(hour=0, minute=0, second=0, microsecond=0)
    for rule in (each for each in rules if each.limit):
        standing = repr([rule.pk, rule.created_at, rule.capability, rule.caller, rule.target, rule.when, rule.limit])
        known[rule] = _settled(standing, today.replace(day=1) if rule.limit["per"] == "month" else today)
    found: dict[StandingApproval, list[Allowance]] = {rule: [] for rule in rules}
    if not known:
        return found
    before = {rule: kept[0] for rule, kept in known.items()}
    unread = {
        "capability__in": {rule.capability for rule in known},
        "at__gte": min(each.until for each in before.values()),
    }
    lines = list(Spend.objects.filter(agent=rules[0].agent_id, **unread))
    for rule, kept in known.items():
        kept[0] = settled = before[rule].plus(rule, lines, now - _SETTLES_IN)
        spent = settled.plus(rule, lines, datetime.max.replace(tzinfo=UTC))
        found[rule] += [Allowance("", Decimal(spent.calls), rule.limit["calls"])] if "calls" in rule.limit else []
        found[rule] += [Allowance(path, total, rule.limit["sum"][path]) for path, total in spent.sums.items()]
    return found


def allowances(rule: StandingApproval) -> list[Allowance]:
    return allowances_of([rule])[rule]


def _may_overlap(one: dict[str, Any], other: dict[str, Any]) -> bool:
    """Whether a call could be within both sets of bounds. Only different named values are taken to rule that out."""

    def named(bound: dict[str, Any]) -> Any:
        return [bound["equals"]] if "equals" in bound else bound.get("one_of")

    pairs = ((named(one[path]), named(other[path])) for path in one.keys() & other.keys())
    return all(any(each in right for each in left) for left, right in pairs if left and right)


def obstacle(rule: StandingApproval, facts: dict[str, Any]) -> str:
    """Why the rule's limit has no room for a call with these arguments. Empty if it has."""
    for each in allowances(rule):
        cost, per = each.cost(facts), rule.limit["per"]
        if cost is None:
            return f"The standing approval limits the sum of {each.path}, which is missing or negative here."
        if not each.has_room_for(cost) and not each.path:
            return f"The standing approval's limit of {each.most} calls a {per} is reached."
        if not each.has_room_for(cost):
            limit = f"{each.most} for {each.path} a {per}"
            return f"This would pass the standing approval's limit of {limit}: {each.spent} is spent."
    return ""


def forget_old_lines() -> None:
    """Deletes the lines that are older than any limit looks back, which is a month."""
    if old := list(Spend.objects.filter(at__lt=timezone.now() - _KEPT).values_list("pk", flat=True)[:500]):
        Spend.objects.filter(pk__in=old).delete()
