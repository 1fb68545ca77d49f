"""A schema as rows to read, and as an example to send."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any

from drivethru.protocol import result_schemas
from drivethru.protocol.schemas import Schema
from marketplace.web.arguments import value_types
from marketplace.web.arguments.value_types import Shape

_EXAMPLES = {
    "date": "2030-01-31",
    "date-time": "2030-01-31T09:00:00Z",
    "time": "09:00:00Z",
    "email": "someone@example.com",
    "uri": "https://example.com/",
    "null": None,
}
_DEEPEST = 4
_WIDEST = 12
_MOST_ROWS = 200
"""Past this many, only the arguments themselves are listed, and not what is inside them."""


@dataclass(frozen=True)
class Argument:
    name: str
    kind: str
    required: bool | None
    """None for one of several shapes that a value may take."""
    description: str
    choices: list[str]
    inside: list["Argument"]


def rows(root: Schema | None) -> list[Argument]:
    top = [each for each in value_types.of(root or {}, root) if each.kind == "object"]
    return _inside(root or {}, top, 0, count())


def result_rows(root: Schema | None) -> list[Argument]:
    """A result's fields or, if it is a list or a single value, one row for all of its data."""
    if root is None:
        return []
    outline = result_schemas.outline(root)
    return rows(outline) or rows({"type": "object", "properties": {"data": outline}})


def _kind(root: Schema, shape: Shape) -> str:
    if shape.kind == "array":
        inner = value_types.of(root, shape.item(0))
        return "list" if inner[1:] or inner[0].kind == "array" else f"list, each {_kind(root, inner[0])}"
    return (
        "yes or no"
        if shape.is_yes_or_no
        else "with fields"
        if shape.kind == "object"
        else value_types.KINDS[shape.kind]
    )


def _inside(root: Schema, objects: list[Shape], depth: int, counter: Iterator[int]) -> list[Argument]:
    if depth and (depth > _DEEPEST or next(counter) > _MOST_ROWS):
        return []
    if objects[1:]:
        return [Argument(each.label, "", None, "", [], _inside(root, [each], depth + 1, counter)) for each in objects]
    found = []
    for name, schema in objects[0].properties.items() if objects else ():
        own = value_types.of(root, schema)
        held = own + [inner for each in own if each.kind == "array" for inner in value_types.of(root, each.item(0))]
        titles = [
            title if isinstance(value, bool) or title == str(value) else f"{title} ({value})"
            for each in held
            for value, title in (() if each.is_yes_or_no else each.choices)
        ]
        kind = " or ".join(dict.fromkeys(_kind(root, each) for each in own))
        said = str(value_types.flat(root, schema).get("description") or own[0].schema.get("description") or "")
        inside = _inside(root, [each for each in held if each.properties], depth + 1, counter)
        found.append(Argument(name, kind, name in objects[0].required, said, titles, inside))
    return found


def example(root: Schema | None) -> dict[str, Any]:
    """A value for each required argument."""
    found = _value(root or {}, root, 0)
    return found if isinstance(found, dict) else {}


def _value(root: Schema, schema: Any, depth: int) -> Any:
    shape = value_types.of(root, schema)[0]
    for given in (*value_types.listed(shape.schema, "examples"), shape.schema.get("default")):
        if given is not None:
            return given
    if shape.choices:
        return False if shape.is_yes_or_no else shape.choices[0][0]
    if shape.kind in ("integer", "number"):
        return least if isinstance(least := shape.schema.get("minimum"), int | float) and least > 1 else 1
    if shape.kind == "array":
        return [_value(root, shape.item(0), depth + 1)] if depth < _DEEPEST - 1 else []
    if shape.kind == "object":
        names = [each for each in shape.properties if each in shape.required and depth < _DEEPEST - 1]
        return {name: _value(root, shape.properties[name], depth + 1) for name in (names[:_WIDEST] if depth else names)}
    return _EXAMPLES.get(shape.kind, "example")
