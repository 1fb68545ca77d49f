"""What a publisher charges for a capability."""

import re
from decimal import Decimal
from typing import Any

from django.db import transaction

from accounts import audit, notices
from accounts.models import Agent
from accounts.principals import Principal
from drivethru import quotes
from drivethru.actions import listings, offer_changes
from drivethru.models import Capability
from drivethru.protocol import money, schemas
from marketplace.lib.errors import invalid
from marketplace.lib.validation.parsing import suggestion


def check(price: dict[str, Any]) -> None:
    """Refuses a price that lacks something. An empty one is no price."""
    if price and ("fixed" in price) == ("quote" in price):
        raise invalid("Give either a fixed amount, or the capability to quote it.", "fixed")
    if price and "currency" not in price:
        raise invalid("Give its currency, such as EUR.", "currency")
    if "ignores" in price and "quote" not in price:
        raise invalid("Only a quoted price can ignore arguments.", "ignores")
    path = price.get("amount", "")
    if "quote" in price and (not all(path.split(".")) or (path != "0" and re.fullmatch(r"[\d.,\s]+", path))):
        raise invalid(
            "Give the amount's place in the result's data, as a dotted path such as total or order.total.", "amount"
        )


@transaction.atomic
def set_price(actor: Principal, agent: Agent, name: str, price: dict[str, Any]) -> None:
    """Sets a capability's price from the manifest's keys. Each bound buyer may have to accept the change."""
    actor.must_manage(agent.organization_id)
    capability = Capability.objects.get(agent=agent, name=listings.own_names(agent, [name], "")[0])
    if capability.upstream.source.shares_orders:
        raise invalid(f"The price of {capability} is set on its supplier's own site, so it cannot be changed here.")
    check(price := {key: value for key, value in price.items() if value})
    if "fixed" in price:
        price["fixed"] = money.written(Decimal(price["fixed"]), price["currency"])
    if price == capability.price and (price or not capability.template or "price" in capability.overrides):
        return
    capability.overrides = capability.overrides | {"price": price}
    if not (price or capability.template):  # A narrow capability keeps an empty price, or it would inherit one.
        del capability.overrides["price"]
    if "quote" in price:
        _check_quote(capability, price["quote"])
    capability.save(update_fields=["overrides"])
    audit.record(actor, "capability.priced", f"{agent} {capability}", price=price)
    notices.clear(agent, "quote_failed", capability.name)
    offer_changes.announce(agent)


def _check_quote(capability: Capability, name: str) -> None:
    """Refuses a quoting capability that could change something, since it runs before any approval, or that misses a
    quantity.
    """
    quoting = Capability.objects.get(
        agent=capability.agent, name=listings.own_names(capability.agent, [name], "quote")[0]
    )
    if quoting.is_chat or quoting == capability:
        raise invalid("A quote comes from another capability, which takes the order's arguments.", "quote")
    if not quoting.source_effect:
        return  # Its process has yet to say what it does and takes.
    if quoting.effect != "read":
        advice = (
            " If its agent keeps to the named skill, say so with enforces_grants."
            if quoting.own_effect == "read"
            else ""
        )
        raise invalid(f"A quote is asked for before any approval, so {name} must only read.{advice}", "quote")
    known = list(schemas.properties(capability.input_schema))
    for stray in (each for each in capability.price.get("ignores", ()) if known and each not in known):
        raise invalid(f"{capability} has no argument '{stray}'.{suggestion(stray, known)}", "ignores")
    if fault := quotes.fault(capability, quoting):
        advice = "Give the quote that argument too or, if the price does not depend on it, list it under ignores."
        raise invalid(f"{fault}, so it could quote the wrong price for {capability}. {advice}", "ignores")
