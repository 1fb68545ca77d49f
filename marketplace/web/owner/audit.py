import csv
import json

from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from accounts.models import AuditEntry
from accounts.principals import Principal
from marketplace.web import session
from marketplace.web.paging import page_of

_STARTS_A_FORMULA = ("=", "+", "-", "@", "＝", "＋", "－", "＠")


def _entries(request: HttpRequest, actor: Principal) -> QuerySet[AuditEntry]:
    found = actor.organization.audit.order_by("-id")
    for word in request.GET.get("q", "").replace("\0", "").split()[:10]:
        found = found.filter(Q(actor__icontains=word) | Q(action__icontains=word) | Q(subject__icontains=word))
    return found


def _inert(cell: str) -> str:
    return f"'{cell}" if cell.lstrip().startswith(_STARTS_A_FORMULA) or cell[:1].isspace() else cell


@session.manager
def index(request: HttpRequest, actor: Principal) -> HttpResponse:
    page = page_of(request, _entries(request, actor))
    rows = [(each.action.replace(".", " "), each) for each in page]
    return render(request, "settings/audit.html", {"tab": "audit", "page": page, "rows": rows})


@session.manager
def export(request: HttpRequest, actor: Principal) -> HttpResponse:
    response = HttpResponse(content_type="text/csv; charset=utf-8")
    response["Content-Disposition"] = f'attachment; filename="{actor.organization.slug}-audit.csv"'
    # All quoted, since a spreadsheet that splits on semicolons would otherwise find new cells inside ours.
    writer = csv.writer(response, quoting=csv.QUOTE_ALL)
    writer.writerow(["at", "actor", "action", "subject", "detail"])
    for each in _entries(request, actor).iterator():
        detail = json.dumps(each.detail, ensure_ascii=False) if each.detail else ""
        cells = (each.at.isoformat(timespec="seconds"), each.actor, each.action, each.subject, detail)
        writer.writerow(map(_inert, cells))
    return response
