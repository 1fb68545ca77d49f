"""The ledger of what calls to other organizations cost. A line and its totals always change together."""

from copy import copy
from decimal import Decimal
from itertools import product

from django.db import connection
from django.db.models import Q
from django.utils import timezone

from accounts.models import Organization
from delegation.models import Budget, Call, Charge, Order, PeriodTotal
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
    counted = [(copy(line), -1)] if line else []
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
        counted.append((line, +1))
    _add_to_totals(counted)
    Budget.objects.filter(organization=call.caller_org_id).update(look_at=timezone.now())


def _add_to_totals(counted: list[tuple[Charge, int]]) -> None:
    """Adds or takes away one call's line, as it was and as it is, in the totals of its day, its month and its year."""
    first = counted[0][0]
    named = {name: getattr(first, name) for name in ("buyer_id", "seller_id", "agent_id", "target")}
    starts = {per: periods.around(first.day, per).first for per in PeriodTotal.PERS}
    currencies = {line.currency for line, _ in counted}
    wanted = (Q(**named, per=per, day=day, currency__in=currencies) for per, day in starts.items())
    totals = {(each.per, each.currency): each for each in PeriodTotal.objects.filter(Q.create(list(wanted), Q.OR))}
    for (line, sign), (per, day) in product(counted, starts.items()):
        total = totals.setdefault((per, line.currency), PeriodTotal(**named, per=per, day=day, currency=line.currency))
        column = "charged" if line.is_charged else "reserved"
        setattr(total, column, f"{Decimal(getattr(total, column)) + sign * Decimal(line.amount):f}")
        total.calls += sign * line.is_charged
        total.claims += sign * line.has_claim
    sums = ["reserved", "charged", "calls", "claims"]
    PeriodTotal.objects.bulk_create(totals.values(), update_conflicts=True, update_fields=sums, unique_fields=["id"])
