"""What a buyer reads while judging a drive-thru, beyond what `grants` decides."""

from collections.abc import Iterable

from django.db.models import Exists, OuterRef, Q, QuerySet

from accounts import access
from accounts.models import Agent, Organization
from accounts.principals import Principal
from drivethru import grants, kinds
from drivethru.capability_cache import Capabilities
from drivethru.effects import EFFECTS, strength
from drivethru.grants import CustomerOffer
from drivethru.models import Binding, Capability, Customer, CustomerInvitation, Listing, Preference, Standing, Upstream
from marketplace.lib.errors import not_found


def offering(listings: QuerySet[Listing], effect: str) -> QuerySet[Listing]:
    """The listings that publish a capability with this effect. For `read`, those that publish nothing else."""

    def at_least(least: str) -> Q:
        # Overrides are JSON text, in which no other key or value is spelled like an effect.
        strong = list(EFFECTS)[strength(least) :]
        stated = Q.create([("overrides__contains", f'"{each}"') for each in strong], connector=Q.OR)
        return stated | Q(least_effect__in=strong) | (Q(source_effect__in=strong) & ~Q(overrides__contains='"effect"'))

    published = Capability.objects.filter(agent=OuterRef("pk"), published=True, gone=False)
    if effect == "read":
        return listings.filter(Exists(published), ~Exists(published.filter(at_least("write"))))
    exactly = at_least(effect) & ~at_least("irreversible") if effect == "write" else at_least(effect)
    return listings.filter(Exists(published.filter(exactly)))


def preview(agent: Agent) -> CustomerOffer:
    """The agent's listing as a stranger would have it, whether or not it is live."""
    listing = Listing.objects.filter(pk=agent.pk).first() or Listing()
    listing.agent = agent
    return CustomerOffer(listing, None, grants.capabilities(agent))


def promised(invitation: CustomerInvitation) -> CustomerOffer:
    """The listing as whoever accepts this invitation will have it."""
    listing = invitation.listing
    return CustomerOffer(
        listing, Customer(standing=Standing.ACCEPTED, **invitation.terms), grants.capabilities(listing.agent)
    )


def gone(offer: CustomerOffer) -> list[str]:
    """The names of published capabilities that their source does not have at present."""
    vanished = Capability.objects.filter(agent=offer.listing.pk, published=True, gone=True).order_by("id")
    return list(CustomerOffer(offer.listing, offer.customer, Capabilities(vanished)).shown)


def upstreams(offer: CustomerOffer) -> list[Upstream]:
    """The upstreams that the listing depends on. A buyer may see only their `kind` and `is_up`."""
    serving = Q(pk__in={each.upstream_id for each in offer.shown.values()}) | Q(kind__in=kinds.names("dials_in"))
    return list(Upstream.objects.filter(serving, agent=offer.listing.pk).only("kind", "down_since", "online_until"))


def bindings(actor: Principal, address: str) -> QuerySet[Binding]:
    """The organization's own bindings to that address, even if its listing can no longer be seen."""
    found = Binding.objects.filter(agent__in=access.agents(actor), target__address=access.normal(address))
    return found.select_related("agent", "target").order_by("agent__slug")


def binding(actor: Principal, address: str, agent_slug: str) -> Binding:
    for found in bindings(actor, address).filter(agent__slug=access.normal(agent_slug)):
        return found
    raise not_found("binding")


def bound_targets(organization: Organization, target_ids: Iterable[int]) -> set[int]:
    found = Binding.objects.filter(agent__organization=organization, target__in=target_ids)
    return set(found.values_list("target", flat=True))


def kept_about(organization: Organization) -> QuerySet[Preference]:
    """What other organizations' agents keep about this one."""
    return Preference.objects.filter(customer=organization).exclude(agent__organization=organization)
