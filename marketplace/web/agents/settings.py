"""An agent's settings: what it is, who stands behind it, what it remembers, and deleting it."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.defaultfilters import pluralize
from django.utils.text import get_text_list

from accounts import access
from accounts.models import Agent, Role, Webhook
from accounts.principals import Principal
from delegation.actions import connections, deletion, memories
from delegation.models import Memory
from delegation.parts.upstreams import settings_of
from delegation.reports import open_calls
from drivethru import kinds, login_lookup
from drivethru.actions import listings, sandboxes, upstreams
from drivethru.models import Upstream
from drivethru.protocol.cards import origin
from marketplace.lib.errors import one
from marketplace.web.agents import pages
from marketplace.web.confirmation import Deletion
from marketplace.web.forms import EditForm, posted
from marketplace.web.pagination import page_of
from marketplace.web.typed_fields import NumberField

_TAB = "settings/"


def description_field() -> forms.CharField:
    help_text = "What it does, for the people and models who choose it. You can use Markdown."
    return forms.CharField(label="Description", required=False, help_text=help_text, widget=forms.Textarea({"rows": 3}))


def instructions_field() -> forms.CharField:
    help_text = "A model that acts as this agent reads these, whether it is hosted or uses MCP. They are never listed."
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
    hold_seconds = NumberField(
        label="Time for this agent to answer first", help_text="In seconds. With 0, a question moves on at once."
    )


def _people(agent: Agent) -> dict[str, Any]:
    return {key: sorted(getattr(agent, key).values_list("user__email", flat=True)) for key in ("contacts", "operators")}


def _source(actor: Principal, agent: Agent, upstream: Upstream) -> dict[str, Any]:
    config, secrets = settings_of(actor, upstream.source), upstream.source.secrets
    return {
        "upstream": upstream,
        "left_behind": open_calls.at_former_addresses(upstream) if upstream.version > 1 else 0,
        "model": config.get("name"),
        "url": config.get("url") or config.get("base_url") or config.get("server"),
        "account": config.get("account", {}).get("kind"),
        "callback": login_lookup.callback_url(agent, upstream.source.account_name),
        "command": " ".join([config["command"], *config.get("args", [])] if "command" in config else []),
        "env": list(secrets.get("env", {})),
        "secrets": [word for key, word in upstream.traits.secrets.items() if key in secrets and key != "env"],
    }


@pages.agent_view
def index(request: HttpRequest, actor: Principal, agent: Agent) -> HttpResponse:
    sources = [_source(actor, agent, each) for each in upstreams.upstreams(agent)]
    webhook = Webhook.objects.filter(agent=agent).first() if access.sees_private_setup(actor) else None
    return pages.tab(
        request,
        agent,
        "settings",
        runtime=next((each for each in sources if not each["upstream"].name), None),
        sandbox_warnings=[*sandboxes.warnings(agent), *connections.sandbox_warnings(agent)],
        server_kinds=kinds.servers(),
        servers=[each for each in sources if each["upstream"].name],
        webhook=webhook and {"origin": origin(webhook.url), "format": webhook.format, "error": webhook.last_error},
        memories=Memory.objects.filter(agent=agent).count(),
        keys=agent.keys.filter(revoked=False).count(),
        **_people(agent),
    )


def _edit(request: HttpRequest, actor: Principal, agent: Agent, form: EditForm, title: str) -> HttpResponse:
    if form.is_valid():
        with form.refusals():
            listings.update_agent(actor, agent, **form.cleaned_data)
            return pages.done(request, agent, _TAB, "The changes are saved.")
    return pages.form_page(request, agent, _TAB, form, title=title)


@pages.agent_manager_view
def about(request: HttpRequest, actor: Principal, agent: Agent) -> HttpResponse:
    form = About(posted(request), initial={key: getattr(agent, key) for key in ("name", "description", "instructions")})
    return _edit(request, actor, agent, form, "About this agent")


@pages.agent_manager_view
def people(request: HttpRequest, actor: Principal, agent: Agent) -> HttpResponse:
    hold = int(agent.hold_seconds) if agent.hold_seconds % 1 == 0 else agent.hold_seconds
    form = People(posted(request), initial={**_people(agent), "hold_seconds": hold})
    emails = sorted(actor.organization.memberships.exclude(role=Role.AUDITOR).values_list("user__email", flat=True))
    for key in ("contacts", "operators"):
        form.fields[key].choices = [(each, each) for each in emails]  # type: ignore[attr-defined]
    return _edit(request, actor, agent, form, "People and questions")


@pages.agent_view
def forget_memories(request: HttpRequest, actor: Principal, agent: Agent) -> HttpResponse:
    page = page_of(request, Memory.objects.filter(agent=agent).order_by("key"), 50)
    return pages.tab(
        request, agent, "memories", tab="settings", page=page, may_forget=memories.may_forget(actor, agent)
    )


@pages.agent_view
def forget(request: HttpRequest, actor: Principal, agent: Agent, pk: int) -> HttpResponse:
    memory, path = one(Memory.objects.filter(agent=agent, pk=pk), "memory"), f"{_TAB}memories/"
    memories.check_may_forget(actor, agent)
    if request.method == "POST":
        memories.forget(actor, memory)
        return pages.done(request, agent, path, "The memory is deleted.")
    text = f"{agent.name} can no longer recall it."
    return pages.confirm(request, agent, path, title=f"Delete {memory.key}?", text=text, submit="Delete memory")


def _what_stops(agent: Agent) -> list[str]:
    found, contents = deletion.dependents([agent]), deletion.contents(agent)
    served = ", ".join(each.address for each in access.live_agents().filter(sandbox=agent).exclude(pk=agent.pk))
    idle_budgets = deletion.budgets_only_for(agent)
    stops = {
        f"These agents can no longer call it: {', '.join(found.callers)}.": found.callers,
        f"These can no longer start their calls to it: {', '.join(found.automations)}.": found.automations,
        f"{found.open_calls} open call{pluralize(found.open_calls, ' is,s are')} canceled.": found.open_calls,
        f"Test calls to {served} are refused, since it is their sandbox.": served,
        f"{found.keys} key{pluralize(found.keys, ' stops,s stop')} working.": found.keys,
        f"Its set-up is deleted, with its secrets: {get_text_list(list(contents), 'and')}.": contents,
        f"These budgets cover no other agent, so they will cover nobody: {', '.join(idle_budgets)}.": idle_budgets,
        f"Nobody can use the address {agent} again.": True,
    }
    return [sentence for sentence, applies in stops.items() if applies]


@pages.agent_manager_view
def delete(request: HttpRequest, actor: Principal, agent: Agent) -> HttpResponse:
    form = Deletion(request, "agent", agent.slug, agent.address)
    if form.is_valid():
        deletion.delete_agent(actor, agent)
        messages.success(request, f"{agent.name} is deleted.")
        return redirect("agents")
    title, text = f"Delete {agent.name}?", "This can't be undone. Its past calls stay on record."
    return pages.confirm(
        request, agent, _TAB, form, title=title, text=text, stops=_what_stops(agent), submit="Delete agent"
    )
