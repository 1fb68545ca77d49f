"""Arguments that the platform fills in: finding them in a schema, hiding them, and filling them in, at any depth."""

import json
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

from drivethru.protocol import jsontext, schemas
from drivethru.protocol.schemas import Schema

_FOLLOWED = ("properties", "items", "allOf", "$ref", "$defs", "definitions")
"""The keywords under which a value has exactly one schema. So it has under a choice between one schema and null."""


def names_in(schema: Schema | None) -> set[str]:
    """Every property's name, at any depth."""
    found = (each.get(key) for each in schemas.subschemas(schema) for key in ("properties", "required"))
    return {name for each in found if isinstance(each, dict | list) for name in each if isinstance(name, str)}


def _only_choice(node: Schema) -> list[Any]:
    choices = [each for key in ("anyOf", "oneOf") if isinstance(node.get(key), list) for each in node[key]]
    real = [each for each in choices if each != {"type": "null"}]
    return real if len(real) == 1 else []


def _parts(root: Schema, node: Any, seen: frozenset[int] = frozenset()) -> Iterator[Schema]:
    """The schemas that all describe the same value."""
    if isinstance(node, dict) and id(node) not in seen:
        yield node
        referred = [schemas.resolve(root, node)] if "$ref" in node else []
        joined = node["allOf"] if isinstance(node.get("allOf"), list) else []
        for each in (*referred, *joined, *_only_choice(node)):
            yield from _parts(root, each, seen | {id(node)})


def _holds(root: Schema, node: Any, names: Collection[str]) -> bool:
    return any(name in names for each in schemas.reachable(root, node) for name in schemas.properties(each))


def can_fill(root: Schema | None, names: Collection[str]) -> bool:
    """Whether every pin has one clear place. It has not if the place depends on the caller, as in one of several
    alternatives.
    """
    for node in schemas.subschemas(root):
        followed = (*_FOLLOWED, "anyOf", "oneOf") if _only_choice(node) else _FOLLOWED
        others = {k: v for k, v in node.items() if k not in followed or (k == "items" and isinstance(v, list))}
        if any(_holds(root or {}, {key: value}, names) for key, value in others.items()):
            return False
    return True


def hidden(schema: Schema | None, names: Collection[str]) -> Schema | None:
    """The schema as a caller sees it. An object in which they have nothing left to give is no longer required."""
    if schema is None or names_in(schema).isdisjoint(names):
        return schema
    copy: Schema = json.loads(json.dumps(schema))
    nodes = list(schemas.subschemas(copy))
    filled = [(node, key) for node in nodes for key, each in _own(node).items() if _is_made(copy, each, names)]
    for node in nodes:
        schemas.drop_properties(node, names)
    for node, key in filled:
        if isinstance(node.get("required"), list):
            node["required"] = [name for name in node["required"] if name != key]
    return copy


def _own(node: Schema) -> dict[str, Any]:
    return node["properties"] if isinstance(node.get("properties"), dict) else {}


def _required(parts: list[Schema]) -> set[str]:
    return {str(name) for each in parts if isinstance(each.get("required"), list) for name in each["required"]}


def _is_made(root: Schema, node: Any, names: Collection[str], seen: frozenset[int] = frozenset()) -> bool:
    """Whether we make this object when the caller leaves it out: it holds a pin, and needs nothing else."""
    parts = [] if id(node) in seen else list(_parts(root, node))
    ours = {
        name
        for part in parts
        for name, each in _own(part).items()
        if name in names or _is_made(root, each, names, seen | {id(node)})
    }
    return bool(ours) and _required(parts) <= ours


def filled(root: Schema | None, arguments: dict[str, Any], pins: dict[str, Any]) -> dict[str, Any]:
    """The arguments with each pin in every place that has its name. Raises `ValueError` if a value hides a place."""
    whole: dict[str, Any] = _filled(root or {}, [root], arguments, pins, frozenset())
    return whole


def _filled(root: Schema, nodes: list[Any], value: Any, pins: dict[str, Any], made: frozenset[int]) -> Any:
    parts = [part for node in nodes for part in _parts(root, node)]
    if isinstance(value, list) and (items := [part["items"] for part in parts if "items" in part]):
        return [_filled(root, items, each, pins, made) for each in value]
    if not isinstance(value, dict):
        if value is not None and any(_holds(root, part, pins) for part in parts):
            raise ValueError(f"{json.dumps(value)[:60]} stands where an object or a list of objects belongs")
        return value
    whole = dict(value)
    for name in dict.fromkeys(name for part in parts for name in (*_own(part), *_required([part]))):
        inner = [_own(part)[name] for part in parts if name in _own(part)]
        if name in pins:
            whole[name] = as_wanted(root, inner[0], pins[name]) if inner else pins[name]
        elif whole.get(name) is not None:
            whole[name] = _filled(root, inner, whole[name], pins, made)
        elif inner and id(inner[0]) not in made and _is_made(root, inner[0], pins, frozenset({id(root)})):
            whole[name] = _filled(root, inner, {}, pins, made | {id(inner[0])})
    return whole


def as_wanted(root: Schema, schema: Any, pin: Any) -> Any:
    """The pin in the type that this place takes, if it is a number there and text here, or the other way round."""
    wanted = schemas.types(root, schema)
    if isinstance(pin, str) and wanted & {"integer", "number", "boolean"} and "string" not in wanted:
        with suppress(ValueError, RecursionError):
            return read if isinstance(read := jsontext.loads(pin.strip().lower()), int | float) else pin
    return str(pin) if type(pin) is int and wanted - {"null"} == {"string"} else pin


def places(root: Schema | None, name: str) -> list[Any]:
    """The schema of each property that has this name, at any depth."""
    return [_own(each)[name] for each in schemas.subschemas(root) if name in _own(each)]


def given(value: Any, names: Collection[str]) -> Iterator[tuple[str, Any]]:
    """Each of these names that the caller sent anywhere in its arguments, with its value."""
    if isinstance(value, dict):
        yield from ((name, each) for name, each in value.items() if name in names)
    for each in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from given(each, names)


def left_out(value: Any, names: Collection[str]) -> Any:
    if isinstance(value, dict):
        return {name: left_out(each, names) for name, each in value.items() if name not in names}
    return [left_out(each, names) for each in value] if isinstance(value, list) else value
