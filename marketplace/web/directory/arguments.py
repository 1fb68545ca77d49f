"""A stranger's JSON Schema, as rows to read and as an example to send."""

import json
from dataclasses import dataclass
from typing import Any

from marketplace.lib import schemas
from marketplace.lib.schemas import Schema

_KINDS = {
    "string": "text",
    "integer": "whole number",
    "number": "number",
    "boolean": "yes or no",
    "array": "list",
    "object": "fields",
}
_FORMATS = {"date": "2030-01-31", "date-time": "2030-01-31T09:00:00Z", "email": "someone@example.com"}
_DEEPEST = 3
_WIDEST = 12


@dataclass(frozen=True)
class Argument:
    name: str
    kind: str
    required: bool
    description: str
    choices: list[str]


def _listed(schema: Schema, key: str) -> list[Any]:
    return found if isinstance(found := schema.get(key), list) else []


def _followed(root: Schema, schema: Any) -> Schema:
    """What a `$ref` or the first of some alternatives says, under what stands beside it."""
    found = schemas.resolve(root, schema)
    first = next(iter(_listed(found, "anyOf") + _listed(found, "oneOf")), None)
    return schemas.resolve(root, first) | found | (schema if isinstance(schema, dict) else {})


def described(root: Schema | None) -> list[Argument]:
    required, rows = schemas.required(root), []
    for name, schema in schemas.properties(root).items():
        kinds, said = schemas.types(root or {}, schema), _followed(root or {}, schema)
        kind = " or ".join(words for each, words in _KINDS.items() if each in kinds)
        choices = [each if isinstance(each, str) else json.dumps(each) for each in _listed(said, "enum")]
        rows.append(Argument(name, kind, name in required, str(said.get("description") or ""), choices))
    return rows


def example(root: Schema | None) -> dict[str, Any]:
    """A value for each required argument."""
    required = schemas.required(root)
    return {name: _value(root or {}, each, 1) for name, each in schemas.properties(root).items() if name in required}


def _value(root: Schema, schema: Any, depth: int) -> Any:
    said, kinds = _followed(root, schema), schemas.types(root, schema)
    for given in (*_listed(said, "examples"), said.get("const"), said.get("default"), *_listed(said, "enum")):
        if given is not None:
            return given
    if kinds & {"integer", "number"}:
        return least if isinstance(least := said.get("minimum"), int | float) and least > 1 else 1
    if "boolean" in kinds:
        return False
    if "array" in kinds:
        return [_value(root, said.get("items"), depth + 1)] if depth < _DEEPEST else []
    if "object" in kinds:
        inner = said | {"$ref": None}
        names = sorted(schemas.required(inner))[:_WIDEST] if depth < _DEEPEST else []
        return {name: _value(root, schemas.properties(inner).get(name), depth + 1) for name in names}
    return _FORMATS.get(str(said.get("format")), "example")
