"""Whom an agent may call: its colleagues, and whatever open discovery finds."""

from django import forms
from django.http import HttpRequest, HttpResponse

from accounts import access
from accounts.models import Agent, Discovery
from accounts.principals import Principal
from delegation.actions import connections
from delegation.models import Connection
from drivethru import grants, kinds
from drivethru.actions import listings
from drivethru.models import Binding, Listing, ListingState
from marketplace.lib.errors import one
from marketplace.web.agents import pages
from marketplace.web.agents.capabilities import chat_tools_field
from marketplace.web.agents.overview import MANY_TARGETS
from marketplace.web.forms import EditForm, Form, posted

_REACH: dict[str, tuple[str, str]] = {
    Discovery.OFF: ("Off", "It reaches only the colleagues and drive-thrus that you wire it to."),
    Discovery.READ_ONLY: (
        "Only what reads",
        "It may search the directory, and use whatever any public, open drive-thru marks as Reads only. "
        "What it sends there goes to a publisher that you did not choose.",
    ),
    Discovery.ALL: (
        "Everything",
        "It may search the directory, and chat and change things at any public, open drive-thru. "
        "It asks you first for what costs money or can't be undone, unless a budget that names it covers the price.",
    ),
}


def _guidance() -> forms.CharField:
    return forms.CharField(
        label="Guidance",
        required=False,
        help_text="Name the occasion, not the tool: “When someone needs stock ordered”, rather than “Use purchasing”.",
        widget=forms.Textarea({"rows": 3}),
    )


class NewConnection(Form):
    colleague = forms.ChoiceField(label="Colleague", error_messages={"required": "Choose a colleague."})
    guidance = _guidance()


class Guidance(EditForm):
    guidance = _guidance()


class Reach(EditForm):
    open_discovery = forms.ChoiceField(
        label="What it may reach", required=False, widget=forms.RadioSelect, choices=pages.described(_REACH)
    )


def _connection(agent: Agent, colleague: str) -> Connection:
    return one(Connection.objects.filter(agent=agent, target__slug=colleague), "connection")


@pages.agent_manager_view
def connect(request: HttpRequest, actor: Principal, agent: Agent) -> HttpResponse:
    connected = list(Connection.objects.filter(agent=agent).values_list("target", flat=True))
    free = [
        (each.slug, f"{each.name} ({each})") for each in access.agents(actor).exclude(pk__in=[agent.pk, *connected])
    ]
    form = NewConnection(posted(request))
    form.fields["colleague"].choices = [("", "Choose an agent"), *free]  # type: ignore[attr-defined]
    if form.is_valid():
        colleague = access.agent(actor, form.cleaned_data["colleague"])
        with form.refusals(agent="colleague"):
            connections.connect(actor, agent, colleague, guidance=form.cleaned_data["guidance"])
            serves_outsiders = (
                kinds.of(agent.runtime).is_hosted
                and Listing.objects.filter(pk=agent.pk, state=ListingState.LIVE).exists()
            )
            onward = f"connections/{colleague.slug}/" if serves_outsiders else ""
            return pages.done(request, agent, onward, f"{agent.name} can now call {colleague.name}.")
    targets = len(connected) + Binding.objects.filter(agent=agent).count()
    return pages.form_page(
        request,
        agent,
        "",
        form,
        "connect",
        title="Connect a colleague",
        intro=f"{agent.name} may then use all of that colleague's capabilities.",
        submit="Connect",
        has_choice=bool(free),
        target_count=targets,
        has_many_targets=targets >= MANY_TARGETS,
    )


@pages.agent_manager_view
def edit(request: HttpRequest, actor: Principal, agent: Agent, colleague: str) -> HttpResponse:
    connection = _connection(agent, colleague)
    form = Guidance(
        posted(request), initial={key: getattr(connection, key) for key in ("guidance", "chat_tools", "covered_by")}
    )
    gated = [name for name, each in grants.capabilities(agent).items() if each.approval != "never"]
    if choices := list(dict.fromkeys([*gated, *connection.covered_by])):
        form.fields["covered_by"] = forms.MultipleChoiceField(
            label="Covered by the approval of",
            required=False,
            choices=[(each, each) for each in choices],
            widget=forms.CheckboxSelectMultiple,
            help_text=f"Once one of these is approved, what it asks of {connection.target.name} needs no second "
            "approval, unless that always asks or has a limit.",
        )
    if kinds.of(agent.runtime).is_hosted:
        form.fields["chat_tools"] = chat_tools_field(connection, grants.capabilities(connection.target))
    if form.is_valid():
        with form.refusals():
            connections.connect(actor, agent, connection.target, **form.cleaned_data)
            return pages.done(request, agent, "", "The connection is saved.")
    return pages.form_page(
        request, agent, "", form, title=f"When to call {connection.target.name}", remove="Disconnect"
    )


@pages.agent_manager_view
def disconnect(request: HttpRequest, actor: Principal, agent: Agent, colleague: str) -> HttpResponse:
    connection = _connection(agent, colleague)
    name = connection.target.name
    if request.method == "POST":
        connections.disconnect(actor, connection)
        return pages.done(request, agent, "", f"{name} is disconnected.")
    text = f"{agent.name} can no longer call it as a colleague, and the guidance is forgotten."
    return pages.confirm(request, agent, "", title=f"Disconnect {name}?", text=text, submit="Disconnect")


@pages.agent_manager_view
def discovery(request: HttpRequest, actor: Principal, agent: Agent) -> HttpResponse:
    form = Reach(posted(request), initial={"open_discovery": agent.open_discovery})
    if form.is_valid():
        listings.update_agent(actor, agent, **form.cleaned_data)
        return pages.done(request, agent, "", f"Open discovery is {'on' if agent.open_discovery else 'off'}.")
    intro = (
        f"Lets {agent.name} find and call drive-thrus that nobody bound it to, including ones published later. "
        "Where it has a binding, that binding's toggles still decide."
    )
    return pages.form_page(request, agent, "", form, title="Open discovery", intro=intro)
