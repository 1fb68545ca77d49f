"""Keeps each agent's capabilities between calls, so that a call costs the same however many its target has.

They are kept under the agent's `CapabilityVersion`, which the database itself changes with every write to one of them.
"""

import threading
from collections.abc import Callable, Hashable, Iterable
from typing import Any, Self, TypeVar

from cachetools import LRUCache

from drivethru.models import Capability, CapabilityVersion
from marketplace.lib.database import fast_queries

T = TypeVar("T")
_MOST_CAPABILITIES = 20_000
_MOST_RESULTS = 200


class Capabilities(dict[str, Capability]):
    """An agent's capabilities by name, in the order in which they were added."""

    def __init__(self, rows: Iterable[Capability] = ()) -> None:
        super().__init__((each.name, each) for each in sorted(rows, key=lambda each: each.pk))
        self._results: dict[Hashable, Any] = {}

    def once(self, key: Hashable, work_out: Callable[[], T]) -> T:
        """Works something out from these capabilities once. The key must hold all else that it depends on."""
        results = self._results
        if key not in results:
            if len(results) >= _MOST_RESULTS:
                self._results = results = {}
            results[key] = work_out()
        result: T = results[key]
        return result


class _NoRelatedRows(dict[str, Any]):
    """Stands in for a row's cache of related rows. The version says nothing of those, so they are read each time."""

    def __setitem__(self, name: str, row: Any) -> None:
        return

    def copy(self) -> Self:
        return self


_kept = LRUCache[int, tuple[int, Capabilities]](_MOST_CAPABILITIES, getsizeof=lambda entry: len(entry[1]) + 1)
_keeping = threading.Lock()


def read(agent_id: int) -> Capabilities:
    """The caller's own copy, which it may change."""
    return Capabilities(fast_queries.every(Capability, agent=agent_id, gone=False))


def shared(agent_id: int) -> Capabilities:
    """The copy that all threads share, and that nobody may change."""
    if (current := fast_queries.first(CapabilityVersion, pk=agent_id)) is None:
        return read(agent_id)
    with _keeping:
        version, found = _kept.get(agent_id, (None, None))
    if found is None or version != current.version:
        found = Capabilities(Capability.objects.filter(agent=agent_id, gone=False))
        for each in found.values():
            each._state.fields_cache = _NoRelatedRows()
        with _keeping:
            if len(found) < _MOST_CAPABILITIES:
                _kept[agent_id] = current.version, found
    return found
