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
_PAGE = "/spending/"


def check_some() -> bool:
    """Checks some budgets whose spending has changed. Returns whether any were due."""
    due = set(Budget.objects.filter(look_at__lte=timezone.now()).values_list("organization", flat=True)[:20])
    for organization in Organization.objects.filter(pk__in=due):
        with transaction.atomic():
            charges.lock_spending(organization.pk)
            for standing in budgets.standings(organization.pk, periods.day_of(timezone.now())):
                _look_at(organization, standing)
    return bool(due)


def _is_low(standing: budgets.Standing) -> bool:
    return standing.spent > _NEARLY * Decimal(standing.budget.amount)


def _look_at(organization: Organization, standing: budgets.Standing) -> None:
    budget = standing.budget
    Budget.objects.filter(pk=budget.pk).update(look_at=standing.period.ends_at if _is_low(standing) else None)
    covered = access.live_agents().filter(organization=organization)
    agents = covered if budget.agents is None else covered.filter(pk__in=budget.agents)
    if _is_low(standing):
        notices.alert(organization, "budget_low", budget.pk, contacts_of=agents)
    else:
        text = f"The budget {budget.name} has room again."
        notices.recover(organization, "budget_low", budget.pk, text, _PAGE, contacts_of=agents)


def words_for_low_ones(organization_id: int) -> dict[int, notices.Words]:
    """What the notice says now, for each budget that is nearly spent."""
    found = {}
    for standing in filter(_is_low, budgets.standings(organization_id, periods.day_of(timezone.now()))):
        budget = standing.budget
        how = "overspent" if standing.spent > Decimal(budget.amount) else "" if standing.left else "used up"
        spent, whole = (money.in_words(each, budget.currency) for each in (standing.spent, budget.amount))
        text = f"The budget {budget.name} is {how or 'over 80% spent'}: {spent} of {whole} is spent or reserved"
        found[budget.pk] = notices.Words(f"{text} for the {budget.per}.", _PAGE, how and f"A budget is {how}")
    return found
