"""Trying an agent. No view waits for a call: the page follows it over the event socket."""

from typing import Any

from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.http import urlencode
from django.views.decorators.http import require_http_methods, require_safe

from accounts import access as accounts
from accounts.principals import Principal
from delegation import access, policy
from delegation.engine import calls
from delegation.models import Call, Conversation
from drivethru.models import Capability
from drivethru.sources import CHAT
from marketplace.lib.errors import Refusal, invalid, not_found
from marketplace.web import session
from marketplace.web.calls import thread
from marketplace.web.calls.composer import Composer
from marketplace.web.paging import page_of

_NEW = "new"
_TURNS = 20
_LISTED = 8
_STARTERS = 6
_CHANNELS = {"web": "Web", "rest": "REST", "mcp": "MCP", "a2a": "A2A", "agent": "Agent"}
_COMPOSER_ONLY = {"HX-Retarget": "#composer", "HX-Reselect": "#composer", "HX-Replace-Url": "false"}


def _grant(actor: Principal, org: str, slug: str) -> policy.Grant:
    try:
        return policy.grant(actor, f"{org}/{slug}")
    except Refusal:
        raise not_found("agent") from None


def _conversation(request: HttpRequest, actor: Principal, grant: policy.Grant) -> Conversation | None:
    """The one that the URL names. The bare address goes on with the reader's latest."""
    named = request.GET.get("conversation")
    if named and named != _NEW:
        found = access.conversation(actor, named)
        if found.target_id != grant.target.pk:
            raise not_found("conversation")
        return found
    if named or "capability" in request.GET or request.method == "POST":
        return None
    mine = Conversation.objects.filter(caller_key=actor.key, target=grant.target, channel="web")
    return mine.filter(calls__isnull=False).order_by("-id").first()


def _thread(request: HttpRequest, actor: Principal, grant: policy.Grant, shown: Conversation | None) -> dict[str, Any]:
    rows = access.calls(actor).filter(conversation=shown).defer("files", "result").order_by("-id")
    page = page_of(request, rows, _TURNS)
    return {
        "agent": grant.target,
        "here": f"/agents/{grant.target.address}/playground",
        "conversation": shown,
        "conversation_id": shown.pk if shown else _NEW,
        "is_mine": shown is None or shown.caller_key == actor.key,
        "page": page,
        "turns": thread.turns(actor, list(page)[::-1]),
    }


def _caller(actor: Principal, call: Call) -> str:
    if access.made(actor, call):
        return "You"
    return call.caller if call.caller_org_id == actor.organization.pk else call.public_caller


def _conversations(request: HttpRequest, actor: Principal, grant: policy.Grant) -> dict[str, Any]:
    page = Paginator(thread.openings(actor, grant.target), _LISTED).get_page(request.GET.get("list"))
    rows = [
        {
            "id": call.conversation_id,
            "title": call.message or call.capability,
            "caller": _caller(actor, call),
            "channel": _CHANNELS.get(call.conversation.channel, call.conversation.channel),
            "at": call.created_at,
        }
        for call in page
    ]
    return {"conversations": rows, "conversations_page": page}


def _starters(grant: policy.Grant) -> list[str]:
    capabilities = sorted(grant.capabilities.values(), key=lambda each: not each.is_chat)
    return list(dict.fromkeys(example for each in capabilities for example in each.examples))[:_STARTERS]


def _capability(request: HttpRequest, grant: policy.Grant) -> Capability | None:
    name = request.GET.get("capability")
    return grant.capability(name or CHAT) if name or request.method == "POST" else grant.capabilities.get(CHAT)


def _send(actor: Principal, form: Composer, conversation: Conversation | None) -> str:
    """Starts the call, and returns the query that shows its conversation."""
    arrival = calls.Arrival("web", idempotency_key=form.cleaned_data["key"], is_task=False)
    try:
        call, _ = calls.start(actor, form.call_request(str(conversation.pk) if conversation else None), arrival)
    except Refusal as refusal:
        if refusal.code == "conversation_busy":
            raise invalid(
                "Your last call is still open. Wait for it, cancel it, or start a new conversation."
            ) from None
        if refusal.code == "idempotency_conflict":
            raise invalid("This form was already used for another call. Send it again to make this one.") from None
        raise
    chosen = {} if call.capability == CHAT else {"capability": call.capability}
    return urlencode({"conversation": str(call.conversation_id), **chosen})


@require_http_methods(["GET", "HEAD", "POST"])
@session.member
def show(request: HttpRequest, actor: Principal, org: str, slug: str) -> HttpResponse:
    if request.method != "POST" and "conversation" not in request.GET:
        actor = session.switch(request, accounts.normal(org)) or actor
    grant = _grant(actor, org, slug)
    conversation, capability = _conversation(request, actor, grant), _capability(request, grant)
    form = Composer(request, grant, capability) if capability else None
    if form and form.is_valid():
        with form.refusals(files="uploads"):
            return redirect(f"{request.path}?{_send(actor, form, conversation)}")
    context = _thread(request, actor, grant, conversation) | _conversations(request, actor, grant)
    context |= {
        "form": form,
        "capability": capability,
        "capabilities": sorted(grant.capabilities.values(), key=lambda each: not each.is_chat),
        "starters": _starters(grant) if capability and capability.is_chat else [],
    }
    response = render(request, "playground/page.html", context, status=form.status if form else 200)
    if form and form.errors:
        for name, value in _COMPOSER_ONLY.items():
            response[name] = value
    return response


@require_safe
@session.member
def turns(request: HttpRequest, actor: Principal, org: str, slug: str) -> HttpResponse:
    grant = _grant(actor, org, slug)
    context = _thread(request, actor, grant, _conversation(request, actor, grant))
    return render(request, "playground/thread.html", context)
