"""A call that only asks what an order would cost. It takes the order's step for a quote, and then ends unsent."""

from copy import copy
from dataclasses import replace
from typing import Any

from delegation import policy
from delegation.engine import (
    approvals,
    duplicate_orders,
    earlier_prices,
    forecast,
    pricing,
    routes,
    signatures,
    transitions,
)
from delegation.engine.chain import Chain
from delegation.models import Call
from drivethru.models import Capability
from drivethru.protocol import schemas
from drivethru.protocol.money import Price

_FOR_AN_OUTSIDER = "A person of your organization must approve it."


def begin(chain: Chain, call: Call, granted: policy.Grant, capability: Capability) -> None:
    """Takes a new call that still names the order's capability, and renames it so that it never reads as that order."""
    terms = pricing.terms(call, capability)
    chain.set(call, route=replace(call.route, quoted_capability=capability.name))
    route = replace(routes.of(call, granted, capability), quoted_capability=capability.name, quotes_for=[])
    chain.set(call, route=route, capability=f"quote for {capability.name}", effect="read", repeatable=True)
    chain.set(call, request_digest=duplicate_orders.request_digest(call))
    if "quote" in terms:
        approvals.ask_for_quote(chain, call, granted, terms["quote"])
    else:
        _complete(chain, call, granted, capability, Price.of(terms["fixed"], terms["currency"]) if terms else None)


def finish(chain: Chain, call: Call, price: Price, data: Any) -> None:
    """Ends the call with the quote that has come back, if its caller may still place that order."""
    if (checked := approvals.recheck(chain, call)) is None:
        return
    granted, capability = checked
    assert call.route.quote is not None
    # A capability that was not published to this customer gives it a price, and nothing else.
    may_read = granted.offer is None or call.route.quote.capability in granted.offer.offered
    _complete(chain, call, granted, capability, price, data if may_read else None)


def _complete(
    chain: Chain, call: Call, granted: policy.Grant, capability: Capability, price: Price | None, data: Any = None
) -> None:
    order = copy(call)
    order.capability, order.effect = capability.name, capability.effect
    if (parent := chain.parent(call)) and parent.hosted and call.leaves_organization and call.route.quote:
        order.outside_source = call.outside_source or call.target_address  # The model is about to read this quote.
    if price:
        earlier_prices.keep_quote(order, _arguments_that_matter(granted, capability), price)
    reasons = forecast.of_order(order, granted, capability, price, signatures.requester_ids(chain, call)).reasons
    needs_approval = _FOR_AN_OUTSIDER if reasons and call.acting_for else " ".join(reasons) or None
    quote = {"price": price and price.model_dump(), "data": data, "needs_approval": needs_approval}
    transitions.complete(chain, call, [{"data": quote}])


def _arguments_that_matter(granted: policy.Grant, capability: Capability) -> list[str] | None:
    """The names of the order's arguments on which its price depends. None stands for all of them."""
    quoting = granted.everything.get(capability.price.get("quote", ""))
    if quoting is None:
        return []
    is_unknown = capability.inherits_price or quoting.input_schema is None
    return None if is_unknown else sorted(schemas.properties(quoting.input_schema))
