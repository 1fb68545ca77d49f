"""Trying an agent. No view waits for a call: the page follows it over the event socket."""

from typing import Any

from csp.decorators import csp_replace
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.http import urlencode
from django.views.decorators.clickjacking import xframe_options_sameorigin
from django.views.decorators.http import require_http_methods, require_safe

from accounts import access as accounts
from accounts.principals import Principal
from delegation import access, policy
from delegation.models import Call, Conversation
from drivethru.kinds.offers import CHAT
from drivethru.models import Capability
from marketplace.lib.errors import Refusal, not_found
from marketplace.lib.ids import parse_id
from marketplace.web import capability_titles, idempotency, session
from marketplace.web.calls import conversation_view, quote_panel, sending
from marketplace.web.calls.composer import Composer
from marketplace.web.pagination import page_of_history
from marketplace.web.templatetags import ui

_NEW, _NEW_TEST = "new", "new-test"
_TURNS = 20
_LISTED = 8
_MAX_SUGGESTED_PROMPTS = 6
_CHANNELS = {
    "web": "Web",
    "rest": "REST",
    "mcp": "MCP",
    "a2a": "A2A",
    "agent": "Agent",
    "schedule": "Schedule",
    "trigger": "Trigger",
}
_COMPOSER_ONLY = {"HX-Retarget": "#composer", "HX-Reselect": "#composer", "HX-Replace-Url": "false"}


def _grant(actor: Principal, org: str, slug: str) -> policy.Grant:
    try:
        return policy.grant_or_past(actor, f"{org}/{slug}")
    except Refusal:
        raise not_found("agent") from None


def _conversation(request: HttpRequest, actor: Principal, grant: policy.Grant) -> Conversation | None:
    """The one that the URL names. The bare address goes on with the reader's latest."""
    named = request.GET.get("conversation")
    if named and named not in (_NEW, _NEW_TEST):
        found = access.conversation(actor, named)
        if found.target_id != grant.target.pk:
            raise not_found("conversation")
        return found
    if named or "capability" in request.GET or request.method == "POST":
        return None
    mine = Conversation.objects.filter(caller_key=actor.key, target=grant.target, channel="web")
    return mine.order_by("-id").first()


def _is_test(request: HttpRequest, grant: policy.Grant, shown: Conversation | None) -> bool:
    """Whether the page is in test mode. A conversation keeps the mode that it began in."""
    return shown.test if shown else request.GET.get("conversation") == _NEW_TEST or grant.is_in_test_mode


def _thread(request: HttpRequest, actor: Principal, grant: policy.Grant, shown: Conversation | None) -> dict[str, Any]:
    calls = access.calls(actor).filter(conversation=shown) if shown else Call.objects.none()
    rows = calls.defer("files", "result").order_by("-id")
    page = page_of_history(request, rows, _TURNS)
    is_test = _is_test(request, grant, shown)
    return {
        "is_test": is_test,
        "is_in_test_mode": grant.is_in_test_mode,
        "fresh": _NEW_TEST if is_test else _NEW,
        "agent": grant.target,
        "here": reverse("agent-playground", args=grant.target.address.split("/")),
        "conversation": shown,
        "conversation_id": shown.pk if shown else _NEW_TEST if is_test else _NEW,
        "is_mine": shown is None or shown.caller_key == actor.key,
        "page": page,
        "turns": conversation_view.turns(actor, list(page)[::-1]),
    }


def _caller(actor: Principal, call: Call) -> str:
    if access.made(actor, call):
        return "You"
    return call.caller if call.caller_org_id == actor.organization.pk else call.public_caller


def _title(call: Call) -> str:
    about = call.reference or (ui.in_a_line(call.arguments) if call.arguments else "")
    return call.message or ": ".join(filter(None, [capability_titles.in_words(call.capability), about]))


def _conversations(request: HttpRequest, actor: Principal, grant: policy.Grant) -> dict[str, Any]:
    page = page_of_history(request, conversation_view.openings(actor, grant.target), _LISTED, "list")
    openings = Call.objects.filter(pk__in=list(page)).select_related("conversation").defer("files", "result")
    rows = [
        {
            "id": call.conversation_id,
            "title": _title(call.seen_by(actor.organization.pk)),
            "caller": _caller(actor, call),
            "channel": _CHANNELS.get(call.conversation.channel, call.conversation.channel),
            "at": call.created_at,
            "test": call.test,
        }
        for call in openings.order_by("-conversation")
    ]
    return {"conversations": rows, "conversations_page": page}


def _suggested_prompts(grant: policy.Grant) -> list[str]:
    capabilities = sorted(grant.capabilities.values(), key=lambda each: not each.is_chat)
    return list(dict.fromkeys(example for each in capabilities for example in each.examples))[:_MAX_SUGGESTED_PROMPTS]


def _capability(request: HttpRequest, grant: policy.Grant, conversation: Conversation | None) -> Capability | None:
    """The chosen capability. A conversation can still be read once its capability is no longer offered."""
    name = request.GET.get("capability")
    if request.method == "POST" or (name and conversation is None):
        return grant.capability(name or CHAT)
    return grant.capabilities.get(name or CHAT)


def _again(request: HttpRequest, conversation: Conversation | None) -> Call | None:
    named = request.GET.get("again")
    return conversation.calls.filter(pk=parse_id(named, "call")).first() if conversation and named else None


def _showing(request: HttpRequest, call: Call, *, did_go: bool) -> HttpResponse:
    """Redirects to the new call with the form closed, so that a stray click cannot send it again."""
    query = {"conversation": str(call.conversation_id), "sent": str(call.pk)}
    if request.GET.get("capability", CHAT) != CHAT:
        query["capability"] = call.capability
    return redirect(f"{request.path}?{urlencode(query | ({'first': 'went'} if did_go else {}))}")


@xframe_options_sameorigin
@csp_replace({"frame-ancestors": ["'self'"]})  # The editor shows it in a frame.
@require_http_methods(["GET", "HEAD", "POST"])
@session.member
@idempotency.handled_by_view
def show(request: HttpRequest, actor: Principal, org: str, slug: str) -> HttpResponse:
    if request.method != "POST" and "conversation" not in request.GET:
        actor = session.follow(request, accounts.normal(org)) or actor
    grant = _grant(actor, org, slug)
    conversation = _conversation(request, actor, grant)
    capability = _capability(request, grant, conversation)
    is_test = _is_test(request, grant, conversation)
    form = Composer(request, grant, capability, _again(request, conversation), test=is_test) if capability else None
    first = sending.first_use(actor, form, conversation) if form and form.is_bound else None
    if form and form.is_bound and (first or not form.action):
        if call := sending.send(actor, form, conversation, first):
            return _showing(request, call, did_go=bool(first))
        conversation = first.conversation if first else conversation
    context = _thread(request, actor, grant, conversation) | _conversations(request, actor, grant)
    context |= {
        "form": form,
        "quote": form.quote or quote_panel.before_sending(actor, grant, capability, test=is_test)
        if form and capability
        else None,
        "sent": request.GET.get("sent") if conversation and not (capability and capability.is_chat) else None,
        "did_go": request.GET.get("first") == "went",
        "lost": None if capability else request.GET.get("capability"),
        "capability": capability,
        "capabilities": sorted(grant.capabilities.values(), key=lambda each: not each.is_chat),
        "suggested_prompts": _suggested_prompts(grant) if capability and capability.is_chat else [],
    }
    response = render(request, "playground/page.html", context, status=form.status if form else 200)
    if request.GET.get("sent") and request.method == "GET":
        response["Call-Is-Shown"] = "yes"  # This tells drafts.js that it may forget the form's draft.
    if first and capability:
        query = {"conversation": str(first.conversation_id), "capability": capability.name}
        response["HX-Replace-Url"] = f"{request.path}?{urlencode(query)}"
    elif form and form.is_bound:
        for name, value in _COMPOSER_ONLY.items():
            response[name] = value
    return response


@require_safe
@session.member
def turns(request: HttpRequest, actor: Principal, org: str, slug: str) -> HttpResponse:
    grant = _grant(actor, org, slug)
    context = _thread(request, actor, grant, _conversation(request, actor, grant))
    return render(request, "playground/thread.html", context)
