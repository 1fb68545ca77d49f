"""How a part describes what it allows, and the one comparison that says what a change loosens and whom it cuts off.

A part lists what is allowed now, and never describes a change. A `Permission` allows more by being there, and a
`Safeguard` allows more by going away.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

Key = tuple[Hashable, ...]
NAMES = "\0names"
"""Stands in a sentence for the `name` of every permission that has this same sentence."""
BEFORE = "\0before"
"""Stands in a `widens` sentence for the earlier `description`."""
_MAX_NAMES = 20


@dataclass(frozen=True)
class Consequence:
    kind: str
    """`loosens` or `cuts_off`."""
    text: str
    needs_acceptance: bool = False
    """A manifest could do this by merely being old or leaving something out, so it must be accepted explicitly."""
    is_evident: bool = False
    """A person who makes this change in a form knows it already, so only a manifest reports it."""
    gives_back: bool = False

    def __str__(self) -> str:
        return self.text


@dataclass(slots=True)
class Permission:
    """Something that somebody may do or see. A change that adds it loosens, and one that removes it cuts off."""

    is_safeguard: ClassVar[bool] = False

    key: Key
    """It stays the same through a rename. Several permissions of one owner may share a key, with other bounds."""
    loosens: str = ""
    """The sentence for a change that allows more. An empty sentence is not reported."""
    cuts_off: str = ""
    """The sentence for a change that allows less."""
    name: str = ""
    bounds: Mapping[str, Any] = field(default_factory=dict)
    """Numbers or sets, of which a larger one allows more. A bound that is missing allows anything."""
    widens: str = ""
    """The sentence for a change that only widens its bounds, if that is not the same as `loosens`."""
    description: str = ""
    within: Key | None = None
    """It is reported only if the permission with this key is there both before and after the change."""
    only_if: Callable[[], object] | None = None
    """It is reported as added or removed only if this is true after the change."""
    is_evident: bool = False
    needs_acceptance: bool = False
    state: Any = None
    lost_since: Callable[[Any], str] | None = None
    """For what bounds cannot express: given the earlier `state`, it says what callers have lost."""
    loosened_since: Callable[[Any], Iterable[str]] | None = None
    """Likewise, it says what is allowed now that was not. Each such thing must be accepted."""

    def allows_all_of(self, other: "Permission") -> bool:
        return all(name in other.bounds and other.bounds[name] <= most for name, most in self.bounds.items())


@dataclass(slots=True)
class Safeguard(Permission):
    """Something that holds somebody back. A change that removes it loosens, and one that adds it cuts off."""

    is_safeguard: ClassVar[bool] = True

    needs_acceptance: bool = True


Permissions = dict[Key, list[Permission]]
"""Everything that one agent or one organization allows, by key."""


def compare(before: Permissions, after: Permissions, was_removed: Callable[[Permission], bool]) -> list[Consequence]:
    """`was_removed` says whether a permission that a change adds had been taken away before."""
    names: dict[Consequence, list[str]] = defaultdict(list)
    for key in before | after:
        for permission, consequence in _differences(before.get(key, []), after.get(key, []), was_removed):
            is_comparable = permission.within is None or (permission.within in before and permission.within in after)
            if consequence.text and is_comparable:
                names[consequence].append(permission.name)
    found: dict[str, Consequence] = {}
    for each, listed in sorted(names.items(), key=lambda pair: pair[0].kind != "loosens"):
        text = each.text.replace(NAMES, ", ".join(list(dict.fromkeys(listed))[:_MAX_NAMES]))
        text += " This undoes an earlier restriction." if each.gives_back else ""
        if text not in found or each.needs_acceptance:
            found[text] = replace(each, text=text)
    return list(found.values())


def _differences(
    old: list[Permission], new: list[Permission], was_removed: Callable[[Permission], bool]
) -> Iterator[tuple[Permission, Consequence]]:
    for each in old if not new else ():
        if each.is_safeguard and _applies(each, each.loosens):
            yield each, Consequence("loosens", each.loosens, each.needs_acceptance, each.is_evident)
        elif not each.is_safeguard and _applies(each, each.cuts_off):
            yield each, Consequence("cuts_off", each.cuts_off)
    for each in new:
        if not old and each.is_safeguard:
            if _applies(each, each.cuts_off):
                yield each, Consequence("cuts_off", each.cuts_off)
        elif not old:
            if _applies(each, each.loosens):
                gives_back = was_removed(each)
                needs_acceptance = each.needs_acceptance or gives_back
                yield each, Consequence("loosens", each.loosens, needs_acceptance, each.is_evident, gives_back)
        elif not any(earlier.allows_all_of(each) for earlier in old):
            text = (each.widens or each.loosens).replace(BEFORE, old[0].description)
            gives_back = was_removed(each)
            yield each, Consequence("loosens", text, gives_back, each.is_evident, gives_back)
        elif each.lost_since:
            yield each, Consequence("cuts_off", each.lost_since(old[0].state))
        elif each.loosened_since:
            yield from ((each, Consequence("loosens", text, True)) for text in each.loosened_since(old[0].state))


def _applies(permission: Permission, sentence: str) -> bool:
    return bool(sentence and (permission.only_if is None or permission.only_if()))
