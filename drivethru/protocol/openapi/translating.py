"""An OpenAPI document's schemas as plain JSON Schema."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import regex

from drivethru.protocol.names import alias
from drivethru.protocol.openapi.documents import MAX_VALUES, Document, listed, mapping, too_expansive
from drivethru.protocol.schemas import Schema

_ONE = "items additionalProperties not if then else contains propertyNames unevaluatedProperties unevaluatedItems"
_SCHEMA = frozenset(_ONE.split())
_LISTS = ("allOf", "anyOf", "oneOf", "prefixItems")
_MAPS = ("properties", "patternProperties", "dependentSchemas")
_WORDS = ("title", "description", "format", "contentMediaType", "contentEncoding")
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_COUNTS = [f"{end}{what}" for end in ("min", "max") for what in ("Length", "Items", "Properties", "Contains")]
_NOTES = (*_WORDS[:2], "default", "examples", "deprecated")
_TYPES = ("null", "boolean", "object", "array", "number", "integer", "string")
_LARGEST_INLINE, _DEEPEST_INLINE = 1000, 20
_MAX_WRITTEN = 3_000_000
"""How many values the schemas of one import may hold between them."""


@dataclass
class Weight:
    """The size of a translated schema, and the definitions that it needs."""

    written: int = 0
    expanded: int = 0
    """Its size if every reference but the recursive ones were written out."""
    depth: int = 0
    needs: set[str] = field(default_factory=set)
    """The references that it keeps."""


class Translator:
    """Translates a document's schemas, each only once. A reference is written out in place, unless it is recursive or
    large.
    """

    def __init__(self, document: Document, unsent: str = "readOnly") -> None:
        """`unsent` is the keyword of the properties that are left out. For a reply it is `writeOnly`."""
        self._document, self._unsent, self._spent = document, unsent, 0
        self._done: dict[str, tuple[Any, Weight]] = {}
        self._open: set[str] = set()
        self._names: dict[str, str] = {}
        self._taken: set[str] = set()

    def definitions(self, weight: Weight) -> Schema:
        """The `$defs` that a schema of this weight refers to."""
        found, waiting = {}, sorted(weight.needs)
        self._spend(weight.written)
        while waiting:
            if self._name(reference := waiting.pop()) not in found:
                found[self._name(reference)], inner = self._translated(reference)
                self._spend(inner.written)
                waiting += sorted(inner.needs)
        return dict(sorted(found.items()))

    def _spend(self, values: int) -> None:
        self._spent += values
        if self._spent > _MAX_WRITTEN:
            raise too_expansive("schemas", _MAX_WRITTEN, "Import fewer of its operations.")

    def parts(self, node: Any) -> Iterator[dict[str, Any]]:
        """The schemas, as the document writes them, that all describe the same value."""
        waiting, seen = [node], set()
        while waiting:
            if id(part := waiting.pop()) not in seen and isinstance(part, dict):
                seen.add(id(part))
                self._spend(1)
                yield part
                waiting += reversed(listed(part.get("allOf")))
                waiting += [self._document.at(part["$ref"])] if isinstance(part.get("$ref"), str) else []

    def read_only(self, node: Any) -> set[str]:
        """The names of an object's properties that only a reply holds."""
        properties = (each for part in self.parts(node) for each in mapping(part.get("properties")).items())
        return {name for name, each in properties if any(part.get(self._unsent) is True for part in self.parts(each))}

    def translate(self, node: Any, weight: Weight, depth: int = 1, left_out: frozenset[str] = frozenset()) -> Any:
        """`left_out` are the read-only properties of the object that this schema is a part of."""
        weight.written, weight.expanded, weight.depth = (
            weight.written + 1,
            weight.expanded + 1,
            max(weight.depth, depth),
        )
        if not isinstance(node, dict):
            return node if isinstance(node, bool) else {}
        is_reference = isinstance(node.get("$ref"), str)
        if is_reference and not self._document.has_json_schema:
            node = {key: node[key] for key in (*_NOTES, "$ref", "nullable") if key in node}
        if "properties" in node or "allOf" in node:
            left_out |= self.read_only(node)
        schema = _plain_keywords(node, left_out)
        size = sum(map(_size, schema.values()))
        weight.written, weight.expanded = weight.written + size, weight.expanded + size
        for key, value in node.items():
            key = "prefixItems" if key == "items" and isinstance(value, list) else key
            if key in _SCHEMA and isinstance(value, dict | bool):
                schema[key] = self.translate(value, weight, depth + 1)
            elif key in _LISTS and listed(value):
                shared = frozenset[str]() if key == "prefixItems" else left_out
                branches = [self.translate(each, weight, depth + 2, shared) for each in value]
                if key in ("oneOf", "anyOf") and (discriminator := self._discriminator(node, value)):
                    # The discriminator picks the branch, so it does not matter if a value fits several otherwise.
                    pairs = zip(value, branches, strict=True)
                    branches = [self._picked(discriminator, written, each) for written, each in pairs]
                    key = key if "anyOf" in node else "anyOf"
                schema[key] = branches
            elif key in _MAPS and isinstance(value, dict):
                kept = (name for name in value if key != "properties" or name not in left_out)
                schema[key] = {name: self.translate(value[name], weight, depth + 2) for name in kept}
        if is_reference:
            schema = _joined(self._referred(node["$ref"], weight, depth, left_out), schema)
        elif len(schema.get("allOf", ())) == 1:
            schema = _joined(schema.pop("allOf")[0], schema)
        if weight.expanded > MAX_VALUES:
            raise too_expansive("references")
        return _or_null(schema) if True in (node.get("nullable"), node.get("x-nullable")) else schema

    def _discriminator(self, node: dict[str, Any], branches: list[Any]) -> dict[str, Any]:
        """The choice's own discriminator, or the one that all its branches inherit. It is empty if there is none."""
        stated = (
            next((mapping(part["discriminator"]) for part in self.parts(each) if "discriminator" in part), {})
            for each in (node, *branches)
        )
        own, first = next(stated), next(stated)
        return own or (first if first and all(each == first for each in stated) else {})

    def _picked(self, discriminator: dict[str, Any], written: Any, branch: Any) -> Any:
        """The branch, limited to the values of the discriminator that name it."""
        reference, field = mapping(written).get("$ref"), discriminator.get("propertyName")
        if not (isinstance(reference, str) and isinstance(field, str)):
            return branch
        name = reference.rpartition("/")[2]
        values = [str(key) for key, to in mapping(discriminator.get("mapping")).items() if to in (reference, name)] or [
            name
        ]
        for part in self.parts(written):
            for rule in self.parts(mapping(part.get("properties")).get(field)):
                allowed = [rule["const"]] if "const" in rule else listed(rule.get("enum"))
                if len(allowed) == 1 or (allowed and values[0] not in allowed):
                    return branch  # It says itself which values are its own.
        return _joined(branch, {"properties": {field: {"enum": values}}, "title": name})

    def _referred(self, reference: str, weight: Weight, depth: int, left_out: frozenset[str]) -> Any:
        if reference not in self._open:
            schema, inner = self._translated(reference)
            weight.expanded += inner.expanded
            if reference not in self._names and inner.written <= _LARGEST_INLINE and inner.depth <= _DEEPEST_INLINE:
                weight.written, weight.depth = weight.written + inner.written, max(weight.depth, depth + inner.depth)
                weight.needs |= inner.needs
                return _without(schema, left_out)
        weight.needs.add(reference)
        return {"$ref": f"#/$defs/{self._name(reference)}"}

    def _translated(self, reference: str) -> tuple[Any, Weight]:
        if reference not in self._done:
            self._document.follow({"$ref": reference})  # This refuses references that only lead to each other.
            self._open.add(reference)
            try:
                self._done[reference] = self.translate(self._document.at(reference), weight := Weight()), weight
            finally:
                self._open.remove(reference)
        return self._done[reference]

    def _name(self, reference: str) -> str:
        if reference not in self._names:
            self._names[reference] = alias(reference.rpartition("/")[2], self._taken, source=reference)
            self._taken.add(self._names[reference])
        return self._names[reference]


def _size(value: Any) -> int:
    """The size of a value. A long text counts as several values, so that sizes bound memory too."""
    if isinstance(value, dict | list):
        return 1 + sum(map(_size, value.values() if isinstance(value, dict) else value))
    return 1 + len(value) // 32 if isinstance(value, str) else 1


def _plain_keywords(node: dict[str, Any], left_out: frozenset[str]) -> Schema:
    """The keywords that hold no schema. One that is malformed is mended if its meaning is clear, or else dropped."""
    schema: Schema = {key: node[key] for key in _WORDS if isinstance(node.get(key), str) and node[key]}
    stated = [str(each).lower() for each in listed(node.get("type")) or [node.get("type")]]
    if stated == ["file"]:
        stated, schema["format"] = ["string"], "binary"
    if types := [each for each in _TYPES if each in stated]:
        schema["type"] = types if types[1:] else types[0]
    schema |= {key: node[key] for key in ("const", "default") if key in node}
    schema |= {key: True for key in ("uniqueItems", "deprecated") if node.get(key) is True}
    if examples := listed(node.get("examples"))[:3] or ([node["example"]] if "example" in node else []):
        schema |= {"examples": examples} if _size(examples) < 50 else {}
    if choices := listed(node.get("enum")):
        # Unquoted in YAML, the codes of a text field read as numbers.
        schema["enum"] = [str(each) if types == ["string"] and _is_number(each) else each for each in choices]
    if required := [each for each in listed(node.get("required")) if isinstance(each, str) and each not in left_out]:
        schema["required"] = list(dict.fromkeys(required))
    if dependent := mapping(node.get("dependentRequired")):
        schema["dependentRequired"] = {k: sorted({*map(str, listed(v))}) for k, v in dependent.items()}
    with suppress(regex.error):
        if isinstance(pattern := node.get("pattern"), str) and regex.compile(pattern):
            schema["pattern"] = pattern
    return schema | _numbers(node)


def _is_number(value: Any) -> bool:
    return type(value) is int or (type(value) is float and math.isfinite(value))


def _numbers(node: dict[str, Any]) -> Schema:
    found = {}
    for key in (each for each in (*_BOUNDS, *_COUNTS) if each in node):
        value = node[key]
        if isinstance(value, str) and re.fullmatch(r"-?[0-9]{1,30}(\.[0-9]+)?", value):
            value = float(value) if "." in value else int(value)
        if _is_number(value) and (key != "multipleOf" or value > 0) and (key in _BOUNDS or value >= 0):
            found[key] = value if key in _BOUNDS else int(value)
    for plain, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if node.get(exclusive) is True and plain in found:
            found[exclusive] = found.pop(plain)
    return found


def _joined(inner: Any, beside: Schema) -> Any:
    """A schema with the keywords that stood beside the reference to it."""
    if not beside:
        return inner
    rules = beside.keys() - set(_NOTES)
    if isinstance(inner, dict) and all(inner.get(key) == beside[key] for key in rules):
        return inner | beside
    return beside | {"allOf": [inner, *beside.get("allOf", ())]}


def _without(schema: Any, names: frozenset[str]) -> Any:
    if not isinstance(schema, dict) or not names:
        return schema
    changed = dict(schema)
    if "required" in schema:
        changed["required"] = [name for name in schema["required"] if name not in names]
    if "properties" in schema:
        changed["properties"] = {name: each for name, each in schema["properties"].items() if name not in names}
    return changed


def _or_null(schema: Any) -> Any:
    if not isinstance(schema, dict):
        return schema
    if schema.keys() & {"$ref", "allOf", "anyOf", "oneOf", "not", "const"}:
        notes = {key: value for key, value in schema.items() if key in _NOTES}
        return notes | {"anyOf": [{key: schema[key] for key in schema if key not in notes}, {"type": "null"}]}
    wider = dict(schema)
    if "type" in schema:
        wider["type"] = list(dict.fromkeys([*(listed(schema["type"]) or [schema["type"]]), "null"]))
    if None not in schema.get("enum", [None]):
        wider["enum"] = [*schema["enum"], None]
    return wider
