"""The audit log's page and its CSV file."""

import json

from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from accounts.models import AuditEntry
from accounts.principals import Principal
from marketplace.lib.database import batches
from marketplace.lib.text import csv_export
from marketplace.web import session
from marketplace.web.pagination import page_of_history


def _entries(request: HttpRequest, actor: Principal) -> QuerySet[AuditEntry]:
    found = actor.organization.audit.order_by("-id")
    for word in request.GET.get("q", "").replace("\0", "").split()[:10]:
        named = Q(actor__icontains=word) | Q(action__icontains=word) | Q(subject__icontains=word)
        found = found.filter(named | Q(detail__icontains=json.dumps(word)[1:-1]))
    return found


@session.auditor
def index(request: HttpRequest, actor: Principal) -> HttpResponse:
    page = page_of_history(request, _entries(request, actor))
    rows = [(each.action.replace(".", " "), each) for each in page]
    return render(request, "settings/audit.html", {"tab": "audit", "page": page, "rows": rows})


@session.auditor
def export(request: HttpRequest, actor: Principal) -> HttpResponse:
    def cells(each: AuditEntry) -> tuple[str, ...]:
        detail = json.dumps(each.detail, ensure_ascii=False) if each.detail else ""
        return each.at.isoformat(timespec="seconds"), each.actor, each.action, each.subject, detail

    columns, rows = (
        ["at", "actor", "action", "subject", "detail"],
        map(cells, batches.newest_first(_entries(request, actor))),
    )
    return csv_export.download(f"{actor.organization.slug}-audit.csv", columns, rows)
