"""A drive-thru's customers with their own terms, the organizations that it blocks, and its pinned arguments."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

from django.db.models import QuerySet

from accounts import access
from accounts.models import Agent, Organization
from accounts.parts import capability_references
from accounts.parts.base import CustomerData, Item, counted, filled, says_the_same
from accounts.parts.lists import ListPart
from accounts.parts.permissions import Permission, Safeguard
from accounts.parts.plans import Plan
from accounts.parts.stored import OwnedRows, Stored
from accounts.principals import Principal
from delegation.models import OPEN, Call
from delegation.parts.capability_rows import key_at
from delegation.parts.field_types import quota_bounds
from delegation.parts.listing import CustomerSpec, listing_of, pins_in
from drivethru import grants
from drivethru.actions import customers, offer_changes, safeguards
from drivethru.capability_cache import Capabilities
from drivethru.models import Binding, Customer, CustomerInvitation, Mode, Standing

CUSTOMERS = OwnedRows(Customer.objects.filter(organization__deleted=False).select_related("organization"), "listing_id")
_ALL_ENTRIES = OwnedRows(Customer.objects.select_related("organization"), "listing_id")
"""This has the entries of deleted organizations too."""
INCOMING_BINDINGS = OwnedRows(Binding.objects.select_related("agent__organization"), "target_id")


def _rename_in_invitations(agent: Agent, names: dict[str, str]) -> None:
    for invitation in CustomerInvitation.objects.filter(listing=agent.pk):
        if invitation.terms.get("capabilities"):
            invitation.terms["capabilities"] = capability_references.renamed(invitation.terms["capabilities"], names)
            invitation.save(update_fields=["terms"])


def _terms_for_export(row: Customer) -> dict[str, Any]:
    keys = ("standing", "mode", "request_note", "reference", "capabilities", "arguments", "quota")
    return {"agent": row.listing.agent.address} | {key: getattr(row, key) for key in keys}


def _erase_terms(actor: Principal, rows: QuerySet[Customer]) -> None:
    rows.update(request_note="", reference="", arguments={})
    used = CustomerInvitation.objects.filter(listing__agent__organization=actor.organization).exclude(used_at=None)
    used.update(terms={})


def _organization(plan: Plan[Agent], slug: str) -> Organization | None:
    """None, with a warning, if it has deleted itself since the file was written."""
    if Organization.objects.filter(slug=slug, deleted=True).exists():
        plan.warn(f"{slug} has deleted its organization, so {plan.owner} keeps no terms for it.")
        return None
    return access.organization(slug)


def _open_live_calls(stored: Stored, owner: Agent) -> Counter[str]:
    """By the slug of the calling organization. Only those that the publisher can see are counted."""
    calls = Call.objects.filter(OPEN, target=owner, test=False, verified=False, target_org__isnull=False)
    return Counter(calls.values_list("caller_org__slug", flat=True))


def _bound_slugs(stored: Stored, agent: Agent) -> set[str]:
    return {each.agent.organization.slug for each in stored.rows(INCOMING_BINDINGS, agent)}


def _leaves_test_mode(stored: Stored, agent: Agent, slug: str) -> str:
    text = f"{slug} leaves test mode at {agent}, so its orders are real."
    is_bound = slug in stored.once(_bound_slugs, agent)
    return f"{text} A bound agent's calls stay tests until they accept that." if is_bound else text


def _is_removed_but_let_in(agent: Agent, organization_id: int) -> bool:
    offer = grants.offer_to(agent, organization_id)
    return bool(offer and offer.customer is None and offer.is_admitted)


class Customers(ListPart[Agent, Customer, CustomerSpec]):
    key, parent_key, noun, belongs_to = "customers", "drive_thru", "customer", Agent
    entry_spec, identity_keys, limit = CustomerSpec, ("organization",), None
    owned_rows, address_keys = CUSTOMERS, ()
    capability_references = (capability_references.columns(CUSTOMERS.of, "capabilities"), _rename_in_invitations)
    customer_data = CustomerData(
        "terms",
        lambda holder, customer: Customer.objects.filter(listing__agent__organization=holder, organization=customer),
        _terms_for_export,
        _erase_terms,
    )

    def save(self, plan: Plan[Agent]) -> None:
        if (listing := plan.spec.drive_thru) is None:
            return
        with offer_changes.together():
            super().save(plan)
            if listing.blocked is not None:
                self._save_blocked(plan, listing.blocked)
        if listing.pinned is not None:
            with plan.problems_at(self.parent_key, "pinned"):
                customers.set_pinned(plan.actor, plan.owner, pins_in(plan.spec))
        for capability in grants.capabilities(plan.owner).values() if plan.options.accept_changes else ():
            if set(capability.pinned) - capability.argument_names:
                safeguards.accept_lost_pins(plan.actor, capability)
                offer_changes.announce(plan.owner)
                plan.warn(f"{capability} of {plan.owner} is open again, without its pinned argument.")

    def save_entry(self, plan: Plan[Agent], entry: CustomerSpec) -> None:
        if buyer := _organization(plan, entry.organization):
            standing = Standing.BLOCKED if buyer.slug in (plan.spec.drive_thru.blocked or []) else Standing.ACCEPTED
            terms = entry.given("reference", "capabilities", "arguments", "quota", "mode")
            customers.set_customer(plan.actor, plan.owner, buyer, standing=standing, **terms)

    def _save_blocked(self, plan: Plan[Agent], slugs: list[str]) -> None:
        for index, slug in enumerate(slugs):
            with plan.problems_at(self.parent_key, "blocked", index):
                if organization := _organization(plan, slug):
                    customers.set_customer(plan.actor, plan.owner, organization, standing=Standing.BLOCKED)
        for row in CUSTOMERS.of(plan.owner).filter(standing=Standing.BLOCKED).exclude(organization__slug__in=slugs):
            customers.unblock(plan.actor, plan.owner, row.organization)

    def export_entry(self, stored: Stored, reader: Principal, row: Customer) -> dict[str, Any] | None:
        is_customer = row.standing == Standing.ACCEPTED or (row.standing == Standing.BLOCKED and row.was_accepted)
        if not (is_customer and access.sees_private_setup(reader)):
            return None
        entry = filled(
            organization=row.organization.slug,
            reference=row.reference,
            arguments=row.arguments,
            quota=row.quota,
            mode=row.mode if row.mode == Mode.TEST else None,
        )
        return entry if row.capabilities is None else entry | {"capabilities": row.capabilities}

    def _with_blocked(self, values: dict[str, Any], stored: Stored, owner: Agent) -> dict[str, Any]:
        blocked = [each.organization.slug for each in self.rows(stored, owner) if each.standing == Standing.BLOCKED]
        return {self.parent_key: values.get(self.parent_key, {}) | {"blocked": blocked}} if blocked else values

    def export(self, stored: Stored, reader: Principal, owner: Agent) -> dict[str, Any]:
        if not access.sees_private_setup(reader):
            return {}
        return self._with_blocked(super().export(stored, reader, owner), stored, owner)

    def preview(self, stored: Stored, reader: Principal, owner: Agent) -> dict[str, Any]:
        return self._with_blocked(super().preview(stored, reader, owner), stored, owner)

    def is_unchanged(self, plan: Plan[Agent], exported: dict[str, Any]) -> bool:
        given, blocked = plan.given.get(self.parent_key) or {}, exported.get(self.parent_key, {}).get("blocked", [])
        if given.get("blocked") is None and self.listed(plan).intersection(blocked):
            return False  # Listing a blocked organization as a customer lifts the block.
        is_same_block = says_the_same({"blocked": given.get("blocked")}, {"blocked": blocked})
        return is_same_block and super().is_unchanged(plan, exported)

    def items(self, stored: Stored, owner: Agent) -> Iterator[Item]:
        """Only `blocked` lifts a block, and only a decision ends a request."""
        for row in (each for each in stored.rows(_ALL_ENTRIES, owner) if each.standing == Standing.ACCEPTED):
            yield Item(self.noun, row.organization.slug, partial(self.remove, owner=owner, row=row))

    def is_pruned(self, plan: Plan[Agent]) -> bool:
        return plan.spec.drive_thru is not None  # A listing that is withdrawn keeps its customers.

    def remove(self, actor: Principal, owner: Agent, row: Customer) -> None:
        customers.remove_customer(actor, owner, row.organization)

    def permissions(self, stored: Stored, owner: Agent) -> Iterator[Permission]:
        yield from self._live_orders(stored, owner)
        for row in self.rows(stored, owner):
            slug = row.organization.slug
            yield Permission(("known", slug))
            if row.standing == Standing.BLOCKED:
                yield Safeguard(("block", slug), f"The block on {slug} at {owner} is lifted.", within=("listing",))
            if row.standing == Standing.ACCEPTED:
                yield Permission(("customer", slug), f"{slug} becomes a customer of {owner}.", is_evident=True)
            text = f"The quota of {slug} at {owner} is raised."
            yield Permission(("quota", slug), widens=text, bounds=quota_bounds(row.quota), is_evident=True)
            for name in row.arguments:
                text = f"The pin of {name} for {slug} at {owner} is dropped."
                yield Safeguard(("pin", name, slug), text, within=("pin", name))
            yield from self._own_capabilities(stored, owner, row)
            if row.mode == Mode.TEST:
                text = _leaves_test_mode(stored, owner, slug)
                is_let_in = partial(_is_removed_but_let_in, owner, row.organization_id)
                yield Safeguard(("test mode", slug), text, only_if=is_let_in)

    def _live_orders(self, stored: Stored, owner: Agent) -> Iterator[Permission]:
        """Each customer, and each other organization that is bound, places real orders unless it is in test mode."""
        listing, rows = listing_of(stored, owner), {each.organization.slug: each for each in self.rows(stored, owner)}
        for slug in sorted(rows.keys() | stored.once(_bound_slugs, owner)):
            offer = grants.CustomerOffer(listing, rows.get(slug), Capabilities())
            if offer.customer or offer.is_admitted:
                yield Permission(("buyer", slug))
            if not offer.is_in_test_mode:
                is_put = f"{slug} is put in test mode at {owner}, so it can start no real order."
                if still_live := stored.once(_open_live_calls, owner)[slug]:
                    is_put += f" That leaves live what is open already: {counted(still_live, 'call')}."
                text = _leaves_test_mode(stored, owner, slug)
                yield Permission(("live", slug), text, is_put if offer.is_admitted else "", within=("buyer", slug))

    def _own_capabilities(self, stored: Stored, owner: Agent, row: Customer) -> Iterator[Permission]:
        slug = row.organization.slug
        gets_all = f"{slug} was limited to some capabilities of {owner}, and gets all that are published."
        if row.capabilities is None:
            yield Permission(("all capabilities", slug), gets_all, within=("known", slug))
            return
        yield Safeguard(
            ("own capabilities", slug),
            gets_all,
            widens=f"{slug} gets more of the capabilities of {owner}.",
            bounds={"names": frozenset(key_at(stored, owner.address, name) for name in row.capabilities)},
            only_if=partial(_is_removed_but_let_in, owner, row.organization_id),
        )
