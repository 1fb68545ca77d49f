"""Ranked search of the directory. The index is a plain table, so both databases rank alike."""

import re
import unicodedata
from functools import reduce
from operator import add, or_

import snowballstemmer
from django.db.models import Case, Count, Max, Q, QuerySet, Sum, When

from accounts.models import Agent, Organization
from drivethru import grants
from drivethru.models import Listing, SearchTerm

_FILLER = {"a", "an", "and", "for", "i", "in", "is", "it", "of", "on", "or", "that", "the", "to", "we", "with"}
_MAX_WORDS = 12


def _stems(text: str) -> list[str]:
    plain = "".join(c for c in unicodedata.normalize("NFKD", text.casefold()) if not unicodedata.combining(c))
    words = dict.fromkeys(word[:60] for word in re.findall(r"[^\W_]+", plain) if word not in _FILLER)
    return list(dict.fromkeys(snowballstemmer.stemmer("english").stemWords(list(words))))


def reindex(agent: Agent) -> None:
    listing = Listing.objects.filter(pk=agent.pk).first()
    if listing is None:
        return
    published = [each for each in grants.capabilities(agent).values() if each.published and not each.is_chat]
    fields = [
        (16, f"{agent.name} {agent.slug}"),
        (8, " ".join(listing.tags)),
        (6, f"{agent.organization.name} {agent.organization.slug}"),
        (4, agent.description[:5000]),
        (2, " ".join(f"{each.name} {each.title}" for each in published)),
        (1, " ".join(each.description[:1000] for each in published)),
    ]
    weights = {f"#{tag}": 0 for tag in listing.tags}
    for weight, text in fields:
        for stem in _stems(text):
            weights[stem] = weights.get(stem, 0) + weight
    if weights != dict(listing.terms.values_list("term", "weight")):
        listing.terms.all().delete()
        SearchTerm.objects.bulk_create(SearchTerm(listing=listing, term=t, weight=w) for t, w in weights.items())


def search(organization: Organization | None, query: str = "", tag: str = "") -> QuerySet[Listing]:
    """Listings that match more of the words come first, and then those that match in weightier places."""
    found = grants.directory(organization)
    if tag.strip():
        found = found.filter(pk__in=SearchTerm.objects.filter(term=f"#{clean_tag(tag)}").values("listing"))
    if not query.strip():
        return found.order_by("agent__address")
    # A longer word also matches as a prefix, through a range that either database can take from the index.
    words = [
        Q(terms__term__gte=stem, terms__term__lte=stem + "zzzzzz") if len(stem) > 3 else Q(terms__term=stem)
        for stem in _stems(query[:500])[:_MAX_WORDS]
    ]
    if not words:
        return found.none()
    matched = reduce(add, (Max(Case(When(word, then=1), default=0)) for word in words))
    ranked = found.filter(reduce(or_, words)).annotate(matched=matched, score=Sum("terms__weight"))
    return ranked.order_by("-matched", "-score", "agent__address")


def popular_tags(organization: Organization | None, most: int = 12) -> list[str]:
    tags = SearchTerm.objects.filter(weight=0, listing__in=grants.directory(organization).values("pk"))
    counted = tags.values("term").annotate(uses=Count("id")).order_by("-uses", "term")[:most]
    return [each["term"].removeprefix("#") for each in counted]


def clean_tag(text: str) -> str:
    return " ".join(text.lower().split())
