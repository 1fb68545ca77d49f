"""A publisher's customers: who is let in, on what terms, and who is kept out."""

from collections.abc import Iterable
from typing import Any

from django.db import transaction

from accounts import access, audit, invitations, notices
from accounts.models import Agent, Organization
from accounts.names import clean_email
from accounts.principals import Principal
from drivethru import capability_cache, grants, signals
from drivethru.actions import buyer_notices, listings, offer_changes, safeguards
from drivethru.models import Capability, Customer, CustomerInvitation, Listing, Mode, Standing
from drivethru.protocol import pinning, schema_validation
from marketplace.lib.errors import Refusal, invalid
from marketplace.lib.text import jsonio
from marketplace.lib.validation.parsing import suggestion

MAX_NOTE = 2000
EVERYTHING = ["*"]
"""As `capabilities`: all that is published, now and later."""


def _checked(
    agent: Agent, reference: str | None, capabilities: list[str] | None, arguments: dict[str, Any] | None
) -> dict[str, Any]:
    terms: dict[str, Any] = {} if reference is None else {"reference": reference.strip()}
    if capabilities is not None:
        everything = capabilities == EVERYTHING
        terms["capabilities"] = None if everything else listings.own_names(agent, capabilities, "capabilities")
    if arguments is not None:
        pinned = listings.listing_of(agent).pinned
        has_new_name = bool(arguments.keys() - set(pinned))
        known = Capability.objects.filter(agent__organization=agent.organization_id) if has_new_name else []
        names = [*pinned, *(name for each in known for name in each.argument_names)]
        for name in arguments.keys() - set(names) if not listings.awaits_process(agent) else ():
            raise invalid(
                f"No capability of {agent} or its colleagues has an argument '{name}'.{suggestion(name, names)}",
                "arguments",
            )
        for name, value in arguments.items():
            _check_pin(agent, name, value)
        terms["arguments"] = arguments
    return terms


def _check_pin(agent: Agent, name: str, value: Any) -> None:
    """Refuses a value that one of the agent's capabilities could not be sent."""
    capabilities = capability_cache.shared(agent.pk)

    def places() -> list[tuple[Capability, Any]]:
        found = ((each, place) for each in capabilities.values() for place in pinning.places(each.input_schema, name))
        return list({jsonio.digest(place): (each, place) for each, place in found}.values())

    for capability, place in capabilities.once(("places", name), places) if value is not None else ():
        root = capability.input_schema
        if error := schema_validation.checker(root)(place, pinning.as_wanted(root, place, value)):
            raise invalid(f"The pin for {name} does not fit {capability}: {error.message[:300]}.", "arguments")


def reserve(listing: Listing, names: Iterable[str]) -> None:
    """Reserves these argument names, so that no outsider may see or send them from now on."""
    reserved = Listing.objects.select_for_update(no_key=True).get(pk=listing.pk).pinned
    listing.pinned = sorted({*reserved, *names})
    if listing.pinned != reserved:
        listing.save(update_fields=["pinned"])
        for colleague in listing.agent.organization.agents.filter(deleted=False):
            safeguards.recompute(colleague)
        offer_changes.announce(listing.agent)


@transaction.atomic
def set_pinned(actor: Principal, agent: Agent, names: list[str]) -> None:
    """Sets the whole list of reserved names. One that is left out is released: any outsider may then send it."""
    actor.must_manage(agent.organization_id)
    listing = listings.listing_of(agent)
    _checked(agent, None, None, dict.fromkeys(names))
    if set(names) == set(listing.pinned):
        return
    for customer in listing.customers.all():
        customer.arguments = {name: value for name, value in customer.arguments.items() if name in names}
        customer.save(update_fields=["arguments"])
    for invitation in listing.invitations.all():
        invitation.terms["arguments"] = {k: v for k, v in invitation.terms.get("arguments", {}).items() if k in names}
        invitation.save(update_fields=["terms"])
    audit.change(actor, "listing.pins_changed", agent, listing, pinned=sorted(set(names)))
    offer_changes.announce(agent)


@transaction.atomic
def set_customer(
    actor: Principal,
    agent: Agent,
    organization: Organization,
    *,
    standing: str | None = None,
    reference: str | None = None,
    capabilities: list[str] | None = None,
    arguments: dict[str, Any] | None = None,
    quota: dict[str, Any] | None = None,
    mode: str | None = None,
) -> None:
    """Accepts, refuses or blocks an organization. A term that is None keeps its value.

    With no `standing`, a blocked organization stays blocked and any other is accepted.
    """
    actor.must_manage(agent.organization_id)
    if organization.pk == agent.organization_id:
        raise invalid("An organization is not its own customer.", "organization")
    listing = listings.listing_of(agent)
    before = listing.customers.filter(organization=organization).values_list("standing", flat=True).first()
    standing = standing or (Standing.BLOCKED if before == Standing.BLOCKED else Standing.ACCEPTED)
    terms = {"standing": standing, **_checked(agent, reference, capabilities, arguments)}
    terms |= {key: value for key, value in (("quota", quota), ("mode", mode)) if value is not None}
    if jsonio.is_same(listing.customers.filter(organization=organization).values(*terms).first(), terms):
        return
    is_new_block = standing == Standing.BLOCKED and before != Standing.BLOCKED
    if is_new_block:
        terms["was_accepted"] = before == Standing.ACCEPTED
    was_testing = listing.customers.filter(organization=organization, mode=Mode.TEST).exists()
    listing.customers.update_or_create(organization=organization, defaults=terms)
    if mode and was_testing != (mode == Mode.TEST):
        _tell_of_mode(actor, agent, organization, mode)
    audit.record(actor, f"customer.{standing}", f"{agent} {organization}", was=before)
    notices.clear(agent, "access_requested", organization)
    if before in (Standing.REQUESTED, Standing.REFUSED) and standing != before and standing != Standing.BLOCKED:
        how = "has given you access to" if standing == Standing.ACCEPTED else "has refused your request for"
        text = f"{agent.organization.name} {how} {agent}."
        notices.raise_notice(organization, "access_decided", agent, text, agent.get_absolute_url())
    if is_new_block:
        listing.invitations.filter(used_at=None, email__in=organization.memberships.values("user__email")).delete()
        signals.access_ended.send(None, target=agent, organization=organization)
    reserve(listing, arguments or {})
    offer_changes.announce(agent, customer=organization)


def _tell_of_mode(actor: Principal, agent: Agent, organization: Organization, mode: str) -> None:
    audit.record(actor, "customer.mode_set", f"{agent} {organization}", to=mode)
    notices.raise_notice(organization, "mode_changed", agent)


@transaction.atomic
def unblock(actor: Principal, agent: Agent, organization: Organization) -> None:
    """Lifts a block. A former customer gets its terms back, and any other organization is a stranger again."""
    for entry in Customer.objects.filter(listing=agent.pk, organization=organization, standing=Standing.BLOCKED):
        if (
            entry.was_accepted
            or entry.arguments
            or entry.reference
            or entry.quota
            or entry.capabilities is not None
            or entry.mode == Mode.TEST
        ):
            set_customer(
                actor, agent, organization, standing=Standing.ACCEPTED if entry.was_accepted else Standing.REFUSED
            )
        else:
            remove_customer(actor, agent, organization)


@transaction.atomic
def remove_customer(actor: Principal, agent: Agent, organization: Organization) -> None:
    """Forgets the entry, which also lifts a block. The names that were pinned for it stay reserved."""
    actor.must_manage(agent.organization_id)
    listing = listings.listing_of(agent)
    was_testing = listing.customers.filter(organization=organization, mode=Mode.TEST).exists()
    if listing.customers.filter(organization=organization).delete()[0]:
        if was_testing:
            _tell_of_mode(actor, agent, organization, Mode.LIVE)
        audit.record(actor, "customer.removed", f"{agent} {organization}")
        for kind in ("access_requested", "customer_gone"):
            notices.clear(agent, kind, organization)
        offer_changes.announce(agent, customer=organization)


@transaction.atomic
def request_access(actor: Principal, address: str, *, note: str = "") -> None:
    actor.must_manage()
    if len(note.strip()) > MAX_NOTE:
        raise invalid(f"A note has at most {MAX_NOTE:,} characters.", "note")
    offer = grants.visible_offer(address, actor.organization)
    if not offer.may_ask:
        return
    agent, buyer = offer.listing.agent, actor.organization
    defaults = {"standing": Standing.REQUESTED, "request_note": note.strip()}
    Customer.objects.update_or_create(listing=offer.listing, organization=buyer, defaults=defaults)
    notices.clear(buyer, "access_decided", agent)
    buyer_notices.tell(agent, agent__organization=buyer)
    audit.record(actor, "access.requested", agent)
    notices.raise_notice(agent, "access_requested", buyer)


@transaction.atomic
def invite_customer(
    actor: Principal,
    agent: Agent,
    *,
    email: str,
    reference: str | None = None,
    capabilities: list[str] | None = None,
    arguments: dict[str, Any] | None = None,
    quota: dict[str, Any] | None = None,
    mode: str | None = None,
) -> str:
    """Emails an invitation, and returns its link."""
    actor.must_manage(agent.organization_id)
    email, listing = clean_email(email), listings.listing_of(agent)
    if listing.taken_down:
        raise invalid("The site's staff took this listing down, so nobody could use an invitation.", "email")
    if not listing.live:
        raise invalid("Publish the drive-thru first. It may be private.", "email")
    terms = _checked(agent, reference, capabilities, arguments) | ({"quota": quota} if quota else {})
    terms |= {"mode": mode} if mode else {}
    if listing.customers.filter(standing=Standing.BLOCKED, organization__memberships__user__email=email).exists():
        raise invalid(
            "This person could not use it, because you have blocked their organization. Unblock that first.", "email"
        )
    subject = f"{actor.organization.name} invites you to use {agent.name}"
    link = invitations.send(
        listing.invitations,
        email,
        "/customer-invitations/",
        subject,
        f"{subject} on Drive-Thru.",
        terms=terms,
        sent_by=access.own_membership(actor),
    )
    reserve(listing, arguments or {})
    audit.record(actor, "customer.invited", f"{agent} {email}")
    return link


@transaction.atomic
def withdraw_invitation(actor: Principal, invitation: CustomerInvitation) -> None:
    listing = invitation.listing
    actor.must_manage(listing.agent.organization_id)
    audit.record(actor, "customer.invitation_withdrawn", f"{listing} {invitation.email}")
    invitation.delete()


def open_invitation(token: str) -> CustomerInvitation:
    live = CustomerInvitation.objects.filter(listing__in=grants.live_listings().values("pk"))
    found: CustomerInvitation = invitations.find(live, token)
    return found


@transaction.atomic
def accept_invitation(actor: Principal, token: str) -> Listing:
    """Makes the actor's organization an accepted customer, on the invitation's terms."""
    actor.must_manage()
    invitation = open_invitation(token)
    listing, buyer = invitation.listing, actor.organization
    invitations.use(actor.user, invitation)
    if buyer.pk == listing.agent.organization_id:
        raise invalid("Choose another organization: this one is the publisher.", "organization")
    if listing.customers.filter(organization__memberships__user=actor.user, standing=Standing.BLOCKED).exists():
        raise Refusal("forbidden", "You cannot use this invitation. Ask its sender.")
    entry, is_new = listing.customers.get_or_create(organization=buyer)
    terms = invitation.terms  # What it leaves empty keeps the value that the customer has.
    entry.standing, entry.reference = Standing.ACCEPTED, terms.get("reference") or entry.reference
    entry.capabilities = entry.capabilities if terms.get("capabilities") is None else terms["capabilities"]
    entry.arguments |= terms.get("arguments", {})
    entry.quota = terms.get("quota") or entry.quota
    earlier_mode, entry.mode = entry.mode, terms.get("mode") or entry.mode
    entry.save()
    if entry.mode != earlier_mode and not is_new:
        notices.raise_notice(buyer, "mode_changed", listing.agent)
    notices.clear(listing.agent, "access_requested", buyer)
    notices.clear(buyer, "access_decided", listing.agent)
    audit.record(actor, "invitation.accepted", listing)
    listing.agent.organization.audit.create(actor=buyer.slug, action="customer.joined", subject=f"{listing} {buyer}")
    text = f"{buyer.name} ({buyer.slug}) accepted the invitation to {invitation.email}, and is a customer of {listing}."
    notices.raise_notice(
        listing.agent, "customer_joined", buyer, text, f"{listing.agent.get_absolute_url()}publishing/"
    )
    offer_changes.announce(listing.agent, customer=buyer)
    return listing
