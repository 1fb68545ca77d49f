"""The audit log's page and its CSV file."""

import json

from django import forms
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from accounts.models import AuditEntry
from accounts.principals import Principal
from marketplace.lib.database import batches
from marketplace.lib.text import csv_export
from marketplace.web import session
from marketplace.web.organization.day_range import DayRangeForm
from marketplace.web.pagination import page_of_history


class Filters(DayRangeForm):
    q = forms.CharField(
        label="Search the audit log",
        required=False,
        widget=forms.SearchInput({"placeholder": "Person, agent, action or detail"}),
    )
    field_order = ("q",)

    def chosen(self, actor: Principal) -> QuerySet[AuditEntry]:
        found = actor.organization.audit.order_by("-id")
        if not self.is_valid():
            return found.none()
        since, until = self.moments()
        found = found.filter(Q(at__gte=since) if since else Q(), Q(at__lt=until) if until else Q())
        for word in self.cleaned_data["q"].split()[:10]:
            named = Q(actor__icontains=word) | Q(action__icontains=word) | Q(subject__icontains=word)
            found = found.filter(named | Q(detail__icontains=json.dumps(word)[1:-1]))
        return found


@session.auditor
def index(request: HttpRequest, actor: Principal) -> HttpResponse:
    form = Filters(request.GET)
    page = page_of_history(request, form.chosen(actor))
    rows = [(each.action.replace(".", " "), each) for each in page]
    context = {"tab": "audit", "form": form, "page": page, "rows": rows}
    return render(request, "settings/audit.html", context, status=form.status)


@session.auditor
def export(request: HttpRequest, actor: Principal) -> HttpResponse:
    def cells(each: AuditEntry) -> tuple[str, ...]:
        detail = json.dumps(each.detail, ensure_ascii=False) if each.detail else ""
        return each.at.isoformat(timespec="seconds"), each.actor, each.action, each.subject, detail

    if not (form := Filters(request.GET)).is_valid():
        return redirect(f"{reverse('settings-audit')}?{request.GET.urlencode()}")
    columns = ["at", "actor", "action", "subject", "detail"]
    rows = map(cells, batches.newest_first(form.chosen(actor)))
    return csv_export.download(f"{actor.organization.slug}-audit.csv", columns, rows)
