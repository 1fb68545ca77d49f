"""The record of approvals."""

from datetime import datetime, time, timedelta
from typing import Any

from django import forms
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.http import require_safe

from accounts.principals import Principal
from delegation.models import Call, Decision
from delegation.reports import decisions
from marketplace.web import session
from marketplace.web.forms import Form
from marketplace.web.pagination import page_of_history
from marketplace.web.typed_fields import DayField


class Filters(Form):
    since = DayField(label="From", required=False)
    until = DayField(label="To", required=False)
    customer = forms.CharField(
        label="Customer", required=False, widget=forms.TextInput({"placeholder": "Its short name"})
    )

    def clean(self) -> dict[str, Any]:
        given = self.cleaned_data
        for name in ("since", "until"):
            if given.get(name) and not 2000 <= given[name].year < 3000:
                self.add_error(name, "Check the year.")
        if given.get("since") and given.get("until") and given["since"] > given["until"]:
            self.add_error("until", "This is before the first day.")
        return given

    def chosen(self, actor: Principal) -> QuerySet[Decision]:
        """The days are the reader's own, and both are included."""
        if not self.is_valid():
            return Decision.objects.none()
        zone, given = timezone.get_current_timezone(), self.cleaned_data
        since, last = (given[each] and datetime.combine(given[each], time(), zone) for each in ("since", "until"))
        return decisions.of(actor, since=since, until=last and last + timedelta(days=1), customer=given["customer"])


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
