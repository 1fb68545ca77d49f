"""Adding, changing and removing a supplier that is not on this site.

Such a supplier is an organization with no members. Its one agent is a private drive-thru, and its one customer is the
organization that added it. So budgets, tiers, terms and statements treat it as they treat any other seller.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db import transaction

from accounts import access, audit, names
from accounts.models import Agent, Organization, Role
from accounts.parts.base import counted
from accounts.principals import Principal
from delegation.actions import deletion
from delegation.models import ClaimStatus, SharedOrder
from delegation.money import tiers
from drivethru import grants
from drivethru.actions import accepting_terms, listings, sandboxes
from drivethru.actions.bindings import unbind
from drivethru.models import Access, Binding, Capability, Customer, Listing, ListingState, Standing, Visibility
from marketplace.lib.errors import Refusal, invalid

MAX_SUPPLIERS = 1000


@transaction.atomic
def create_supplier(actor: Principal, *, slug: str, name: str | None = None) -> Agent:
    """Adds a supplier that has no source yet."""
    actor.must_manage()
    buyer, slug = actor.organization, names.clean_slug(slug)
    if access.suppliers_of(buyer).count() >= MAX_SUPPLIERS:
        raise invalid(f"An organization has at most {MAX_SUPPLIERS:,} outside suppliers.")
    address, name = names.supplier_address(buyer.slug, slug), names.clean_name(name) or slug
    seller, is_new = Organization.objects.get_or_create(slug=address, defaults={"name": name, "supplies": buyer})
    if not is_new:
        raise invalid(f"'{slug}' is taken, or once was: an address is never reused. Choose another.", "slug")
    supplier = Agent.objects.create(organization=seller, slug=slug, address=address, name=name)
    private = {"visibility": Visibility.PRIVATE, "access": Access.ON_REQUEST}
    listing = Listing.objects.create(agent=supplier, state=ListingState.LIVE, **private)
    Customer.objects.create(listing=listing, organization=buyer, standing=Standing.ACCEPTED)
    audit.record(actor, "supplier.added", supplier)
    return supplier


@transaction.atomic
def describe(actor: Principal, supplier: Agent, *, name: str | None = None, description: str | None = None) -> None:
    """Whatever is None keeps its value."""
    with changed_by_buyer(actor, supplier):
        supplier.organization.name = names.clean_name(name) or supplier.name
        supplier.organization.save(update_fields=["name"])
        listings.update_agent(actor, supplier, name=name, description=description)


@transaction.atomic
def set_honours_tests(actor: Principal, supplier: Agent, honours_tests: bool) -> None:
    """The buyer says whether the supplier reads a call's test mark, and then places no real order."""
    sandboxes.set_honours_tests(actor, supplier, honours_tests)
    sandboxes.set_sandbox(actor, supplier, sandboxes.SELF if honours_tests else "")


@contextmanager
def changed_by_buyer(actor: Principal, supplier: Agent) -> Iterator[None]:
    """Wraps a change to what the buyer states about its supplier, such as a price. Call it inside a transaction.

    The buyer need not accept its own change, but what the supplier had changed before still waits. A price or an effect
    decides which tier an order takes, so where there are tiers only an owner may set one.
    """
    bindings = Binding.objects.filter(target=supplier).select_related("agent", "target")
    stated, unchanged = _stated(supplier), {each: _accepted_as_offered(each) for each in bindings}
    yield
    if _stated(supplier) != stated and not may_state_prices(actor):
        words = "You have approval tiers, so only an owner can set an outside supplier's prices and effects."
        raise Refusal("forbidden", words)
    for binding, accepted in unchanged.items():
        if digests := _offer(binding).pending_changes(binding).digests:
            own_changes = {name: digest for name, digest in digests.items() if name in accepted}
            accepting_terms.accept_changes(actor, binding, own_changes)


def may_state_prices(actor: Principal) -> bool:
    return actor.role == Role.OWNER or not tiers.of(actor.organization.pk).exists()


def _stated(supplier: Agent) -> dict[str, object]:
    rows = Capability.objects.filter(agent=supplier).values_list("name", "overrides", "template")
    return {name: (overrides, template) for name, overrides, template in rows if overrides or template}


def _offer(binding: Binding) -> grants.CustomerOffer:
    return grants.visible_offer(binding.target.address, binding.agent.organization)


def _accepted_as_offered(binding: Binding) -> set[str]:
    offer = _offer(binding)
    return offer.digests(binding.toggles).keys() - offer.pending_changes(binding).digests.keys()


def open_claims_at_its_site(supplier: Agent) -> int:
    return SharedOrder.objects.filter(call__target=supplier, call__order__claim_status=ClaimStatus.OPEN).count()


@transaction.atomic
def remove_supplier(actor: Principal, supplier: Agent) -> None:
    """Its orders stay on record, and its address stays taken. Its credentials and the bindings to it go."""
    actor.must_manage(supplier.organization_id)
    if undecided := open_claims_at_its_site(supplier):
        words = (
            f"{supplier.name} has {counted(undecided, 'open claim')}, and its own site would never hear the outcome."
        )
        raise invalid(f"{words} Decide or withdraw each one first, under Spending.")
    deletion.delete_agent(actor, supplier)
    for binding in Binding.objects.filter(target=supplier).select_related("agent", "target"):
        unbind(actor, binding)
