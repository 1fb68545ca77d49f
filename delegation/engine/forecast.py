"""What the gates would do with a call that nobody has made yet, for the pages that say what will happen."""

from collections.abc import Iterable
from dataclasses import dataclass

from accounts.models import Agent, Organization
from accounts.principals import Principal
from delegation import policy
from delegation.engine import approvals, buyer_objections
from delegation.models import Budget, Call, Route, StandingApproval
from delegation.money import budgets, tiers
from drivethru.models import Capability
from drivethru.protocol.money import SMALLEST_AMOUNT, Price


@dataclass(frozen=True)
class Forecast:
    asks_buyer: bool
    """The calling side must approve it, even if its budgets have room. A standing approval may do that."""
    asks_buyer_after_outside_words: bool
    """The same, once a hosted model has read what another organization wrote."""
    asks_seller: bool
    is_budgeted: bool
    takes_tier_if_dear: bool
    """Its price is quoted, and an approval tier applies over some amount."""


@dataclass(frozen=True)
class OrderForecast:
    reasons: list[str]
    """Why the buyer's own people must approve it. There are none if it would pass the calling side's gate."""
    rule: StandingApproval | None
    """The standing approval that would open that gate."""
    asks_seller: bool
    signers: tiers.Signers | None = None
    """Who could sign, if it takes an approval tier."""
    is_refused: bool = False
    """Too few people could sign, so it would fail at once."""


def of_order(
    order: Call, granted: policy.Grant, capability: Capability, price: Price | None, requesters: set[int]
) -> OrderForecast:
    """What the gates would do with this unsaved call at this price, as the rules and the budgets stand now.

    `requesters` are the ids of the users who would have asked for it. Call it inside a transaction.
    """
    gates = policy.gates(order, granted, capability, price)
    objections = buyer_objections.find(order, price, buyer_objections.rewording_of(granted, capability))
    reasons = [*([objections.tier.reason] if objections.tier else []), *objections.reasons]
    if "caller" in gates:
        reasons.append(gates["caller"] or approvals.why_asked_first(capability) or approvals.ASKED_FIRST)
    ruling = buyer_objections.standing_approval(order, price, objections, is_dry_run=True) if reasons else None
    if ruling is None or ruling.rule:
        return OrderForecast([], ruling.rule if ruling else None, "callee" in gates)
    signers = tiers.signers(objections.tier.tier, requesters) if objections.tier else None
    too_few = tiers.why_too_few(objections.tier.tier, signers) if objections.tier and signers else ""
    reasons = list(filter(None, [too_few, *reasons, ruling.reason]))
    return OrderForecast(reasons, None, "callee" in gates, signers, bool(too_few))


def unsaved_order(caller: Principal, granted: policy.Grant, capability: Capability) -> Call:
    """The call that the caller would make now, on its own organization's behalf and with no arguments."""
    is_colleague = granted.target.organization_id == caller.organization.pk
    return Call(
        caller_org_id=caller.organization.pk,
        caller_agent=caller.agent,
        caller=caller.address,
        outsider="" if is_colleague else caller.agent.address if caller.agent else caller.organization.slug,
        target=granted.target,
        target_address=granted.target.address,
        capability=capability.name,
        effect=capability.effect,
        verified=is_colleague,
        route=Route(is_at_another_site=capability.is_at_another_site),
    )


def new_agent(organization: Organization) -> Agent:
    """Stands for an agent that is yet to be added. No row names it, so only what holds for every agent applies."""
    return Agent(pk=-1, organization=organization, address=f"{organization.slug}/")


def of(caller: Agent, granted: policy.Grant, names: Iterable[str]) -> dict[str, Forecast]:
    """The forecast for the caller's own call to each of these capabilities, at the lowest price that it could have."""
    own_budgets = list(Budget.objects.filter(organization=caller.organization_id))
    own_tiers, forecasts = list(tiers.of(caller.organization_id)), {}
    for name in names:
        capability = granted.capabilities[name]
        terms, call = capability.price, unsaved_order(Principal.of_agent(caller), granted, capability)
        price = Price.of(terms.get("fixed", f"{SMALLEST_AMOUNT:f}"), terms["currency"]) if terms else None
        gates = policy.gates(call, granted, capability, price)
        has_objection = budgets.why_none_can_count(call, price, own_budgets) or tiers.requirement(
            call, price, own_tiers
        )
        asks_buyer = "caller" in gates or bool(has_objection)
        call.outside_source = granted.target.address
        is_steerable = capability.effect == "irreversible" and "caller" in policy.gates(
            call, granted, capability, price
        )
        covering = (each for each in own_budgets if each.covers(caller.pk, call.target_address))
        is_budgeted = any(each.currency == terms.get("currency") for each in covering)
        takes_tier = bool(own_tiers and "quote" in terms and call.leaves_organization)
        forecasts[name] = Forecast(asks_buyer, asks_buyer or is_steerable, "callee" in gates, is_budgeted, takes_tier)
    return forecasts
