"""What is spent of each budget, and what the budgets have to say about a call."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Any

from django.db.models import Q

from delegation.models import Budget, Call, PeriodTotal
from delegation.money import charges, periods
from drivethru.protocol import money
from drivethru.protocol.money import Price

_TOTALS_FOR = {"day": "day", "week": "day", "month": "month", "quarter": "month", "year": "year"}
"""The stored totals that each kind of budget adds up."""


@dataclass(frozen=True)
class Standing:
    """A budget in one of its periods."""

    budget: Budget
    period: periods.Period
    totals: list[PeriodTotal]

    @property
    def charged(self) -> Decimal:
        return sum((Decimal(each.charged) for each in self.totals), Decimal())

    @property
    def reserved(self) -> Decimal:
        return sum((Decimal(each.reserved) for each in self.totals), Decimal())

    @property
    def spent(self) -> Decimal:
        return self.charged + self.reserved

    @property
    def left(self) -> Decimal:
        return max(Decimal(self.budget.amount) - self.spent, Decimal())

    def before_and_after(self, cost: Decimal) -> dict[str, Any]:
        """What is `left` now, and what would be left `after` this cost or, if it `is_over`, missing."""
        after = self.left_after(cost)
        return {"budget": self.budget, "left": self.left, "after": abs(after), "is_over": after < 0}

    def left_after(self, cost: Decimal) -> Decimal:
        """It is negative if that much more would take the budget over."""
        return Decimal(self.budget.amount) - self.spent - cost

    def counts(self, call: Call, currency: str) -> bool:
        return self.budget.currency == currency and self.budget.covers(call.caller_agent_id, call.target_address)


@dataclass(frozen=True)
class Objection:
    """Why a call must pass its buyer's gate."""

    reason: str
    """It has a line for each sentence."""
    limits: frozenset[str] = frozenset()
    """Names each limit of a budget that it is past. If there is any, no standing approval can answer."""


def standings(organization_id: int, day: date) -> list[Standing]:
    budgets = list(Budget.objects.filter(organization=organization_id).order_by("id"))
    spans = {each.per: periods.around(day, each.per) for each in budgets}
    wanted: list[Any] = [
        Q(buyer=organization_id, per=_TOTALS_FOR[per], day__range=(span.first, span.last))
        for per, span in spans.items()
    ]
    totals = list(PeriodTotal.objects.filter(Q.create(wanted, Q.OR))) if budgets else []
    return [Standing(each, spans[each.per], _counted_in(each, spans[each.per], totals)) for each in budgets]


def _counted_in(budget: Budget, period: periods.Period, totals: list[PeriodTotal]) -> list[PeriodTotal]:
    alike = (each for each in totals if (each.per, each.currency) == (_TOTALS_FOR[budget.per], budget.currency))
    return [
        each for each in alike if period.first <= each.day <= period.last and budget.covers(each.agent_id, each.target)
    ]


def objection(call: Call, price: Price | None) -> Objection | None:
    """What the budgets say to this price, in place of any that is reserved for the call.

    The answer holds until the transaction ends, so the price can then be reserved.
    """
    if not call.leaves_organization:
        return None
    if price is None:
        words = why_none_can_count(call, price, Budget.objects.filter(organization=call.caller_org_id))
        return Objection(words) if words else None
    charges.lock_spending(call.caller_org_id)
    line, amount = charges.line_of(call), Decimal(price.amount)
    held = Decimal(line.amount) if line and line.currency == price.currency else None
    if held is not None and amount <= held:
        return None
    everything = standings(call.caller_org_id, periods.day_of(call.created_at))
    counting = [each for each in everything if each.counts(call, price.currency)]
    if words := why_none_can_count(call, price, [each.budget for each in everything]):
        return Objection(words)
    reasons = dict(pair for each in counting for pair in _why_over(each, price, held or Decimal()))
    return Objection("\n".join(reasons.values()), frozenset(reasons)) if reasons else None


def why_none_can_count(call: Call, price: Price | None, budgets: Iterable[Budget]) -> str:
    """Why the call needs an approval although a budget covers its caller. It is empty if it needs none for that."""
    if not call.leaves_organization or (price is None and call.effect != "irreversible"):
        return ""
    currencies = {each.currency for each in budgets if each.covers(call.caller_agent_id, call.target_address)}
    if not currencies or (price and price.currency in currencies):
        return ""
    if price is None:
        return "This cannot be undone and has no price, so no budget can count it."
    return f"No budget of {call.caller} was in {price.currency}, so none could count this."


def has_new_objection(call: Call, price: Price, known: Collection[str]) -> bool:
    """Whether the price is past a limit that is not among those of which the person who approved it was told."""
    found = objection(call, price)
    return bool(found and found.limits.difference(known))


def _why_over(standing: Standing, price: Price, held: Decimal) -> Iterator[tuple[str, str]]:
    """Each limit with its reason. That is in the past tense, since the budget may change before a person reads it."""
    budget, amount = standing.budget, Decimal(price.amount)
    if budget.per_call and amount > Decimal(budget.per_call):
        most = money.in_words(budget.per_call, budget.currency)
        yield f"per_call:{budget.pk}", f"{price} was over the limit of {most} a call in the budget {budget.name}."
    left = Decimal(budget.amount) - standing.spent + held
    if amount > left and amount:
        words = money.in_words(max(left, Decimal()), budget.currency)
        reason = f"{price} was more than the {words} that the budget {budget.name} had left for the {budget.per}."
        yield f"amount:{budget.pk}", reason
