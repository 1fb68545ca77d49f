"""A call's price, from its quote to its charge."""

from decimal import Decimal
from typing import Any

from accounts import notices
from delegation.engine.chain import Chain
from delegation.models import Call, Status
from delegation.money import charges
from drivethru.models import Capability
from drivethru.protocol import money
from drivethru.protocol.money import Price
from drivethru.protocol.parts import Part, data_of


def terms(call: Call, capability: Capability) -> dict[str, str]:
    """The price that applies. Inside an organization, only a person who tries the capability is shown one."""
    return capability.price if not call.verified or call.caller_agent_id is None else {}


def quoted(call: Call) -> Price | None:
    return Price.of(call.price["quoted"], call.price["currency"]) if call.price else None


def is_dearer(new: Price, old: Price | None) -> bool:
    return old is None or new.currency != old.currency or Decimal(new.amount) > Decimal(old.amount)


def set_quote(chain: Chain, call: Call, price: Price | None) -> None:
    if price is None and call.price:
        charges.release(call)
    stated = price and {"currency": price.currency, "quoted": price.amount, "charged": None}
    chain.set(call, price=stated, is_order=call.is_order or bool(price))


def amount_in(parts: list[Part], path: str) -> Decimal:
    """The amount at that path of a result's data. Raises `ValueError`, which says why there is none."""
    data: Any = data_of(parts)
    for step in path.split(".") if not (isinstance(data, dict) and path in data) else [path]:
        is_index = isinstance(data, list) and step.isdecimal() and int(step) < len(data)
        data = data[int(step)] if is_index else data.get(step) if isinstance(data, dict) else None
    if data is None:
        raise ValueError(f"Its data has no amount at '{path}'")
    return money.amount(data)


def close(chain: Chain, call: Call) -> None:
    """A priced call has just ended. Its reservation is charged, released, or kept while nobody knows."""
    if call.status == Status.COMPLETED:
        try:
            amount = amount_in(call.result, call.route["amount"])
        except (KeyError, ValueError):
            amount = Decimal(call.price["quoted"])
        charge(chain, call, amount)
    elif call.error_code != "outcome_unknown":
        charges.release(call)


def charge(chain: Chain, call: Call, amount: Decimal) -> None:
    """Charges it, or corrects what it was charged. The buyer's contacts hear of any rise above the quote."""
    currency, quote = call.price["currency"], Decimal(call.price["quoted"])
    before = Decimal(call.price["charged"] or quote)
    chain.set(call, price=call.price | {"charged": money.written(amount, currency)})
    charges.charge(call)
    if amount > max(quote, before):
        tell_of_rise(
            call, f"was quoted at {money.in_words(quote, currency)}, and is charged {money.in_words(amount, currency)}"
        )


def tell_of_rise(call: Call, how: str) -> None:
    if not (call.verified or call.test):
        text = f"{in_words(call)} {how}."
        notices.raise_notice(call.caller_agent or call.caller_org, "price_rose", call.pk, text, call.get_absolute_url())


def in_words(call: Call) -> str:
    name = " ".join(filter(None, ["test" * call.test, "order", call.reference]))
    return f"The {name} at {call.target_address} ({call.capability})"
