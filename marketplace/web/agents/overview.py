"""An agent's own page: what needs attention, and how it is wired."""

from typing import Any

from django.db.models import OuterRef, Subquery
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from accounts import access
from accounts.models import Agent
from delegation.models import Connection
from drivethru import binding_status, grants
from drivethru.actions import listings, upstreams
from drivethru.models import Binding, Capability, Customer, Listing, Standing
from marketplace.web.pagination import page_of

MANY_TARGETS = 10


def _bound(agent: Agent) -> list[binding_status.State]:
    bindings = list(Binding.objects.filter(agent=agent).select_related("target").order_by("target__address"))
    listed = grants.live_listings().filter(pk__in=[each.target_id for each in bindings])
    offers = {offer.listing.pk: offer for offer in grants.offers_to(listed, agent.organization_id)}
    return [binding_status.of(each, offers.get(each.target_id)) for each in bindings]


def _callers(request: HttpRequest, agent: Agent) -> dict[str, Any]:
    """The agents that can call it. Only a buyer's address is read, since its guidance and toggles are private."""
    entry = Customer.objects.filter(listing=agent.pk, organization=OuterRef("agent__organization"))
    bound = Binding.objects.filter(target=agent).annotate(standing=Subquery(entry.values("standing")))
    return {
        "colleagues": Connection.objects.filter(target=agent).select_related("agent").order_by("agent__slug"),
        "page": page_of(request, bound.order_by("agent__address").values_list("agent__address", "standing")),
    }


def overview(request: HttpRequest, agent: Agent) -> HttpResponse:
    """The agent's page for members of its own organization."""
    connections = list(Connection.objects.filter(agent=agent).select_related("target").order_by("target__slug"))
    bound = _bound(agent)
    context = {
        "agent": agent,
        "tab": "overview",
        "listing": Listing.objects.filter(pk=agent.pk).first(),
        "down": [each for each in upstreams.upstreams(agent) if not each.is_up],
        "requests": Customer.objects.filter(listing=agent.pk, standing=Standing.REQUESTED).count(),
        "warnings": listings.warnings(agent),
        "is_at_another_site": Capability.objects.filter(agent=agent, is_at_another_site=True).exists(),
        "connections": connections,
        "bound": bound,
        "target_count": len(connections) + len(bound),
        "has_many_targets": len(connections) + len(bound) > MANY_TARGETS,
        "contacts": access.contacts(agent),
        **_callers(request, agent),
    }
    return render(request, "agent/overview.html", context)
