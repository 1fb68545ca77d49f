"""Changing an agent's runtime and MCP servers."""

from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.template.defaultfilters import pluralize

from accounts.models import Agent
from accounts.principals import Principal
from drivethru.actions import upstreams
from drivethru.models import Upstream
from marketplace.web.agents import pages
from marketplace.web.agents.adding import KINDS
from marketplace.web.agents.lookup import Lookup, look_up
from marketplace.web.agents.source_forms import RUNTIME_FORMS, MCPForm, NewServerForm, SourceForm
from marketplace.web.forms import posted


def _upstream(agent: Agent, name: str) -> Upstream:
    return pages.one(upstreams.upstreams(agent).filter(name=name), "MCP server" if name else "runtime")


def _edit(
    request: HttpRequest, actor: Principal, agent: Agent, form: SourceForm, kind: str, name: str, **context: Any
) -> HttpResponse:
    lookup = look_up(actor, agent, form, kind, name) if form.is_valid() else Lookup()
    if lookup.source and lookup.found:
        with form.refusals():
            upstreams.save_upstream(actor, agent, lookup.source, lookup.found)
            if lookup.cleared:
                messages.warning(request, f"{lookup.cleared} Enter it again if the new address needs it.")
            if kind == "connected":
                return pages.done(request, agent, "process/", "The runtime is saved.")
            count = len(lookup.found.offers)
            saved = f"{name} is saved, with {count} tool{pluralize(count)}." if name else "The runtime is saved."
            return pages.done(request, agent, "settings/", saved)
    return pages.form_page(request, agent, "settings/", form, "source", lookup=lookup, **context)


@pages.managed
def runtime(request: HttpRequest, actor: Principal, agent: Agent) -> HttpResponse:
    kind = request.GET.get("kind", agent.runtime)
    if kind not in RUNTIME_FORMS:
        return render(request, "agent/kinds.html", {"agent": agent, "kinds": {k: KINDS[k] for k in RUNTIME_FORMS}})
    current = next((each.source for each in upstreams.upstreams(agent).filter(name="")), None)
    stored = current if current and current.kind == kind else None
    form, intro = RUNTIME_FORMS[kind](posted(request), stored, replaces=current), KINDS[kind].text
    if current and not stored:
        intro += " This replaces the present runtime, whose secrets are forgotten."
    return _edit(request, actor, agent, form, kind, "", title=KINDS[kind].title, intro=intro, submit="Save runtime")


@pages.managed
def add_server(request: HttpRequest, actor: Principal, agent: Agent) -> HttpResponse:
    form = NewServerForm(posted(request))
    name = form.cleaned_data["name"] if form.is_valid() else ""
    if name and upstreams.upstreams(agent).filter(name=name).exists():
        form.add_error("name", "This agent has a server of that name. Choose another, or edit that one.")
    intro = "Its tools become capabilities of this agent. They start unpublished."
    return _edit(request, actor, agent, form, "mcp", name, title="Add an MCP server", intro=intro, submit="Add server")


@pages.managed
def edit_server(request: HttpRequest, actor: Principal, agent: Agent, name: str) -> HttpResponse:
    form = MCPForm(posted(request), _upstream(agent, name).source)
    return _edit(request, actor, agent, form, "mcp", name, title=f"MCP server {name}", remove="Remove server")


@pages.managed
def remove(request: HttpRequest, actor: Principal, agent: Agent, name: str = "") -> HttpResponse:
    upstream, what = _upstream(agent, name), f"the MCP server {name}" if name else "the runtime"
    if request.method == "POST":
        upstreams.remove_upstream(actor, upstream)
        return pages.done(request, agent, "settings/", f"Removed {what}.")
    names = ", ".join(upstream.capabilities.filter(gone=False).order_by("id").values_list("name", flat=True))
    stops = [f"These capabilities stop for every caller: {names}."] if names else []
    stops.append("Its secrets, and the toggles and approvals that you set, are forgotten.")
    return pages.confirm(request, agent, "settings/", title=f"Remove {what}?", stops=stops, submit="Remove")
