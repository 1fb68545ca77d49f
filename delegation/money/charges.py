"""The ledger of what calls to other organizations cost. A line and its day's total always change together."""

from decimal import Decimal

from django.db import connection
from django.utils import timezone

from accounts.models import Organization
from delegation.models import Budget, Call, Charge, DayTotal
from delegation.money import periods


def take_turns(organization_id: int) -> None:
    """Until this transaction ends, nobody else changes what that organization has spent. SQLite sees to it anyway."""
    if connection.vendor != "sqlite":
        Organization.objects.select_for_update(no_key=True).filter(pk=organization_id).values_list("pk").first()


def line_of(call: Call) -> Charge | None:
    return Charge.objects.filter(pk=call.pk).first()


def reserve(call: Call) -> None:
    """Its quote takes the place of any earlier reservation."""
    _replace(call, call.price["quoted"], is_charged=False)


def charge(call: Call) -> None:
    _replace(call, call.price["charged"], is_charged=True)


def release(call: Call) -> None:
    _replace(call, None, is_charged=False)


def _replace(call: Call, amount: str | None, *, is_charged: bool) -> None:
    if call.verified or call.test:
        return  # An organization owes itself nothing, and a test costs nothing.
    take_turns(call.caller_org_id)
    if old := line_of(call):
        if (old.amount, old.currency, old.is_charged) == (amount, call.price["currency"], is_charged):
            return
        _count(old, -1)
        old.delete()
    if amount is not None:
        new = Charge.objects.create(
            call_id=call.pk,
            buyer_id=call.caller_org_id,
            seller_id=call.target.organization_id,
            agent_id=call.caller_agent_id or 0,
            currency=call.price["currency"],
            day=periods.day_of(call.created_at),
            amount=amount,
            is_charged=is_charged,
            caller=call.public_caller,
            target=call.target_address,
            capability=call.capability,
            reference=call.reference or "",
            at=call.created_at,
        )
        _count(new, +1)
    if call.caller_org.has_budgets:
        Budget.objects.filter(organization=call.caller_org_id).update(look_at=timezone.now())


def _count(line: Charge, sign: int) -> None:
    named = {name: getattr(line, name) for name in ("buyer_id", "seller_id", "agent_id", "currency", "day")}
    total, column = (
        DayTotal.objects.filter(**named).first() or DayTotal(**named),
        "charged" if line.is_charged else "reserved",
    )
    setattr(total, column, f"{Decimal(getattr(total, column)) + sign * Decimal(line.amount):f}")
    total.calls += sign * line.is_charged
    total.save()
