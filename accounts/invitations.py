"""The life of an invitation, whether to join an organization or to become a customer."""

from datetime import timedelta
from typing import Any

from django.core.mail import send_mail
from django.db.models import Manager, ManyToOneRel, QuerySet
from django.utils import timezone

from accounts import tokens
from accounts.models import MANAGERS, Invitation, Membership, Role, User
from marketplace.lib.errors import Refusal, invalid
from marketplace.lib.text import links

DAYS = 14


def send(rows: Manager[Any], email: str, path: str, subject: str, opening: str, **fields: Any) -> str:
    """Replaces any open invitation to that address with a new one, emails it, and returns its link."""
    token, digest = tokens.mint()
    rows.filter(email=email, used_at=None).delete()
    rows.create(email=email, digest=digest, expires_at=timezone.now() + timedelta(days=DAYS), **fields)
    link = links.absolute(f"{path}{token}/")
    body = f"{opening}\n\n{link}\n\nThe link lasts {DAYS} days."
    send_mail(subject, body, None, [email])
    return link


def find(rows: QuerySet[Any], token: str) -> Any:
    """The invitation with that token, if it can still be used. Looking uses nothing up."""
    invitation = rows.filter(digest=tokens.digest(token)).first()
    if invitation is None:
        raise Refusal(
            "not_found", "This invitation was withdrawn, or replaced. Look for a newer email, or ask for one."
        )
    if invitation.used_at:
        raise invalid("This invitation was used already. Sign in, or ask for a new one.")
    if invitation.expires_at < timezone.now():
        raise invalid("This invitation has expired. Ask for a new one.")
    return invitation


def check_invitee(user: User | None, invitation: Any) -> None:
    if user is None or user.email != invitation.email:
        raise Refusal("forbidden", f"This invitation is for {invitation.email}. Sign in with that address.")


def use(user: User | None, invitation: Any) -> None:
    check_invitee(user, invitation)
    if not type(invitation).objects.filter(pk=invitation.pk, used_at=None).update(used_at=timezone.now()):
        raise invalid("This invitation was used already.")


def end_beyond_rights(sender: Membership) -> None:
    """Withdraws the open invitations that their sender's role no longer lets them send."""
    if sender.role != Role.OWNER:
        Invitation.objects.filter(sent_by=sender, used_at=None, role=Role.OWNER).delete()
    if sender.role not in MANAGERS:
        for relation in Membership._meta.get_fields(include_hidden=True):
            if isinstance(relation, ManyToOneRel) and relation.field.name == "sent_by":  # Customers' too.
                relation.related_model._default_manager.filter(sent_by=sender, used_at=None).delete()
