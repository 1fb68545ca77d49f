"""The ledger of calls that standing approvals let through, and what each limit makes of it."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from itertools import islice
from typing import Any

from django.utils import timezone

from delegation.models import Call, LimitTotal, Spend, StandingApproval
from drivethru.protocol import money
from marketplace.lib.text import jsonio
from marketplace.lib.validation import bounds

PRICE = "$price"
_KEPT = timedelta(days=32)
_LONGEST_TEXT = 2000
_BATCH = 2000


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

    def words_for_most(self, currency: str) -> str:
        """As it reads after a number or "most": "calls", "in quantity" or "EUR"."""
        return (currency or "in price") if self.path == PRICE else f"in {self.path}" if self.path else "calls"

    def cost(self, facts: dict[str, Any]) -> Decimal | None:
        """What a call uses up of this allowance, or None if the argument is missing or negative."""
        return bounds.total(facts, self.path) if self.path else Decimal(1)

    def has_room_for(self, cost: Decimal) -> bool:
        return self.spent + cost <= Decimal(str(self.most))


def record(rules: list[StandingApproval], asked_by: str, target: str, call: Call, facts: dict[str, Any]) -> None:
    """Adds a line, and counts it. `rules` are all of one agent's rules for the capability, and they must be locked."""
    totals = _totals(rules)
    line = Spend(agent_id=rules[0].agent_id, capability=call.capability, target=target, call_id=call.pk)
    line.asked_by, line.facts = asked_by, _brief(facts)
    line.save()
    for rule, total in totals.items():
        _count(total, rule, [line])
        total.save()
    # A rule that was edited away from this capability, or lost its limit, could be changed back without this line.
    LimitTotal.objects.filter(rule__agent=line.agent_id, capability=call.capability).exclude(rule__in=totals).delete()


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


def _count(total: LimitTotal, rule: StandingApproval, lines: Iterable[Spend]) -> None:
    """Adds those of the lines that the rule is about."""
    sums, when = {path: Decimal(total.sums.get(path, 0)) for path in rule.limit.get("sum", {})}, _brief(rule.when)
    for line in (each for each in lines if rule.is_about(each.asked_by, each.target)):
        if line.totals and _may_overlap(line.totals["when"], rule.when):
            total.calls += line.totals["calls"]
            sums = {path: so_far + Decimal(line.totals["sum"].get(path, 0)) for path, so_far in sums.items()}
        elif not line.totals and bounds.hold(when, facts := as_recorded(line)):
            total.calls += 1
            sums = {path: so_far + (bounds.total(facts, path) or 0) for path, so_far in sums.items()}
    total.sums = {path: str(each) for path, each in sums.items()}


def _totals(rules: list[StandingApproval], *, keep: bool = False) -> dict[StandingApproval, LimitTotal]:
    """The total of each rule that has a limit. The ledger is read only after an edit, or when a new period has begun.

    With `keep`, a total that had to be worked out is stored, so the rules must be locked.
    """
    limited, totals, outdated = [each for each in rules if each.limit], {}, []
    stored = LimitTotal.objects.in_bulk([each.pk for each in limited])
    today = timezone.now().replace(hour=0, minute=0, second=0, microsecond=0)
    for rule in limited:
        since = today.replace(day=1) if rule.limit["per"] == "month" else today
        digest = jsonio.digest([rule.capability, rule.caller, rule.target, rule.when, list(rule.limit.get("sum", {}))])
        total = stored.get(rule.pk)
        if total is None or (total.rule_digest, total.since) != (digest, since):
            total = LimitTotal(rule=rule, capability=rule.capability, rule_digest=digest, since=since)
            outdated.append(total)
        totals[rule] = total
    if outdated:
        _count_ledger(outdated)
    for total in outdated if keep else ():
        total.save()
    return totals


def _count_ledger(totals: list[LimitTotal]) -> None:
    """Works these totals out afresh, in one pass over the ledger."""
    about = {
        "agent__in": {each.rule.agent_id for each in totals},
        "capability__in": {each.capability for each in totals},
    }
    lines = Spend.objects.filter(**about, at__gte=min(each.since for each in totals)).iterator()
    while True:
        batch = list(islice(lines, _BATCH))
        for total in totals:
            key = total.rule.agent_id, total.capability
            _count(
                total,
                total.rule,
                (each for each in batch if (each.agent_id, each.capability) == key and each.at >= total.since),
            )
        if len(batch) < _BATCH:
            return


def allowances_of(rules: list[StandingApproval], *, keep: bool = False) -> dict[StandingApproval, list[Allowance]]:
    """What is spent of each limit in this day or month, by every approved call that its rule is about."""
    found: dict[StandingApproval, list[Allowance]] = {rule: [] for rule in rules}
    for rule, total in _totals(rules, keep=keep).items():
        found[rule] += [Allowance("", Decimal(total.calls), rule.limit["calls"])] if "calls" in rule.limit else []
        found[rule] += [Allowance(path, Decimal(each), rule.limit["sum"][path]) for path, each in total.sums.items()]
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
    """Why the rule's limit has no room for a call with these arguments. Empty if it has. The rule must be locked."""
    for each in allowances_of([rule], keep=True)[rule]:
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
