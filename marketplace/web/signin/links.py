"""Signing in by a link that proves an address."""

from allauth.account.internal.flows.login import record_authentication
from allauth.account.utils import perform_login
from django.http import HttpRequest, HttpResponse

from accounts.models import User


def sign_in(request: HttpRequest, user: User, onward: str) -> HttpResponse:
    """Signs the person in, asking for any second factor.

    It counts as recent, so that they can choose a password next.
    """
    record_authentication(request, user, "code", email=user.email, reauthenticated=True)
    response: HttpResponse = perform_login(request, user, redirect_url=onward)
    return response
