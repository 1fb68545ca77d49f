"""What an organization bought and sold in a month. Both sides read the same lines, so their figures agree."""

from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal
from typing import Literal

from django.db.models import Q
from django.http import HttpResponse
from typing_extensions import TypedDict

from accounts.principals import Principal
from delegation.models import Charge, DayTotal
from delegation.money.periods import Period
from drivethru.protocol import money
from marketplace.lib import sheets, turns

Direction = Literal["bought", "sold"]
_COLUMNS = [
    "at",
    "direction",
    "counterparty",
    "reference",
    "currency",
    "amount",
    "caller",
    "target",
    "capability",
    "call_id",
]
_SIDES: dict[Direction, tuple[str, str]] = {"bought": ("buyer", "seller"), "sold": ("seller", "buyer")}
_BATCH = 1000


class StatementJSON(TypedDict):
    direction: Direction
    counterparty: str
    currency: str
    calls: int
    total: str


def statement(actor: Principal, month: Period) -> list[StatementJSON]:
    actor.must_audit()
    found: list[StatementJSON] = []
    for direction, (ours, theirs) in _SIDES.items():
        days = DayTotal.objects.filter(**{ours: actor.organization}, day__range=(month.first, month.last), calls__gt=0)
        grouped: dict[tuple[str, str], list[tuple[int, str]]] = defaultdict(list)
        for slug, currency, calls, charged in days.values_list(f"{theirs}__slug", "currency", "calls", "charged"):
            grouped[slug, currency].append((calls, charged))
        found += [
            {
                "direction": direction,
                "counterparty": slug,
                "currency": currency,
                "calls": sum(calls for calls, _ in rows),
                "total": money.written(sum((Decimal(each) for _, each in rows), Decimal()), currency),
            }
            for (slug, currency), rows in sorted(grouped.items())
        ]
    return found


def as_csv(actor: Principal, month: Period) -> HttpResponse:
    """A line for each charged call."""
    actor.must_audit()
    return sheets.download(f"{actor.organization.slug}-{month.first:%Y-%m}.csv", _COLUMNS, _lines(actor, month))


def _lines(actor: Principal, month: Period) -> Iterator[list[str]]:
    for direction, (ours, theirs) in _SIDES.items():
        charged = Charge.objects.filter(**{ours: actor.organization}, is_charged=True).select_related(theirs)
        for day in month.days:
            after = Q()
            while batch := list(charged.filter(after, day=day).order_by("call_id")[:_BATCH]):
                yield from (
                    _cells(each.seen_by(actor.organization.pk), direction, getattr(each, theirs).slug) for each in batch
                )
                if len(batch) < _BATCH:
                    break
                after = Q(call_id__gt=batch[-1].pk)
                turns.rest()


def _cells(line: Charge, direction: str, counterparty: str) -> list[str]:
    about = [line.at.isoformat(timespec="seconds"), direction, counterparty, sheets.as_text(line.reference or "")]
    return [*about, line.currency, line.amount, line.caller, line.target, line.capability, str(line.call_id)]
