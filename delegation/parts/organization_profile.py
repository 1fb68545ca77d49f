"""An organization's name, and whether its members must sign in with a second factor."""

from collections.abc import Iterator
from typing import Any

from accounts.actions import organizations
from accounts.models import Domain, Organization, RecordedPermission
from accounts.parts.base import Item, Part, filled
from accounts.parts.permissions import Permission
from accounts.parts.plans import Plan
from accounts.parts.stored import Stored
from accounts.principals import Principal
from delegation.parts.field_types import Name
from drivethru.actions import listings


class OrganizationProfile(Part[Organization]):
    key, belongs_to = "profile", Organization
    address_keys, capability_references, customer_data = (), (), None

    def manifest_fields(self) -> dict[str, Any]:
        return {"name": Name, "require_two_factor": bool}

    def save(self, plan: Plan[Organization]) -> None:
        listings.rename_publisher(plan.actor, name=plan.spec.name)
        organizations.require_two_factor(plan.actor, plan.spec.require_two_factor)

    def export(self, stored: Stored, reader: Principal, owner: Organization) -> dict[str, Any]:
        return filled(name=owner.name, require_two_factor=owner.require_two_factor or None)

    def items(self, stored: Stored, owner: Organization) -> list[Item]:
        return []

    def listed(self, plan: Plan[Organization]) -> set[str]:
        return set()

    def delete(self, owner: Organization) -> None:
        Domain.objects.filter(pk=owner.pk).delete()
        RecordedPermission.objects.filter(organization=owner).delete()
        owner.domain = ""
        owner.save(update_fields=["domain"])

    def permissions(self, stored: Stored, owner: Organization) -> Iterator[Permission]:
        if not owner.require_two_factor:
            text = f"The members of {owner} can sign in without a second factor."
            yield Permission(("no second factor",), text, is_evident=True)
