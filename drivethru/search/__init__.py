"""Searching the directory."""

from django.db.models import Count, QuerySet

from accounts.models import Organization
from drivethru import grants
from drivethru.models import Listing, SearchTerm
from drivethru.search import words


def search(organization: Organization | None, query: str = "", tag: str = "") -> QuerySet[Listing]:
    """The listings that the organization may see, best match first."""
    found = grants.directory(organization)
    if tag.strip():
        found = found.filter(pk__in=SearchTerm.objects.filter(term=f"#{clean_tag(tag)}").values("listing"))
    return words.ranked(found, query) if query.strip() else found.order_by("agent__address")


def popular_tags(organization: Organization | None, most: int = 12) -> list[str]:
    tags = SearchTerm.objects.filter(weight=0, listing__in=grants.directory(organization).values("pk"))
    counted = tags.values("term").annotate(uses=Count("id")).order_by("-uses", "term")[:most]
    return [each["term"].removeprefix("#") for each in counted]


def clean_tag(text: str) -> str:
    return " ".join(text.lower().split())
