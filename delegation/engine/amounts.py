"""The one place where an order's amount changes. Only the buyer's side can agree to a rise."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from delegation.engine.chain import Chain
from delegation.models import AmountChange, Basis, Call
from delegation.money import budgets, tiers
from drivethru.models import Binding
from drivethru.protocol.money import Price, is_dearer

_BEFORE_ANY_PRICE = (Basis.FIRST_QUOTE, Basis.EARLIER_QUOTE, Basis.LAST_PAID)
_FOR_A_RISE = (Basis.PERSON, Basis.RULE, Basis.TOLERANCE, Basis.BUYERS_SITE)


@dataclass(frozen=True)
class Agreement:
    """Why an amount may be set, and the address of whoever agreed to it or set it."""

    basis: Basis
    by: str = ""

    @classmethod
    def of_answer(cls, answered_by: dict[str, Any]) -> "Agreement":
        """The agreement of the person or the standing rule that answered a question."""
        return cls({"person": Basis.PERSON, "standing_answer": Basis.RULE}[answered_by["kind"]], answered_by["name"])


def is_rise(call: Call, price: Price) -> bool:
    """Whether this price is above what the order stands at. Inside one organization, nothing counts as a rise."""
    return not call.verified and is_dearer(price, call.price)


def change_amount(chain: Chain, call: Call, price: Price | None, agreement: Agreement, *, charge: bool = False) -> None:
    """Sets what the order is agreed at or, with `charge`, what it is charged. It also writes the order's history.

    A rise that the buyer's side has not agreed to is a fault in the calling code, and undoes the whole transaction.
    """
    before, rises = call.price, price is not None and is_rise(call, price)
    allowed = _FOR_A_RISE if before or call.sent else _FOR_A_RISE + _BEFORE_ANY_PRICE
    if rises and not (agreement.basis in allowed and _is_of_buyer(call, agreement.by)):
        raise AssertionError(f"Nobody on the calling side of {call.pk} agreed to {price}.")
    if price and before and not Decimal(price.amount):
        price = Price.of("0", before.currency)
    order = chain.order(call)
    if price == before and (order.charged or not charge):
        return
    values: dict[str, Any] = {"currency": price.currency if price else ""}
    if price is None or rises or not charge:
        values["quoted"] = price and price.amount
    if price and charge:
        values |= {"charged": price.amount, "is_reserved": False, "charge_quote_at": None}
    if before is None and not call.sent:
        values["tolerance_base"] = price and price.amount
    elif price is None or before is None or is_dearer(before, price):
        values["tolerance_base"] = None
    chain.set_order(call, **values)
    _add_to_history(call, AmountChange.Stage.CHARGED if charge else AmountChange.Stage.AGREED, price, agreement)


def note_offer(call: Call, price: Price) -> None:
    """Adds a quote to the order's history that the buyer's side has not agreed to. The amount stays as it is."""
    _add_to_history(call, AmountChange.Stage.OFFERED, price, Agreement(Basis.SELLER, call.target_address))


def _add_to_history(call: Call, stage: str, price: Price | None, agreement: Agreement) -> None:
    amount = price.model_dump() if price else {}
    AmountChange.objects.create(call_id=call.pk, stage=stage, basis=agreement.basis, by=agreement.by, **amount)


def _is_of_buyer(call: Call, address: str) -> bool:
    return address.partition("/")[0] == call.caller.partition("/")[0]


def tolerance_for(call: Call, price: Price) -> Agreement | None:
    """The agreement that the caller's binding gave in advance, if this rise fits its tolerance, budgets and tier."""
    order = call.order
    if not (order and order.tolerance_base and call.caller_agent_id and price.currency == order.currency):
        return None
    binding = Binding.objects.filter(agent=call.caller_agent_id, target=call.target_id)
    percent = Decimal(str(binding.values_list("tolerance_percent", flat=True).first() or 0))
    fits = Decimal(price.amount) * 100 <= Decimal(order.tolerance_base) * (100 + percent)
    if not fits or budgets.objection(call, price):
        return None
    ours = list(tiers.of(call.caller_org_id))
    stays_in_its_tier = tiers.applying(ours, price) == tiers.applying(ours, order.price)
    return Agreement(Basis.TOLERANCE, call.caller) if stays_in_its_tier else None
