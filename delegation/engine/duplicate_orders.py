"""Telling a repeated request from a new order, when the caller gave no idempotency key.

An identical request with the same order number is the same order for 30 days.

A model whose client timed out simply calls the tool again. So an identical order is the same order until
its outcome has reached the caller, or for ten minutes after it has ended.
"""

from datetime import datetime, timedelta
from uuid import UUID

from django.db.models import Q
from django.utils import timezone

from accounts.principals import Principal
from delegation import access
from delegation.models import OPEN, Call, Receipt, Status
from marketplace.lib import jsonio
from marketplace.lib.errors import Refusal
from marketplace.lib.ids import made_at

_REMEMBERED = timedelta(minutes=10)
_CROSSING = timedelta(seconds=5)
"""A cancel that comes this soon after the reply has crossed it on the way, so the reply was thrown away."""


_ORDER_NUMBER_HOLDS_FOR = timedelta(days=30)


def with_same_reference(caller: Principal, call: Call) -> Call | None:
    """The organization's earlier, identical order with this order number, unless nothing came of it."""
    same = Call.objects.filter(
        reference=call.reference,
        caller_org=call.caller_org_id,
        request_digest=call.request_digest,
        created_at__gt=timezone.now() - _ORDER_NUMBER_HOLDS_FOR,
    )
    for earlier in same.select_related("order").order_by("-id"):
        if may_have_gone_through(earlier) and not (earlier.order and earlier.order.is_canceled):
            if not access.sees(caller, earlier):
                raise already_placed()
            return earlier
    return None


def already_placed() -> Refusal:
    words = (
        "Your organization has already placed this very order under that reference, so nothing was sent. "
        "To place it a second time, give it another reference."
    )
    return Refusal("idempotency_conflict", words, field="reference")


def may_have_gone_through(call: Call) -> bool:
    """Whether the call, or any call under it, has changed something or still could."""
    if call.is_open or call.status == Status.COMPLETED:
        return True
    if call.order and call.order.settlement:
        return bool(call.order.settlement["placed"])
    if call.error_code == "outcome_unknown":
        return True
    below = Call.objects.filter(root_id=call.root_id, parent_id=call.pk)
    return call.sent and any(each.may_change_something and may_have_gone_through(each) for each in below)


def _order(call: Call) -> str:
    return jsonio.digest([call.caller_key, call.scope, call.request_digest])


def request_name(caller: Principal, request_id: object) -> str:
    return jsonio.digest([caller.key, caller.scope, caller.user and caller.user.pk, request_id])


def unheard_twin(caller: Principal, call: Call) -> Call | None:
    """The caller's earlier call that this one only repeats."""
    same = access.own_calls(caller).filter(OPEN, request_digest=call.request_digest, scope=call.scope)
    recent = Q(call__finished_at__gte=timezone.now() - _REMEMBERED)
    not_yet = Q(heard_at=None) | Q(heard_at__gt=made_at(call.pk))  # The request may have waited for the database.
    unheard = Receipt.objects.filter(recent, not_yet, order=_order(call)).select_related("call")
    return same.first() or next((each.call for each in unheard.order_by("-call")[:1]), None)


def expect(call: Call, request: str) -> None:
    Receipt.objects.create(call_id=call.pk, order=_order(call), request=request)


def awaited(call_id: UUID, request: str) -> bool:
    """Notes which request now waits for the outcome. Returns whether the outcome has yet to be heard."""
    return bool(Receipt.objects.filter(call=call_id, heard_at=None).update(request=request))


def heard(call_id: UUID, request: str, at: datetime) -> None:
    """The outcome was sent then, in reply to that request. It does not count if the request has been cancelled."""
    Receipt.objects.filter(call=call_id, request=request).update(heard_at=at)


def cancelled(request: str) -> None:
    fresh = Q(heard_at=None) | Q(heard_at__gte=timezone.now() - _CROSSING)
    Receipt.objects.filter(fresh, request=request).update(request="", heard_at=None)
