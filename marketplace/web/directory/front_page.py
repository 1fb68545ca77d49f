"""The directory, which is the site's front page."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from accounts.principals import Principal
from delegation.models import ListingRecord
from delegation.reports import reliability
from drivethru import listing_details, search
from drivethru.effects import EFFECTS, strength
from drivethru.models import Access
from marketplace.web import session
from marketplace.web.directory.paths import listing_path
from marketplace.web.pagination import page_of

_SORTS = {"success": "Most successful", "customers": "Most customers", "speed": "Fastest"}


@require_safe
@session.public
def directory(request: HttpRequest, actor: Principal | None) -> HttpResponse:
    organization = actor.organization if actor else None
    query, tag = request.GET.get("q", "").strip(), search.clean_tag(request.GET.get("tag", ""))
    domain = request.GET.get("domain", "").strip().lower()
    filters = {name: value for name, value in (("tag", tag), ("domain", domain)) if value}
    found = search.directory(organization, tag, domain)
    if request.GET.get("access") == Access.OPEN:
        found, filters["access"] = found.filter(access=Access.OPEN), Access.OPEN
    if (effect := request.GET.get("effect", "")) in EFFECTS:
        found, filters["effect"] = listing_details.offering(found, effect), effect
    matches = search.search(found, query)
    if (sort := request.GET.get("sort", "")) in reliability.SORTS:
        matches = reliability.sort(matches, sort)
    page = page_of(request, matches, 24)
    records = ListingRecord.objects.in_bulk([each.listing_id for each in page])
    bound = listing_details.bound_targets(organization, [each.listing_id for each in page]) if organization else set()
    cards = [
        {
            "offer": offer,
            "is_weak": is_weak,
            "record": records.get(offer.listing.pk),
            "agent": offer.listing.agent,
            "href": listing_path(request, offer.listing.agent),
            "is_bound": offer.listing.pk in bound,
            "effects": sorted({each.effect for each in offer.shown.values()}, key=strength),
        }
        for offer, is_weak in search.offers(list(page), organization)
    ]
    tags = search.popular_tags(organization)
    context = {
        "query": query,
        "is_model_loading": bool(query) and search.is_model_loading(),
        "filters": filters,
        "tags": [*tags, tag] if tag and tag not in tags else tags,
        "effects": EFFECTS,
        "sort": sort if sort in _SORTS else "",
        "sorts": _SORTS,
        "page": page,
        "count": sum(not each.is_weak for each in matches),
        "cards": [each for each in cards if not each["is_weak"]],
        "weak_cards": [each for each in cards if each["is_weak"]],
    }
    return render(request, "directory/directory.html", context)
