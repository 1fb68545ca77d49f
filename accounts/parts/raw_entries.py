"""An entry of a manifest before it is parsed. Checks work on these raw values, so that one mistake hides no other."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from accounts.parts.problems import Location, Problem
from marketplace.lib.errors import Refusal
from marketplace.lib.validation.parsing import suggestion


@dataclass(frozen=True)
class RawEntry:
    data: dict[str, Any]
    at: Location = ()
    address: str = ""
    """The address of the agent, or the slug of the organization, that it belongs to."""
    peers: Mapping[str, Mapping[str, dict[str, Any]]] = field(default_factory=dict)
    """The file's agents, by organization and slug. It is empty unless the file must list all that it names."""
    members: frozenset[str] = frozenset()
    """Likewise, the email addresses of the organization's members."""

    def word(self, key: str) -> str:
        return str(self.data.get(key) or "").strip().lower()

    def mapping(self, key: str) -> "RawEntry":
        value = self.data.get(key)
        return replace(self, data=value if isinstance(value, dict) else {}, at=(*self.at, key))

    def entries(self, key: str) -> list["RawEntry"]:
        value = self.data.get(key)
        listed = enumerate(value if isinstance(value, list) else [])
        return [replace(self, data=each, at=(*self.at, key, index)) for index, each in listed if isinstance(each, dict)]

    def problem(self, text: str, *location: str | int) -> Problem:
        return Problem((*self.at, *location), text)

    def repeats(self, key: str, identity: str) -> Iterator[Problem]:
        """Finds the entries of a list that have the same `identity` as an earlier one."""
        seen = set()
        for entry in self.entries(key):
            if (name := entry.word(identity)) and name in seen:
                yield entry.problem(f"'{name}' is listed twice.", identity)
            seen.add(name)

    def peer(self, address: str) -> dict[str, Any] | None:
        organization, _, slug = address.partition("/")
        return self.peers.get(organization, {}).get(slug)

    def missing_peer(self, address: str, *location: str | int) -> list[Problem]:
        """A problem if the file has the organization of that address, and lacks the agent."""
        organization, _, slug = address.partition("/")
        if not slug or organization not in self.peers or slug in self.peers[organization]:
            return []
        hint = suggestion(slug, list(self.peers[organization]))
        return [self.problem(f"There is no agent '{slug}' in {organization}.{hint}", *location)]

    def refusals(self, rule: Callable[[], object], *location: str | int) -> list[Problem]:
        """Runs an action's own check, and gives its refusal as a problem."""
        try:
            rule()
        except Refusal as refusal:
            return [self.problem(refusal.detail, *location)]
        return []
