"""Passages in memory, as arrays, so that ten times as many cost a search little more."""

from bisect import bisect_left
from collections.abc import Iterable
from copy import copy
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

_SATURATION, _LENGTH_SHARE = 1.2, 0.75
"""BM25's usual k1 and b."""
_SHORTEST_PREFIX = 4
Floats = NDArray[np.float32]
Mask = NDArray[np.bool_]


class Index:
    """Each array has a row for each passage, or for each use of a term. Rows are only ever added, to a copy."""

    def __init__(self) -> None:
        self.known: frozenset[int] = frozenset()
        self.ids: NDArray[np.int64] = np.zeros(0, np.int64)
        self.owners: NDArray[np.int64] = np.zeros(0, np.int64)
        """The searchable that each passage belongs to."""
        self.has_vector: Mask = np.zeros(0, bool)
        self._vectors: Floats = np.zeros((0, 0), np.float32)
        self._lengths: Floats = np.zeros(0, np.float32)
        self._numbers: dict[str, int] = {}
        self._alphabet: list[str] = []
        self._terms: NDArray[np.int32] = np.zeros(0, np.int32)
        self._rows: NDArray[np.int32] = np.zeros(0, np.int32)
        self._weights: Floats = np.zeros(0, np.float32)

    def extended(self, searchables: Iterable[int], passages: Iterable[tuple[int, int, dict[str, float]]]) -> Self:
        """Each passage comes as its id, its searchable's id and its terms."""
        new, numbers = copy(self), dict(self._numbers)
        columns: dict[str, list[Any]] = {
            key: [] for key in ("ids", "owners", "_lengths", "_terms", "_rows", "_weights")
        }
        for row, (pk, owner, terms) in enumerate(passages, len(self.ids)):
            columns["ids"].append(pk)
            columns["owners"].append(owner)
            columns["_lengths"].append(sum(terms.values()))
            columns["_terms"] += [numbers.setdefault(term, len(numbers)) for term in terms]
            columns["_rows"] += [row] * len(terms)
            columns["_weights"] += terms.values()
        for key, added in columns.items():
            setattr(new, key, np.concatenate([old := getattr(self, key), np.array(added, old.dtype)]))
        order, more = np.argsort(new._terms, kind="stable"), len(new.ids) - len(self.ids)
        new._terms, new._rows, new._weights = new._terms[order], new._rows[order], new._weights[order]
        new.has_vector, new._vectors = np.pad(self.has_vector, (0, more)), np.pad(self._vectors, ((0, more), (0, 0)))
        new.known, new._numbers, new._alphabet = self.known.union(searchables), numbers, sorted(numbers)
        return new

    def set_vectors(self, vectors: dict[int, bytes]) -> None:
        for row in np.flatnonzero(np.isin(self.ids, list(vectors))):
            vector = np.frombuffer(vectors[int(self.ids[row])], np.float16)
            if not self._vectors.size:
                self._vectors = np.zeros((len(self.ids), len(vector)), np.float32)
            self._vectors[row], self.has_vector[row] = vector, True

    def likeness(self, vector: NDArray[np.float16]) -> Floats:
        # A matrix product would wake the linear algebra library's threads, which then spin.
        return np.asarray(np.einsum("ij,j->i", self._vectors, vector.astype(np.float32)))

    def uses(self, term: str, seen: Mask) -> tuple[NDArray[np.int32], Floats]:
        """The rows that have the term, among those that are seen, and its weight in each."""
        number = np.int32(self._numbers.get(term, -1))
        span = slice(self._terms.searchsorted(number), self._terms.searchsorted(number, "right"))
        rows = self._rows[span]
        return rows[seen[rows]], self._weights[span][seen[rows]]

    def _uses_as_prefix(self, term: str, seen: Mask) -> tuple[NDArray[np.int32], Floats]:
        weights = np.zeros(len(self.ids), np.float32)
        for longer in self._alphabet[bisect_left(self._alphabet, term) : bisect_left(self._alphabet, term + "\uffff")]:
            rows, found = self.uses(longer, seen)
            weights[rows] += found / 2
        return np.flatnonzero(weights).astype(np.int32), weights[weights > 0]

    def by_words(self, terms: list[str], seen: Mask) -> tuple[Floats, Floats]:
        """Each passage's BM25, and the share of the terms that it has. One that is not seen counts for nothing."""
        scores, shares = np.zeros(len(self.ids), np.float32), np.zeros(len(self.ids), np.float32)
        count, usual = int(seen.sum()), max(float(self._lengths[seen].mean(dtype=np.float64)), 1)
        for term in terms:
            rows, weights = self.uses(term, seen)
            if not len(rows) and len(term) >= _SHORTEST_PREFIX:
                rows, weights = self._uses_as_prefix(term, seen)
            rarity = np.log(1 + (count - len(rows) + 0.5) / (len(rows) + 0.5))
            damping = _SATURATION * (1 - _LENGTH_SHARE + _LENGTH_SHARE * self._lengths[rows] / usual)
            scores[rows] += rarity * weights * (_SATURATION + 1) / (weights + damping)
            shares[rows] += 1 / len(terms)
        return scores, shares
