"""The shapes that a schema allows a value to take. A listing describes them, and a form draws a control for each."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from django.utils.text import capfirst

from drivethru.protocol import schemas
from drivethru.protocol.schemas import Schema

KINDS = {
    "string": "text",
    "integer": "whole number",
    "number": "number",
    "choice": "choice",
    "date": "date",
    "date-time": "date and time",
    "time": "time",
    "email": "email address",
    "uri": "web address",
    "array": "list",
    "object": "fields",
    "null": "null",
    "json": "JSON",
}
_FORMATS = ("date", "date-time", "time", "email", "uri")
_TYPES = ("string", "integer", "number", "boolean", "array", "object", "null")
_SAYS_WHAT = {"type", "properties", "items", "const", "enum", "$ref", "anyOf", "oneOf", "allOf"}
_MOST_SHAPES = 40
_DEEPEST = 4


@dataclass(frozen=True)
class Shape:
    kind: str
    """One of `KINDS`."""
    schema: Schema
    choices: tuple[tuple[Any, str], ...] = ()
    """Each value that may be chosen, with its title."""
    title: str = ""
    """What tells it from the other shapes of the same value, if the schema says."""

    @property
    def properties(self) -> dict[str, Any]:
        return _dict(self.schema, "properties")

    @property
    def required(self) -> list[Any]:
        return listed(self.schema, "required")

    @property
    def is_yes_or_no(self) -> bool:
        return len(self.choices) == 2 and all(isinstance(value, bool) for value, _ in self.choices)

    @property
    def label(self) -> str:
        return self.title or capfirst("yes or no" if self.is_yes_or_no else KINDS[self.kind]) or ""

    @property
    def other_entries(self) -> Any:
        """The schema of the entries that an object takes under names of the sender's own, or None."""
        stated = self.schema.get("additionalProperties")
        is_open = bool(stated) or bool(self.schema.get("patternProperties"))
        return stated or True if is_open or (stated is not False and "properties" not in self.schema) else None

    def item(self, index: int) -> Any:
        fixed = listed(self.schema, "prefixItems") or listed(self.schema, "items")
        return fixed[index] if index < len(fixed) else _dict(self.schema, "items")


def listed(schema: Schema, key: str) -> list[Any]:
    return found if isinstance(found := schema.get(key), list) else []


def _dict(schema: Schema, key: str) -> dict[str, Any]:
    return found if isinstance(found := schema.get(key), dict) else {}


def _merged(below: Schema, above: Schema) -> Schema:
    both = below | above
    if "properties" in both:
        both["properties"] = _dict(below, "properties") | {
            name: {"allOf": [_dict(below, "properties")[name], each]} if name in _dict(below, "properties") else each
            for name, each in _dict(above, "properties").items()
        }
    return both | {"required": listed(below, "required") + listed(above, "required")}


def flat(root: Schema, schema: Any, depth: int = 0) -> Schema:
    """All that a schema says, with its `$ref` and `allOf` written out."""
    if not isinstance(schema, dict) or depth > _DEEPEST:
        return {}
    parts = ([schemas.resolve(root, schema)] if "$ref" in schema else []) + listed(schema, "allOf")[:8]
    found: Schema = {}
    for each in parts:
        found = _merged(found, flat(root, each, depth + 1))
    return _merged(found, {key: each for key, each in schema.items() if key not in ("$ref", "allOf")})


def _alternatives(root: Schema, own: Schema, depth: int = 0) -> Iterator[Schema]:
    key = "anyOf" if listed(own, "anyOf") else "oneOf"
    branches = listed(own, key)
    # Branches that only say which fields are required are a rule about one shape, and no choice between shapes.
    if depth > 2 or not any(isinstance(each, dict) and _SAYS_WHAT & each.keys() for each in branches):
        yield own
        return
    shared = {name: each for name, each in own.items() if name not in (key, "title")}
    for each in branches:
        yield from _alternatives(root, _merged(shared, flat(root, each)), depth + 1)


def _title(value: Any) -> str:
    if isinstance(value, bool):
        return "Yes" if value else "No"
    return value if isinstance(value, str) and value.strip() else json.dumps(value, ensure_ascii=False)


def _choices(schema: Schema) -> list[tuple[Any, str]]:
    values = [schema["const"]] if "const" in schema else listed(schema, "enum")
    names = [schema.get("title")] if "const" in schema else listed(schema, "enumNames")
    titles = dict(enumerate(names))
    return [(each, str(titles.get(index) or _title(each))) for index, each in enumerate(values)]


def _types(schema: Schema) -> list[str]:
    stated = [each for each in listed(schema, "type") or [schema.get("type")] if each in _TYPES]
    implied = {"object": {"properties", "additionalProperties"}, "array": {"items", "prefixItems"}}
    return stated or [kind for kind, keys in implied.items() if keys & schema.keys()]


def _naming(root: Schema, schema: Schema) -> str:
    """A title for one of several objects: its own, or the constant that marks it, or its first fields."""
    fields = _dict(schema, "properties")
    marks = (_choices(flat(root, each) | {"title": None}) for each in fields.values())
    mark = next((each[0][1] for each in marks if len(each) == 1), "")
    return str(schema.get("title") or mark or ", ".join(list(fields)[:3]))


def of(root: Schema, schema: Any) -> list[Shape]:
    """There is at least one. A schema that says nothing allows text, or any JSON."""
    own, found = flat(root, schema), []
    choices: list[tuple[Any, str]] = []
    alternatives = list(islice(_alternatives(root, own), 1000))
    for each in alternatives:
        is_branch = each is not own
        if fixed := _choices(each if is_branch else each | {"title": None}):
            choices += fixed
            continue
        kinds = _types(each)
        found += [] if kinds else [Shape("string", each), Shape("json", each)]
        for kind in kinds:
            title = (
                _naming(root, each) if is_branch and kind == "object" else str((is_branch and each.get("title")) or "")
            )
            if kind == "boolean":
                choices += [(True, "Yes"), (False, "No")]
            else:
                is_formatted = kind == "string" and each.get("format") in _FORMATS
                found.append(
                    Shape(each["format"] if is_formatted else kind, each, title=(title if kind != "null" else ""))
                )
    found = ([Shape("choice", own, tuple(choices))] if choices else []) + found
    return sorted(found[:_MOST_SHAPES], key=lambda each: each.kind == "null")
