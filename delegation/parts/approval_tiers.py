"""The tiers that say who signs for an organization's orders."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Annotated, Any, Self

from pydantic import Field, ValidationError, model_validator

from accounts.models import Organization
from accounts.parts.lists import ListPart
from accounts.parts.permissions import Permission
from accounts.parts.plans import Plan
from accounts.parts.problems import Problem
from accounts.parts.raw_entries import RawEntry
from accounts.parts.stored import OwnedRows, Stored
from accounts.principals import Principal
from delegation.actions import approval_tiers
from delegation.models import ApprovalTier
from delegation.money import tiers
from delegation.parts.field_types import Email
from drivethru.protocol import money
from marketplace.lib.validation.specs import Amount, Currency, Spec


class ApprovalTierSpec(Spec):
    over: Annotated[Amount, Field(min_length=1)]
    currency: Currency
    approvers: list[Email] | None = None
    needs: Annotated[int, Field(ge=1, le=100)] | None = None

    @model_validator(mode="after")
    def _write_amount_as_stored(self) -> Self:
        self.over = money.written(self.over, self.currency)
        return self


def tier_entry(row: ApprovalTier) -> dict[str, Any]:
    return {"over": row.over, "currency": row.currency, "approvers": row.emails, "needs": row.needs}


class ApprovalTiers(ListPart[Organization, ApprovalTier, ApprovalTierSpec]):
    key, noun, belongs_to = "approval_tiers", "approval tier", Organization
    entry_spec, identity_keys, limit = ApprovalTierSpec, ("over", "currency"), approval_tiers.MAX_TIERS
    owned_rows = OwnedRows(ApprovalTier.objects.prefetch_related("approvers__user"), "organization_id")
    address_keys, capability_references, customer_data = (), (), None
    preview_preposition = "over"

    def row_name(self, row: ApprovalTier) -> str:
        return str(row)

    def entry_name(self, entry: ApprovalTierSpec) -> str:
        return str(ApprovalTier(over=entry.over, currency=entry.currency))

    def check(self, entry: RawEntry) -> Iterator[Problem]:
        seen = set()
        for each in entry.entries(self.key):
            with suppress(ValidationError):  # That is reported already.
                tier = ApprovalTierSpec.model_validate(each.data)
                if (name := self.entry_name(tier)) in seen:
                    yield each.problem(f"Two tiers are for orders {name}. Keep one of them.", "over")
                seen.add(name)
                if tier.approvers and tier.needs:
                    listed = len(set(tier.approvers))
                    yield from each.refusals(partial(approval_tiers.check_needs, name, tier.needs, listed), "needs")
                for email in (one for one in tier.approvers or () if entry.members and one not in entry.members):
                    yield each.problem(f"{email} is not among this organization's members.", "approvers")

    def save_entry(self, plan: Plan[Organization], entry: ApprovalTierSpec) -> None:
        open_invitations = plan.owner.invitations.filter(used_at=None, email__in=entry.approvers or ())
        members = plan.owner.memberships.values("user__email")
        invited = sorted(open_invitations.exclude(email__in=members).values_list("email", flat=True))
        tier = approval_tiers.save_tier(plan.actor, **entry.given(), invited=invited)
        if invited:
            text = f"{', '.join(invited)} can sign for orders {tier} once they have accepted the invitation."
            plan.warn(f"{text} Apply it again then.")

    def export_entry(self, stored: Stored, reader: Principal, row: ApprovalTier) -> dict[str, Any]:
        return tier_entry(row)

    def remove(self, actor: Principal, owner: Organization, row: ApprovalTier) -> None:
        approval_tiers.remove_tier(actor, row)

    def permissions(self, stored: Stored, owner: Organization) -> Iterator[Permission]:
        """Even a new tier can loosen, by taking orders from a stricter one, so all of them are compared as a whole."""
        rows = self.rows(stored, owner)
        yield Permission(("approval tiers",), state=rows, loosened_since=partial(tiers.loosenings, after=rows))

    def warnings(self, owner: Organization) -> Iterator[str]:
        for row in self.rows(Stored.of(owner), owner):
            if len(row.emails) < row.needs:
                yield f"The tier {row} of {owner} has too few approvers, so the owners stand in."
