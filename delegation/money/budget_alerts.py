"""Telling an organization once when a budget is nearly spent, and once when it has room again."""

from decimal import Decimal

from django.db import transaction
from django.utils import timezone

from accounts import access, notices
from accounts.models import Organization
from delegation.models import Budget
from delegation.money import budgets, charges, periods
from drivethru.protocol import money

_NEARLY = Decimal("0.8")


def check_some() -> bool:
    """Checks some budgets whose spending has changed. Returns whether any were due."""
    due = set(Budget.objects.filter(look_at__lte=timezone.now()).values_list("organization", flat=True)[:20])
    for organization in Organization.objects.filter(pk__in=due):
        with transaction.atomic():
            charges.lock_spending(organization.pk)
            for standing in budgets.standings(organization.pk, periods.day_of(timezone.now())):
                _look_at(organization, standing)
    return bool(due)


def _look_at(organization: Organization, standing: budgets.Standing) -> None:
    budget = standing.budget
    is_low = standing.spent > _NEARLY * Decimal(budget.amount)
    Budget.objects.filter(pk=budget.pk).update(look_at=standing.period.ends_at if is_low else None)
    spent, whole = (money.in_words(each, budget.currency) for each in (standing.spent, budget.amount))
    text = (
        f"The budget {budget.name} {'is over 80% spent' if is_low else 'has room again'}: {spent} of {whole} is spent"
    )
    covered = access.live_agents().filter(organization=organization)
    tell = notices.alert if is_low else notices.recover
    agents = covered if budget.agents is None else covered.filter(pk__in=budget.agents)
    tell(organization, "budget_low", budget.pk, f"{text} for the {budget.per}.", "/spending/", contacts_of=agents)
