"""Lists what a JSON Schema says about each argument, so that two versions of a schema can be compared."""

import json
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from drivethru.protocol.schemas import Schema

_NAMED_SCHEMAS = ("patternProperties", "$defs", "definitions", "dependentSchemas")
_SINGLE_SCHEMAS = ("additionalProperties", "contains", "propertyNames", "not", "if", "then", "else")
_CHECKED_KEYWORDS = (
    *("type", "required", "enum", "pattern", "format", "nullable", "dependentRequired", "discriminator"),
    *("$schema", "$id"),
)
"""Each call is checked against these in the live schema, so a change to one cannot mislead a caller silently."""


@dataclass(frozen=True)
class Place:
    """Where a schema stands inside another."""

    steps: tuple[str, ...] = ()
    is_fixed_choice: bool = False
    """It is one constant among several that a caller may choose from."""

    def __str__(self) -> str:
        return ".".join(self.steps)

    def inside(self, *steps: str, is_fixed_choice: bool = False) -> "Place":
        return Place((*self.steps, *steps), is_fixed_choice or self.is_fixed_choice)


Statements = dict[Place, list[tuple[str, Any]]]
"""For each place, its keywords and their values, leaving out the keywords that hold further schemas."""


def statements(schema: Schema | None) -> Statements:
    """References are listed and not followed, so the work grows with the size of the schema and no faster."""
    found: Statements = defaultdict(list)
    waiting: list[tuple[Place, Any]] = [(Place(), schema or {})]
    for place, node in waiting:
        said = found[place]
        for keyword, value in node.items() if isinstance(node, dict) else ():
            if inner := _inner_schemas(place, keyword, value):
                waiting += inner
            elif value not in ({}, []) or keyword in ("default", "const"):
                said.append((keyword, value))
    return dict(found)


def _inner_schemas(place: Place, keyword: str, value: Any) -> list[tuple[Place, Any]]:
    match keyword, value:
        case "properties", dict():
            return [(place.inside(name), each) for name, each in value.items()]
        case _, dict() if keyword in _NAMED_SCHEMAS:
            return [(place.inside(keyword, name), each) for name, each in value.items()]
        case "items", dict():
            return [(place.inside("*"), value)]
        case _, dict() if keyword in _SINGLE_SCHEMAS:
            return [(place.inside(keyword), value)]
        case (("items" | "prefixItems"), list()):
            return [(place.inside(str(index)), each) for index, each in enumerate(value)]
        case (("allOf" | "anyOf" | "oneOf"), list()):
            return [(_place_of_branch(place, each), each) for each in value]
    return []


def _place_of_branch(place: Place, branch: Any) -> Place:
    """Where a branch of a choice stands. A constant or a reference names its branch, and any other describes the same
    value.
    """
    match branch:
        case {"const": constant}:
            return place.inside(f"({json.dumps(constant, ensure_ascii=False)})", is_fixed_choice=True)
        case {"$ref": str(reference)}:
            return place.inside(f"({reference})")
    return place


def loosely(text: str) -> str:
    """The text as it is compared, where spacing and letter case make no difference."""
    return " ".join(text.casefold().split())


def in_words(said: list[tuple[str, Any]]) -> str:
    """One line for each keyword. A description comes first, and with no label."""
    lines = [value for keyword, value in said if keyword == "description" and isinstance(value, str)]
    for keyword, value in said:
        if keyword != "description" or not isinstance(value, str):
            lines.append(f"{keyword}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}")
    return "\n".join(lines)


def _wording(said: list[tuple[str, Any]]) -> set[str]:
    """What tells a reader the meaning of an argument. A default counts, since it decides what is ordered."""
    return {
        loosely(in_words([(keyword, value)]))
        for keyword, value in said
        if keyword in ("default", "const")
        or (keyword not in _CHECKED_KEYWORDS and isinstance(value, str | list | dict))
    }


def is_reworded(before: Statements, after: Statements) -> bool:
    """Whether an argument that `before` has is gone or has other words. A new argument or choice does not count."""
    return any(
        _wording(said) != _wording(after[place]) if place in after else not place.is_fixed_choice
        for place, said in before.items()
    )
