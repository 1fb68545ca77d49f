"""The notices about sources, listings, customers, bindings and logins."""

from accounts import notices
from accounts.models import Agent, Notice
from accounts.notices import Words
from drivethru import grants
from drivethru.actions import buyer_notices
from drivethru.models import Account, Binding, Capability, Customer, Listing, Mode, Standing, Upstream

_AFTER_EACH_CHANGE = {
    "closed": "A capability is closed to outsiders",
    "unfit": "A narrow capability fails for a customer",
    "unquoted": "Orders fail because they cannot be quoted",
    "weaker": "A source has given a capability a weaker effect",
}
"""`actions.safeguards` raises or clears each of these after every change, so one that is stored is true."""
for _name, _email_subject in _AFTER_EACH_CHANGE.items():
    notices.of_event(_name, _email_subject, is_stated_by_its_page=True)(lambda notice: True)


def _customer(notice: Notice) -> Customer | None:
    found = Customer.objects.filter(listing=notice.agent_id or 0, organization__slug=notice.subject)
    return found.select_related("organization").first()


def _offer(notice: Notice) -> grants.CustomerOffer | None:
    supplier = Agent.objects.filter(address=notice.subject, deleted=False).first()
    return grants.offer_to(supplier, notice.organization_id) if supplier else None


@notices.of_state("upstream_down", "An agent is not working", is_alert=True, is_stated_by_its_page=True)
def _upstream_down(notice: Notice) -> Words | None:
    for upstream in Upstream.objects.filter(pk=notice.subject, down_since__isnull=False).select_related("agent"):
        text = f"The {upstream.source.label} behind {upstream.agent} is not working. {upstream.last_error}"
        return Words(text, upstream.agent.get_absolute_url())
    return None


@notices.of_event("synced", "A source has changed what you publish", accumulates=True)
def _has_that_source(notice: Notice) -> bool:
    return Upstream.objects.filter(pk=notice.subject).exists()


@notices.of_event("sandbox_gone", "A sandbox was deleted")
def _has_deleted_sandbox(notice: Notice) -> bool:
    return Agent.objects.filter(pk=notice.agent_id or 0, sandbox__deleted=True).exists()


@notices.of_event("taken_down", "A drive-thru was taken down", is_alert=True)
def _is_taken_down(notice: Notice) -> bool:
    return Listing.objects.filter(pk=notice.agent_id or 0, taken_down=True).exists()


@notices.of_state("access_requested", "An organization asks for access", is_stated_by_its_page=True)
def _access_requested(notice: Notice) -> Words | None:
    if not (notice.agent and (entry := _customer(notice)) and entry.standing == Standing.REQUESTED):
        return None
    text = f"{entry.organization.name} ({entry.organization.slug}) asks for access to {notice.agent}."
    return Words(text, f"{notice.agent.get_absolute_url()}publishing/")


@notices.of_event("customer_joined", "A customer has accepted your invitation")
def _is_customer(notice: Notice) -> bool:
    entry = _customer(notice)
    return bool(entry and entry.standing == Standing.ACCEPTED and entry.organization.is_active)


@notices.of_event("customer_gone", "A customer has deleted its organization")
def _is_still_listed(notice: Notice) -> bool:
    return _customer(notice) is not None


@notices.of_event("access_decided", "A publisher has answered your request for access", is_stated_by_its_page=True)
def _has_same_standing(notice: Notice) -> bool:
    entries = Customer.objects.filter(listing__agent__address=notice.subject, organization=notice.organization_id)
    return entries.filter(standing__in=[Standing.ACCEPTED, Standing.REFUSED], listing__agent__deleted=False).exists()


@notices.of_state("mode_changed", "A supplier has changed whether your calls are tests")
def _mode(notice: Notice) -> Words | None:
    if not ((offer := _offer(notice)) and offer.is_admitted):
        return None
    supplier = offer.listing.agent
    is_bound = Binding.objects.filter(target=supplier, agent__organization=notice.organization_id).exists()
    calls = "calls by your people and by agents that are not bound" if is_bound else "your calls"
    is_test = bool(offer.customer and offer.customer.mode == Mode.TEST)
    now = (
        "tests, which place no real order" if is_test else "live, so your orders are real unless you send them as tests"
    )
    return Words(f"From now on, at {supplier}, {calls} are {now}.", supplier.get_absolute_url())


@notices.of_state("paused", "Calls are held up until you accept a supplier's change", is_stated_by_its_page=True)
@notices.of_state("terms_changed", "A supplier has changed its terms", is_stated_by_its_page=True)
def of_binding(notice: Notice) -> Words | None:
    bindings = Binding.objects.filter(agent=notice.agent_id or 0, target__address=notice.subject)
    found = (buyer_notices.about(each).get(notice.kind) for each in bindings.select_related("target"))
    return next(filter(None, found), None)


@notices.of_event("renamed", "A supplier has renamed capabilities that you use", accumulates=True)
def _is_bound(notice: Notice) -> bool:
    return Binding.objects.filter(agent=notice.agent_id or 0, target__address=notice.subject).exists()


@notices.of_event("account", "A supplier needs your own login", is_stated_by_its_page=True)
def _lacks_working_login(notice: Notice) -> bool:
    mine = Account.objects.filter(upstream=int(notice.subject), organization=notice.organization_id)
    is_wanted = Capability.objects.filter(upstream=int(notice.subject), needs_account=True).exists()
    return is_wanted and not mine.filter(is_refused=False, further_scopes="").exists()
