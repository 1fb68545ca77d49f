from datetime import timedelta

from allauth.account.models import EmailAddress
from django.conf import settings
from django.core.mail import send_mail
from django.db import transaction
from django.utils import timezone

from accounts import audit, tokens
from accounts.models import Invitation, Membership, Organization, Role, User
from accounts.names import clean_email
from accounts.principals import Principal
from marketplace.lib import links
from marketplace.lib.errors import Refusal, invalid

INVITATION_DAYS = 14


def _may_give(actor: Principal, *roles: str) -> None:
    actor.must_manage()
    if unknown := set(roles) - set(Role.values):
        raise invalid(f"'{unknown.pop()}' is not a role. Use owner, admin or member.", "role")
    if Role.OWNER in roles:
        actor.must_own()


def _keep_an_owner(leaving: Membership) -> None:
    Organization.objects.select_for_update(no_key=True).get(pk=leaving.organization_id)
    owners = set(Membership.objects.filter(organization=leaving.organization_id, role=Role.OWNER))
    if owners == {leaving}:
        raise invalid(f"{leaving.user.email} is the last owner. Make someone else an owner first.", "role")


def disown_if_unverified(user: User) -> None:
    """Anyone can sign up with another's address, so a password set before it was verified must not gain anything."""
    if settings.PUBLIC_URL and not EmailAddress.objects.filter(user=user, email=user.email, verified=True).exists():
        user.set_unusable_password()
        user.save(update_fields=["password"])


@transaction.atomic
def add_member(actor: Principal, *, email: str, role: str) -> Membership:
    """Adds a person without asking them. Everyone but the command line sends an invitation instead."""
    if not actor.is_command_line:
        raise Refusal("forbidden", "Invite them, so that they can accept.")
    email = clean_email(email)
    user = User.objects.filter(email=email).first() or User.objects.create_user(email)
    disown_if_unverified(user)
    audit.record(actor, "member.added", email, role=role)
    return Membership.objects.create(organization=actor.organization, user=user, role=role)


@transaction.atomic
def set_role(actor: Principal, membership: Membership, *, role: str) -> None:
    actor.must_manage(membership.organization_id)
    if role == membership.role:
        return
    _may_give(actor, role, membership.role)
    _keep_an_owner(membership)
    membership.role = role
    membership.save(update_fields=["role"])
    audit.record(actor, "member.role_changed", membership.user.email, role=role)


@transaction.atomic
def remove_member(actor: Principal, membership: Membership) -> None:
    """Anyone may leave. Their keys go with them."""
    if actor.agent or (membership.user, membership.organization_id) != (actor.user, actor.organization.pk):
        actor.must_manage(membership.organization_id)
        _may_give(actor, membership.role)
    _keep_an_owner(membership)
    audit.record(actor, "member.removed", membership.user.email)
    membership.delete()


@transaction.atomic
def invite_member(actor: Principal, *, email: str, role: str) -> str:
    """Emails an invitation, and returns its link."""
    _may_give(actor, role)
    email, organization = clean_email(email), actor.organization
    if organization.memberships.filter(user__email=email).exists():
        raise invalid(f"{email} is a member already.", "email")
    token, digest = tokens.mint()
    organization.invitations.filter(email=email, used_at=None).delete()
    expires_at = timezone.now() + timedelta(days=INVITATION_DAYS)
    organization.invitations.create(email=email, role=role, digest=digest, expires_at=expires_at)
    audit.record(actor, "member.invited", email, role=role)
    link = links.absolute(f"/invitations/{token}/")
    body = f"You are invited to join {organization.name} on Drive-Thru.\n\n{link}\n\nThe link lasts 14 days."
    subject = f"Join {organization.name} on Drive-Thru"
    transaction.on_commit(lambda: send_mail(subject, body, None, [email]), robust=True)
    return link


@transaction.atomic
def withdraw_invitation(actor: Principal, invitation: Invitation) -> None:
    actor.must_manage(invitation.organization_id)
    audit.record(actor, "member.invitation_withdrawn", invitation.email)
    invitation.delete()


def open_invitation(token: str) -> Invitation:
    """Looks, and uses nothing up."""
    invitation = Invitation.objects.select_related("organization").filter(digest=tokens.digest(token)).first()
    if invitation is None or not invitation.organization.is_active:
        raise Refusal("not_found", "This invitation does not exist, or was withdrawn. Ask for a new one.")
    tokens.check_unused(invitation.used_at, invitation.expires_at)
    return invitation


@transaction.atomic
def accept_invitation(user: User, token: str) -> Membership:
    invitation = open_invitation(token)
    tokens.check_invitee(user, invitation.email)
    if not Invitation.objects.filter(pk=invitation.pk, used_at=None).update(used_at=timezone.now()):
        raise invalid("This invitation was used already.")
    membership, _ = Membership.objects.get_or_create(
        organization=invitation.organization, user=user, defaults={"role": invitation.role}
    )
    audit.record(Principal.person(membership), "member.joined", user.email, role=membership.role)
    return membership
