"""The schema of a capability's result. It describes what comes back, and no result is ever refused for it."""

import json
from collections import deque
from collections.abc import Iterator
from itertools import count, islice
from typing import Any

from drivethru.protocol import schemas
from drivethru.protocol.schemas import Schema

MAX_CHARACTERS = 64_000
_TYPES = ("null", "boolean", "object", "array", "number", "integer", "string")
_DEEPEST, _MOST_NODES, _MOST_LOST = 5, 200, 20


def as_text(schema: Schema | None) -> str:
    """The schema as it is stored. A very large one is reduced to its outline."""
    text = json.dumps(schema) if schema else ""
    return json.dumps(outline(schema)) if schema and len(text) > MAX_CHARACTERS else text


def _alternatives(root: Schema, node: Any) -> list[Schema]:
    """Every schema that may describe this value, through references and choices."""
    found: dict[int, Schema] = {}
    waiting = deque([node])
    while waiting:
        if isinstance(each := waiting.popleft(), dict) and id(each) not in found:
            found[id(each)] = each
            waiting.append(schemas.resolve(root, each))
            waiting += [
                one for key in ("allOf", "anyOf", "oneOf") if isinstance(each.get(key), list) for one in each[key]
            ]
    return list(found.values())


def _inside(faces: list[Schema]) -> dict[str | None, Any]:
    """Each field's schema, and under None that of a list's items."""
    fields = (pair for each in faces if isinstance(each.get("properties"), dict) for pair in each["properties"].items())
    items = ((None, each["items"]) for each in faces if isinstance(each.get("items"), dict))
    return dict([*fields, *items])


def outline(root: Schema) -> Schema:
    """Its fields, types and descriptions, with no reference or rule. It is small, and every client can read it."""
    top: Schema = {}
    waiting, nodes = deque([(root, top, 0)]), count()
    while waiting:
        node, written, depth = waiting.popleft()
        faces = _alternatives(root, node)
        kinds = [each.get("type") for each in faces]
        stated = [one for each in kinds for one in (each if isinstance(each, list) else [each])]
        if types := [each for each in _TYPES if each in stated]:
            written["type"] = types if types[1:] else types[0]
        if words := next((each["description"] for each in faces if isinstance(each.get("description"), str)), ""):
            written["description"] = words[:200]
        for name, inner in _inside(faces).items() if depth < _DEEPEST else ():
            if next(nodes) < _MOST_NODES:
                holder = written if name is None else written.setdefault("properties", {})
                waiting.append((inner, holder.setdefault("items" if name is None else name, {}), depth + 1))
    return top


def lost_fields(before: Schema | None, now: Schema | None) -> list[str]:
    """The first of the dotted paths that a result had, and no longer has."""
    return list(islice(_lost(before or {}, now or {}), _MOST_LOST))


def _lost(before: Schema, now: Schema) -> Iterator[str]:
    waiting: deque[tuple[str, Any, Any]] = deque([("", before, now)])
    seen = set()
    while waiting:
        path, old, new = waiting.popleft()
        kept = _inside(_alternatives(now, new))
        for name, inner in _inside(_alternatives(before, old)).items():
            place = path if name is None else f"{path}.{name}".removeprefix(".")
            if name is not None and name not in kept:
                yield place
            elif (pair := (id(inner), id(kept.get(name)))) not in seen:
                seen.add(pair)
                waiting.append((place, inner, kept.get(name)))
