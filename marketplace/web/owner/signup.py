"""Our rules for allauth: who may sign up, and when an email address counts."""

import re
from typing import Any

from allauth.account import forms, views
from allauth.account.adapter import DefaultAccountAdapter
from allauth.account.models import EmailAddress
from allauth.core import context
from django.conf import settings
from django.contrib import messages
from django.contrib.auth.signals import user_logged_in
from django.core.exceptions import ValidationError
from django.dispatch import receiver
from django.http import HttpRequest
from django.shortcuts import redirect

from accounts.actions import members
from accounts.models import User
from drivethru.actions import customers
from marketplace.lib.errors import Refusal
from marketplace.web import session

_INVITATION = re.compile(r"/(customer-)?invitations/([\w-]+)/")


def invitee(request: HttpRequest) -> str:
    """The address of the open invitation that this visitor will return to, if there is one."""
    if match := _INVITATION.match(session.next_path(request)):
        try:
            return (customers if match[1] else members).open_invitation(match[2]).email  # type: ignore[no-any-return]
        except Refusal:
            pass
    return ""


class Adapter(DefaultAccountAdapter):  # type: ignore[misc]
    def is_open_for_signup(self, request: HttpRequest) -> bool:
        return settings.SIGN_UP == "open" or (settings.SIGN_UP == "invitation" and bool(invitee(request)))

    def confirm_email(self, request: HttpRequest, email_address: EmailAddress) -> bool:
        # A member whom a manifest added has an account, but no address that allauth would see as taken.
        if User.objects.filter(email=email_address.email).exclude(pk=email_address.user_id).exists():
            messages.error(request, f"{email_address.email} belongs to another account. Sign in to that one.")
            return False
        return bool(super().confirm_email(request, email_address))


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


@receiver(user_logged_in)
def trust_local_address(user: User, **kwargs: Any) -> None:
    """A local site sends no confirmation, and allauth allows no second factor or new address without one."""
    if not settings.PUBLIC_URL:
        EmailAddress.objects.update_or_create(user=user, email=user.email, defaults={"verified": True, "primary": True})
