"""The ledger of what calls to other organizations cost. A line and its day's total always change together."""

from decimal import Decimal

from django.db import connection
from django.utils import timezone

from accounts.models import Organization
from delegation.models import Budget, Call, Charge, DayTotal, Order
from delegation.money import periods


def lock_spending(organization_id: int) -> None:
    """Locks the organization's spending until this transaction ends. SQLite's single writer does that anyway."""
    if connection.vendor != "sqlite":
        Organization.objects.select_for_update(no_key=True).filter(pk=organization_id).values_list("pk").first()


def line_of(call: Call) -> Charge | None:
    return Charge.objects.filter(pk=call.pk).first()


def update_line(call: Call, order: Order) -> None:
    """Makes the call's line say what its order says now. An order that is neither reserved nor charged has none."""
    if call.verified or call.test:
        return  # An organization owes itself nothing, and a test costs nothing.
    lock_spending(call.caller_org_id)
    line, amount = line_of(call), order.charged or (order.quoted if order.is_reserved else None)
    if line is None and amount is None:
        return
    if line:
        _count(line, -1)
    line = line or Charge(
        call_id=call.pk,
        buyer_id=call.caller_org_id,
        seller_id=call.target.organization_id,
        agent_id=call.caller_agent_id or 0,
        day=periods.day_of(call.created_at),
        caller=call.public_caller,
        target=call.target_address,
        capability=call.capability,
        reference=call.reference or "",
        at=call.created_at,
    )
    if amount is None:
        line.delete()
    else:
        line.amount, line.currency, line.is_charged = amount, order.currency, bool(order.charged)
        line.invoice, line.has_claim = order.invoice, bool(order.claim_status)
        line.save(force_insert=line._state.adding)
        _count(line, +1)
    Budget.objects.filter(organization=call.caller_org_id).update(look_at=timezone.now())


def _count(line: Charge, sign: int) -> None:
    named = {name: getattr(line, name) for name in ("buyer_id", "seller_id", "agent_id", "currency", "day")}
    total, column = (
        DayTotal.objects.filter(**named).first() or DayTotal(**named),
        "charged" if line.is_charged else "reserved",
    )
    setattr(total, column, f"{Decimal(getattr(total, column)) + sign * Decimal(line.amount):f}")
    total.calls += sign * line.is_charged
    total.claims += sign * line.has_claim
    total.save()
