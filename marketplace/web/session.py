"""Who a page acts as. A person may belong to several organizations, and acts for one at a time."""

from collections.abc import Callable
from functools import wraps
from typing import Any
from urllib.parse import urlsplit

from django.contrib.auth.views import redirect_to_login
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect
from django.utils.cache import add_never_cache_headers
from django.utils.http import url_has_allowed_host_and_scheme, urlencode
from django_htmx.http import HttpResponseClientRedirect

from accounts import access
from accounts.models import Membership
from accounts.principals import Principal
from marketplace.lib.concurrency import fair_scheduler
from marketplace.lib.errors import Refusal
from marketplace.web import idempotency

View = Callable[..., HttpResponseBase]
SET_UP_SECOND_FACTOR = "/accounts/2fa/totp/activate/"


def memberships(request: HttpRequest) -> dict[str, Membership]:
    """The reader's memberships, by the organization's slug."""
    kept = vars(request)
    if "memberships" not in kept:
        found = access.memberships(request.user) if request.user.is_authenticated else []
        kept["barred"] = {each.organization.slug: each for each in found if access.lacks_second_factor(each)}
        kept["memberships"] = {each.organization.slug: each for each in found if each not in kept["barred"].values()}
    mine: dict[str, Membership] = kept["memberships"]
    return mine


def barred(request: HttpRequest) -> dict[str, Membership]:
    """Those that are left out of `memberships` until the reader has set up a second factor."""
    memberships(request)
    found: dict[str, Membership] = vars(request)["barred"]
    return found


def _sent_for(request: HttpRequest) -> str:
    """The organization that the form or script of a page names."""
    return request.headers.get("Acting-For") or request.POST.get("acting_for", "")


def _ask_for_second_factor(request: HttpRequest, slug: str | None) -> HttpResponse | None:
    """Sends the reader to set up a second factor if this page's organization requires one."""
    named = _sent_for(request) or request.GET.get("as") or slug
    if barred(request) and (named in barred(request) or not memberships(request)):
        return go(request, f"{SET_UP_SECOND_FACTOR}?{urlencode({'next': _here(request)})}")
    return None


def _page_organization(request: HttpRequest) -> str:
    """The organization for which the sending page was drawn, whatever the reader has chosen in other tabs since."""
    linked = request.GET.get("as", "")  # A link may be passed on to someone who is not in that organization.
    return _sent_for(request) or (linked if linked in memberships(request) else "")


def follow(request: HttpRequest, slug: str) -> Principal | None:
    """For an agent's own pages: acts for its organization, unless the link says for which one it was drawn."""
    return acting(request) if _page_organization(request) else switch(request, slug)


def membership(request: HttpRequest) -> Membership | None:
    mine = memberships(request)
    if slug := vars(request).get("acting_for") or _page_organization(request):
        return mine.get(slug)
    return mine.get(request.session.get("organization", "")) or next(iter(mine.values()), None)


def acting(request: HttpRequest) -> Principal | None:
    found = membership(request)
    return Principal.person(found) if found else None


def switch(request: HttpRequest, slug: str) -> Principal | None:
    """Acts for that organization from now on, if the reader belongs to it. Returns whoever acts after that."""
    if slug in memberships(request):
        vars(request)["acting_for"] = slug
        if request.session.get("organization") != slug and not is_htmx(request):
            request.session["organization"] = slug
    return acting(request)


def is_htmx(request: HttpRequest) -> bool:
    return "HX-Request" in request.headers


def go(request: HttpRequest, path: str) -> HttpResponse:
    """A redirect that loads a whole page, even when htmx asked."""
    return HttpResponseClientRedirect(path) if is_htmx(request) else redirect(path)


def next_path(request: HttpRequest, default: str = "/") -> str:
    path = request.POST.get("next") or request.GET.get("next", "")
    return path if path.startswith("/") and url_has_allowed_host_and_scheme(path, None) else default


def _here(request: HttpRequest) -> str:
    """Where to come back to. For a form or a part of a page, that is the page which sent it."""
    if request.method == "GET" and not is_htmx(request):
        return request.get_full_path()
    page = request.headers.get("HX-Current-URL") or request.headers.get("Referer", "")
    if not url_has_allowed_host_and_scheme(page, request.get_host()):
        return "/"
    return urlsplit(page)._replace(scheme="", netloc="").geturl()


def signed_in(view: View) -> View:
    """Decorates `view(request, user, ...)`, which needs no organization."""
    once = idempotency.safe(view)

    @wraps(view)
    def guarded(request: HttpRequest, **kwargs: Any) -> HttpResponseBase:
        if not request.user.is_authenticated:
            return go(request, redirect_to_login(_here(request)).url)
        response = once(request, request.user, **kwargs)
        add_never_cache_headers(response)
        return response

    return guarded


def _in_any_organization(view: View, request: HttpRequest, kwargs: dict[str, Any]) -> HttpResponseBase:
    """A link to something that only another of the reader's organizations can see switches to that one."""
    first = switch(request, _page_organization(request))
    try:
        return view(request, first, **kwargs)
    except (Refusal, Http404) as error:
        missing = isinstance(error, Http404) or error.code == "not_found"
        if not missing or request.method != "GET" or first is None:
            raise
        for slug, other in memberships(request).items():
            if other.organization != first.organization:
                vars(request)["acting_for"] = slug
                try:
                    response = view(request, Principal.person(other), **kwargs)
                except (Refusal, Http404):
                    continue
                switch(request, slug)
                return response
        vars(request)["acting_for"] = first.organization.slug
        raise


def public(view: View) -> View:
    """Decorates `view(request, actor, ...)`, where the actor is None for a visitor."""

    @wraps(view)
    def guarded(request: HttpRequest, **kwargs: Any) -> HttpResponseBase:
        if kwargs.get("org") in barred(request) and (asking := _ask_for_second_factor(request, kwargs["org"])):
            return asking
        return _in_any_organization(view, request, kwargs)

    return guarded


def any_role(view: View) -> View:
    """Decorates `view(request, actor, ...)`, to which even an auditor may post."""

    @signed_in
    @wraps(view)
    def guarded(request: HttpRequest, user: object, **kwargs: Any) -> HttpResponseBase:
        if asking := _ask_for_second_factor(request, kwargs.get("org")):
            return asking
        if actor := acting(request):
            fair_scheduler.belongs_to(actor.organization.pk)
            return _in_any_organization(view, request, kwargs)
        if memberships(request) or _sent_for(request):  # A page that refreshes itself must not be sent elsewhere.
            raise Refusal("forbidden", "This page was for an organization that you no longer act for. Reload it.")
        return go(request, "/organizations/new/?" + urlencode({"next": _here(request)}))

    return guarded


def member(view: View) -> View:
    """Decorates `view(request, actor, ...)`, for any member of the organization."""

    @any_role
    @wraps(view)
    def guarded(request: HttpRequest, actor: Principal, **kwargs: Any) -> HttpResponseBase:
        if request.method not in ("GET", "HEAD"):
            actor.must_not_only_read()
        return view(request, actor, **kwargs)

    return guarded


def manager(view: View) -> View:
    """Like `member`, for owners and admins."""

    @member
    @wraps(view)
    def guarded(request: HttpRequest, actor: Principal, **kwargs: Any) -> HttpResponseBase:
        actor.must_manage()
        return view(request, actor, **kwargs)

    return guarded


def auditor(view: View) -> View:
    """Like `member`, for auditors, admins and owners."""

    @member
    @wraps(view)
    def guarded(request: HttpRequest, actor: Principal, **kwargs: Any) -> HttpResponseBase:
        actor.must_audit()
        return view(request, actor, **kwargs)

    return guarded
