"""The record of approvals."""

from django import forms
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_safe

from accounts.principals import Principal
from delegation.models import Call, Decision
from delegation.reports import decisions
from marketplace.web import session
from marketplace.web.organization.day_range import DayRangeForm
from marketplace.web.pagination import page_of_history


class Filters(DayRangeForm):
    customer = forms.CharField(
        label="Customer", required=False, widget=forms.TextInput({"placeholder": "Its short name"})
    )

    def chosen(self, actor: Principal) -> QuerySet[Decision]:
        if not self.is_valid():
            return Decision.objects.none()
        since, until = self.moments()
        return decisions.of(actor, since=since, until=until, customer=self.cleaned_data["customer"])


@require_safe
@session.auditor
def index(request: HttpRequest, actor: Principal) -> HttpResponse:
    form = Filters(request.GET)
    page = page_of_history(request, form.chosen(actor))
    kept = set(Call.objects.filter(pk__in=[each.call_id for each in page]).values_list("pk", flat=True))
    context = {"tab": "approvals", "form": form, "page": page, "kept": kept}
    return render(request, "settings/approvals.html", context, status=form.status)


@require_safe
@session.auditor
def export(request: HttpRequest, actor: Principal) -> HttpResponse:
    if not (form := Filters(request.GET)).is_valid():
        return redirect(f"/settings/approvals/?{request.GET.urlencode()}")
    return decisions.as_csv(actor, form.chosen(actor))
