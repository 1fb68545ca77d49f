"""What an organization bought and sold in a month. Both sides read the same lines, so their figures agree."""

from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal
from typing import Literal

from django.db.models import Q
from django.http import HttpResponse
from typing_extensions import TypedDict

from accounts.principals import Principal
from delegation.models import Charge, PeriodTotal
from delegation.money.periods import Period
from drivethru.protocol import money
from marketplace.lib.concurrency import fair_scheduler
from marketplace.lib.text import csv_export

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
    "invoice",
]
_SIDES: dict[Direction, tuple[str, str]] = {"bought": ("buyer", "seller"), "sold": ("seller", "buyer")}
_BATCH = 1000


class StatementJSON(TypedDict):
    direction: Direction
    counterparty: str
    currency: str
    calls: int
    total: str
    claims: int
    """How many of its orders have a claim that is open or was rejected."""


def statement(actor: Principal, month: Period) -> list[StatementJSON]:
    actor.must_audit()
    found: list[StatementJSON] = []
    for direction, (ours, theirs) in _SIDES.items():
        totals = PeriodTotal.objects.filter(**{ours: actor.organization}, per="month", day=month.first)
        grouped: dict[tuple[str, str], list[PeriodTotal]] = defaultdict(list)
        for total in totals.filter(Q(calls__gt=0) | Q(claims__gt=0)).select_related(theirs):
            grouped[getattr(total, theirs).slug, total.currency].append(total)
        found += [
            {
                "direction": direction,
                "counterparty": slug,
                "currency": currency,
                "calls": sum(each.calls for each in rows),
                "total": money.written(sum((Decimal(each.charged) for each in rows), Decimal()), currency),
                "claims": sum(each.claims for each in rows),
            }
            for (slug, currency), rows in sorted(grouped.items())
        ]
    return found


def as_csv(actor: Principal, month: Period) -> HttpResponse:
    """A line for each charged call."""
    actor.must_audit()
    return csv_export.download(f"{actor.organization.slug}-{month.first:%Y-%m}.csv", _COLUMNS, _lines(actor, month))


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
                fair_scheduler.rest()


def _cells(line: Charge, direction: str, counterparty: str) -> list[str]:
    about = [line.at.isoformat(timespec="seconds"), direction, counterparty, csv_export.as_text(line.reference or "")]
    parties = [line.caller, line.target, line.capability, str(line.call_id)]
    return [*about, line.currency, line.amount, *parties, csv_export.as_text(line.invoice)]
