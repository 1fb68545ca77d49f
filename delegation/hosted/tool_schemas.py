"""A tool's schema in a form that every provider takes, and the way back from a model's arguments to the real ones."""

import json
import re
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
    adapted: Schema = json.loads(json.dumps(root))
    renamed = _renamed(schema)
    for node in list(schemas.subschemas(adapted)):
        _adapt(node, renamed)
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


def _renamed(schema: Schema) -> dict[str, str]:
    """An alias for each property, at any depth, whose name a provider would refuse, such as `$top`."""
    listed = (each.get("properties") for each in schemas.subschemas(schema))
    names = {name for each in listed if isinstance(each, dict) for name in each}
    refused = [name for name in names if not _PLAIN_NAME.fullmatch(name)]
    return aliases(refused, names - set(refused))


def _beyond_grammars(node: Schema) -> Schema:
    """The keywords that the model is told in words. The call itself is still checked against them."""
    found = {key: node[key] for key in ("maxLength", "maxItems") if isinstance(node.get(key), int)}
    found = {key: most for key, most in found.items() if most > _MOST_REPEATS}
    has_class = isinstance(node.get("pattern"), str) and re.search(r"\\[A-Za-z]", node["pattern"])
    return found | ({"pattern": node["pattern"]} if has_class else {})


def _adapt(node: Schema, renamed: dict[str, str]) -> None:
    """Changes this one schema in place, and none inside it."""

    def with_aliases(names: Any) -> Any:
        return [renamed.get(str(name), name) for name in names] if isinstance(names, list) else names

    if isinstance(node.get("properties"), dict):
        node["properties"] = {renamed.get(name, name): each for name, each in node["properties"].items()}
    if "required" in node:
        node["required"] = with_aliases(node["required"])
    if isinstance(dependent := node.get("dependentRequired"), dict):
        node["dependentRequired"] = {renamed.get(name, name): with_aliases(each) for name, each in dependent.items()}
    for keyword, plain in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(node.get(keyword), bool) and node.pop(keyword) and plain in node:
            node[keyword] = node.pop(plain)
    if hints := _beyond_grammars(node):
        stated = ", ".join(f"{key}: {node.pop(key)}" for key in hints)
        node["description"] = f"{node.get('description', '')} ({stated})".strip()
    is_array = node.get("type") == "array" or (isinstance(node.get("type"), list) and "array" in node["type"])
    if is_array and not isinstance(node.get("items"), dict):
        node["items"] = {}
