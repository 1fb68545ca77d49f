"""The one search, by meaning and by words, for listings and for knowledge. It loads numpy, so import it late."""

import threading
from collections.abc import Collection, Hashable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from drivethru.models import Passage
from drivethru.search import embedding, embedding_model, stemming
from drivethru.search.index import Index, Mask
from marketplace.lib.database import async_db

_MOST_CHARACTERS = 1000
_MOST_PASSAGES_KEPT = 60_000
_IDS_AT_ONCE = 500
_BM25_WEIGHT, _SHARE_WEIGHT, _EXACT_WEIGHT = 0.1, 0.25, 10
"""What words add to a cosine: for the best BM25, for having every word, and for being the very name."""
_CLOSE, _FAR = 0.3, 0.15
"""A score under the first is a weak match. Under the second it is none, unless it shares a word."""
_LEAST_SHARE = 1 / 3
"""By words alone, a match with a smaller share of the query's words is weak."""


@dataclass(frozen=True)
class Hit:
    searchable_id: int
    passage_id: int
    is_weak: bool


@dataclass
class _Shelf:
    index: Index = field(default_factory=Index)
    lock: threading.Lock = field(default_factory=threading.Lock)


_shelves: dict[Hashable, _Shelf] = {}
"""The least recently used come first."""
_shelving = threading.Lock()


def ranked(shelf: Hashable, visible: Collection[int], query: str, most: int) -> list[Hit]:
    """The best passages of these searchables, with the weak matches last. No other passage affects the result.

    Searches that name the same `shelf` share an index in memory.
    """
    query = query[:_MOST_CHARACTERS]
    if not visible or stemming.whole(query) == stemming.whole(""):
        return []
    model, kept = embedding_model.model(), _take(shelf)
    with (
        nullcontext() if model is None and kept.index.known.issuperset(visible) else async_db.outside_the_pool(),
        kept.lock,
    ):
        index = kept.index = _covering(kept.index, visible)
        seen = np.isin(index.owners, np.fromiter(visible, np.int64))
        if not seen.any():
            return []
        vector = model.embed(query) if model and _has_vectors(model, shelf, index, seen) else None
    bm25, share = index.by_words(stemming.of_query(query), seen)
    score = _BM25_WEIGHT * bm25 / (bm25.max() or 1) + _SHARE_WEIGHT * share**2
    score[index.uses(stemming.whole(query), seen)[0]] += _EXACT_WEIGHT
    if vector is None:
        is_match, is_weak = score > 0, (share < _LEAST_SHARE) & (score < _EXACT_WEIGHT)
    else:
        score += index.likeness(vector)
        is_match, is_weak = seen & ((share > 0) | (score > _FAR)), score < _CLOSE
    rows = np.flatnonzero(is_match)
    best = rows[np.lexsort((index.ids[rows], -score[rows].round(5), is_weak[rows]))[:most]]
    return list(map(Hit, index.owners[best].tolist(), index.ids[best].tolist(), is_weak[best].tolist()))


def _take(name: Hashable) -> _Shelf:
    with _shelving:
        shelf = _shelves[name] = _shelves.pop(name) if name in _shelves else _Shelf()
        while len(_shelves) > 1 and sum(len(each.index.ids) + 50 for each in _shelves.values()) > _MOST_PASSAGES_KEPT:
            del _shelves[next(iter(_shelves))]
        return shelf


def _rows(key: str, ids: list[int], *columns: str, **filters: Any) -> Iterator[Any]:
    for start in range(0, len(ids), _IDS_AT_ONCE):
        among = {f"{key}__in": ids[start : start + _IDS_AT_ONCE]}
        yield from Passage.objects.filter(**among, **filters).values_list(*columns)


def _covering(index: Index, visible: Collection[int]) -> Index:
    """An index that has these searchables. It starts afresh once most of what it holds has been replaced."""
    if index.known.issuperset(visible):
        return index
    index = Index() if len(index.known) > 2 * len(visible) else index
    missing = list(set(visible) - index.known)
    return index.extended(missing, _rows("searchable", missing, "pk", "searchable", "terms"))


def _has_vectors(model: embedding_model.Model, shelf: Hashable, index: Index, seen: Mask) -> bool:
    """Whether every passage that is seen has its vector. Until then, words alone serve."""

    def lacking() -> list[int]:
        return list(index.ids[seen & ~index.has_vector].tolist())

    def take_stored() -> None:
        index.set_vectors(dict(_rows("pk", lacking(), "pk", "vector", embedded_with=model.key)))

    if lacking():
        take_stored()
    if len(lacking()) > embedding.AT_ONCE:
        embedding.embed_later(model, shelf, lacking())
    elif lacking():
        embedding.embed(model, lacking())
        take_stored()
    return not lacking()
