"""Adding a supplier that is not listed on this site."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from accounts import access
from accounts.models import Agent
from accounts.parts.plans import Options
from accounts.parts.problems import Invalid
from accounts.principals import Principal
from delegation.runner import supplier_sources
from drivethru import kinds
from drivethru.actions import upstreams
from drivethru.protocol import cards
from marketplace.lib.errors import one
from marketplace.manifest.apply import apply_changes
from marketplace.web import idempotency, session
from marketplace.web.agents import pages
from marketplace.web.forms import Form, posted
from marketplace.web.sources import adding
from marketplace.web.sources.by_kind import form_for
from marketplace.web.sources.forms import secret_field, text_field

_KINDS = {each.name: each for each in kinds.KINDS.values() if each.syncs}


class Address(Form):
    url = text_field(
        "The supplier's URL",
        "Its OpenAPI document, MCP server or A2A agent, or its listing on another Drive-Thru site.",
        required=True,
    )
    token = secret_field("Token", "The key that the supplier gave you, if any. It is sent as a bearer.")


@session.manager
def add(request: HttpRequest, actor: Principal) -> HttpResponse:
    data = posted(request)
    if kind := _KINDS.get(request.POST.get("kind") or request.GET.get("kind", "")):
        return adding.add_from_source(request, actor, kind, data, as_supplier=True)
    form = Address(data)
    if data and form.is_valid():
        with form.refusals():
            kind = supplier_sources.kind_at(actor, form.cleaned_data)
        if kind:
            data = data.copy()
            data["caller_note"], data["fingerprint"] = "on", form_for(kind)(None, kind)["fingerprint"].initial
            return adding.add_from_source(request, actor, kind, data, as_supplier=True)
    context = {"form": form, "kinds": _KINDS}
    return idempotency.unfinished(render(request, "supplier/add.html", context, status=form.status))


@pages.agent_manager_view
def move(request: HttpRequest, actor: Principal, agent: Agent) -> HttpResponse:
    """Adds the listing that this agent stands for as a supplier, with the same key."""
    at_other_site = upstreams.upstreams(agent).filter(capabilities__is_at_another_site=True)
    source = one(at_other_site.distinct()[:1], "listing on another site").source
    if request.method == "POST":
        url = cards.listing_url(source.config["url"]) or source.config["url"]
        signing_in = {key: secret for key, secret in source.secrets.items() if key in ("token", "headers")}
        entry = {"slug": agent.slug, "name": agent.name, "a2a": {"url": url, **signing_in}}
        try:
            if not access.suppliers_of(actor.organization).filter(slug=agent.slug).exists():
                apply_changes(actor, {"suppliers": [entry]}, Options())
            return adding.on_to_binding(request, access.supplier(actor, agent.slug))
        except Invalid as invalid:
            messages.error(request, f"It could not be added. {' '.join(each.text for each in invalid.problems)}")
            return session.go(request, agent.get_absolute_url())
    text = (
        "That listing is added as a supplier, with the same key. Its prices then count in your budgets, and updates "
        f"and claims reach you here. {agent.name} itself stays as it is: bind its callers to the supplier, and delete "
        "it once its open calls have ended."
    )
    return pages.confirm(
        request, agent, "", title=f"Add {agent.name} as a supplier?", text=text, submit="Add supplier", is_harmless=True
    )
