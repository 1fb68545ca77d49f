"""Searching the directory."""

from collections.abc import Sequence
from dataclasses import dataclass

from django.db.models import Count, F, QuerySet, Sum

from accounts.models import Organization
from drivethru import grants
from drivethru.models import Listing, Tag

_MOST = 1000
_MOST_WEAK = 12
_MODULUS = 2**42
"""It keeps the sum of two million ids within SQLite's integers."""
_MOST_SETS = 8
_sets: dict[int, dict[int, int]] = {}


@dataclass(frozen=True)
class Match:
    listing_id: int
    is_weak: bool = False


def directory(organization: Organization | None, tag: str = "", domain: str = "") -> QuerySet[Listing]:
    """The listings that the organization may see, to be narrowed further and then searched.

    `domain` is one that the publisher has proved, or `any`.
    """
    found = grants.directory(organization)
    if (domain := domain.strip().lower()) == "any":
        found = found.exclude(agent__organization__domain="")
    elif domain:
        found = found.filter(agent__organization__domain=domain)
    return found.filter(pk__in=Tag.objects.filter(name=clean_tag(tag)).values("listing")) if tag.strip() else found


def _by_searchable(among: QuerySet[Listing]) -> dict[int, int]:
    """The listings' ids. A searchable's id is random and never reused, so their sum tells one set from another.

    Having the database add them up costs far less than reading them, and most readers see the same set.
    """
    total = among.aggregate(total=Sum(F("searchable") % _MODULUS))["total"]
    if (found := _sets.get(total)) is None:
        found = dict(among.values_list("searchable", "pk"))
        if len(_sets) >= _MOST_SETS:
            _sets.clear()
        _sets[sum(each % _MODULUS for each in found)] = found
    return found


def search(among: QuerySet[Listing], query: str) -> list[Match]:
    """The best matches first, and then a few weak ones. With no query it gives them all, by address."""
    if not query.strip():
        return list(map(Match, among.order_by("agent__address").values_list("pk", flat=True)))
    from drivethru.search.ranking import ranked

    listings = _by_searchable(among.filter(searchable__isnull=False))
    hits = ranked("directory", listings, query, _MOST)
    close = sum(not hit.is_weak for hit in hits)
    return [Match(listings[hit.searchable_id], hit.is_weak) for hit in hits[: close + _MOST_WEAK]]


def is_model_loading() -> bool:
    from drivethru.search import embedding_model

    return embedding_model.is_loading()


def offers(matches: Sequence[Match], organization: Organization | None) -> list[tuple[grants.CustomerOffer, bool]]:
    """The listings that were matched, each with whether its match is weak."""
    rows = grants.live_listings().filter(pk__in=[each.listing_id for each in matches])
    found = {offer.listing.pk: offer for offer in grants.offers_to(rows, organization.pk if organization else None)}
    return [(found[each.listing_id], each.is_weak) for each in matches if each.listing_id in found]


def popular_tags(organization: Organization | None, most: int = 12) -> list[str]:
    tags = Tag.objects.filter(listing__in=grants.directory(organization).values("pk"))
    return [each["name"] for each in tags.values("name").annotate(uses=Count("id")).order_by("-uses", "name")[:most]]


def clean_tag(text: str) -> str:
    return " ".join(text.lower().split())
