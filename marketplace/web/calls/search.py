"""The list of calls."""

import json
from uuid import UUID

from django import forms
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from accounts import access as accounts
from accounts.models import Agent
from accounts.principals import Principal
from delegation import access
from delegation.models import Call, Status
from delegation.reports import call_search
from marketplace.lib.ids import parse_id
from marketplace.lib.text import links
from marketplace.web import session
from marketplace.web.calls import tree
from marketplace.web.forms import Form

_OPEN = access.with_status(Status.RUNNING, Status.INPUT_REQUIRED)
_FAILED, _UNKNOWN, _DENIED = access.with_status(Status.FAILED), "outcome_unknown", "approval_denied"
_STATUSES = {
    "running": ("Running", _OPEN & ~tree.WAITING),
    "waiting": ("Waiting", _OPEN & tree.WAITING),
    "completed": ("Done", Q(status=Status.COMPLETED)),
    "failed": ("Failed", _FAILED & ~Q(error_code__in=[_UNKNOWN, _DENIED])),
    "not_approved": ("Not approved", _FAILED & Q(error_code=_DENIED)),
    "outcome_unknown": ("May have gone through", _FAILED & Q(error_code=_UNKNOWN, order__settlement=None)),
    "canceled": ("Canceled", access.with_status(Status.CANCELED)),
}
_PAGE = 25
_DIRECTIONS = [("in", "From outside"), ("out", "To outside"), ("internal", "Within the organization")]


class Filters(Form):
    q = forms.CharField(
        label="Search calls",
        required=False,
        max_length=200,
        widget=forms.SearchInput({"placeholder": "Words, an agent, an order number or an id"}),
    )

    def __init__(self, request: HttpRequest, agents: list[Agent]) -> None:
        super().__init__(request.GET)
        self.agents = {agent.slug: agent for agent in agents}
        offers = {
            "status": [(code, label) for code, (label, _) in _STATUSES.items()],
            "agent": [(slug, slug) for slug in self.agents],
            "direction": _DIRECTIONS,
            "mode": [("live", "Live calls"), ("test", "Tests")],
        }
        for name, choices in offers.items():
            self.fields[name] = forms.ChoiceField(required=False, choices=[("", f"Any {name}"), *choices])

    def chosen(self, actor: Principal) -> Q:
        given, ours = self.cleaned_data, Q(caller_org=actor.organization)
        found = {"": Q(), "in": ~ours, "out": ours & Q(verified=False), "internal": Q(verified=True)}[
            given["direction"]
        ]
        if given["mode"]:
            found &= Q(test=given["mode"] == "test")
        if given["status"]:
            found &= _STATUSES[given["status"]][1]
        if agent := self.agents.get(given["agent"]):
            found &= Q(target=agent) | Q(caller_agent=agent)
        return found


def _newest(actor: Principal, form: Filters, before: UUID | None) -> tuple[list[UUID], bool]:
    """The ids of a page of calls and of one more, and whether older calls have yet to be indexed."""
    if not form.is_valid():
        return [], False
    chosen, query = form.chosen(actor), form.cleaned_data["q"]
    try:
        named = Call.objects.filter(Q(pk=UUID(query)) | Q(conversation=UUID(query)))
        chosen &= Q(pk__in=named.values("pk"))
    except ValueError:
        if query:
            if access.newest(actor, numbered := chosen & access.with_reference(actor, query), None, 1):
                return access.newest(actor, numbered, before, _PAGE + 1), False
            is_behind = call_search.is_behind(of=actor.organization) and call_search.index_some(of=actor.organization)
            among = access.calls(actor).filter(chosen)
            return call_search.newest(actor.organization, query, among, before, _PAGE + 1), is_behind
    return access.newest(actor, chosen, before, _PAGE + 1), False


def _first_request(agents: list[Agent]) -> str:
    body = json.dumps({"target": agents[0].address if agents else "org/agent", "message": "Hello", "wait": 30})
    lines = [
        f"curl {links.absolute('/api/v1/calls')}",
        '-H "Authorization: Bearer $DRIVETHRU_KEY"',
        '-H "Content-Type: application/json"',
        f"-d '{body}'",
    ]
    return " \\\n  ".join(lines)


@require_safe
@session.member
def index(request: HttpRequest, actor: Principal) -> HttpResponse:
    agents = list(accounts.agents(actor))
    form = Filters(request, agents)
    ids, is_behind = _newest(
        actor, form, parse_id(request.GET["before"], "page") if request.GET.get("before") else None
    )
    context = {"form": form, "nodes": tree.listed(actor, ids[:_PAGE]), "first_request": _first_request(agents)}
    context |= {"older": ids[_PAGE - 1] if ids[_PAGE:] else None, "is_catching_up": is_behind}
    return render(request, "calls/index.html", context, status=form.status)
