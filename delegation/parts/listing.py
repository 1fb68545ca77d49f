"""An agent's listing, which makes it a drive-thru: what it publishes, and who can find and use it."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Annotated, Any

from accounts import access
from accounts.models import Agent
from accounts.parts import capability_references
from accounts.parts.base import Item, Part, filled, says_the_same
from accounts.parts.permissions import NAMES, Permission, Safeguard
from accounts.parts.plans import Plan
from accounts.parts.stored import OwnedRows, Stored
from accounts.principals import Principal
from delegation.parts.capability_rows import CAPABILITIES, key_at, key_of
from delegation.parts.field_types import QuotaSpec, Slug, quota_bounds
from drivethru.actions import listings
from drivethru.models import Access, Listing, Mode, Visibility
from marketplace.lib.validation.specs import Spec, one_of

_LISTINGS = OwnedRows(Listing.objects.all())
_OWN_KEYS = ("capabilities", "tags", "visibility", "access", "chat_tools", "quota")
"""The other keys under `drive_thru` are saved by the part for customers."""


class TermsSpec(Spec):
    reference: str | None = None
    capabilities: list[str] | None = None
    arguments: dict[str, Any] | None = None
    quota: QuotaSpec | None = None
    mode: Annotated[str, one_of(Mode.values)] | None = None


class CustomerSpec(TermsSpec):
    organization: Slug


class DriveThruSpec(Spec):
    live: bool | None = None
    capabilities: list[str] | None = None
    tags: list[str] | None = None
    visibility: Annotated[str, one_of(Visibility.values)] | None = None
    access: Annotated[str, one_of(Access.values)] | None = None
    chat_tools: list[str] | None = None
    customers: list[CustomerSpec] | None = None
    pinned: list[str] | None = None
    quota: QuotaSpec | None = None
    blocked: list[Slug] | None = None


def listing_of(stored: Stored, agent: Agent) -> Listing:
    """An agent that never had a listing gets a blank one, which is not saved."""
    listing = next(iter(stored.rows(_LISTINGS, agent)), None) or Listing()
    listing.agent = agent
    return listing


def pins_in(spec: Any) -> list[str]:
    """Every argument name that an agent's entry pins, for all outsiders or for one customer."""
    listing: DriveThruSpec = getattr(spec, "drive_thru", None) or DriveThruSpec()
    return [*(listing.pinned or []), *(name for each in listing.customers or [] for name in each.arguments or {})]


class ListingPart(Part[Agent]):
    key, belongs_to = "drive_thru", Agent
    address_keys, customer_data = (), None
    capability_references = (capability_references.columns(_LISTINGS.of, "chat_tools"),)

    def manifest_fields(self) -> dict[str, Any]:
        return {"drive_thru": DriveThruSpec}

    def file_warnings(self, address: str, spec: Any, agents_in_file: Mapping[str, Any]) -> Iterator[str]:
        if spec.drive_thru and spec.drive_thru.capabilities is None:
            yield f"{address} lists no drive_thru.capabilities. A new drive-thru starts with all of them off."

    def save(self, plan: Plan[Agent]) -> None:
        if (given := plan.spec.drive_thru) is None:
            return
        live = given.live
        if live is None and listings.listing_of(plan.owner).withdrawn:
            plan.warn(f"{plan.owner} was withdrawn, and stays so. To publish it again, give live: true.")
        elif live is None:
            live = True
        with plan.problems_at(self.key):
            listings.publish(plan.actor, plan.owner, live=live, **given.given(*_OWN_KEYS))

    def export(self, stored: Stored, reader: Principal, owner: Agent) -> dict[str, Any]:
        for listing in stored.rows(_LISTINGS, owner):
            published = [each.name for each in stored.rows(CAPABILITIES, owner) if each.published]
            settings = filled(
                live=None if listing.live else False,
                tags=listing.tags,
                visibility=str(listing.visibility),
                access=str(listing.access),
                chat_tools=listing.chat_tools,
                pinned=listing.pinned if access.sees_private_setup(reader) else None,
                quota=listing.quota,
            )
            return {self.key: {"capabilities": published} | settings}
        return {}

    def preview(self, stored: Stored, reader: Principal, owner: Agent) -> dict[str, Any]:
        """An export leaves out `live: true`. A preview has it, so that a withdrawal reads as a change."""
        return {key: {"live": True} | values for key, values in self.export(stored, reader, owner).items()}

    def is_unchanged(self, plan: Plan[Agent], exported: dict[str, Any]) -> bool:
        if (given := plan.given.get(self.key)) is None:
            return True
        known = exported.get(self.key, {"live": False})
        own = {key: given.get(key) for key in (*_OWN_KEYS, "pinned")}
        is_live_and_stays = "live" not in known and given.get("live") is not False
        return is_live_and_stays and says_the_same(own, known) and given.get("tags") in (None, known.get("tags"))

    def items(self, stored: Stored, owner: Agent) -> list[Item]:
        withdraw = partial(listings.publish, agent=owner, live=False)
        return [Item("listing", "", withdraw) for each in stored.rows(_LISTINGS, owner) if each.live]

    def listed(self, plan: Plan[Agent]) -> set[str]:
        return set() if plan.spec.drive_thru is None else {""}

    def delete(self, owner: Agent) -> None:
        _LISTINGS.of(owner).delete()

    def permissions(self, stored: Stored, owner: Agent) -> Iterator[Permission]:
        evident = partial(Permission, is_evident=True)
        for listing in stored.rows(_LISTINGS, owner):
            yield Permission(("listing",))
            if listing.withdrawn:
                text = f"{owner} was withdrawn, and is published again."
                yield Safeguard(("withdrawn",), text, needs_acceptance=False)
            if listing.visibility == Visibility.PUBLIC:
                yield evident(("visible",), f"{owner} becomes public, so anyone can find it in the directory.")
            elif listing.visibility == Visibility.UNLISTED:
                yield evident(("visible",), f"Anyone who has the address of {owner} can see it.", bounds={"listed": 0})
            if listing.access == Access.OPEN:
                yield evident(("open access",), f"Any organization that can see {owner} may use it without asking.")
            text = f"The quota of calls to {owner} is raised."
            yield evident(("quota",), widens=text, bounds=quota_bounds(listing.quota))
            for each in (each for each in stored.rows(CAPABILITIES, owner) if each.published):
                yield evident(("published", key_of(each)), f"{owner} publishes {NAMES}.", name=each.name)
            for name in listing.chat_tools:
                text = f"The model of {owner} can use {NAMES} in any outsider's chat."
                yield evident(("chat tool", key_at(stored, owner.address, name)), text, name=name)
            for name in listing.pinned:
                text = f"{name} is no longer pinned at {owner}, so any outsider can send any value."
                yield Safeguard(("pin", name), text, within=("listing",))
