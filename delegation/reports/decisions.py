"""An organization's record of approvals."""

import json
from datetime import datetime
from typing import Any

from django.db.models import QuerySet
from django.http import HttpResponse

from accounts import access
from accounts.principals import Principal
from delegation.models import Decision
from delegation.serializers.calls import Approval
from delegation.serializers.questions import moment
from marketplace.lib.database import batches
from marketplace.lib.text import csv_export

_COLUMNS = ["call_id", "side", "caller", "target", "capability", "arguments", "outcome", "by", "note", "at"]
_MORE_COLUMNS = ["rule", "customer", "message", "amount", "currency", "test", "claim", "in_place_of"]


class DecisionJSON(Approval):
    call_id: str
    caller: str
    customer: str | None
    target: str
    capability: str
    message: str | None
    arguments: dict[str, Any] | None
    price: dict[str, str] | None
    test: bool
    is_claim: bool


def of(
    actor: Principal, *, since: datetime | None = None, until: datetime | None = None, customer: str = ""
) -> QuerySet[Decision]:
    """Newest first, from `since` and before `until`."""
    actor.must_audit()
    given = {
        "at__gte": since,
        "at__lt": until,
        "customer": access.normal(customer).partition("/")[0],
        "test": actor.test,
    }
    found = Decision.objects.filter(organization=actor.organization)
    return found.filter(**{key: value for key, value in given.items() if value}).order_by("-id")


def decision_json(decision: Decision) -> DecisionJSON:
    plain: Any = {name: getattr(decision, name) for name in DecisionJSON.__annotations__}
    shown: DecisionJSON = plain
    shown.update({"call_id": str(decision.call_id), "customer": decision.customer or None, "at": moment(decision.at)})
    return shown


def as_csv(actor: Principal, decisions: QuerySet[Decision]) -> HttpResponse:
    rows = map(_cells, batches.newest_first(decisions))
    return csv_export.download(f"{actor.organization.slug}-approvals.csv", _COLUMNS + _MORE_COLUMNS, rows)


def _cells(each: Decision) -> list[str]:
    by, price = each.by or {}, each.price or {}
    arguments = json.dumps(each.arguments, ensure_ascii=False) if each.arguments else ""
    return [
        *(str(each.call_id), each.side, each.caller, each.target, each.capability, arguments, each.outcome),
        *(by.get("name", ""), each.note or "", each.at.isoformat(timespec="seconds"), by.get("rule", "")),
        *(
            each.customer,
            each.message or "",
            price.get("amount", ""),
            price.get("currency", ""),
            "yes" if each.test else "",
        ),
        "yes" if each.is_claim else "",
        by.get("in_place_of", ""),
    ]
