"""What a publisher charges for a capability."""

import re
from decimal import Decimal

from django.db import transaction

from accounts import audit, notices
from accounts.models import Agent
from accounts.principals import Principal
from drivethru.actions import listings
from drivethru.models import Binding, Capability
from drivethru.protocol import money
from marketplace.lib.errors import invalid


def check(price: dict[str, str]) -> None:
    """Refuses a price that lacks something. An empty one is no price."""
    if price and ("fixed" in price) == ("quote" in price):
        raise invalid("Give either a fixed amount, or the capability to quote it.", "fixed")
    if price and "currency" not in price:
        raise invalid("Give its currency, such as EUR.", "currency")
    path = price.get("amount", "")
    if "quote" in price and (not all(path.split(".")) or (path != "0" and re.fullmatch(r"[\d.,\s]+", path))):
        raise invalid(
            "Give the amount's place in the result's data, as a dotted path such as total or order.total.", "amount"
        )


@transaction.atomic
def set_price(actor: Principal, agent: Agent, name: str, price: dict[str, str]) -> None:
    """It takes the manifest's keys. Each buyer who has the capability on is told of a change."""
    actor.must_manage(agent.organization_id)
    capability = Capability.objects.get(agent=agent, name=listings.own_names(agent, [name], "")[0])
    check(price := {key: value for key, value in price.items() if value})
    if "fixed" in price:
        price["fixed"] = money.written(Decimal(price["fixed"]), price["currency"])
    if price == capability.price:
        return
    if "quote" in price:
        _check_quote(capability, price["quote"])
    before = capability.price_in_words
    capability.overrides = {
        key: value for key, value in (capability.overrides | {"price": price}).items() if value != {}
    }
    capability.save(update_fields=["overrides"])
    audit.record(actor, "capability.priced", f"{agent} {capability}", price=price)
    notices.clear(agent, "quote_failed", capability.name)
    outside = Binding.objects.filter(target=agent).exclude(agent__organization=agent.organization_id)
    for binding in (
        outside.select_related("agent") if capability.published and before != capability.price_in_words else ()
    ):
        if capability.name in binding.toggles:
            change = f"Before: {before or 'no price'}. Now: {capability.price_in_words or 'no price'}."
            text = f"{agent} changed the price of {capability}. {change}"
            notices.raise_notice(
                binding.agent, "price_changed", f"{agent} {capability}", text, agent.get_absolute_url()
            )


def _check_quote(capability: Capability, name: str) -> None:
    """A quote is sent before any approval, so it must be unable to change anything."""
    quoting = Capability.objects.get(
        agent=capability.agent, name=listings.own_names(capability.agent, [name], "quote")[0]
    )
    if quoting.is_chat or quoting == capability:
        raise invalid("A quote comes from another capability, which takes the order's arguments.", "quote")
    if quoting.source_effect and quoting.effect != "read":
        advice = " If its agent keeps to the named skill, say so with enforces_grants." * (quoting.own_effect == "read")
        raise invalid(f"A quote is asked for before any approval, so {name} must only read.{advice}", "quote")
