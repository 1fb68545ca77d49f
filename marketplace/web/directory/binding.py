"""Binding an agent to a drive-thru, editing that, and unbinding."""

from typing import Any

from django.contrib import messages
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from accounts import access
from accounts.actions import agents
from accounts.models import Agent
from accounts.names import slug_for
from accounts.principals import Principal
from delegation import policy
from delegation.runner import supplier_sources
from drivethru import grants, listing_details
from drivethru.actions import bindings
from drivethru.models import Binding
from marketplace.lib.errors import Refusal
from marketplace.web import idempotency, session
from marketplace.web.agents.overview import MANY_TARGETS
from marketplace.web.confirmation import confirm
from marketplace.web.directory.binding_form import NEW, BindingForm
from marketplace.web.directory.changes import pending_for
from marketplace.web.directory.paths import listing_path
from marketplace.web.forms import posted


def _form(request: HttpRequest, actor: Principal, address: str) -> tuple[BindingForm, list[Binding]]:
    """The form, and all of the organization's bindings to that drive-thru."""
    offer, existing = grants.visible_offer(address, actor.organization), list(listing_details.bindings(actor, address))
    named = access.agent(actor, request.GET["agent"]) if request.GET.get("agent") else None
    free = list(access.agents(actor).exclude(pk__in=[offer.listing.pk, *(each.agent_id for each in existing)]))
    initial: dict[str, Any] = {
        "agent": named.slug if named else NEW if not free else free[0].slug if not free[1:] else ""
    }
    if "invited" in request.GET:
        initial |= {"capabilities": list(offer.offered), "new_agent": "" if free or existing else "Purchasing"}
    binding = next((each for each in existing if each.agent == named), None)
    return BindingForm(posted(request), actor.organization, offer, binding, free, initial), existing


def _number_of_targets_if_many(form: BindingForm) -> int:
    """How many targets the chosen agent will have, if that is a lot."""
    wired = policy.targets(Principal.of_agent(form.chosen)) if form.chosen else []
    count = len({form.offer.listing.pk, *(each.target.pk for each in wired)})
    return count if count > MANY_TARGETS else 0


@transaction.atomic
def _save(actor: Principal, form: BindingForm) -> Agent:
    data = form.cleaned_data
    name = data.get("new_agent", "")
    agent = form.chosen or agents.create_agent(actor, slug=slug_for(name), name=name)
    bindings.bind(
        actor,
        agent,
        form.offer.listing.agent.address,
        capabilities=data["capabilities"],
        confirm=data["confirm"],
        chat_tools=data.get("chat_tools"),
        guidance=data["guidance"].replace("\r\n", "\n"),
        tolerance_percent=data.get("tolerance_percent") or 0,
    )
    return agent


@session.manager
def bind(request: HttpRequest, actor: Principal, org: str, slug: str) -> HttpResponse:
    try:
        form, existing = _form(request, actor, f"{org}/{slug}")
    except Refusal:
        # A binding outlives its listing, and all that is left to do with it is to remove it.
        orphan = (
            listing_details.bindings(actor, f"{org}/{slug}").filter(agent__slug=request.GET.get("agent", "")).first()
        )
        if orphan is None:
            raise
        messages.warning(request, f"{orphan.target} is not available to you at present.")
        return redirect(f"{orphan.target.get_absolute_url()}unbind/?agent={orphan.agent.slug}")
    offer, target = form.offer, form.offer.listing.agent
    if form.is_valid():
        with form.refusals(slug="new_agent", name="new_agent"):
            agent = _save(actor, form)
            waits = "" if offer.is_admitted else f" It can call once {target.organization.name} gives you access."
            messages.success(request, f"{agent.name} is bound to {target.name}.{waits}")
            return redirect(session.next_path(request, agent.get_absolute_url()))
    came_from = form.binding.agent.get_absolute_url() if form.binding else listing_path(request, target)
    context = {
        "form": form,
        "offer": offer,
        "cancel_path": session.next_path(request, came_from),
        "target": target,
        "back": listing_path(request, target),
        "existing": existing,
        "unpriced": supplier_sources.unpriced_orders(target) if target.is_outside_supplier else [],
        "changes": pending_for(offer, [form.binding] if form.binding else []),
        "crowd": _number_of_targets_if_many(form),
    }
    return render(request, "binding/bind.html", context, status=form.status)


@require_POST
@session.manager
@idempotency.handled_by_view
def summary(request: HttpRequest, actor: Principal, org: str, slug: str) -> HttpResponse:
    form, _ = _form(request, actor, f"{org}/{slug}")
    return render(request, "binding/summary.html", {"form": form, "crowd": _number_of_targets_if_many(form)})


@session.manager
def unbind(request: HttpRequest, actor: Principal, org: str, slug: str) -> HttpResponse:
    binding = listing_details.binding(actor, f"{org}/{slug}", request.GET.get("agent", ""))
    agent, target = binding.agent, binding.target
    if request.method == "POST":
        bindings.unbind(actor, binding)
        messages.success(request, f"{agent.name} is no longer bound to {target}.")
        return redirect(agent)
    stops = {
        f"{agent.name} loses what this binding grants: {', '.join(binding.toggles)}.": binding.toggles,
        "Your own site can no longer order there.": binding.is_for_another_site,
        "Its calls that still wait for approval there end now, unsent.": binding.toggles,
        "The toggles and the guidance are forgotten.": True,
        "It has open discovery, so it may still find and call a public drive-thru, on any terms.": (
            agent.open_discovery
        ),
    }
    title, true = f"Unbind {agent.name} from {target}?", [sentence for sentence, applies in stops.items() if applies]
    return confirm(request, agent.get_absolute_url(), title=title, stops=true, submit="Unbind")
