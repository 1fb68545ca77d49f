"""Reading JSON Schemas that strangers wrote, in which any part may be missing or malformed."""

import json
from collections.abc import Collection, Iterator, ValuesView
from itertools import islice
from typing import Any

Schema = dict[str, Any]
_MAPS = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas", "dependencies")


def resolve(root: Schema, schema: Any) -> Schema:
    """Follows local `$ref`s."""
    for _ in range(16):
        reference = schema.get("$ref") if isinstance(schema, dict) else None
        if not isinstance(reference, str) or not reference.startswith("#"):
            break
        schema = root
        for step in reference.split("/")[1:]:
            schema = schema.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(schema, dict) else None
    return schema if isinstance(schema, dict) else {}


def _branches(root: Schema, schema: Schema | None = None) -> list[Schema]:
    schema = root if schema is None else schema
    top = resolve(root, schema)
    others = top.get("allOf")
    return [schema, top, *(resolve(root, each) for each in (others if isinstance(others, list) else []))]


def choices(schema: Schema) -> list[Any]:
    return [each for key in ("anyOf", "oneOf") if isinstance(schema.get(key), list) for each in schema[key]]


def properties(root: Schema | None, inner: Schema | None = None) -> dict[str, Any]:
    """The properties of the schema or, if given, of that schema inside it."""
    found = [branch.get("properties") for branch in _branches(root or {}, inner)]
    return {name: value for each in found if isinstance(each, dict) for name, value in each.items()}


def required(root: Schema | None, inner: Schema | None = None) -> set[str]:
    found = [branch.get("required") for branch in _branches(root or {}, inner)]
    return {name for each in found if isinstance(each, list) for name in each if isinstance(name, str)}


def without_null(root: Schema, schema: Any) -> Schema:
    """Sees through a `$ref`, and through a choice that only makes a value optional."""
    schema = resolve(root, schema)
    real = [each for each in choices(schema) if each != {"type": "null"}]
    return resolve(root, real[0]) if len(real) == 1 else schema


def required_paths(root: Schema | None) -> list[str]:
    """The name of each required argument, and the dotted path of each required field inside an argument."""

    def under(schema: Any, path: str, above: tuple[int, ...]) -> Iterator[str]:
        schema = without_null(root or {}, schema)
        if id(schema) in above or len(above) > 6:
            return
        above = (*above, id(schema))
        yield from (path + name for name in required(root, schema))
        inner = [(f"{path}{name}.", each) for name, each in properties(root, schema).items()]
        for deeper, each in (*inner, (f"{path}*.", schema.get("items"))):
            yield from under(each, deeper, above) if each else ()

    return sorted(set(islice(under(root, "", ()), 1000)))


def without(schema: Schema | None, names: set[str]) -> Schema | None:
    """The schema less these top-level properties."""
    if schema is None or not names & properties(schema).keys():
        return schema
    copy: Schema = json.loads(json.dumps(schema))
    for branch in _branches(copy):
        drop_properties(branch, names)
    return copy


def drop_properties(node: Schema, names: Collection[str]) -> None:
    if isinstance(node.get("properties"), dict):
        node["properties"] = {name: each for name, each in node["properties"].items() if name not in names}
    if isinstance(node.get("required"), list):
        node["required"] = _less(node["required"], names)
    if isinstance(dependent := node.get("dependentRequired"), dict):
        kept = {name: each for name, each in dependent.items() if name not in names and isinstance(each, list)}
        node["dependentRequired"] = {name: _less(each, names) for name, each in kept.items()}


def _less(listed: list[Any], names: Collection[str]) -> list[Any]:
    return [name for name in listed if not (isinstance(name, str) and name in names)]


def subschemas(node: Any) -> Iterator[Schema]:
    """The schema and every schema that is written inside it."""
    if isinstance(node, dict):
        yield node
        for key, value in list(node.items()):
            if key not in ("const", "enum", "default", "examples", "example", "dependentRequired"):
                many = value.values() if key in _MAPS and isinstance(value, dict) else value
                for each in [value] if isinstance(many, dict) else many if isinstance(many, list | ValuesView) else ():
                    yield from subschemas(each)


def reachable(root: Schema, start: Any) -> Iterator[Schema]:
    """Every schema under this one, also through references."""
    waiting, seen = [start], set()
    while waiting:
        for node in subschemas(waiting.pop()):
            if id(node) not in seen:
                seen.add(id(node))
                yield node
                waiting += [resolve(root, node)] if "$ref" in node and resolve(root, node) else []


def types(root: Schema, schema: Any) -> set[str]:
    schema = resolve(root, schema)
    stated = [each.get("type") for each in (schema, *(resolve(root, choice) for choice in choices(schema)))]
    return {str(kind) for each in stated if each for kind in (each if isinstance(each, list) else [each])}
