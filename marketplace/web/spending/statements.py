"""A month's statement, and its lines as a CSV file."""

from datetime import timedelta

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.views.decorators.http import require_safe

from accounts.models import Organization
from accounts.principals import Principal
from delegation.money import periods
from delegation.reports import statements
from marketplace.web import session


@require_safe
@session.auditor
def index(request: HttpRequest, actor: Principal) -> HttpResponse:
    today = periods.day_of(timezone.now())
    month = periods.month(request.GET.get("month") or f"{today:%Y-%m}")
    rows = statements.statement(actor, month)
    names = dict(
        Organization.objects.filter(slug__in=[each["counterparty"] for each in rows]).values_list("slug", "name")
    )
    context = {
        "tab": "statements",
        "month": month.first,
        "earlier": month.first - timedelta(days=1),
        "later": month.last + timedelta(days=1) if month.last < today else None,
        "rows": [{**each, "name": names[each["counterparty"]]} for each in rows],
    }
    return render(request, "spending/statements.html", context)


@require_safe
@session.auditor
def download(request: HttpRequest, actor: Principal, month: str) -> HttpResponse:
    return statements.as_csv(actor, periods.month(month))
