"""The list of all parts. `delegation.apps` fills it when Django starts."""

from typing import Any

from accounts.models import Agent, Organization
from accounts.parts.base import Part

_parts: list[Part[Any]] = []


def register(*parts: Part[Any]) -> None:
    """Parts are saved in the order in which they are registered, so a part may name what an earlier one defines."""
    for part in parts:
        if missing := [name for name in part.required_attributes if not hasattr(part, name)]:
            raise TypeError(f"The part {type(part).__name__} does not state its {', '.join(missing)}.")
        _parts.append(part)


def all_parts() -> list[Part[Any]]:
    return list(_parts)


def parts_of(owner_model: type[Agent] | type[Organization]) -> list[Part[Any]]:
    return [each for each in _parts if each.belongs_to is owner_model]


def follow_rename(agent: Agent, names: dict[str, str]) -> None:
    """The agent's capabilities have new names, given from old to new. Whatever names one of them follows."""
    for part in _parts:
        for follow in part.capability_references:
            follow(agent, names)
