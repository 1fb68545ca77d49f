"""The notices about sources, listings, customers, bindings and logins."""

from collections.abc import Iterable, Iterator

from django.db.models import QuerySet

from accounts import notices
from accounts.models import Agent, Notice
from accounts.notices import Worded, Words
from drivethru import binding_status, grants
from drivethru.actions import buyer_notices
from drivethru.models import Account, Binding, Capability, Customer, Listing, Standing, Upstream

_AFTER_EACH_CHANGE = {
    "closed": "A capability is closed to outsiders",
    "unfit": "A narrow capability fails for a customer",
    "unquoted": "Orders fail because they cannot be quoted",
    "weaker": "A source has given a capability a weaker effect",
}
"""`actions.safeguards` raises or clears each of these after every change, so one that is stored is true."""
for _name, _email_subject in _AFTER_EACH_CHANGE.items():
    notices.of_event(_name, _email_subject, is_stated_by_its_page=True)(lambda found: found)


def _customers(found: list[Notice]) -> QuerySet[Customer]:
    return Customer.objects.filter(listing__in=notices.agents(found), organization__slug__in=notices.subjects(found))


def _bindings(found: list[Notice]) -> QuerySet[Binding]:
    return Binding.objects.filter(agent__in=notices.agents(found), target__address__in=notices.subjects(found))


def _offers(found: list[Notice]) -> dict[str, grants.CustomerOffer]:
    """What each of the drive-thrus that they are about offers to their organization, by its address."""
    listings = grants.live_listings().filter(agent__address__in=notices.subjects(found))
    return {each.listing.agent.address: each for each in grants.offers_to(listings, found[0].organization_id)}


@notices.of_state("upstream_down", "An agent is not working", is_alert=True, is_stated_by_its_page=True)
def _upstream_down(found: list[Notice]) -> Iterator[Worded]:
    down = Upstream.objects.filter(down_since__isnull=False).select_related("agent").in_bulk(notices.subjects(found))
    for notice in found:
        if upstream := down.get(int(notice.subject)):
            text = f"The {upstream.source.label} behind {upstream.agent} is not working. {upstream.last_error}"
            yield notice, Words(text, upstream.agent.get_absolute_url())


@notices.of_event("synced", "A source has changed what you publish", accumulates=True)
def _with_that_source(found: list[Notice]) -> Iterable[Notice]:
    return notices.about(found, Upstream.objects.filter(pk__in=notices.subjects(found)).values_list("pk", flat=True))


@notices.of_event("sandbox_gone", "A sandbox was deleted")
def _with_deleted_sandbox(found: list[Notice]) -> Iterable[Notice]:
    lacking = set(
        Agent.objects.filter(pk__in=notices.agents(found), sandbox__deleted=True).values_list("pk", flat=True)
    )
    return (each for each in found if each.agent_id in lacking)


@notices.of_event("taken_down", "A drive-thru was taken down", is_alert=True)
def _taken_down(found: list[Notice]) -> Iterable[Notice]:
    taken_down = Listing.objects.filter(pk__in=notices.agents(found), taken_down=True)
    return notices.about(found, taken_down.values_list("agent__address", flat=True))


@notices.of_state("access_requested", "An organization asks for access", is_stated_by_its_page=True)
def _access_requested(found: list[Notice]) -> Iterator[Worded]:
    asking = _customers(found).filter(standing=Standing.REQUESTED)
    names = {
        (agent, slug): name
        for agent, slug, name in asking.values_list("listing", "organization__slug", "organization__name")
    }
    for notice in found:
        if notice.agent and (name := names.get((notice.agent.pk, notice.subject))):
            text = f"{name} ({notice.subject}) asks for access to {notice.agent}."
            yield notice, Words(text, f"{notice.agent.get_absolute_url()}publishing/")


@notices.of_event("customer_joined", "A customer has accepted your invitation")
def _still_customers(found: list[Notice]) -> Iterable[Notice]:
    accepted = _customers(found).filter(standing=Standing.ACCEPTED, organization__deleted=False)
    return notices.about(found, accepted.values_list("listing", "organization__slug"))


@notices.of_event("customer_gone", "A customer has deleted its organization")
def _still_listed(found: list[Notice]) -> Iterable[Notice]:
    return notices.about(found, _customers(found).values_list("listing", "organization__slug"))


@notices.of_event("access_decided", "A publisher has answered your request for access")
def _still_decided(found: list[Notice]) -> Iterable[Notice]:
    ours = Customer.objects.filter(organization=found[0].organization_id, listing__agent__deleted=False)
    decided = ours.filter(standing__in=[Standing.ACCEPTED, Standing.REFUSED])
    return notices.about(found, decided.values_list("listing__agent__address", flat=True))


@notices.of_state("mode_changed", "A supplier has changed whether your calls are tests")
def _mode(found: list[Notice]) -> Iterator[Worded]:
    offers, ours = _offers(found), Binding.objects.filter(agent__organization=found[0].organization_id)
    bound = set(ours.filter(target__address__in=offers).values_list("target__address", flat=True))
    for notice in found:
        if (offer := offers.get(notice.subject)) and offer.is_admitted:
            calls = "calls by your people and by agents that are not bound" if notice.subject in bound else "your calls"
            live = "live, so your orders are real unless you send them as tests"
            now = "tests, which place no real order" if offer.is_in_test_mode else live
            text = f"From now on, at {notice.subject}, {calls} are {now}."
            yield notice, Words(text, offer.listing.agent.get_absolute_url())


@notices.of_state("paused", "Calls are held up until you accept a supplier's change", is_stated_by_its_page=True)
@notices.of_state("terms_changed", "A supplier has changed its terms", is_stated_by_its_page=True)
def of_bindings(found: list[Notice]) -> Iterator[Worded]:
    for notice, state in _with_states(found):
        if words := buyer_notices.about(state).get(notice.kind):
            yield notice, words


def _with_states(found: list[Notice]) -> Iterator[tuple[Notice, binding_status.State]]:
    bindings, offers = _bindings(found).select_related("agent", "target"), _offers(found)
    by_party = {(each.agent_id, each.target.address): each for each in bindings}
    for notice in found:
        if binding := by_party.get((notice.agent_id or 0, notice.subject)):
            yield notice, binding_status.of(binding, offers.get(notice.subject))


@notices.of_state("supplier_down", "A supplier is not working", is_alert=True)
def _supplier_down(found: list[Notice]) -> Iterator[Worded]:
    states = list(_with_states(found))
    down = buyer_notices.capabilities_that_are_down([state.binding.target_id for _, state in states])
    for notice, state in states:
        if words := buyer_notices.about_outage(state, down[state.binding.target_id]):
            yield notice, words


@notices.of_event("renamed", "A supplier has renamed capabilities that you use", accumulates=True)
def _still_bound(found: list[Notice]) -> Iterable[Notice]:
    return notices.about(found, _bindings(found).values_list("agent", "target__address"))


@notices.of_event("account", "A supplier needs your own login", is_stated_by_its_page=True)
def _without_working_login(found: list[Notice]) -> Iterable[Notice]:
    working = Account.objects.filter(organization=found[0].organization_id, is_refused=False, further_scopes="")
    wanting = Capability.objects.filter(upstream__in=notices.subjects(found), needs_account=True)
    lacking = wanting.exclude(upstream__in=working.values("upstream"))
    return notices.about(found, lacking.values_list("upstream", flat=True).distinct())
