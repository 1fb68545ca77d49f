"""What an order would cost and leave, which the playground shows before the order is placed."""

from dataclasses import dataclass, field
from datetime import timedelta
from decimal import Decimal
from typing import Any

from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.views.decorators.http import require_safe

from accounts.models import Agent
from accounts.principals import Principal
from delegation import access, policy
from delegation.engine import calls, forecast, quote_lists
from delegation.engine.requests import CallRequest
from delegation.models import Call, Status
from delegation.money import budgets, periods
from drivethru.models import Capability
from drivethru.protocol.money import Price
from marketplace.lib.errors import Refusal, not_found
from marketplace.web import session

_HOLDS_FOR = timedelta(minutes=50)
"""It is a little less than the time for which the engine holds the supplier to a quote."""


@dataclass
class QuotePanel:
    call: Call | None = None
    """The request for the quote, once one was made."""
    price: Price | None = None
    data: Any = None
    needs_approval: str | None = None
    error: str = ""
    budgets: list[dict[str, Any]] = field(default_factory=list)
    is_again: bool = False


def is_quoted(actor: Principal, target: Agent, capability: Capability) -> bool:
    return "quote" in capability.price and not capability.is_chat and target.organization_id != actor.organization.pk


def budget_lines(order: Call, price: Price) -> list[dict[str, Any]]:
    """How each budget that would count this order stands, and how it would stand afterwards."""
    standings = budgets.standings(order.caller_org_id, periods.day_of(timezone.now()))
    counting = [] if order.test else [each for each in standings if each.counts(order, price.currency)]
    return [each.before_and_after(Decimal(price.amount)) for each in counting]


def before_sending(actor: Principal, granted: policy.Grant, capability: Capability, *, test: bool) -> QuotePanel | None:
    """A fixed price is shown at once, and a quoted one only offers to ask. None if nothing would be charged."""
    if is_quoted(actor, granted.target, capability):
        return QuotePanel()
    order = forecast.unsaved_order(actor, granted, capability)
    if "fixed" not in capability.price or order.verified or capability.is_chat:
        return None
    order.test, price = test, Price.of(capability.price["fixed"], capability.price["currency"])
    with transaction.atomic():
        reasons = forecast.of_order(order, granted, capability, price, {actor.user.pk} if actor.user else set()).reasons
    return QuotePanel(price=price, needs_approval=" ".join(reasons), budgets=budget_lines(order, price))


def ask(actor: Principal, order: CallRequest, *, is_again: bool) -> QuotePanel:
    same = order.model_dump(include={"target", "capability", "arguments", "test"})
    arrival = calls.Arrival(quote_lists.CHANNEL, is_task=False, is_quote=True)
    call, _ = calls.start(actor, CallRequest(**same, expires_in=quote_lists.SECONDS), arrival)
    panel = _panel(call)
    panel.is_again = is_again
    return panel


def _panel(call: Call) -> QuotePanel:
    if call.is_open:
        return QuotePanel(call)
    quote = quote_lists.quote_json({}, call)
    if "error" in quote:
        return QuotePanel(call, error=quote["error"]["message"])
    price = Price(**quote["price"]) if quote["price"] else None
    lines = budget_lines(call, price) if price else []
    return QuotePanel(call, price, quote["data"], quote["needs_approval"], budgets=lines)


def was_seen(actor: Principal, quote_id: str, order: CallRequest) -> bool:
    """Whether that is a recent quote for just this order."""
    try:
        call = access.call(actor, quote_id)
    except Refusal:
        return False
    quoted = (call.target_address, call.route.quoted_capability, call.arguments or None, call.test)
    is_recent = call.status == Status.COMPLETED and timezone.now() - call.created_at < _HOLDS_FOR
    is_same = quoted == (order.target, order.capability, order.arguments or None, bool(order.test))
    return access.made(actor, call) and is_recent and is_same


@require_safe
@session.member
def show(request: HttpRequest, actor: Principal, call_id: str) -> HttpResponse:
    call = access.call(actor, call_id)
    if not call.route.quoted_capability:
        raise not_found("quote")
    panel = _panel(call)
    panel.is_again = "again" in request.GET
    return render(request, "playground/quote.html", {"quote": panel, "is_test": call.test, "has_come": True})
