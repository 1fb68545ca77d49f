"""Acme's two agents. Purchasing takes any substitute. Every other question is passed up at once."""

import re
from itertools import count

from drivethru.sdk import Agent, Answers, CallContext, CallFailed, Question, Refused, Reply
from marketplace.demo import catalog

_DESK = "northwind/orders"
_EXAMPLES = [
    "Order 20 hard hats",
    "Order 100 safety vests",
    "Order 40 steel-toe boots",
    "Order 60 safety goggles",
    "Give us quotes in euros from now on",
    "Order 2 work gloves",
    "What do we owe Northwind?",
]
_HELP = (
    "I follow plain rules, and I did not understand that. I can check stock, get a quote, place an order, "
    "change our currency or fetch our statement. Try:\n\n" + "\n".join(f"- {each}" for each in _EXAMPLES)
)
_numbers = count(7001)

concierge = Agent("Concierge", "Acme's front desk. It hands buying to Purchasing.", examples=_EXAMPLES)
purchasing = Agent("Purchasing", "Buys what Acme's warehouse needs.", examples=_EXAMPLES)


def _says(message: str, words: str) -> bool:
    return bool(re.search(rf"\b({words})", message.lower()))


@concierge.chat
async def route(call: CallContext, message: str) -> Reply | str:
    """Ask for anything that Acme needs to buy."""
    about_buying = _says(message, "order|buy|need|quot|price|cost|stock|owe|statement|balance")
    if about_buying or catalog.product_in(message) or catalog.currency_in(message):
        return await call.delegate("acme/purchasing", message)
    return _HELP


@purchasing.chat
async def buy(call: CallContext, message: str) -> Reply | str:
    """Say what to buy, and how many."""
    try:
        return await _buy(call, message)
    except (CallFailed, Refused) as error:
        return f"That did not go through. {error.message}"


async def _buy(call: CallContext, message: str) -> Reply | str:
    product, quantity = catalog.product_in(message), catalog.quantity_in(message)
    if currency := catalog.currency_in(message):
        noted = await call.delegate(_DESK, capability="set_currency", arguments={"currency": currency})
        if product is None:
            return noted
    if _says(message, "owe|statement|balance"):
        return await call.delegate("northwind/accounts", capability="ledger_statement")
    if product and _says(message, "quot|price|cost|how much"):
        return await call.delegate(
            _DESK, capability="quote", arguments={"item": product.name, "quantity": quantity or 1}
        )
    if _says(message, "stock|sell|available|how many"):
        return await call.delegate(_DESK, capability="check_stock")
    if product is None:
        return f"Northwind sells {', '.join(each.name for each in catalog.PRODUCTS)}. Name one, and how many."
    if not quantity or _says(message, r"not\b|don't|cancel|never"):
        return f"Nothing was ordered. To order, say for example: Order 20 {product.name}."
    order = {"item": product.name, "quantity": quantity}
    return await call.delegate(_DESK, capability="place_order", arguments=order, reference=f"PO-{next(_numbers)}")


@purchasing.on_question
async def take_substitutes(call: CallContext, question: Question) -> Answers | None:
    return {"choice": {"selected": ["substitute"]}} if question.topic == "substitute" else None
