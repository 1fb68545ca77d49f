"""An agent's settings: what it is, who stands behind it, what it remembers, and deleting it."""

from typing import Any

from django import forms
from django.contrib import messages
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.defaultfilters import pluralize

from accounts import access
from accounts.actions import agents
from accounts.models import Agent, Webhook
from accounts.principals import Principal
from delegation.actions import forgetting, removal
from delegation.models import Memory
from drivethru.actions import listings, upstreams
from drivethru.models import Upstream
from drivethru.sdk.cards import origin
from marketplace.web.agents import pages
from marketplace.web.agents.source_forms import SECRETS
from marketplace.web.forms import EditForm, Form, posted
from marketplace.web.paging import page_of

_TAB = "settings/"


def description_field() -> forms.CharField:
    help_text = "What it does, for the people and models who choose it. You can use Markdown."
    return forms.CharField(label="Description", required=False, help_text=help_text, widget=forms.Textarea({"rows": 3}))


def instructions_field() -> forms.CharField:
    help_text = "What a hosted model is told before each turn. They are never listed."
    return forms.CharField(
        label="Instructions", required=False, help_text=help_text, widget=forms.Textarea({"rows": 8})
    )


def _members(label: str, help_text: str) -> forms.MultipleChoiceField:
    help_text += " With nobody ticked, that is the owners and admins."
    return forms.MultipleChoiceField(
        label=label, help_text=help_text, required=False, widget=forms.CheckboxSelectMultiple
    )


class About(EditForm):
    name = forms.CharField(label="Name")
    description = description_field()
    instructions = instructions_field()


class People(EditForm):
    contacts = _members("Contacts", "They answer its questions and give its approvals.")
    operators = _members("Operators", "They may act as this agent from their own MCP client.")
    hold_seconds = forms.FloatField(
        label="Time for this agent to answer first", help_text="In seconds. With 0, a question moves on at once."
    )


class Deletion(Form):
    slug = forms.CharField(widget=forms.TextInput({"autocomplete": "off", "autocapitalize": "none"}))


def _people(agent: Agent) -> dict[str, Any]:
    return {key: sorted(getattr(agent, key).values_list("user__email", flat=True)) for key in ("contacts", "operators")}


def _source(actor: Principal, upstream: Upstream) -> dict[str, Any]:
    """A URL's path or a program's arguments may hold a credential, so only those who manage see them."""
    config, secrets = upstream.config, upstream.source.secrets
    url = config.get("url") or config.get("base_url") or ""
    command = [config["command"], *(config.get("args", []) if actor.manages else [])] if "command" in config else []
    return {
        "upstream": upstream,
        "model": config.get("name"),
        "url": url if actor.manages or not url else origin(url),
        "command": " ".join(command),
        "env": list(secrets.get("env", {})),
        "secrets": [word for key, word in SECRETS.items() if key in secrets],
    }


@pages.seen
def index(request: HttpRequest, actor: Principal, agent: Agent) -> HttpResponse:
    sources = [_source(actor, each) for each in upstreams.upstreams(agent)]
    webhook = Webhook.objects.filter(agent=agent).first()
    return pages.tab(
        request,
        agent,
        "settings",
        runtime=next((each for each in sources if not each["upstream"].name), None),
        servers=[each for each in sources if each["upstream"].name],
        webhook=webhook and {"origin": origin(webhook.url), "format": webhook.format, "error": webhook.last_error},
        memories=Memory.objects.filter(agent=agent).count(),
        keys=agent.keys.filter(revoked=False).count(),
        **_people(agent),
    )


@pages.managed
def about(request: HttpRequest, actor: Principal, agent: Agent) -> HttpResponse:
    form = About(posted(request), initial={key: getattr(agent, key) for key in ("name", "description", "instructions")})
    if agent.runtime != "model" and not agent.instructions:
        del form.fields["instructions"]
    if form.is_valid():
        with form.refusals(), transaction.atomic():
            agents.update_agent(actor, agent, **form.cleaned_data)
            listings.offer_changed(agent)
            return pages.done(request, agent, _TAB, "The changes are saved.")
    return pages.form_page(request, agent, _TAB, form, title="About this agent")


@pages.managed
def people(request: HttpRequest, actor: Principal, agent: Agent) -> HttpResponse:
    hold = int(agent.hold_seconds) if agent.hold_seconds % 1 == 0 else agent.hold_seconds
    form = People(posted(request), initial={**_people(agent), "hold_seconds": hold})
    emails = sorted(actor.organization.memberships.values_list("user__email", flat=True))
    for key in ("contacts", "operators"):
        form.fields[key].choices = [(each, each) for each in emails]  # type: ignore[attr-defined]
    if form.is_valid():
        with form.refusals():
            agents.update_agent(actor, agent, **form.cleaned_data)
            return pages.done(request, agent, _TAB, "The changes are saved.")
    return pages.form_page(request, agent, _TAB, form, title="People and questions")


@pages.seen
def memories(request: HttpRequest, actor: Principal, agent: Agent) -> HttpResponse:
    page = page_of(request, Memory.objects.filter(agent=agent).order_by("key"), 50)
    return pages.tab(request, agent, "memories", tab="settings", page=page)


@pages.managed
def forget(request: HttpRequest, actor: Principal, agent: Agent, pk: int) -> HttpResponse:
    memory, path = pages.one(Memory.objects.filter(agent=agent, pk=pk), "memory"), f"{_TAB}memories/"
    if request.method == "POST":
        forgetting.forget(actor, memory)
        return pages.done(request, agent, path, "The memory is deleted.")
    text = f"{agent.name} can no longer recall it."
    return pages.confirm(request, agent, path, title=f"Delete {memory.key}?", text=text, submit="Delete memory")


def _what_stops(agent: Agent) -> list[str]:
    found = removal.dependents([agent])
    stops = {
        f"These agents can no longer call it: {', '.join(found.callers)}.": found.callers,
        f"{found.open_calls} open call{pluralize(found.open_calls, ' is,s are')} canceled.": found.open_calls,
        f"{found.keys} key{pluralize(found.keys, ' stops,s stop')} working.": found.keys,
        "Its listing, customers, wiring, standing answers, preferences and secrets are deleted.": True,
        f"Nobody can use the address {agent} again.": True,
    }
    return [sentence for sentence, applies in stops.items() if applies]


@pages.managed
def delete(request: HttpRequest, actor: Principal, agent: Agent) -> HttpResponse:
    form = Deletion(posted(request))
    form.fields["slug"].label = f"Type {agent.slug} to confirm"
    if form.is_valid():
        if access.normal(form.cleaned_data["slug"]) in (agent.slug, agent.address):
            removal.delete_agent(actor, agent)
            messages.success(request, f"{agent.name} is deleted.")
            return redirect("/agents/")
        form.add_error("slug", "That is not this agent's short name.")
    title, text = f"Delete {agent.name}?", "This can't be undone. Its past calls stay on record."
    return pages.confirm(
        request, agent, _TAB, form, title=title, text=text, stops=_what_stops(agent), submit="Delete agent"
    )
