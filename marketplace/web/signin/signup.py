"""Our rules for allauth: who may sign up, and when an email address counts."""

import re
from typing import Any
from urllib.parse import urlencode

from allauth.account import forms, signals, views
from allauth.account.adapter import DefaultAccountAdapter
from allauth.account.models import EmailAddress
from allauth.core import context
from allauth.core.exceptions import ImmediateHttpResponse
from allauth.mfa.models import Authenticator
from allauth.mfa.signals import authenticator_added, authenticator_removed
from django.conf import settings
from django.contrib import messages
from django.contrib.auth import update_session_auth_hash, user_logged_out
from django.core.exceptions import ValidationError
from django.dispatch import receiver
from django.http import HttpRequest
from django.shortcuts import redirect
from django.urls import reverse

from accounts import revocation
from accounts.actions import account_ownership, members
from accounts.models import User
from drivethru.actions import customers
from marketplace.lib.errors import Refusal
from marketplace.web import session
from marketplace.web.signin.links import sign_in

_KNOWS_PASSWORD = "knows_password_of"
_INVITATION = re.compile(r"/(customer-)?invitations/([\w-]+)/")


def invitee(request: HttpRequest) -> str:
    """The address of the open invitation that this visitor will return to, if there is one."""
    if match := _INVITATION.match(session.next_path(request)):
        try:
            return (customers if match[1] else members).open_invitation(match[2]).email  # type: ignore[no-any-return]
        except Refusal:
            pass
    return ""


def is_open(*, is_invited: bool) -> bool:
    return settings.SIGN_UP == "open" or (settings.SIGN_UP == "invitation" and is_invited)


class Adapter(DefaultAccountAdapter):  # type: ignore[misc]
    def is_open_for_signup(self, request: HttpRequest) -> bool:
        return is_open(is_invited=bool(invitee(request)))

    def confirm_email(self, request: HttpRequest, email_address: EmailAddress) -> bool:
        # A member whom a manifest added has an account, but no address that allauth would see as taken.
        if User.objects.filter(email=email_address.email).exclude(pk=email_address.user_id).exists():
            messages.error(request, f"{email_address.email} belongs to another account. Sign in to that one.")
            return False
        user = email_address.user
        if email_address.email != user.email and request.user != user:
            messages.error(request, "Sign in to the account whose address is to change, then open the link again.")
            return False
        if not super().confirm_email(request, email_address):
            return False
        user.refresh_from_db()
        account_ownership.prove_address(user)
        if request.user != user and request.session.get(_KNOWS_PASSWORD) != user.pk:
            # Anyone could have signed up with this address. Its owner is whoever opened the link.
            account_ownership.disown(user)
            messages.info(request, "You signed up in another browser, so choose your password once more.")
            onward = urlencode({"next": user.return_to or "/"})
            raise ImmediateHttpResponse(sign_in(request, user, f"{reverse('account_set_password')}?{onward}"))
        return True

    def authenticate(self, request: HttpRequest, **credentials: Any) -> Any:
        if user := super().authenticate(request, **credentials):
            request.session[_KNOWS_PASSWORD] = user.pk
        return user


class SignupForm(forms.SignupForm):  # type: ignore[misc]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.invitee = self.fields["email"].initial = invitee(context.request)
        self.fields["password1"].help_text = "At least 8 characters, and not a common password."

    def clean_email(self) -> str:
        email: str = super().clean_email()
        if settings.SIGN_UP == "invitation" and email != self.invitee:
            raise ValidationError(f"The invitation is for {self.invitee}. Sign up with that address.")
        return email


class EmailView(views.EmailView):  # type: ignore[misc]
    def post(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        """Invitations go by the account's address, so only a confirmation link may change that."""
        return redirect("account_email") if "action_primary" in request.POST else super().post(request, *args, **kwargs)


@receiver(signals.user_signed_up)
def _note_who_chose_the_password(request: HttpRequest, user: User, **_: Any) -> None:
    request.session[_KNOWS_PASSWORD] = user.pk
    # A site with no public URL sends no confirmation, and takes the address on trust.
    user.address_is_unproven, user.return_to = not settings.PUBLIC_URL, session.next_path(request, "")
    user.save(update_fields=["address_is_unproven", "return_to"])


@receiver(signals.user_logged_in)
def _trust_local_address(user: User, **_: Any) -> None:
    """Marks the address as confirmed on a local site, since allauth allows no second factor or new
    address without one.
    """
    if not settings.PUBLIC_URL:
        EmailAddress.objects.update_or_create(user=user, email=user.email, defaults={"verified": True, "primary": True})


@receiver([signals.password_changed, signals.password_set, signals.password_reset, signals.email_changed])
def _end_pending_links(user: User, **_: Any) -> None:
    revocation.end_pending_links(user)


@receiver(signals.password_reset)
def _take_reset_as_proof(user: User, **_: Any) -> None:
    account_ownership.prove_address(user)


@receiver(user_logged_out)
def _close_sockets(request: HttpRequest, user: User | None, **_: Any) -> None:
    if user:
        request.session.delete()  # Django deletes it only after this signal, and the sockets must find it gone.
        revocation.recheck_person(user)


@receiver(authenticator_removed)
def _leave_organizations_that_require_one(user: User, **_: Any) -> None:
    revocation.recheck_person(user)


@receiver(authenticator_added)
def _end_other_sessions(request: HttpRequest, user: User, authenticator: Authenticator, **_: Any) -> None:
    if authenticator.type != Authenticator.Type.RECOVERY_CODES:
        revocation.end_sessions(user)
        update_session_auth_hash(request, user)
