"""The list of an organization's agents."""

from django.db.models import Count
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from accounts import access
from accounts.principals import Principal
from drivethru.models import Capability, Listing, Upstream
from marketplace.web import session
from marketplace.web.pagination import page_of


@session.member
def index(request: HttpRequest, actor: Principal) -> HttpResponse:
    page = page_of(request, access.agents(actor), 30)
    ids = [agent.pk for agent in page]
    listings = Listing.objects.in_bulk(ids)
    sources = list(Upstream.objects.filter(agent__in=ids).only("agent", "kind", "down_since", "online_until"))
    down = {each.agent_id: each for each in sources if not each.is_up}
    counts = dict(Capability.objects.filter(agent__in=ids, gone=False).values_list("agent").annotate(Count("id")))
    rows = [(agent, listings.get(agent.pk), counts.get(agent.pk, 0), down.get(agent.pk)) for agent in page]
    titles = {pk: sorted({each.traits.title for each in sources if each.agent_id == pk}) for pk in ids}
    return render(request, "agent/index.html", {"page": page, "rows": rows, "source_titles": titles})
