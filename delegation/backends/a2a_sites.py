"""What differs when an A2A agent is an outside supplier's listing on its own Drive-Thru site."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from delegation.backends.base import Done, Failed, Job, Outcome
from drivethru.kinds.offers import QUOTE_FOR, ImportedCapability
from drivethru.protocol import money
from drivethru.protocol.cards import Skill
from drivethru.protocol.errors import CardError
from drivethru.protocol.parts import MAX_PRICE, ORDER, REFERENCE, TEST, data_of
from drivethru.protocol.shared_orders import OrderMark

KEPT_CODES = ("approval_denied", "hook_refused", "price_too_high", "no_sandbox", "depth_exceeded", "invalid_arguments")
"""The other site's error codes that mean the same here. Each says that nothing was ordered."""
_QUOTED = "drivethru/price"


def offers(skill: Skill, imported: ImportedCapability) -> Iterator[ImportedCapability]:
    """The skill with its price and, if that is quoted, the capability that asks for the quote."""
    price = _price(skill)
    words = imported.description.removesuffix(f"Price: {money.price_in_words(price)}.").strip()
    yield replace(imported, description=words, idempotent=True, price=price)  # A site runs a message only once.
    if "quote" in price:
        yield ImportedCapability(price["quote"], "", "read", imported.input_schema)


def _price(skill: Skill) -> dict[str, Any]:
    if not skill.price:
        return {}
    try:
        price = money.Price.of(skill.price.get("fixed", "0"), skill.price.get("currency", ""))
    except ValueError:
        raise CardError(f"The card gives '{skill.id}' a price that cannot be read.") from None
    if "fixed" in skill.price:
        return {"fixed": price.amount, "currency": price.currency}
    return {"quote": QUOTE_FOR + skill.id, "amount": f"{_QUOTED}.amount", "currency": price.currency}


def skill_and_metadata(job: Job) -> tuple[str, dict[str, Any]]:
    """The price that we have agreed to goes as the limit, so that the other site orders nothing at a higher one."""
    is_quote, context = job.tool.startswith(QUOTE_FOR), job.context
    mark = OrderMark(depth=context["depth"], quote=is_quote, may_repeat=job.may_repeat_order)
    metadata = {ORDER: mark.model_dump(), TEST: context["test"]}
    if "reference" in context:
        metadata[REFERENCE] = context["reference"]
    if "price" in context and not is_quote:
        metadata[MAX_PRICE] = {"amount": context["price"]["quoted"], "currency": context["price"]["currency"]}
    return job.tool.removeprefix(QUOTE_FOR), metadata


def as_quote(done: Done) -> Outcome:
    quote = data_of(done.parts)
    if isinstance(quote, dict) and quote.get("price"):
        return Done([{"data": {_QUOTED: quote["price"]}}])
    return Failed("The supplier's site no longer gives it a price.", "price_too_high")
