"""Adding an agent or an outside supplier. An address is never reused, so its source must answer first."""

from contextlib import nullcontext

from django import forms
from django.contrib import messages
from django.db import transaction
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import render
from django_htmx.http import push_url

from accounts.actions import agents
from accounts.models import Agent
from accounts.names import MAX_NAME, slug_for, supplier_address
from accounts.principals import Principal
from delegation.actions import suppliers
from drivethru import kinds
from drivethru.actions import listings, upstreams
from drivethru.effects import EFFECTS
from drivethru.kinds.base import Kind
from drivethru.kinds.offers import QUOTE_FOR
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

    def __init__(self, data: QueryDict | None, actor: Principal, kind: Kind, *, as_supplier: bool) -> None:
        super().__init__(data, prefix="agent")
        own = actor.organization.slug
        example = supplier_address(own, "bolts") if as_supplier else f"{own}/orders"
        self.fields[
            "slug"
        ].help_text = f"It ends the address, as in {example}, and never changes. Empty takes the name."
        if not kind.is_hosted:
            del self.fields["instructions"]


@transaction.atomic
def _create(
    actor: Principal, given: dict[str, str], lookup: Lookup, effects: dict[str, str], *, as_supplier: bool
) -> Agent:
    create = suppliers.create_supplier if as_supplier else agents.create_agent
    agent = create(actor, slug=given["slug"] or slug_for(given["name"]), name=given["name"])
    listings.update_agent(actor, agent, description=given["description"], instructions=given.get("instructions"))
    if lookup.source and lookup.found:
        upstreams.save_upstream(actor, agent, lookup.source, lookup.found)
    with suppliers.changed_by_buyer(actor, agent) if as_supplier else nullcontext():
        for each in Capability.objects.filter(agent=agent):
            if each.effect_is_unstated and each.source_name in effects:
                listings.set_capability(actor, agent, each.name, effect=effects[each.source_name])
    return agent


def on_to_binding(request: HttpRequest, supplier: Agent) -> HttpResponse:
    return pages.done(request, supplier, "bind/", f"{supplier.name} is added. Only your organization can see it.")


def _onward(request: HttpRequest, actor: Principal, agent: Agent, kind: Kind) -> HttpResponse:
    if agent.is_outside_supplier:
        return on_to_binding(request, agent)
    if kind.dials_in:
        return push_url(process.with_new_key(request, actor, agent), f"{agent.get_absolute_url()}process/")
    if not kind.name:
        return pages.done(request, agent, "", f"{agent.name} is added. Wire it up here, and make its key in Settings.")
    return pages.done(request, agent, "publish/", f"{agent.name} is added. Only your organization can see it so far.")


@session.manager
def add(request: HttpRequest, actor: Principal) -> HttpResponse:
    if (kind := _CHOICES.get(request.GET.get("kind", ""))) is None:
        return render(request, "agent/kinds.html", {"kinds": _CHOICES})
    return add_from_source(request, actor, kind, posted(request), as_supplier=False)


def add_from_source(
    request: HttpRequest, actor: Principal, kind: Kind, data: QueryDict | None, *, as_supplier: bool
) -> HttpResponse:
    form = form_for(kind)(data, kind)
    if as_supplier:
        form.leave_out_what_a_supplier_lacks()
    may_state_effects = not as_supplier or suppliers.may_state_prices(actor)
    # A remote source is posted twice: to see what is there, and then with the name to give it.
    identity = Identity(data if "agent-name" in request.POST else None, actor, kind, as_supplier=as_supplier)
    lookup = Lookup()
    if form.is_valid() and kind.name:
        lookup = look_up(actor, None, form, "" if kind.is_runtime else kind.usual_name, as_supplier=as_supplier)
    reviewed = fingerprint(lookup.source and lookup.source.address)
    effects = {key.removeprefix("effect:"): request.POST[key] for key in request.POST if key.startswith("effect:")}
    if lookup.found and request.POST.get("reviewed", reviewed) != reviewed:
        # This is another source than the one that was shown.
        identity, effects = Identity(None, actor, kind, as_supplier=as_supplier), {}
    if form.is_valid() and identity.is_valid() and not form.awaits_choice:
        with identity.refusals():
            agent = _create(actor, identity.cleaned_data, lookup, effects, as_supplier=as_supplier)
            if lookup.found and lookup.found.problem:
                messages.warning(request, f"It does not work yet. {lookup.found.problem}")
            return _onward(request, actor, agent, kind)
    if found := lookup.found:
        identity.initial = {"name": found.name[:200], "slug": slug_for(found.name), "description": found.description}
    context = {"kind": kind, "is_remote": kind.syncs, "form": form, "identity": identity, "lookup": lookup}
    offers = [(each, effects.get(each.name, "irreversible")) for each in (found.offers if found else ())]
    offers = [pair for pair in offers if not pair[0].name.startswith(QUOTE_FOR)]
    context |= {"as_supplier": as_supplier, "may_state_effects": may_state_effects}
    context |= {"offers": offers, "has_unstated": any(not each.effect for each, _ in offers)}
    context |= {"effects": EFFECTS.items(), "reviewed": reviewed}
    return idempotency.unfinished(render(request, "agent/add.html", context, status=max(form.status, identity.status)))
