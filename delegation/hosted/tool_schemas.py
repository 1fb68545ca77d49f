"""A tool's schema in a form that every provider takes, and the way back from a model's arguments to the real ones."""

import re
from collections.abc import Iterator
from typing import Any

from drivethru.protocol import schemas
from drivethru.protocol.names import aliases
from drivethru.protocol.schemas import Schema

_PLAIN_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")
_REFUSED_AT_ROOT = ("anyOf", "oneOf", "allOf", "enum", "not", "$schema", "$ref")
_DEEPEST_BRANCH = 4
_MOST_REPEATS = 1000
"""llama.cpp turns a schema into a grammar, and gives up on a larger bound or on an escape such as \\s in a pattern."""


def for_model(schema: Schema) -> Schema:
    properties, required = _merged(schema, schema, _DEEPEST_BRANCH)
    root = {key: value for key, value in schema.items() if key not in (*_REFUSED_AT_ROOT, "required")}
    root |= {"properties": properties} | ({"required": [n for n in properties if n in required]} if required else {})
    adapted: Schema = _adapted(root, _renamed(schema))
    return adapted


def real_arguments(schema: Schema, arguments: dict[str, Any]) -> dict[str, Any]:
    real_names = {alias: name for name, alias in _renamed(schema).items()}

    def restored(value: Any) -> Any:
        if isinstance(value, dict):
            return {real_names.get(key, key): restored(each) for key, each in value.items()}
        return [restored(each) for each in value] if isinstance(value, list) else value

    return restored(arguments) if real_names else arguments


def _merged(root: Schema, schema: Any, depth: int) -> tuple[dict[str, Any], set[str]]:
    """The properties of the schema and of all its branches, and those that are required whichever branch is taken."""
    properties, required = schemas.properties(root, schema), schemas.required(root, schema)
    schema = schemas.resolve(root, schema)
    for keyword in ("allOf", "anyOf", "oneOf") if depth else ():
        listed = schema[keyword] if isinstance(schema.get(keyword), list) else []
        branches = [_merged(root, each, depth - 1) for each in listed if isinstance(each, dict)]
        for name, each in (pair for found, _ in branches for pair in found.items()):
            known = properties.setdefault(name, each)
            properties[name] = known if known == each or keyword == "allOf" else {"anyOf": [known, each]}
        if branches:
            required |= (set.union if keyword == "allOf" else set.intersection)(*(names for _, names in branches))
    return properties, required


def _names(node: Any) -> Iterator[str]:
    if isinstance(node, dict) and isinstance(node.get("properties"), dict):
        yield from node["properties"]
    for each in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from _names(each)


def _renamed(schema: Schema) -> dict[str, str]:
    """An alias for each property, at any depth, whose name a provider would refuse, such as `$top`."""
    names = set(_names(schema))
    refused = [name for name in names if not _PLAIN_NAME.fullmatch(name)]
    return aliases(refused, names - set(refused))


def _beyond_grammars(node: Schema) -> Schema:
    """The keywords that the model is told in words. The call itself is still checked against them."""
    found = {key: node[key] for key in ("maxLength", "maxItems") if isinstance(node.get(key), int)}
    found = {key: most for key, most in found.items() if most > _MOST_REPEATS}
    has_class = isinstance(node.get("pattern"), str) and re.search(r"\\[A-Za-z]", node["pattern"])
    return found | ({"pattern": node["pattern"]} if has_class else {})


def _adapted(node: Any, renamed: dict[str, str]) -> Any:
    if isinstance(node, list):
        return [_adapted(each, renamed) for each in node]
    if not isinstance(node, dict):
        return node
    copy = {key: _adapted(value, renamed) for key, value in node.items()}
    if isinstance(copy.get("properties"), dict):
        copy["properties"] = {renamed.get(name, name): each for name, each in copy["properties"].items()}
    if isinstance(copy.get("required"), list):
        copy["required"] = [renamed.get(str(name), name) for name in copy["required"]]
    for keyword, plain in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(copy.get(keyword), bool) and copy.pop(keyword) and plain in copy:
            copy[keyword] = copy.pop(plain)
    if hints := _beyond_grammars(copy):
        copy = {key: value for key, value in copy.items() if key not in hints}
        stated = ", ".join(f"{key}: {value}" for key, value in hints.items())
        copy["description"] = f"{copy.get('description', '')} ({stated})".strip()
    is_array = node.get("type") == "array" or (isinstance(node.get("type"), list) and "array" in node["type"])
    return copy | {"items": {}} if is_array and not isinstance(node.get("items"), dict) else copy
