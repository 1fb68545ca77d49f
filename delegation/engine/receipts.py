"""Telling a model's retry from its next order.

A model whose client timed out simply calls the tool again. So an identical order is the same order until
its outcome has reached the caller, or for ten minutes after it has ended.
"""

from datetime import datetime, timedelta
from uuid import UUID

from django.db.models import Q
from django.utils import timezone

from accounts.principals import Principal
from delegation import access
from delegation.models import OPEN, Call, Receipt
from marketplace.lib import jsonio
from marketplace.lib.ids import made_at

_REMEMBERED = timedelta(minutes=10)
_CROSSING = timedelta(seconds=5)
"""A cancel that comes this soon after the reply has crossed it on the way, so the reply was thrown away."""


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
