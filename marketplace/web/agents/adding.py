"""Adding an agent. An address is never reused, so nothing is created until its source has answered."""

from typing import NamedTuple

from django import forms
from django.db import transaction
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import render
from django.utils.text import slugify
from django_htmx.http import push_url

from accounts.actions import agents
from accounts.models import Agent
from accounts.principals import Principal
from drivethru.actions import upstreams
from marketplace.web import session
from marketplace.web.agents import pages, process
from marketplace.web.agents.lookup import Lookup, look_up
from marketplace.web.agents.settings import description_field, instructions_field
from marketplace.web.agents.source_forms import RUNTIME_FORMS, MCPForm, SourceForm
from marketplace.web.forms import Form, posted


class Kind(NamedTuple):
    icon: str
    title: str
    text: str


KINDS = {
    "a2a": Kind("globe", "Remote agent", "Paste the URL of an A2A agent. Its skills become capabilities."),
    "mcp": Kind("server", "MCP server", "Paste the URL of an MCP server. Its tools become capabilities."),
    "model": Kind("sparkles", "Hosted model", "Write instructions and name a model. We run the agent for you."),
    "connected": Kind("plug", "Connected process", "Your own Python dials out to us. It needs no public address."),
    "caller": Kind("send", "One that only calls", "For a script or a coding agent that uses others and serves nobody."),
}
_FIRST_SERVER = "tools"


class Identity(Form):
    name = forms.CharField(label="Name", max_length=200)
    slug = forms.CharField(label="Short name", required=False, widget=forms.TextInput({"autocapitalize": "none"}))
    description = description_field()
    instructions = instructions_field()

    def __init__(self, data: QueryDict | None, actor: Principal, kind: str) -> None:
        super().__init__(data, prefix="agent")
        example = f"{actor.organization.slug}/orders"
        self.fields[
            "slug"
        ].help_text = f"It ends the address, as in {example}, and never changes. Empty takes the name."
        if kind != "model":
            del self.fields["instructions"]


def _slug(name: str) -> str:
    return slugify(name)[:63].strip("-_")


@transaction.atomic
def _create(actor: Principal, given: dict[str, str], lookup: Lookup) -> Agent:
    agent = agents.create_agent(actor, slug=given["slug"] or _slug(given["name"]), name=given["name"])
    agents.update_agent(actor, agent, description=given["description"], instructions=given.get("instructions"))
    if lookup.source and lookup.found:
        upstreams.save_upstream(actor, agent, lookup.source, lookup.found)
    return agent


def _onward(request: HttpRequest, actor: Principal, agent: Agent, kind: str) -> HttpResponse:
    if kind == "connected":
        return push_url(process.with_new_key(request, actor, agent), f"{agent.get_absolute_url()}process/")
    if kind == "caller":
        return pages.done(request, agent, "", f"{agent.name} is added. Wire it up here, and make its key in Settings.")
    return pages.done(request, agent, "publish/", f"{agent.name} is added. Only your organization can see it so far.")


@session.manager
def add(request: HttpRequest, actor: Principal) -> HttpResponse:
    kind = request.GET.get("kind", "")
    if kind not in KINDS:
        return render(request, "agent/kinds.html", {"kinds": KINDS})
    data, is_remote = posted(request), kind in ("a2a", "mcp")
    form = (MCPForm if kind == "mcp" else RUNTIME_FORMS.get(kind, SourceForm))(data)
    # A remote source is posted twice: to see what is there, and then with the name to give it.
    identity = Identity(data if "agent-name" in request.POST else None, actor, kind)
    lookup = Lookup()
    if form.is_valid() and kind != "caller":
        lookup = look_up(actor, None, form, kind, _FIRST_SERVER if kind == "mcp" else "")
    if form.is_valid() and identity.is_valid():
        with identity.refusals():
            return _onward(request, actor, _create(actor, identity.cleaned_data, lookup), kind)
    if found := lookup.found:
        identity.initial = {"name": found.name[:200], "slug": _slug(found.name), "description": found.description}
    context = {"kind": KINDS[kind], "is_remote": is_remote, "form": form, "identity": identity, "lookup": lookup}
    return render(request, "agent/add.html", context, status=max(form.status, identity.status))
