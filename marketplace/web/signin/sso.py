"""The operator's single sign-on. An account is found by the address that the provider has verified, and by no other."""

import logging
from typing import Any, NoReturn

from allauth.core.exceptions import ImmediateHttpResponse
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter
from django.conf import settings
from django.contrib import messages
from django.contrib.auth import logout
from django.db import transaction
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils import timezone
from django.utils.http import urlencode
from requests.adapters import HTTPAdapter

from accounts.actions import account_ownership
from accounts.models import Invitation, User
from accounts.names import clean_email
from drivethru.models import CustomerInvitation
from marketplace.lib.database import async_db
from marketplace.lib.errors import Refusal
from marketplace.lib.http import outbound
from marketplace.web import session
from marketplace.web.signin import signup
from marketplace.web.signin.links import sign_in

log = logging.getLogger(__name__)


def _turned_away(request: HttpRequest, why: str, onward: str) -> HttpResponse:
    messages.error(request, why)
    return redirect("/accounts/login/" + (f"?{urlencode({'next': onward})}" if onward else ""))


def _failed(request: HttpRequest, error: Exception, onward: str) -> HttpResponse:
    log.warning("Single sign-on failed. Check the DRIVETHRU_OIDC_ settings. %s: %.300s", type(error).__name__, error)
    words = "The sign-in service could not be reached, or refused this site. Try again, or tell whoever runs the site."
    return _turned_away(request, words, onward)


def _may_sign_up(email: str) -> bool:
    waiting = {"email": email, "used_at": None, "expires_at__gt": timezone.now()}
    is_invited = any(each.objects.filter(**waiting).exists() for each in (Invitation, CustomerInvitation))
    return signup.is_open(is_invited=is_invited)


def _proved_address(given: dict[str, Any]) -> str:
    """Providers put the address, and whether they have verified it, in their ID token or their user info."""
    sources = [each for each in (given.get("userinfo"), given.get("id_token")) if each]
    sources = sources if len({each.get("sub") for each in sources}) == 1 else sources[-1:]
    if not (stated := next((each["email"] for each in sources if each.get("email")), None)):
        raise Refusal("forbidden", "The sign-in service gave no email address for you. Add one to your account there.")
    email = clean_email(str(stated))
    about_it = (each for each in sources if str(each.get("email") or email).strip().lower() == email)
    verdicts = {str(each["email_verified"]).lower() for each in about_it if each.get("email_verified") is not None}
    if verdicts == {"true"} or (not verdicts and email.rpartition("@")[2] in settings.OIDC_DOMAINS):
        return email
    if verdicts:
        words = "The sign-in service has not verified your email address, so it cannot sign you in here."
        raise Refusal("forbidden", f"{words} Verify it there, or use a password.")
    words = f"The sign-in service does not say whether it has verified {email}, so it cannot sign you in here."
    raise Refusal(
        "forbidden", f"{words} Whoever runs this site can trust it for your domain with DRIVETHRU_OIDC_DOMAINS."
    )


@transaction.atomic
def _account(request: HttpRequest, email: str) -> User:
    user = User.objects.filter(email=email).first()
    if user is None and not _may_sign_up(email):
        raise Refusal("forbidden", f"{email} has no account here. Ask an owner or admin of your organization.")
    user = user or User.objects.create_user(email)
    account_ownership.disown_if_unproven(user)
    account_ownership.prove_address(user)
    if account_ownership.end_password(user):
        messages.info(request, "You now sign in through single sign-on, so your password no longer works.")
    return user


class _WithOurCertificates(HTTPAdapter):
    def build_connection_pool_key_attributes(self, *args: Any, **kwargs: Any) -> Any:
        host, options = super().build_connection_pool_key_attributes(*args, **kwargs)
        return host, {**options, "ssl_context": outbound.tls_context()}


class Adapter(DefaultSocialAccountAdapter):  # type: ignore[misc]
    def get_requests_session(self) -> Any:
        """It uses the site's proxy and certificates. The operator named the provider, so no address is refused."""
        requests = super().get_requests_session()
        requests.mount("https://", _WithOurCertificates())
        if settings.OUTBOUND_PROXY:
            requests.trust_env, requests.proxies = False, dict.fromkeys(("http", "https"), settings.OUTBOUND_PROXY)
        return requests

    def pre_social_login(self, request: HttpRequest, sociallogin: Any) -> NoReturn:
        onward = sociallogin.get_redirect_url(request) or ""
        try:
            user = _account(request, _proved_address(sociallogin.account.extra_data))
        except Refusal as refusal:
            raise ImmediateHttpResponse(_turned_away(request, refusal.detail, onward)) from None
        if request.user.is_authenticated and (request.user != user or request.user.password != user.password):
            logout(request)
        raise ImmediateHttpResponse(sign_in(request, user, onward or "/"))

    def on_authentication_error(
        self, request: HttpRequest, provider: Any, error: Any = None, exception: Any = None, extra_context: Any = None
    ) -> NoReturn:
        onward = ((extra_context or {}).get("state") or {}).get("next", "")
        words = "Single sign-on was canceled, refused or took too long. Try again."
        raise ImmediateHttpResponse(
            _failed(request, exception, onward) if exception else _turned_away(request, words, onward)
        )


def step(request: HttpRequest, name: str, provider_id: str) -> HttpResponse:
    """allauth's `login` or `callback` view. Each waits for the provider, which may be down or set up wrongly."""
    if not settings.OIDC_URL:
        raise Http404
    from allauth.socialaccount.providers.openid_connect import views

    if name == "login" and request.method != "POST":
        return redirect("account_login")
    async_db.release_connection()
    try:
        response: HttpResponse = getattr(views, name)(request, provider_id)
    except (OSError, KeyError) as error:
        return _failed(request, error, session.next_path(request, ""))
    return response
