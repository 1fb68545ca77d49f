"""What the gates would do with a call that nobody has made yet, for the pages that say what will happen."""

from collections.abc import Iterable
from dataclasses import dataclass

from accounts.models import Agent, Organization
from delegation import policy
from delegation.engine import approvals, buyer_objections
from delegation.models import Budget, Call, Route, StandingApproval
from delegation.money import budgets
from drivethru.models import Capability
from drivethru.protocol.money import Price


@dataclass(frozen=True)
class Forecast:
    asks_buyer: bool
    """The calling side must approve it, even if its budgets have room. A standing approval may do that."""
    asks_buyer_after_outside_words: bool
    """The same, once a hosted model has read what another organization wrote."""
    asks_seller: bool
    is_budgeted: bool


@dataclass(frozen=True)
class OrderForecast:
    reasons: list[str]
    """Why the buyer's own people must approve it. There are none if it would pass the calling side's gate."""
    rule: StandingApproval | None
    """The standing approval that would open that gate."""
    asks_seller: bool


def of_order(order: Call, granted: policy.Grant, capability: Capability, price: Price | None) -> OrderForecast:
    """What the gates would do with this unsaved call at this price, as the rules and the budgets stand now."""
    gates = policy.gates(order, granted, capability, price)
    objections = buyer_objections.find(order, price, buyer_objections.rewording_of(granted, capability))
    reasons = list(objections.reasons)
    if "caller" in gates:
        reasons.insert(0, gates["caller"] or approvals.why_asked_first(capability) or approvals.ASKED_FIRST)
    if not reasons:
        return OrderForecast([], None, "callee" in gates)
    ruling = buyer_objections.standing_approval(order, price, objections, is_dry_run=True)
    reasons = [] if ruling.rule else [*reasons, *filter(None, [ruling.reason])]
    return OrderForecast(reasons, ruling.rule, "callee" in gates)


def new_agent(organization: Organization) -> Agent:
    """Stands for an agent that is yet to be added. No row names it, so only what holds for every agent applies."""
    return Agent(pk=-1, organization=organization, address=f"{organization.slug}/")


def of(caller: Agent, granted: policy.Grant, names: Iterable[str]) -> dict[str, Forecast]:
    """The forecast for the caller's own call to each of these capabilities, at the lowest price that it could have."""
    is_colleague = granted.target.organization_id == caller.organization_id
    own_budgets = list(Budget.objects.filter(organization=caller.organization_id))
    forecasts = {}
    for name in names:
        capability = granted.capabilities[name]
        price = Price.of("0", capability.price["currency"]) if capability.price else None
        call = Call(
            caller_org_id=caller.organization_id,
            caller_agent=caller,
            caller=caller.address,
            outsider="" if is_colleague else caller.address,
            target=granted.target,
            target_address=granted.target.address,
            capability=name,
            effect=capability.effect,
            verified=is_colleague,
            route=Route(is_at_another_site=capability.is_at_another_site),
        )
        gates = policy.gates(call, granted, capability, price)
        asks_buyer = "caller" in gates or bool(budgets.why_none_can_count(call, price, own_budgets))
        call.outside_source = granted.target.address
        is_steerable = capability.effect == "irreversible" and "caller" in policy.gates(
            call, granted, capability, price
        )
        is_budgeted = any(price and each.covers(caller.pk) and each.currency == price.currency for each in own_budgets)
        forecasts[name] = Forecast(asks_buyer, asks_buyer or is_steerable, "callee" in gates, is_budgeted)
    return forecasts
