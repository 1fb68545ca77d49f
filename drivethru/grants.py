"""What a drive-thru offers an organization, and what of that a binding holds."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from django.db.models import Q, QuerySet, Sum, Value
from django.db.models.functions import Coalesce, Length

from accounts.models import Agent, Organization
from drivethru import capability_cache, terms
from drivethru.capability_cache import Capabilities
from drivethru.models import Access, Binding, Capability, Customer, Listing, ListingState, Mode, Standing, Visibility
from drivethru.pins import Pins
from drivethru.terms import LISTING, Change, PendingChanges, Terms
from marketplace.lib.database import fast_queries
from marketplace.lib.errors import not_found
from marketplace.lib.fields import ReadOnlyDict
from marketplace.lib.text import jsonio

T = TypeVar("T")
_BYTES_OF_KEYS = 150


def capabilities(agent: Agent) -> Capabilities:
    """All that the agent can do now, published or not."""
    return capability_cache.read(agent.pk)


def capabilities_of(agent_ids: Iterable[int]) -> dict[int, Capabilities]:
    found = defaultdict(list)
    for each in Capability.objects.filter(agent__in=agent_ids, gone=False):
        found[each.agent_id].append(each)
    return defaultdict(Capabilities, {agent_id: Capabilities(rows) for agent_id, rows in found.items()})


def bytes_of_capabilities(agent_ids: list[int]) -> list[int]:
    """About how many bytes each agent's capabilities take as JSON. The database adds them up, so none is loaded."""
    lengths = (Coalesce(Length(each), 0) for each in ("name", "description", "input_schema", "output_text"))
    present = Capability.objects.filter(agent__in=agent_ids, gone=False)
    totals = dict(present.values_list("agent").annotate(total=Sum(sum(lengths, Value(_BYTES_OF_KEYS)))))
    return [totals.get(each, 0) for each in agent_ids]


@dataclass(frozen=True)
class CustomerOffer:
    """A listing as one organization, or a visitor, has it."""

    listing: Listing
    customer: Customer | None
    all: Capabilities
    is_own: bool = False

    @property
    def standing(self) -> str:
        return self.customer.standing if self.customer else ""

    @property
    def is_visible(self) -> bool:
        listing = self.listing
        if not listing.live or listing.taken_down or self.standing == Standing.BLOCKED:
            return False
        return self.is_own or listing.visibility != Visibility.PRIVATE or self.standing == Standing.ACCEPTED

    @property
    def is_admitted(self) -> bool:
        """Whether the organization may call it, once bound."""
        welcome = self.is_own or self.listing.access == Access.OPEN or self.standing == Standing.ACCEPTED
        return self.is_visible and welcome

    @property
    def may_ask(self) -> bool:
        """Whether the organization may ask for access. One that was refused may ask again."""
        return not self.is_admitted and self.standing != Standing.REQUESTED

    @property
    def is_discoverable(self) -> bool:
        listing = self.listing
        return self.is_visible and listing.visibility == Visibility.PUBLIC and listing.access == Access.OPEN

    @property
    def is_in_test_mode(self) -> bool:
        return bool(self.customer and self.customer.mode == Mode.TEST)

    @property
    def quota(self) -> dict[str, Any]:
        return dict((self.customer and self.customer.quota) or self.listing.quota)

    @cached_property
    def _key(self) -> str:
        """All that decides which of the capabilities this offer has, and on what terms."""
        narrowed, pins = self.customer.capabilities if self.customer else None, self.pins
        return repr([narrowed, self.listing.pinned, self.is_own, list(pins.values), bool(pins.reference)])

    @cached_property
    def shown(self) -> dict[str, Capability]:
        def work_out() -> dict[str, Capability]:
            narrowed = self.customer.capabilities if self.customer else None
            names = self.all.keys() if narrowed is None else set(narrowed)
            return {name: each for name, each in self.all.items() if each.published and name in names}

        return self.all.once(("shown", self._key), work_out)

    @cached_property
    def offered(self) -> dict[str, Capability]:
        def work_out() -> dict[str, Capability]:
            return {name: each for name, each in self.shown.items() if self.pins.of(each) is not None}

        return self.all.once(("offered", self._key), work_out)

    def _once_for(self, binding: Binding, what: str, work_out: Callable[[], T]) -> T:
        toggles = binding.toggles if isinstance(binding.toggles, ReadOnlyDict) else ReadOnlyDict(binding.toggles)
        return self.all.once((what, self._key, toggles), work_out)

    @cached_property
    def pins(self) -> Pins:
        if self.is_own:
            return Pins()
        if self.customer is None or self.standing != Standing.ACCEPTED:
            return Pins(frozenset(self.listing.pinned))
        return Pins(frozenset(self.listing.pinned), self.customer.arguments, self.customer.reference)

    def schema(self, capability: Capability) -> dict[str, Any] | None:
        return self.pins.schema(capability)

    @property
    def listing_terms(self) -> dict[str, Any]:
        """What a buyer accepts about the listing as a whole when it binds an agent."""
        mode = Mode.TEST if self.is_in_test_mode else Mode.LIVE
        return terms.words_of(self.listing.agent) | {"tags": self.listing.tags, "mode": str(mode)}

    def digests(self, names: Iterable[str]) -> dict[str, str]:
        """The digests of the terms on offer now: the listing's own, and those of the named capabilities."""
        shown = self.shown
        of_capabilities = {name: shown[name].terms_digest for name in names if name in shown}
        return {LISTING: jsonio.digest(self.listing_terms)} | of_capabilities

    def store_terms(self, names: Iterable[str]) -> dict[str, str]:
        """Stores the present terms of these capabilities, and returns the toggles with which a binding accepts them."""
        chosen = [self.all[name] for name in names]
        terms.store(self.listing.pk, {each.terms_digest: Terms.of(each, self.listing.pinned) for each in chosen})
        return {each.name: each.terms_digest for each in chosen}

    def changes(self, binding: Binding) -> dict[str, Change]:
        """The binding's capabilities whose terms are no longer the accepted ones."""
        pinned = self.listing.pinned
        return self._once_for(binding, "changes", lambda: terms.changes(binding.toggles, self.shown, pinned))

    def pending_changes(self, binding: Binding) -> PendingChanges:
        """The changes that a person could see, and has yet to accept."""
        offered = self.listing_terms
        of_listing = [] if binding.is_for_another_site else terms.listing_differences(binding.listing_terms, offered)
        changed = {name: each for name, each in self.changes(binding).items() if each.differences}
        digests = {name: each for name, each in self.digests(changed).items() if name != LISTING or of_listing}
        return PendingChanges(of_listing, changed, digests, binding.listing_terms["mode"], offered["mode"])

    def paused(self, binding: Binding) -> list[str]:
        return [name for name, each in self.changes(binding).items() if each.pause_reason]

    def bound(self, binding: Binding) -> dict[str, Capability]:
        """What the binding may use, each capability as its buyer accepted it."""

        def work_out() -> dict[str, Capability]:
            changes = self.changes(binding)
            return {
                name: changes[name].as_accepted(each) if name in changes else each
                for name, each in self.offered.items()
                if name in binding.toggles and not (name in changes and changes[name].pause_reason)
            }

        return self._once_for(binding, "bound", work_out)


def offers_to(listings: Iterable[Listing], organization_id: int | None) -> list[CustomerOffer]:
    """Each listing as the organization has it, in two queries. Each listing should come with its agent loaded."""
    listings = list(listings)
    ids = [listing.pk for listing in listings]
    if not ids:
        return []
    everything = capabilities_of(ids)
    entries = Customer.objects.filter(listing__in=ids, organization=organization_id) if organization_id else []
    customers = {each.listing_id: each for each in entries}
    return [
        CustomerOffer(each, customers.get(each.pk), everything[each.pk], each.agent.organization_id == organization_id)
        for each in listings
    ]


def offer_to(agent: Agent, organization_id: int | None) -> CustomerOffer | None:
    """The agent's listing as the organization has it, or None if it never had one. Check `is_visible` before showing
    it.
    """
    if (listing := fast_queries.first(Listing, pk=agent.pk)) is None:
        return None
    fast_queries.relate(listing, "agent", agent)
    customer = fast_queries.first(Customer, listing=agent.pk, organization=organization_id)
    return CustomerOffer(listing, customer, capability_cache.shared(agent.pk), agent.organization_id == organization_id)


def live_listings() -> QuerySet[Listing]:
    suspended = Agent.objects.filter(organization__in=Organization.objects.filter(suspended=True)).values("pk")
    live = Listing.objects.filter(state=ListingState.LIVE, taken_down=False).exclude(
        pk__in=suspended
    )  # A join would cost per row.
    return live.select_related("agent__organization")


def visible_offer(address: str, organization: Organization | None) -> CustomerOffer:
    listing = live_listings().filter(agent__address=address.strip().lower())
    for found in offers_to(listing, organization.pk if organization else None):
        if found.is_visible:
            return found
    raise not_found("drive-thru")


def directory(organization: Organization | None) -> QuerySet[Listing]:
    """The public drive-thrus that have not blocked this organization, and the private ones that serve it."""
    public = Q(visibility=Visibility.PUBLIC)
    if organization is None:
        return live_listings().filter(public)
    entries = Customer.objects.filter(organization=organization).values("listing")
    invited = Q(visibility=Visibility.PRIVATE, pk__in=entries.filter(standing=Standing.ACCEPTED))
    return live_listings().filter(public | invited).exclude(pk__in=entries.filter(standing=Standing.BLOCKED))
