"""What a buyer's own rules have against an order, beside the gates that the policy gives it."""

from dataclasses import asdict, dataclass, field

from delegation import policy
from delegation.engine import amounts
from delegation.models import Call, Question
from delegation.money import approval_ledger, budgets, tiers
from delegation.rules import matching
from drivethru.models import Capability
from drivethru.protocol.money import Price
from drivethru.terms import Change

Rewording = tuple[Capability, Change]

_MAY_BE_SECOND = "An identical order was cut off and may have gone through, so this one could be a second."


@dataclass
class Objections:
    reasons: list[str] = field(default_factory=list)
    """Each is a sentence for the buyer's people."""
    names: list[str] = field(default_factory=list)
    """Names each objection that only a person can overrule. An approval covers just those that its question had."""
    wording_changes: list[dict[str, str]] = field(default_factory=list)
    tier: tiers.Requirement | None = None
    """It has a reason and names of its own, which follow the tier for as long as the approval is open."""

    @property
    def all_names(self) -> list[str]:
        return [*self.names, *(self.tier.names if self.tier else ())]


def rewording_of(granted: policy.Grant, capability: Capability) -> Rewording | None:
    change = granted.change(capability.name)
    return (capability, change) if change and change.needs_person else None


def find(call: Call, price: Price | None, rewording: Rewording | None = None) -> Objections:
    found = Objections(tier=tiers.requirement(call, price))
    if rewording:
        capability, change = rewording
        found.names.append(f"{Question.WORDING}{capability.terms_digest}")
        found.wording_changes = [asdict(each) for each in change.differences]
        found.reasons.append(
            f"{call.target_address} has reworded {capability}, and {call.caller} has read the old words."
        )
    if call.unsettled_order_id and not call.sent:
        found.names.append(Question.UNSETTLED)
        found.reasons.append(_MAY_BE_SECOND)
    if of_budgets := budgets.objection(call, price):
        found.names += sorted(of_budgets.limits)
        found.reasons += of_budgets.reason.splitlines()
    return found


def standing_approval(
    call: Call, price: Price | None, objections: Objections, *, is_dry_run: bool = False
) -> matching.Ruling:
    """What the calling agent's standing approvals say. They say nothing where only a person can decide."""
    is_other_currency = bool(price and call.price and price.currency != call.price.currency)
    if objections.names or is_other_currency or (objections.tier and not objections.tier.is_for_lack_of_price):
        return matching.Ruling()
    facts = approval_ledger.with_price(call.arguments or {}, price.model_dump() if price else None)
    is_rise = bool(price and (call.price or not is_dry_run) and amounts.is_rise(call, price))
    asked_by = call.acting_for or call.caller
    return matching.standing_approval(
        call, "caller", asked_by, facts, is_rise=is_rise, needs_owner=bool(objections.tier), is_dry_run=is_dry_run
    )


def why_nobody_could_approve(call: Call, price: Price | None, objections: Objections, requesters: set[int]) -> str:
    """It is empty unless the order takes a tier for which too few people can sign."""
    tier = objections.tier.tier if objections.tier else None
    why = tiers.why_too_few(tier, tiers.signers(tier, requesters)) if tier else ""
    return "" if why and standing_approval(call, price, objections, is_dry_run=True).rule else why
