"""Which approval tier an order takes, who may sign for it, and whether a change to the tiers loosens them."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal

from django.db.models import QuerySet
from django.utils.text import get_text_list

from accounts.models import Membership, Role
from delegation.models import ApprovalTier, Call, Question
from drivethru.protocol.money import SMALLEST_AMOUNT, Price


@dataclass(frozen=True)
class Requirement:
    tier: ApprovalTier
    reason: str
    names: list[str]
    """The objections that its signatures overrule. They include those of the lower tiers, should the price fall."""
    is_for_lack_of_price: bool = False
    """No tier could judge the price, so the highest applies, unless an owner's standing approval covers the order."""


def of(organization_id: int) -> QuerySet[ApprovalTier]:
    return ApprovalTier.objects.filter(organization=organization_id)


def applying(tiers: Sequence[ApprovalTier], price: Price | None) -> ApprovalTier | None:
    """The highest tier that the price passes. With no price, or in a currency that no tier has, the highest of all."""
    if price and not Decimal(price.amount):
        return None
    if price and (same := [each for each in tiers if each.currency == price.currency]):
        passed = (each for each in same if Decimal(price.amount) > each.threshold)
        return max(passed, key=lambda each: each.threshold, default=None)
    highest = {each.currency: each for each in sorted(tiers, key=lambda each: each.threshold)}
    return max(highest.values(), key=lambda each: (each.needs, each.threshold), default=None)


def requirement(call: Call, price: Price | None, tiers: Sequence[ApprovalTier] | None = None) -> Requirement | None:
    """What the buyer's tiers ask of this order at this price. `tiers` spares reading them again."""
    if not call.leaves_organization or (price is None and call.effect != "irreversible"):
        return None
    tiers = list(of(call.caller_org_id)) if tiers is None else tiers
    if (tier := applying(tiers, price)) is None:
        return None
    lower = (each for each in tiers if each.currency == tier.currency and each.threshold <= tier.threshold)
    names = [f"{Question.TIER}{each.pk}:{count}" for each in lower for count in range(each.needs)]
    if price and price.currency == tier.currency:
        return Requirement(tier, f"An order {tier} needs {tier.signatures}.", names)
    what = f"No tier is in {price.currency}" if price else "This cannot be undone and has no price"
    return Requirement(tier, f"{what}, so it needs {tier.signatures}, as an order {tier} does.", names, True)


@dataclass(frozen=True)
class Signers:
    members: list[Membership]
    """Each counts once, whether they sign or their deputy does."""
    owners_stand_in: bool
    left_out: list[Membership]
    """The listed approvers who asked for the order."""


def _acting(members: QuerySet[Membership]) -> list[Membership]:
    active = members.filter(user__is_active=True).exclude(role=Role.AUDITOR)
    return list(active.select_related("user", "deputy__user").order_by("user__email"))


def signers(tier: ApprovalTier, requester_ids: Collection[int]) -> Signers:
    """Those whose signatures count. `requester_ids` are the users who asked for the order, and they never do."""
    listed = _acting(tier.approvers.all())
    left_out = [each for each in listed if each.user_id in requester_ids]
    if len(members := [each for each in listed if each not in left_out]) >= tier.needs:
        return Signers(members, False, left_out)
    owners = _acting(Membership.objects.filter(organization=tier.organization_id, role=Role.OWNER))
    further = [each for each in owners if each not in members and each.user_id not in requester_ids]
    return Signers([*members, *further], bool(further), left_out)


def why_too_few(tier: ApprovalTier, found: Signers) -> str:
    """It is empty if enough people can sign."""
    if len(found.members) >= tier.needs:
        return ""
    able = get_text_list([each.user.email for each in found.members], "and")
    asked = "".join(f" {each.user.email} asked for it, and so cannot sign." for each in found.left_out)
    return (
        f"The tier for orders {tier} needs {tier.signatures}, and {f'only {able}' if able else 'nobody'} can sign."
        f"{asked} An owner can add approvers under Spending rules."
    )


def loosenings(before: Sequence[ApprovalTier], after: Sequence[ApprovalTier]) -> Iterator[str]:
    """A sentence for each way in which some order would be easier to approve. Each tier needs its approvers loaded."""
    said = set()
    for price in _prices_that_differ([*before, *after]):
        old, new = applying(before, price), applying(after, price)
        where = f"in {price.currency}" if price else "in any other currency, or with no price,"
        if old and _is_looser(new, old) and (change := (where, old.in_words, new and new.in_words)) not in said:
            said.add(change)
            now = f"need {new.signed_by}" if new else "need no signature"
            yield f"Some orders {where} {now}. Until now, the tier {old} asked for {old.signed_by}."


def just_over(amount: Decimal, currency: str) -> Price:
    return Price.model_construct(amount=f"{amount + SMALLEST_AMOUNT:f}", currency=currency)


def _prices_that_differ(tiers: Sequence[ApprovalTier]) -> Iterator[Price | None]:
    """A price from each range between two thresholds, and then none."""
    for currency in sorted({each.currency for each in tiers}):
        for start in sorted({Decimal(), *(each.threshold for each in tiers if each.currency == currency)}):
            yield just_over(start, currency)
    yield None


def _is_looser(new: ApprovalTier | None, old: ApprovalTier) -> bool:
    if new is None or new.needs < old.needs or set(new.emails) - set(old.emails):
        return True
    return len(new.emails) < min(new.needs, len(old.emails))  # Then the owners stand in.
