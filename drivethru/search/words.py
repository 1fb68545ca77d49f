"""Ranking listings by the words in them. The index is a plain table, so both databases rank alike."""

import re
import unicodedata
from functools import lru_cache, reduce
from operator import add, or_

import regex
import snowballstemmer
from django.db.models import Case, Max, Q, QuerySet, Sum, When

from accounts.models import Agent
from drivethru import grants
from drivethru.models import Listing, SearchTerm

_FILLER = {"a", "an", "and", "for", "i", "in", "is", "it", "of", "on", "or", "that", "the", "to", "we", "with"}
_MAX_WORDS = 12
_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}ー]+")


def stems(text: str) -> list[str]:
    """Its words without case, accents or endings. Scripts that have no spaces are cut into characters and pairs."""
    plain = "".join(c for c in unicodedata.normalize("NFKD", text.casefold()) if not unicodedata.combining(c))
    runs = _UNSPACED.findall(plain)
    words = dict.fromkeys(
        word[:60] for word in re.findall(r"[^\W_]+", _UNSPACED.sub(" ", plain)) if word not in _FILLER
    )
    pieces = (run[at : at + size] for run in runs for size in (2, 1) for at in range(len(run) - size + 1))
    return list(dict.fromkeys([*(_stem(each) if each.isalpha() else each for each in words), *pieces]))


@lru_cache(maxsize=20_000)
def _stem(word: str) -> str:
    return str(snowballstemmer.stemmer("english").stemWord(word))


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
        for stem in stems(text):
            weights[stem] = weights.get(stem, 0) + weight
    if weights != dict(listing.terms.values_list("term", "weight")):
        listing.terms.all().delete()
        SearchTerm.objects.bulk_create(SearchTerm(listing=listing, term=t, weight=w) for t, w in weights.items())


def ranked(found: QuerySet[Listing], query: str) -> QuerySet[Listing]:
    """Listings that match more of the words come first, and then those that match in weightier places."""
    # A longer word also matches as a prefix, through a range that either database can take from the index.
    words = [
        Q(terms__term__gte=stem, terms__term__lte=stem + "zzzzzz") if len(stem) > 3 else Q(terms__term=stem)
        for stem in stems(query[:500])[:_MAX_WORDS]
    ]
    if not words:
        return found.none()
    matched = reduce(add, (Max(Case(When(word, then=1), default=0)) for word in words))
    scored = found.filter(reduce(or_, words)).annotate(matched=matched, score=Sum("terms__weight"))
    return scored.order_by("-matched", "-score", "agent__address")
