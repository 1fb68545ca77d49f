"""What applying a manifest changes, found by comparing each organization before and after."""

import json
from collections.abc import Iterator
from typing import Any

from accounts import access
from accounts.models import Agent, Organization
from accounts.parts import registry
from accounts.parts.base import HiddenValue
from accounts.parts.plans import Change
from accounts.parts.stored import Stored
from accounts.principals import Principal
from marketplace.manifest.export import merged

_LONGEST_VALUE = 200

Snapshot = dict[str, Any]


def snapshot(slug: str) -> Snapshot:
    """Everything that a manifest can change about an organization, by name."""
    organization = Organization.objects.filter(slug=slug, deleted=False).first()
    if organization is None:
        return {}
    reader = Principal.command_line(organization)
    stored = Stored(access.agents(reader), [organization])

    def shown(owner: Agent | Organization) -> Snapshot:
        return merged(part.preview(stored, reader, owner) for part in registry.parts_of(type(owner)))

    return {f"organization {slug}": shown(organization) | {f"agent {each.slug}": shown(each) for each in stored.agents}}


def changes(before: Snapshot, after: Snapshot, path: tuple[str, ...] = ()) -> Iterator[Change]:
    for key in {**before, **after}:
        old, new, place = before.get(key), after.get(key), ", ".join((*path, key))
        if key not in after:
            yield Change("remove", place, "" if isinstance(old, dict | HiddenValue) else _shown(old))
        elif key not in before and isinstance(new, dict):
            plain = {name: value for name, value in new.items() if not isinstance(value, dict | HiddenValue)}
            yield Change("add", place, "; ".join(f"{name} {_shown(value)}" for name, value in plain.items()))
            yield from changes(
                {}, {name: value for name, value in new.items() if isinstance(value, dict)}, (*path, key)
            )
        elif key not in before:
            yield Change("add", place, "" if isinstance(new, HiddenValue) else _shown(new))
        elif isinstance(old, dict) and isinstance(new, dict):
            yield from changes(old, new, (*path, key))
        elif old != new:
            detail = "" if isinstance(new, HiddenValue) else f"from {_shown(old)} to {_shown(new)}"
            yield Change("change", place, detail)


def _shown(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}…"
