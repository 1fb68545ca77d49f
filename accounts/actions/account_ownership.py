"""Decides when a password or a second factor counts: only if whoever set it has proved the email address."""

from allauth.account.models import EmailAddress
from allauth.mfa.models import Authenticator
from django.core.mail import send_mail
from django.db import transaction

from accounts import access, audit, revocation
from accounts.models import User
from accounts.principals import Principal
from marketplace.lib.errors import invalid


def disown(user: User) -> None:
    """Voids whatever was set on the account so far, since anyone could have signed up with its address."""
    user.set_unusable_password()
    user.save(update_fields=["password"])
    Authenticator.objects.filter(user=user).delete()
    revocation.end_pending_links(user)


def end_password(user: User) -> bool:
    """Removes the person's password, so that it cannot outlast their single sign-on. Returns whether they had one."""
    if had_one := user.has_usable_password():
        user.set_unusable_password()
        user.save(update_fields=["password"])
        revocation.end_sessions(user)
    return had_one


def disown_if_unproven(user: User) -> None:
    is_verified = EmailAddress.objects.filter(user=user, email=user.email, verified=True).exists()
    if user.has_usable_password() and (user.address_is_unproven or not is_verified):
        disown(user)


def prove_address(user: User) -> None:
    user.address_is_unproven = False
    user.save(update_fields=["address_is_unproven"])
    EmailAddress.objects.update_or_create(user=user, email=user.email, defaults={"verified": True, "primary": True})


@transaction.atomic
def reset_second_factor(user: User) -> None:
    """Turns off a person's second factor. They get an email, and each of their organizations an audit entry."""
    if not Authenticator.objects.filter(user=user).delete()[0]:
        raise invalid(f"{user.email} has no second factor.")
    revocation.end_sessions(user)
    for membership in access.memberships(user):
        audit.record(Principal.command_line(membership.organization), "member.second_factor_reset", user.email)
    words = (
        "Whoever runs this site has turned off two-factor sign-in for your account. Set it up again when you sign in."
    )
    send_mail("Two-factor sign-in was turned off", words, None, [user.email])
