"""The list of calls."""

import json
from contextlib import suppress
from uuid import UUID

from django import forms
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from accounts import access as accounts
from accounts.models import Agent
from accounts.principals import Principal
from delegation.models import OPEN, Call, Status
from marketplace.lib import links
from marketplace.web import session
from marketplace.web.calls import tree
from marketplace.web.forms import Form
from marketplace.web.paging import page_of

_WAITING = Q(status=Status.INPUT_REQUIRED) | ~Q(waiting_on="")
_STATUSES = {
    "running": ("Running", OPEN & ~_WAITING),
    "waiting": ("Waiting", OPEN & _WAITING),
    "completed": ("Done", Q(status=Status.COMPLETED)),
    "failed": ("Failed", Q(status=Status.FAILED)),
    "outcome_unknown": ("May have gone through", Q(error_code="outcome_unknown")),
    "canceled": ("Canceled", Q(status=Status.CANCELED)),
}
_DIRECTIONS = [("in", "From outside"), ("out", "To outside"), ("internal", "Within the organization")]


class Filters(Form):
    q = forms.CharField(
        label="Search calls",
        required=False,
        max_length=200,
        widget=forms.SearchInput({"placeholder": "Agent, capability, words or id"}),
    )

    def __init__(self, request: HttpRequest, agents: list[Agent]) -> None:
        super().__init__(request.GET)
        self.agents = {agent.slug: agent for agent in agents}
        menus = {
            "status": [(code, label) for code, (label, _) in _STATUSES.items()],
            "agent": [(slug, slug) for slug in self.agents],
            "direction": _DIRECTIONS,
        }
        for name, choices in menus.items():
            self.fields[name] = forms.ChoiceField(required=False, choices=[("", f"Any {name}"), *choices])

    def apply(self, actor: Principal, calls: QuerySet[Call]) -> QuerySet[Call]:
        if not self.is_valid():
            return calls.none()
        chosen, ours = self.cleaned_data, Q(caller_org=actor.organization)
        if chosen["q"]:
            calls = calls.filter(_matching(chosen["q"], ours))
        if chosen["status"]:
            calls = calls.filter(_STATUSES[chosen["status"]][1])
        if agent := self.agents.get(chosen["agent"]):
            calls = calls.filter(Q(target=agent) | Q(caller_agent=agent))
        directions = {"": Q(), "in": ~ours, "out": ours & Q(verified=False), "internal": Q(verified=True)}
        return calls.filter(directions[chosen["direction"]])


def _matching(text: str, ours: Q) -> Q:
    with suppress(ValueError):
        return Q(pk=UUID(text)) | Q(conversation=UUID(text))
    as_stored = json.dumps(text)[1:-1]
    # Another organization's people have no names here, so a search must not find them by name either.
    caller = Q(caller__icontains=text) & (ours | Q(caller_agent__isnull=False)) | Q(caller_org__slug__icontains=text)
    request = Q(capability__icontains=text) | Q(message__icontains=text) | Q(arguments__icontains=as_stored)
    outcome = Q(result__icontains=as_stored) | Q(error_message__icontains=text)
    return caller | Q(target_address__icontains=text) | request | outcome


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
    page = page_of(request, form.apply(actor, tree.visible(actor)).defer("files", "result").order_by("-id"))
    for row in page:
        row.files, row.result = [], None  # They can be megabytes each, and a row shows neither.
    context = {"form": form, "page": page, "nodes": tree.flat(actor, page), "first_request": _first_request(agents)}
    return render(request, "calls/index.html", context, status=form.status)
