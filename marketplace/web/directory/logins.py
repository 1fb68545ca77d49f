"""Connecting the reader's organization's own login at a supplier, by a key or by signing in with OAuth."""

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_safe

from accounts.models import User
from accounts.principals import Principal
from delegation.runner import syncs
from drivethru import grants, login_lookup
from drivethru.actions import logins
from drivethru.login_lookup import Login
from drivethru.protocol.cards import origin
from drivethru.protocol.verdicts import Trouble
from marketplace.lib.errors import Refusal, invalid, not_found, one
from marketplace.lib.http import outbound
from marketplace.web import session
from marketplace.web.confirmation import confirm
from marketplace.web.directory.paths import listing_path
from marketplace.web.forms import Form, posted

_PENDING = "signing_in"
"""In the session: each sign-in that has begun, by its `state`."""
_MOST_PENDING = 5
_MOVED = "The publisher has just changed where this login goes, so nothing was saved. Check it, and try again."


class KeyForm(Form):
    secret = forms.CharField(widget=forms.PasswordInput({"autocomplete": "new-password"}))


def _found(request: HttpRequest, token: str) -> tuple[Principal, Login]:
    """The login that the link is for. It acts for the link's own organization, whichever one the reader had chosen."""
    login, mine = login_lookup.at_path(token), session.memberships(request)
    actor = session.switch(
        request, one((k for k, v in mine.items() if v.organization_id == login.organization_id), "account")
    )
    assert actor is not None
    actor.must_manage()
    return actor, login


def _callback_url(login: Login) -> str:
    return login_lookup.callback_url(login.upstream.agent, login.source.account_name)


@session.signed_in
def page(request: HttpRequest, user: User, token: str) -> HttpResponse:
    actor, login = _found(request, token)
    source, target, form = login.source, login.upstream.agent, KeyForm(posted(request) if login.kind == "key" else None)
    form.fields["secret"].label = login.label
    if request.method == "POST" and request.POST.get("scope") != login_lookup.scope_of(source):
        messages.warning(request, _MOVED)
        return redirect(login.path)
    if request.method == "POST" and login.kind == "oauth":
        return _begin(request, token, login)
    if form.is_valid():
        with form.refusals():
            logins.connect_key(actor, login, form.cleaned_data["secret"])
            messages.success(request, f"Your key is saved. Your calls to {target.name} now use it.")
            return redirect(login.path)
    offer = grants.offer_to(target, actor.organization.pk)
    context = {
        "login": login,
        "target": target,
        "notice": logins.notice_about(login),
        "form": form,
        "scope": login_lookup.scope_of(source),
        "signs_in_at": origin(source.account.get("authorize_url", "")),
        "back": listing_path(request, target) if offer and offer.is_visible else "",
    }
    return render(request, "about_us/login.html", context, status=form.status)


def _begin(request: HttpRequest, token: str, login: Login) -> HttpResponse:
    from delegation.backends import logins as oauth  # Few sites need its libraries.

    invitation = oauth.invitation(
        login.source, _callback_url(login), login.account.further_scopes if login.account else ""
    )
    begun = {"token": token, "verifier": invitation.verifier, "scope": login_lookup.scope_of(login.source)}
    earlier = list(request.session.get(_PENDING, {}).items())[1 - _MOST_PENDING :]
    request.session[_PENDING] = dict(earlier) | {invitation.state: begun}
    return redirect(invitation.url)


@require_safe
@session.signed_in
def callback(request: HttpRequest, user: User, org: str, slug: str, source: str) -> HttpResponse:
    pending = request.session.get(_PENDING, {})
    if (begun := pending.get(request.GET.get("state", ""))) is None:
        raise invalid("This sign-in did not begin in this browser, or is over. Connect it from the supplier's listing.")
    actor, login = _found(request, begun["token"])
    if (login.upstream.agent.address, login.source.account_name) != (f"{org}/{slug}", source):
        raise not_found("account")
    request.session[_PENDING] = {state: each for state, each in pending.items() if each is not begun}
    try:
        _finish(request, actor, login, begun)
        messages.success(request, f"You are signed in. Your calls to {login.upstream.agent.name} now use this login.")
    except Refusal as refusal:
        messages.error(request, f"Nothing was connected. {refusal.detail}")
    return redirect(login.path)


def _finish(request: HttpRequest, actor: Principal, login: Login, begun: dict[str, str]) -> None:
    from delegation.backends import logins as oauth

    if not oauth.is_from_issuer(login.source, request.GET.get("iss")):
        raise invalid("The reply did not come from the server at which you were asked to sign in.")
    if not (code := request.GET.get("code")):
        said = request.GET.get("error_description") or request.GET.get("error") or "nothing"
        raise invalid(
            "The sign-in was declined."
            if request.GET.get("error") == "access_denied"
            else f"Its server said: {said[:300]}"
        )
    if begun["scope"] != login_lookup.scope_of(login.source):
        raise invalid(_MOVED)
    try:
        with syncs.importing(actor):
            token = outbound.run(oauth.redeem(login.source, code, begun["verifier"], _callback_url(login)))
    except Trouble as trouble:
        raise invalid(login.source.redact(trouble.message)) from None
    logins.connect(actor, login, token)


@session.signed_in
def disconnect(request: HttpRequest, user: User, token: str) -> HttpResponse:
    actor, login = _found(request, token)
    name = login.upstream.agent.name
    if request.method == "POST":
        logins.disconnect(actor, login)
        messages.success(request, f"Your login at {name} is disconnected.")
        return redirect("/preferences/" if login_lookup.is_blocked(login) else login.path)
    text = f"We forget it, and your calls to {name} are refused until you connect one again."
    return confirm(request, login.path, title=f"Disconnect your login at {name}?", text=text, submit="Disconnect")
