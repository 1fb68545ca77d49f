"""A call's price, from its quote to its charge."""

from datetime import timedelta
from typing import Any

from django.utils import timezone

from delegation import policy
from delegation.engine import amounts, claims, earlier_prices, order_updates
from delegation.engine.amounts import Agreement
from delegation.engine.chain import Chain
from delegation.models import Basis, Call, Side, Status
from drivethru.models import Capability
from drivethru.protocol import money
from drivethru.protocol.money import Price
from drivethru.protocol.parts import data_of

_TIME_TO_STATE_AMOUNT = timedelta(days=30)


def terms(call: Call, capability: Capability) -> dict[str, Any]:
    """The price that applies. Inside an organization, only a person who tries the capability is shown one."""
    return capability.price if not call.verified or call.caller_agent_id is None else {}


def why_too_high(call: Call, price: Price | None) -> str:
    """Why the call's `max_price` rules this price out, or empty. The seller may read it, so it omits the limit."""
    if not (call.order and call.order.max_price):
        is_unexpected = call.order_changed_at and price and money.is_dearer(price, None)
        return f"the buyer's site had not heard of its price, {price}" if is_unexpected else ""
    most, opening = Price(**call.order.max_price), "it came with a max_price and"
    if price is None:
        return f"{opening} it has no price"
    if price.currency != most.currency:
        return f"{opening} its price, {price}, is in another currency"
    return f"{opening} its price, {price}, is higher" if money.is_dearer(price, most) else ""


def hold_shown_quote(chain: Chain, call: Call, granted: policy.Grant) -> None:
    """Keeps the quote that the caller of a new order has just seen, however long the order's own quote then takes."""
    is_agreed = call.verified or granted.has_accepted_fixed_price(call.capability)
    if not is_agreed and (shown := earlier_prices.shown_quote(call)):
        chain.set_order(call, shown_quote=shown.model_dump())


def take_quote(chain: Chain, call: Call, granted: policy.Grant, price: Price | None) -> None:
    """Makes this the order's price, unless it is a rise that somebody on the buyer's side has yet to agree to."""
    if price == call.price:
        return
    if price and call.price is None:
        chain.set_order(call, digest=earlier_prices.order_digest(call))
        expected, basis = _expected_price(call, granted, price)
        amounts.change_amount(chain, call, expected, Agreement(basis, call.caller))
    if price is None or not amounts.is_rise(call, price):
        amounts.change_amount(chain, call, price, Agreement(Basis.SELLER, call.target_address))
    elif tolerance := amounts.tolerance_for(call, price):
        amounts.change_amount(chain, call, price, tolerance)
    else:
        amounts.note_offer(call, price)


def _expected_price(call: Call, granted: policy.Grant, quote: Price) -> tuple[Price, Basis]:
    """The price to which the caller agreed by ordering: the first quote, or a lower one that it had
    reason to expect.
    """
    has_limit = bool(call.order and call.order.max_price)
    is_agreed = call.verified or has_limit or granted.has_accepted_fixed_price(call.capability)
    earlier = None if is_agreed else earlier_prices.find(call, quote)
    return earlier if earlier and money.is_dearer(quote, earlier[0]) else (quote, Basis.FIRST_QUOTE)


def close(chain: Chain, call: Call) -> None:
    """When a priced call ends, charges its reservation, releases it, or keeps it while the amount is not known."""
    if call.status == Status.COMPLETED:
        _charge_result(chain, call)
    elif call.error_code != "outcome_unknown":
        chain.set_order(call, is_reserved=False)


def _charge_result(chain: Chain, call: Call) -> None:
    order, path = chain.order(call), call.route.amount_path
    try:
        stated = money.price_at(data_of(call.result), path, order.currency) if path else order.price
    except ValueError:
        stated = None if order.is_quote_in_doubt else order.price
    if stated is None:
        _ask_for_amount(chain, call)
    elif stated == order.price:
        charge_as_agreed(chain, call)
    else:
        text = f"The result states {stated}, which is more than the {order.price} that was agreed."
        update = order_updates.new(call, Side.SERVING, "", text, charged=stated.amount)
        update.is_claim = claims.take_from_seller(chain, call, update)
        if update.is_claim:
            order_updates.add(chain, call, update)


def charge_as_agreed(chain: Chain, call: Call, basis: Basis = Basis.AS_AGREED) -> None:
    amounts.change_amount(chain, call, call.price, Agreement(basis), charge=True)
    order_updates.clear_notices(call, Side.SERVING, "amount_needed")


def _ask_for_amount(chain: Chain, call: Call) -> None:
    chain.set_order(call, charge_quote_at=timezone.now() + _TIME_TO_STATE_AMOUNT)
    words = (
        f"went ahead after a question, and its result has no amount, so its quote of {call.price} may be out of date. "
        f"Say what it costs. After {_TIME_TO_STATE_AMOUNT.days} days the quote is charged"
    )
    order_updates.tell_people(call, Side.SERVING, "amount_needed", words)
