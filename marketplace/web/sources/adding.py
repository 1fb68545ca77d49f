"""Adding an agent. An address is never reused, so nothing is created until its source has answered."""

from django import forms
from django.contrib import messages
from django.db import transaction
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import render
from django_htmx.http import push_url

from accounts.actions import agents
from accounts.models import Agent
from accounts.names import MAX_NAME, slug_for
from accounts.principals import Principal
from drivethru import kinds
from drivethru.actions import listings, upstreams
from drivethru.effects import EFFECTS
from drivethru.kinds.base import Kind
from drivethru.models import Capability
from marketplace.web import idempotency, session
from marketplace.web.agents import pages, process
from marketplace.web.agents.settings import description_field, instructions_field
from marketplace.web.forms import Form, fingerprint, posted
from marketplace.web.sources.by_kind import form_for
from marketplace.web.sources.lookup import Lookup, look_up


class _Caller(Kind):
    """The choice of an agent with nothing behind it."""

    title, icon = "One that only calls", "send"
    summary = "For a script or a coding agent that uses others and serves nobody."


_CHOICES = kinds.KINDS | {"caller": _Caller()}


class Identity(Form):
    name = forms.CharField(label="Name", max_length=MAX_NAME)
    slug = forms.CharField(label="Short name", required=False, widget=forms.TextInput({"autocapitalize": "none"}))
    description = description_field()
    instructions = instructions_field()

    def __init__(self, data: QueryDict | None, actor: Principal, kind: Kind) -> None:
        super().__init__(data, prefix="agent")
        example = f"{actor.organization.slug}/orders"
        self.fields[
            "slug"
        ].help_text = f"It ends the address, as in {example}, and never changes. Empty takes the name."
        if not kind.is_hosted:
            del self.fields["instructions"]


@transaction.atomic
def _create(actor: Principal, given: dict[str, str], lookup: Lookup, effects: dict[str, str]) -> Agent:
    agent = agents.create_agent(actor, slug=given["slug"] or slug_for(given["name"]), name=given["name"])
    listings.update_agent(actor, agent, description=given["description"], instructions=given.get("instructions"))
    if lookup.source and lookup.found:
        upstreams.save_upstream(actor, agent, lookup.source, lookup.found)
    for each in Capability.objects.filter(agent=agent):
        if each.effect_is_unstated and each.source_name in effects:
            listings.set_capability(actor, agent, each.name, effect=effects[each.source_name])
    return agent


def _onward(request: HttpRequest, actor: Principal, agent: Agent, kind: Kind) -> HttpResponse:
    if kind.dials_in:
        return push_url(process.with_new_key(request, actor, agent), f"{agent.get_absolute_url()}process/")
    if not kind.name:
        return pages.done(request, agent, "", f"{agent.name} is added. Wire it up here, and make its key in Settings.")
    return pages.done(request, agent, "publish/", f"{agent.name} is added. Only your organization can see it so far.")


@session.manager
def add(request: HttpRequest, actor: Principal) -> HttpResponse:
    if (kind := _CHOICES.get(request.GET.get("kind", ""))) is None:
        return render(request, "agent/kinds.html", {"kinds": _CHOICES})
    data = posted(request)
    form = form_for(kind)(data, kind)
    # A remote source is posted twice: to see what is there, and then with the name to give it.
    identity = Identity(data if "agent-name" in request.POST else None, actor, kind)
    lookup = Lookup()
    if form.is_valid() and kind.name:
        lookup = look_up(actor, None, form, "" if kind.is_runtime else kind.usual_name)
    reviewed = fingerprint(lookup.source and lookup.source.address)
    effects = {key.removeprefix("effect:"): request.POST[key] for key in request.POST if key.startswith("effect:")}
    if lookup.found and request.POST.get("reviewed", reviewed) != reviewed:
        identity, effects = Identity(None, actor, kind), {}  # This is another source than the one that was shown.
    if form.is_valid() and identity.is_valid() and not form.awaits_choice:
        with identity.refusals():
            agent = _create(actor, identity.cleaned_data, lookup, effects)
            if lookup.found and lookup.found.problem:
                messages.warning(request, f"It does not work yet. {lookup.found.problem}")
            return _onward(request, actor, agent, kind)
    if found := lookup.found:
        identity.initial = {"name": found.name[:200], "slug": slug_for(found.name), "description": found.description}
    context = {"kind": kind, "is_remote": kind.syncs, "form": form, "identity": identity, "lookup": lookup}
    offers = [(each, effects.get(each.name, "irreversible")) for each in (found.offers if found else ())]
    context |= {"offers": offers, "has_unstated": any(not each.effect for each, _ in offers)}
    context |= {"effects": EFFECTS.items(), "reviewed": reviewed}
    return idempotency.unfinished(render(request, "agent/add.html", context, status=max(form.status, identity.status)))
