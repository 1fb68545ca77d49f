"""An organization's members, with their roles and absences."""

from collections.abc import Iterator
from datetime import timedelta
from functools import partial
from typing import Annotated, Any

from django.utils import timezone

from accounts.actions import members
from accounts.models import Invitation, Membership, Organization, Role
from accounts.parts.lists import ListPart
from accounts.parts.permissions import Permission, Safeguard
from accounts.parts.plans import Plan
from accounts.parts.stored import OwnedRows, Stored
from accounts.principals import Principal
from delegation.actions import absence
from delegation.parts.approval_tiers import ApprovalTiers
from delegation.parts.field_types import Email
from marketplace.lib.errors import invalid
from marketplace.lib.validation.specs import Day, Spec, one_of

RoleName = Annotated[str, one_of(Role.values)]
_INVITATIONS = OwnedRows(Invitation.objects.filter(used_at=None), "organization_id")
_RIGHTS: dict[str, frozenset[str]] = {
    Role.AUDITOR: frozenset({"read everything"}),
    Role.MEMBER: frozenset({"act"}),
    Role.ADMIN: frozenset({"read everything", "act", "manage"}),
    Role.OWNER: frozenset({"read everything", "act", "manage", "own"}),
}


class MemberChanges(Spec):
    role: RoleName | None = None
    away_until: Day | None = None
    deputy: Email | None = None


class MemberSpec(MemberChanges):
    email: Email


def member_entry(membership: Membership) -> dict[str, Any]:
    deputy = membership.deputy if membership.is_away else None
    away = {"away_until": str(membership.away_until), "deputy": deputy.user.email} if deputy else {}
    return {"email": membership.user.email, "role": str(membership.role), **away}


def _has_left(organization: Organization, email: str) -> bool:
    return not organization.memberships.filter(user__email=email).exists()


class Members(ListPart[Organization, Membership, MemberSpec]):
    key, noun, belongs_to = "members", "member", Organization
    entry_spec, identity_keys, limit = MemberSpec, ("email",), None
    owned_rows = OwnedRows(Membership.objects.select_related("user", "deputy__user"), "organization_id")
    address_keys, capability_references, customer_data = (), (), None

    def row_name(self, row: Membership) -> str:
        return row.user.email

    def save(self, plan: Plan[Organization]) -> None:
        """New owners come first, so that the last one can step down. Absences come last, since they name members."""
        listed = sorted(enumerate(self.entries(plan)), key=lambda each: each[1].role != Role.OWNER)
        for step in (self.save_entry, self._save_absence):
            for index, entry in listed:
                with plan.problems_at(self.key, index):
                    step(plan, entry)

    def save_entry(self, plan: Plan[Organization], entry: MemberSpec) -> None:
        role = entry.role or Role.MEMBER
        invited = _INVITATIONS.of(plan.owner).filter(email=entry.email, role=role, expires_at__gt=timezone.now())
        if membership := plan.owner.memberships.filter(user__email=entry.email).first():
            members.set_role(plan.actor, membership, role=entry.role or membership.role)
        elif plan.actor.is_command_line:
            members.add_member(plan.actor, email=entry.email, role=role)
        elif not invited.exists():
            members.invite_member(plan.actor, email=entry.email, role=role)

    def _save_absence(self, plan: Plan[Organization], entry: MemberSpec) -> None:
        if not entry.given("away_until", "deputy"):
            return
        if entry.deputy and not entry.away_until:
            raise invalid("A deputy goes with away_until.")
        if entry.away_until and entry.away_until < timezone.now().date() - timedelta(days=1):
            return  # That absence is over.
        people = plan.owner.memberships.select_related("user").filter(user__email__in=[entry.email, entry.deputy])
        joined = {each.user.email: each for each in people}
        waiting = _INVITATIONS.of(plan.owner).filter(email__in={entry.email, entry.deputy} - joined.keys())
        if invitation := waiting.first():
            text = f"The absence of {entry.email} can be set once {invitation.email} has accepted the invitation."
            plan.warn(f"{text} Apply it again then.")
        elif entry.email in joined:
            absence.set_away(plan.actor, joined[entry.email], until=entry.away_until, deputy=entry.deputy)

    def export_entry(self, stored: Stored, reader: Principal, row: Membership) -> dict[str, Any]:
        return member_entry(row)

    def preview(self, stored: Stored, reader: Principal, owner: Organization) -> dict[str, Any]:
        invited = {f"invitation to {each.email}": {"role": each.role} for each in stored.rows(_INVITATIONS, owner)}
        return super().preview(stored, reader, owner) | invited

    def is_pruned(self, plan: Plan[Organization]) -> bool:
        return plan.spec.members is not None

    def remove(self, actor: Principal, owner: Organization, row: Membership) -> None:
        members.remove_member(actor, row, accepts_weaker_tiers=True)

    def delete(self, owner: Organization) -> None:
        owner.memberships.all().delete()
        owner.invitations.all().delete()

    def permissions(self, stored: Stored, owner: Organization) -> Iterator[Permission]:
        roles = {each.email: each.role for each in stored.rows(_INVITATIONS, owner)}
        roles |= {each.user.email: each.role for each in self.rows(stored, owner)}
        for email, role in roles.items():
            text = f"{email} gets the role {role} in {owner}."
            yield Permission(("member", email), text, bounds={"rights": _RIGHTS[role]}, is_evident=True)
        for tier in stored.rows(ApprovalTiers.owned_rows, owner):
            for email in tier.emails:
                text = f"The tier for orders {tier} loses {email}, who is no longer a member."
                has_left = partial(_has_left, owner, email)
                yield Safeguard(("approver", tier.pk, email), text, only_if=has_left)
