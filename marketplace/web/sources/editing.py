"""Changing an agent's runtime and servers."""

from functools import partial
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.template.defaultfilters import pluralize

from accounts.models import Agent
from accounts.principals import Principal
from delegation.reports import open_calls
from drivethru import kinds
from drivethru.actions import upstreams
from drivethru.models import Upstream
from marketplace.lib.errors import one
from marketplace.web import idempotency
from marketplace.web.agents import pages
from marketplace.web.forms import posted
from marketplace.web.sources.by_kind import form_for
from marketplace.web.sources.forms import SourceForm
from marketplace.web.sources.lookup import Lookup, look_up


def _upstream(agent: Agent, name: str) -> Upstream:
    return one(upstreams.upstreams(agent).filter(name=name), "server" if name else "runtime")


def _edit(
    request: HttpRequest, actor: Principal, agent: Agent, form: SourceForm, name: str, **context: Any
) -> HttpResponse:
    if agent.is_outside_supplier:
        form.leave_out_what_a_supplier_lacks()
        context |= {"title": "Where the supplier is", "intro": "", "submit": "", "remove": ""}
    lookup = look_up(actor, agent, form, name) if form.is_valid() else Lookup()
    if lookup.source and lookup.is_down and "choose" in request.POST:
        form.add_error(None, f"Its operations cannot be listed at present. {lookup.is_down}")
    elif lookup.source and lookup.is_down:
        save_as_is = partial(upstreams.save_upstream, actor, agent, lookup.source, None)
        if form.save_once_accepted(agent, lambda: upstreams.record_outage(save_as_is(), lookup.is_down)):
            messages.warning(request, f"It is not working at present, and keeps its capabilities. {lookup.is_down}")
            return pages.done(request, agent, "settings/", "The settings are saved.")
    save = (
        lookup.source and lookup.found and partial(upstreams.save_upstream, actor, agent, lookup.source, lookup.found)
    )
    if save and lookup.found and not (form.errors or form.awaits_choice) and form.save_once_accepted(agent, save):
        if lookup.cleared:
            messages.warning(request, f"{lookup.cleared} Enter it again if the new address needs it.")
        if lookup.found.problem:
            messages.warning(request, f"It does not work yet. {lookup.found.problem}")
        if form.kind.dials_in:
            return pages.done(request, agent, "process/", "The runtime is saved.")
        count, what = len(lookup.found.offers), "operation" if lookup.found.choices else "tool"
        saved = (
            f"The {form.kind.noun} {name} is saved, with {count} {what}{pluralize(count)}."
            if name
            else "The runtime is saved."
        )
        return pages.done(request, agent, "settings/", "The supplier is saved." if agent.is_outside_supplier else saved)
    return idempotency.unfinished(
        pages.form_page(request, agent, "settings/", form, "source", lookup=lookup, **context)
    )


@pages.agent_manager_view
def runtime(request: HttpRequest, actor: Principal, agent: Agent) -> HttpResponse:
    choices = {each.name: each for each in kinds.runtimes()}
    if (kind := choices.get(request.GET.get("kind", agent.runtime))) is None:
        return render(request, "agent/kinds.html", {"agent": agent, "kinds": choices})
    current = next((each.source for each in upstreams.upstreams(agent).filter(name="")), None)
    stored = current if current and current.kind is kind else None
    form, intro = form_for(kind)(posted(request), kind, stored, replaces=current), kind.summary
    if current and not stored:
        intro += " This replaces the present runtime, whose secrets are forgotten."
    return _edit(request, actor, agent, form, "", title=kind.title, intro=intro, submit="Save runtime")


@pages.agent_manager_view
def add_server(request: HttpRequest, actor: Principal, agent: Agent) -> HttpResponse:
    kind = one((each for each in kinds.servers() if request.GET.get("kind", each.name) == each.name), "kind of server")
    form = form_for(kind)(posted(request), kind)
    form.ask_for_name()
    name = form.cleaned_data["name"] if form.is_valid() else ""
    if name and upstreams.upstreams(agent).filter(name=name).exists():
        form.add_error("name", "This agent has a server of that name. Choose another, or edit that one.")
    intro = f"{kind.summary} They start unpublished."
    return _edit(
        request, actor, agent, form, name, title=f"New {kind.noun}", intro=intro, submit=f"Add {kind.short_noun}"
    )


@pages.agent_manager_view
def edit_server(request: HttpRequest, actor: Principal, agent: Agent, name: str) -> HttpResponse:
    stored = _upstream(agent, name).source
    form = form_for(stored.kind)(posted(request), stored.kind, stored)
    return _edit(
        request,
        actor,
        agent,
        form,
        name,
        title=f"{stored.kind.title}: {name}",
        remove=f"Remove {stored.kind.short_noun}",
    )


@pages.agent_manager_view
def remove(request: HttpRequest, actor: Principal, agent: Agent, name: str = "") -> HttpResponse:
    upstream = _upstream(agent, name)
    what = f"the {upstream.traits.noun} {name}" if name else "the runtime"
    if request.method == "POST":
        upstreams.remove_upstream(actor, upstream)
        return pages.done(request, agent, "settings/", f"Removed {what}.")
    names = ", ".join(upstream.capabilities.filter(gone=False).order_by("id").values_list("name", flat=True))
    stops = [f"These capabilities stop for every caller: {names}."] if names else []
    if sent := open_calls.sent_to(upstream):
        stops.append(f"These were sent to it and are still open, so their outcome may never be known: {sent}.")
    stops += open_calls.consequences_of([agent], lambda: upstreams.remove_upstream(actor, _upstream(agent, name)))
    stops.append("Its secrets, and the toggles and approvals that you set, are forgotten.")
    return pages.confirm(request, agent, "settings/", title=f"Remove {what}?", stops=stops, submit="Remove")
