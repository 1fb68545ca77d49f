"""A publisher's customers: who is let in, on what terms, and who is kept out."""

from datetime import timedelta
from typing import Any

from django.core.mail import send_mail
from django.db import transaction
from django.utils import timezone

from accounts import audit, notices, tokens
from accounts.actions.members import INVITATION_DAYS
from accounts.models import Agent, Organization, User
from accounts.names import clean_email
from accounts.principals import Principal
from drivethru import grants
from drivethru.actions import listings
from drivethru.models import Capability, Customer, CustomerInvitation, Listing, Standing
from marketplace.lib import links, schemas
from marketplace.lib.errors import Refusal, invalid
from marketplace.lib.validation import suggestion

EVERYTHING = ["*"]
"""As `capabilities`: all that is published, now and later."""


def _checked(
    agent: Agent, reference: str | None, capabilities: list[str] | None, arguments: dict[str, Any] | None
) -> dict[str, Any]:
    known = {each.name: each for each in Capability.objects.filter(agent=agent)}
    terms: dict[str, Any] = {} if reference is None else {"reference": reference.strip()}
    if capabilities is not None:
        everything = capabilities == EVERYTHING
        terms["capabilities"] = None if everything else listings.own_names(agent, capabilities, "capabilities")
    if arguments is not None:
        names = [name for each in known.values() for name in schemas.properties(each.input_schema)]
        for name in arguments.keys() - set(names) if not listings.awaits_process(agent) else ():
            raise invalid(f"No capability of {agent} has an argument '{name}'.{suggestion(name, names)}", "arguments")
        terms["arguments"] = arguments
    return terms


def _repin(listing: Listing) -> None:
    Listing.objects.select_for_update(no_key=True).get(pk=listing.pk)
    pinned = listing.customers.values_list("arguments", flat=True)
    invited = listing.invitations.filter(used_at=None).values_list("terms", flat=True)
    listing.pinned = sorted({name for each in (*pinned, *(t.get("arguments", {}) for t in invited)) for name in each})
    listing.save(update_fields=["pinned"])
    listings.offer_changed(listing.agent)


@transaction.atomic
def set_customer(
    actor: Principal,
    agent: Agent,
    organization: Organization,
    *,
    standing: str = Standing.ACCEPTED,
    reference: str | None = None,
    capabilities: list[str] | None = None,
    arguments: dict[str, Any] | None = None,
) -> None:
    """Accepts, refuses or blocks an organization. A term that is None keeps its value."""
    actor.must_manage(agent.organization_id)
    if organization.pk == agent.organization_id:
        raise invalid("An organization is not its own customer.", "organization")
    listing = listings.listing_of(agent)
    terms = {"standing": standing, **_checked(agent, reference, capabilities, arguments)}
    if listing.customers.filter(organization=organization).values(*terms).first() != terms:
        listing.customers.update_or_create(organization=organization, defaults=terms)
        audit.record(actor, f"customer.{standing}", f"{agent} {organization}")
        notices.clear(agent, "access_requested", organization)
        _repin(listing)


@transaction.atomic
def remove_customer(actor: Principal, agent: Agent, organization: Organization) -> None:
    """Forgets the entry, which also lifts a block."""
    actor.must_manage(agent.organization_id)
    listing = listings.listing_of(agent)
    if listing.customers.filter(organization=organization).delete()[0]:
        audit.record(actor, "customer.removed", f"{agent} {organization}")
        notices.clear(agent, "access_requested", organization)
        _repin(listing)


@transaction.atomic
def request_access(actor: Principal, address: str, *, note: str = "") -> None:
    actor.must_manage()
    menu = grants.visible_menu(address, actor.organization)
    if menu.is_admitted or menu.customer:
        return
    agent, buyer = menu.listing.agent, actor.organization
    defaults = {"standing": Standing.REQUESTED, "request_note": note.strip()[:2000]}
    Customer.objects.get_or_create(listing=menu.listing, organization=buyer, defaults=defaults)
    audit.record(actor, "access.requested", agent)
    text = f"{buyer.name} ({buyer.slug}) asks for access to {agent}."
    notices.raise_notice(agent, "access_requested", buyer, text, f"{agent.get_absolute_url()}publishing/")


@transaction.atomic
def invite_customer(
    actor: Principal,
    agent: Agent,
    *,
    email: str,
    reference: str | None = None,
    capabilities: list[str] | None = None,
    arguments: dict[str, Any] | None = None,
) -> str:
    """Emails an invitation, and returns its link."""
    actor.must_manage(agent.organization_id)
    email, listing = clean_email(email), listings.listing_of(agent)
    if not listing.live:
        raise invalid("Publish the drive-thru first. It may be private.", "email")
    token, digest = tokens.mint()
    listing.invitations.filter(email=email, used_at=None).delete()
    listing.invitations.create(
        email=email,
        terms=_checked(agent, reference, capabilities, arguments),
        digest=digest,
        expires_at=timezone.now() + timedelta(days=INVITATION_DAYS),
    )
    _repin(listing)
    audit.record(actor, "customer.invited", f"{agent} {email}")
    link = links.absolute(f"/customer-invitations/{token}/")
    subject = f"{actor.organization.name} invites you to use {agent.name}"
    body = f"{subject} on Drive-Thru.\n\n{link}\n\nThe link lasts {INVITATION_DAYS} days."
    transaction.on_commit(lambda: send_mail(subject, body, None, [email]), robust=True)
    return link


@transaction.atomic
def withdraw_invitation(actor: Principal, invitation: CustomerInvitation) -> None:
    listing = invitation.listing
    actor.must_manage(listing.agent.organization_id)
    audit.record(actor, "customer.invitation_withdrawn", f"{listing} {invitation.email}")
    invitation.delete()
    _repin(listing)


def open_invitation(token: str) -> CustomerInvitation:
    """Looks, and uses nothing up."""
    invitations = CustomerInvitation.objects.filter(listing__in=grants.live_listings().values("pk"))
    invitation = invitations.filter(digest=tokens.digest(token)).first()
    if invitation is None:
        raise Refusal("not_found", "This invitation does not exist, or was withdrawn. Ask for a new one.")
    tokens.check_unused(invitation.used_at, invitation.expires_at)
    return invitation


@transaction.atomic
def accept_invitation(actor: Principal, token: str) -> Listing:
    """Makes the actor's organization an accepted customer, on the invitation's terms."""
    actor.must_manage()
    invitation = open_invitation(token)
    listing, buyer = invitation.listing, actor.organization
    tokens.check_invitee(actor.user or User(), invitation.email)
    if buyer.pk == listing.agent.organization_id:
        raise invalid("Choose another organization: this one is the publisher.", "organization")
    if listing.customers.filter(organization=buyer, standing=Standing.BLOCKED).exists():
        raise Refusal("forbidden", "This organization cannot use the invitation. Ask its sender.")
    if not listing.invitations.filter(pk=invitation.pk, used_at=None).update(used_at=timezone.now()):
        raise invalid("This invitation was used already.")
    terms = {"standing": Standing.ACCEPTED, **invitation.terms}
    listing.customers.update_or_create(organization=buyer, defaults=terms)
    notices.clear(listing.agent, "access_requested", buyer)
    audit.record(actor, "invitation.accepted", listing)
    listing.agent.organization.audit.create(actor=buyer.slug, action="customer.joined", subject=f"{listing} {buyer}")
    _repin(listing)
    return listing
