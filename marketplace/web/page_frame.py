"""What surrounds every page: the bar, notices and the demo's switcher."""

from functools import cached_property
from pathlib import Path
from typing import Any

from allauth.account.adapter import get_adapter
from django.conf import settings
from django.contrib.auth import login, logout
from django.db.models import Q
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from accounts import access as accounts
from accounts import email_queue, notices
from accounts.actions import keys
from accounts.models import Membership, User
from accounts.principals import Principal
from delegation import access
from delegation.models import Process
from delegation.runner.heartbeat import NO_WORKER
from marketplace import demo
from marketplace.lib.errors import Refusal, not_found
from marketplace.web import errors, next_steps, session
from marketplace.web.pagination import page_of_history
from marketplace.web.signin.links import sign_in

_MOST_COUNTED = 9
_MOST_ON_A_PAGE = 2
_ON_AGENT_PAGE = ("paused", "terms_changed", "access_requested")
"""An agent's page shows these matters in its own way."""


class Shell:
    """What every page's frame shows. Each value is worked out on first use, so a fragment pays for none of it."""

    def __init__(self, request: HttpRequest) -> None:
        self.request = request
        self.demo = settings.DEMO
        self.sign_up = settings.SIGN_UP
        self.has_sso = bool(settings.OIDC_URL)

    @cached_property
    def sign_up_is_open(self) -> bool:
        return bool(get_adapter().is_open_for_signup(self.request))

    @cached_property
    def actor(self) -> Principal | None:
        return session.acting(self.request)

    @cached_property
    def memberships(self) -> list[Membership]:
        return list(session.memberships(self.request).values())

    @cached_property
    def barred(self) -> list[Membership]:
        return list(session.barred(self.request).values())

    @cached_property
    def section(self) -> str:
        first, *rest = self.request.path.strip("/").split("/")
        if first == "agents" and len(rest) > 1 and not (self.actor and rest[0] == self.actor.organization.slug):
            return "directory"
        return "directory" if first in ("", "preferences") else first

    @cached_property
    def waiting(self) -> int:
        return access.inbox(self.actor).count() if self.actor else 0

    @cached_property
    def notice_count(self) -> str:
        count = notices.count(self.actor, _MOST_COUNTED + 1) if self.actor else 0
        return f"{_MOST_COUNTED}+" if count > _MOST_COUNTED else str(count or "")

    @cached_property
    def page_notices(self) -> list[notices.Worded]:
        """The newest notices that link to this very page. An agent's own page also has those of its tabs."""
        if not (self.actor and self.notice_count):
            return []
        here, match = self.request.path, self.request.resolver_match
        stated = [name for name, kind in notices.kinds().items() if kind.is_stated_by_its_page]
        about = Q(path=here) & ~Q(kind__in=stated)
        if match and match.url_name == "agent":
            about |= Q(path__startswith=here) & ~Q(path=here) & ~Q(kind__in=_ON_AGENT_PAGE)
        rows = notices.visible(self.actor).filter(about).reverse()[:_MOST_COUNTED]
        return notices.worded(rows)[:_MOST_ON_A_PAGE]

    @cached_property
    def next_steps(self) -> next_steps.Steps | None:
        return next_steps.of(self.request, self.actor) if self.actor else None

    @cached_property
    def sees_private_setup(self) -> bool:
        return bool(self.actor and accounts.sees_private_setup(self.actor))

    @cached_property
    def for_staff(self) -> str:
        return NO_WORKER if self.request.user.is_staff and Process.lacks_workers() else ""

    @cached_property
    def mail_trouble(self) -> str:
        return email_queue.trouble()

    @cached_property
    def people(self) -> list[dict[str, Any]]:
        users = User.objects.in_bulk(demo.PEOPLE, field_name="email")
        return [
            {
                "email": email,
                "label": label,
                "waiting": sum(access.inbox(Principal.person(m)).count() for m in accounts.memberships(users[email])),
            }
            for email, label in demo.PEOPLE.items()
            if email in users
        ]


def context(request: HttpRequest) -> dict[str, Shell]:
    return {"shell": Shell(request)}


@require_http_methods(["GET", "POST"])
@never_cache
def login_link(request: HttpRequest, token: str) -> HttpResponse:
    """On a public site, opening the link only shows a button, since a chat's preview opens links too."""
    try:
        if settings.PUBLIC_URL and request.method == "GET":
            return render(request, "account/link.html", {"email": keys.open_login_link(token).user.email})
        user = keys.use_login_link(token)
    except Refusal as refusal:
        return errors.page(request, refusal, "This link no longer works")
    logout(request)
    return sign_in(request, user, "/")


@require_POST
@session.signed_in
def switch_organization(request: HttpRequest, user: User) -> HttpResponse:
    slug = request.POST.get("organization", "")
    if slug not in session.memberships(request):
        raise not_found("organization")
    session.switch(request, slug)
    return redirect(session.next_path(request))


@require_safe
@session.member
def notice_list(request: HttpRequest, actor: Principal) -> HttpResponse:
    page = page_of_history(request, notices.visible(actor).order_by("-created_at"))
    return render(request, "shell/notice_list.html", {"page": page, "notices": notices.worded(page)})


@require_POST
@session.member
def dismiss_notice(request: HttpRequest, actor: Principal, notice_id: int) -> HttpResponse:
    notices.dismiss(actor, notice_id)
    return HttpResponse() if session.is_htmx(request) else redirect(session.next_path(request))


def service_worker(request: HttpRequest) -> HttpResponse:
    """It is served from the root, since a worker looks after only what lies below its own address."""
    script = (Path(__file__).parent / "static/web/service-worker.js").read_bytes()
    return HttpResponse(script, "text/javascript", headers={"Cache-Control": "no-cache"})


def demo_people(request: HttpRequest) -> HttpResponse:
    if not settings.DEMO:
        raise Http404
    if request.method != "POST":
        return render(request, "shell/people.html", {"current": request.GET.get("current")})
    user = get_object_or_404(User, email__in=demo.PEOPLE, email=request.POST.get("email", ""))
    # The old session stays: a refresh that crossed the switch would find it gone, and clear the new cookie.
    request.session = type(request.session)()
    login(request, user, backend=settings.AUTHENTICATION_BACKENDS[0])
    return redirect(session.next_path(request))
