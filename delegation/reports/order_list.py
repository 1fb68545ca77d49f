"""A caller's own orders and open calls, newest first."""

from typing import Any, NotRequired
from uuid import UUID

from django.db.models import OuterRef, Q, QuerySet, Subquery, prefetch_related_objects
from pydantic import Field
from typing_extensions import TypedDict

from accounts.principals import Principal
from delegation import access
from delegation.engine.requests import Request, Words
from delegation.models import OPEN, Call, ClaimStatus, OrderUpdate
from delegation.reports import call_search
from delegation.serializers import waiting_for
from delegation.serializers.calls import CallPrice, Claim, claim_of, price_of, questions_shown_on
from delegation.serializers.questions import QuestionJSON, moment


class Filters(Request):
    query: Words = Field(default="", max_length=1000, description="Words of its request or result.")
    target: Words = ""
    reference: Words = ""
    open: bool | None = Field(default=None, description="Whether it is unfinished, or has an open claim.")


class LatestUpdate(TypedDict):
    side: str
    status: str | None
    text: str
    at: str


class OrderJSON(TypedDict):
    call_id: str
    target: str
    capability: str
    message: str | None
    arguments: dict[str, Any] | None
    reference: str | None
    created_at: str
    status: str
    error_code: str | None
    price: CallPrice | None
    claim: Claim | None
    order_canceled: bool
    test: bool
    latest_status: str | None
    latest_update: LatestUpdate | None
    questions: list[QuestionJSON]
    waiting_for: NotRequired[str]


def newest(reader: Principal, filters: Filters, before: UUID | None, count: int, among: Q | None = None) -> list[UUID]:
    mine = access.own_calls(reader).filter(_matching(reader, filters), among or Q())
    if query := filters.query.strip():
        if call_search.is_behind(of=reader.organization):
            call_search.index_some(of=reader.organization)
        return call_search.newest(reader.organization, query, mine.filter(Q(is_order=True) | OPEN), before, count)
    mine = mine.filter(pk__lt=before) if before else mine
    # Each of the two has a small index of its own.
    orders = mine.filter(caller_org=reader.organization, is_order=True)
    still_open = mine.filter(pk__in=Call.objects.filter(OPEN, caller_key=reader.key).values("pk"))
    return sorted({pk for each in (orders, still_open) for pk in _first_ids(each, count)}, reverse=True)[:count]


def _first_ids(calls: QuerySet[Call], count: int) -> list[UUID]:
    return list(calls.order_by("-id").values_list("pk", flat=True)[:count])


def _matching(reader: Principal, filters: Filters) -> Q:
    matching = access.naming("target_address", filters.target) if filters.target.strip() else Q()
    if reference := filters.reference.strip():
        matching &= access.with_reference(reader, reference)
    if filters.open is not None:
        is_open = OPEN | Q(order__claim_status=ClaimStatus.OPEN)
        matching &= is_open if filters.open else ~is_open
    return matching


def load(ids: list[UUID]) -> list[Call]:
    rows = Call.objects.defer("result", "files").in_bulk(ids)
    return [rows[each] for each in ids if each in rows]


def orders_json(reader: Principal, calls: list[Call]) -> list[OrderJSON]:
    ours = reader.organization.pk
    prefetch_related_objects([each for each in calls if each.is_order], "stored_order")
    newest_id = Subquery(OrderUpdate.objects.filter(call=OuterRef("pk")).order_by("-id").values("pk")[:1])
    newest_ids = Call.objects.filter(pk__in=[each.pk for each in calls]).values(newest_id=newest_id)
    updates = {
        each.call_id: each.seen_by(ours) for each in OrderUpdate.objects.filter(pk__in=newest_ids).defer("files")
    }
    asked, waiting = questions_shown_on(reader, calls), waiting_for.sentences(reader, calls)
    shown = [_order_json(each.seen_by(ours), ours, updates.get(each.pk), asked[each.pk]) for each in calls]
    for call, each in zip(calls, shown, strict=True):
        if call.pk in waiting:
            each["waiting_for"] = waiting[call.pk]
    return shown


def _order_json(call: Call, reader_id: int, update: OrderUpdate | None, asked: list[QuestionJSON]) -> OrderJSON:
    order = call.order.seen_by(reader_id) if call.order else None
    return {
        "call_id": str(call.pk),
        "target": call.target_address,
        "capability": call.capability,
        "message": call.message,
        "arguments": call.arguments,
        "reference": call.reference,
        "created_at": moment(call.created_at),
        "status": str(call.status),
        "error_code": call.error_code or None,
        "price": price_of(order) if order else None,
        "claim": claim_of(order) if order else None,
        "order_canceled": bool(order and order.is_canceled),
        "test": call.test,
        "latest_status": order.latest_status or None if order else None,
        "latest_update": _latest_update(update) if update else None,
        "questions": asked,
    }


def _latest_update(update: OrderUpdate) -> LatestUpdate:
    return {"side": str(update.side), "status": update.status, "text": update.text, "at": moment(update.at)}
