"""What waits to be settled, and how each budget stands."""

from collections import defaultdict
from datetime import date
from decimal import Decimal
from typing import Any

from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.views.decorators.http import require_safe

from accounts import access as accounts
from accounts.models import Organization
from accounts.principals import Principal
from delegation import access
from delegation.models import PeriodTotal, Status
from delegation.money import budgets, periods
from delegation.money.budgets import Standing
from drivethru.protocol import money
from marketplace.web import session
from marketplace.web.agents import charts
from marketplace.web.calls import tree

_MOST_UNSETTLED = 25
UNSETTLED = access.with_status(Status.FAILED) & Q(error_code="outcome_unknown", order__settlement=None, test=False)


def _share(part: Decimal, whole: Decimal) -> str:
    """In hundredths, for a bar."""
    return f"{min(100 * part / whole, Decimal(100)) if whole else 100 * bool(part):.1f}"


def _shown(
    standing: Standing, totals: list[PeriodTotal], names: dict[int, str], slugs: dict[int, str]
) -> dict[str, Any]:
    """The bar is for its own period. The chart and the suppliers are always for the month."""
    budget, today = standing.budget, periods.day_of(timezone.now())
    by_day: dict[date, Decimal] = defaultdict(Decimal)
    by_supplier: dict[int, Decimal] = defaultdict(Decimal)
    in_its_currency = (each for each in totals if each.currency == budget.currency)
    for each in (each for each in in_its_currency if budget.covers(each.agent_id, each.target)):
        if spent := Decimal(each.charged) + Decimal(each.reserved):
            by_day[each.day] += spent
            by_supplier[each.seller_id] += spent
    days, most = (
        [day for day in periods.around(today, "month").days if day <= today],
        max(by_supplier.values(), default=Decimal()),
    )
    scale = max(Decimal(budget.amount), standing.spent)
    return {
        "standing": standing,
        "budget": budget,
        "over": max(standing.spent - Decimal(budget.amount), Decimal()),
        "charged": _share(standing.charged, scale),
        "spent": _share(standing.spent, scale),
        "agents": [slugs[pk] for pk in budget.agents or () if pk in slugs],
        "chart": by_day
        and charts.chart("This month by day", days, by_day, lambda each: money.in_words(str(each), budget.currency)),
        "suppliers": [
            (names[pk], each, _share(each, most)) for pk, each in sorted(by_supplier.items(), key=lambda pair: -pair[1])
        ],
    }


@require_safe
@session.member
def index(request: HttpRequest, actor: Principal) -> HttpResponse:
    today = periods.day_of(timezone.now())
    days = PeriodTotal.objects.filter(buyer=actor.organization, per="day")
    totals = list(days.filter(day__gte=periods.around(today, "month").first))
    names = dict(Organization.objects.filter(pk__in={each.seller_id for each in totals}).values_list("pk", "name"))
    slugs, unsettled = (
        dict(accounts.agents(actor).values_list("pk", "slug")),
        access.newest(actor, UNSETTLED, None, _MOST_UNSETTLED + 1),
    )
    context = {
        "tab": "budgets",
        "unsettled": tree.listed(actor, unsettled[:_MOST_UNSETTLED]),
        "has_more_unsettled": len(unsettled) > _MOST_UNSETTLED,
        "budgets": [_shown(each, totals, names, slugs) for each in budgets.standings(actor.organization.pk, today)],
    }
    return render(request, "spending/overview.html", context)
