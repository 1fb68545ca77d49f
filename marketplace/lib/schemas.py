"""Checking values against JSON Schemas that strangers wrote."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any

import regex
from jsonschema import Draft202012Validator, ValidationError, validators
from jsonschema.exceptions import best_match
from referencing import Registry
from referencing.exceptions import Unresolvable

from marketplace.lib.validation import place

Schema = dict[str, Any]


def _pattern(validator: Any, pattern: str, instance: Any, schema: Schema) -> Iterator[ValidationError]:
    # The standard `re` has no time limit, and one hostile pattern would stall every call.
    try:
        if isinstance(instance, str) and not regex.search(pattern, instance, timeout=0.05):
            yield ValidationError(f"{instance!r} does not match {pattern!r}")
    except TimeoutError:
        yield ValidationError(f"checking it against {pattern!r} takes too long")


@cache
def _dialect(base: Any) -> Any:
    def reference(*args: Any) -> Iterator[ValidationError]:
        with suppress(Unresolvable):
            yield from base.VALIDATORS["$ref"](*args)

    return validators.extend(base, {"pattern": _pattern, "$ref": reference})  # type: ignore[no-untyped-call]


@lru_cache(maxsize=1024)
def _validator(text: str) -> Any:
    schema = json.loads(text)
    dialect = _dialect(validators.validator_for(schema, Draft202012Validator))
    schema.pop("$schema", None)  # Else a "$ref" to the root would switch back to the stock dialect.
    return dialect(schema, registry=Registry())  # The empty registry fetches no remote "$ref".


def violation(schema: Schema, value: Any) -> str | None:
    """How the value breaks the schema. A part of a schema that is broken or remote constrains nothing."""
    errors = []
    with suppress(Exception):
        for error in _validator(json.dumps(schema)).iter_errors(value):
            errors.append(error)
            if len(errors) == 20:
                break
    if not errors:
        return None
    worst = best_match(errors)
    words = worst.message if len(worst.message) < 300 else f"{worst.message[:100]} … {worst.message[-150:]}"
    return f"{place(list(worst.absolute_path))}: {words}" if worst.absolute_path else str(words)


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


def _branches(root: Schema) -> list[Schema]:
    top = resolve(root, root)
    others = top.get("allOf")
    return [root, top, *(resolve(root, each) for each in (others if isinstance(others, list) else []))]


def properties(schema: Schema | None) -> dict[str, Any]:
    found = [branch.get("properties") for branch in _branches(schema or {})]
    return {name: value for each in found if isinstance(each, dict) for name, value in each.items()}


def required(schema: Schema | None) -> set[str]:
    found = [branch.get("required") for branch in _branches(schema or {})]
    return {name for each in found if isinstance(each, list) for name in each if isinstance(name, str)}


def without(schema: Schema | None, names: set[str]) -> Schema | None:
    if schema is None or not names & properties(schema).keys():
        return schema
    copy: Schema = json.loads(json.dumps(schema))
    for branch in _branches(copy):
        if isinstance(branch.get("properties"), dict):
            branch["properties"] = {k: v for k, v in branch["properties"].items() if k not in names}
        if isinstance(branch.get("required"), list):
            branch["required"] = [name for name in branch["required"] if name not in names]
    return copy


def types(root: Schema, schema: Any) -> set[str]:
    schema = resolve(root, schema)
    choices = [each for key in ("anyOf", "oneOf") if isinstance(schema.get(key), list) for each in schema[key]]
    stated = [each.get("type") for each in (schema, *(resolve(root, choice) for choice in choices))]
    return {str(kind) for each in stated if each for kind in (each if isinstance(each, list) else [each])}


def decode_strings(schema: Schema | None, arguments: dict[str, Any]) -> dict[str, Any]:
    """Models often send an object as a JSON string. It is decoded where the schema wants no string."""
    decoded, known = dict(arguments), properties(schema)
    for name, value in arguments.items():
        wanted = types(schema or {}, known.get(name)) if isinstance(value, str) else set()
        if wanted & {"object", "array"} and "string" not in wanted:
            with suppress(ValueError, RecursionError):
                if isinstance(inner := json.loads(value), dict | list):
                    decoded[name] = inner
    return decoded


def typed(schema: Schema, answer: Mapping[str, Any]) -> Any:
    """The value that a choice or some typed text stands for, given what the schema wants."""
    wanted = types(schema, schema)
    given = [*answer.get("selected", []), *([answer["other"]] if "other" in answer else [])]
    if "array" in wanted:
        return given if "selected" in answer else [each.strip() for each in given[0].split(",")]
    if wanted & {"boolean", "integer", "number"} and "string" not in wanted:
        with suppress(ValueError, RecursionError):
            return json.loads(given[0].lower(), parse_constant=str)
    return given[0]


def typed_violation(schema: Schema, answer: Mapping[str, Any]) -> str | None:
    return violation(schema, typed(schema, answer))
