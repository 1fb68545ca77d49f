"""Turning what a model or a person gave into the value that a schema wants."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from jsonschema import FormatChecker

from drivethru.protocol import jsontext
from drivethru.protocol.schema_validation import checker, violation
from drivethru.protocol.schemas import Schema, choices, properties, required, resolve, types

_FORMATS = {"email": "an email address", "date": "a date such as 2027-03-04"}


def as_meant(root: Schema | None, arguments: dict[str, Any]) -> dict[str, Any]:
    """Arguments as a model meant them, at any depth.

    Models send an object as a JSON string, which is decoded where the schema wants no string. They also send
    null for what they mean to leave out, so an optional argument whose schema allows no null is left out.
    """
    meant: dict[str, Any] = _as_meant(root or {}, root or {}, arguments)
    return meant


def _as_meant(root: Schema, schema: Any, value: Any) -> Any:
    could_hold_json = isinstance(value, str) and value.lstrip()[:1] in ("{", "[")
    if not (could_hold_json or isinstance(value, dict | list)):
        return value
    wanted, schema = types(root, schema), resolve(root, schema)
    if isinstance(value, str) and wanted & {"object", "array"} and "string" not in wanted:
        with suppress(ValueError, RecursionError):
            value = inner if isinstance(inner := jsontext.loads(value), dict | list) else value
    if len(real := [each for each in choices(schema) if each != {"type": "null"}]) == 1:
        schema = resolve(root, real[0]) | schema
    if isinstance(value, list) and isinstance(schema.get("items"), dict):
        return [_as_meant(root, schema["items"], each) for each in value]
    if not isinstance(value, dict):
        return value
    known, needed = properties(root, schema), required(root, schema)
    return {
        name: _as_meant(root, known[name], each) if name in known else each
        for name, each in value.items()
        if each is not None or name not in known or name in needed or _allows_null(root, known[name])
    }


def _allows_null(root: Schema, schema: Any) -> bool:
    return not isinstance(schema, dict) or not checker(root)(schema, None)


def typed(schema: Schema, answer: Mapping[str, Any]) -> Any:
    """The value that a choice or some typed text stands for, given what the schema wants."""
    given = [*answer.get("selected", []), *([answer["other"]] if "other" in answer else [])]
    if "array" not in types(schema, schema):
        return _scalar(schema, given[0])
    texts = given if "selected" in answer else [each.strip() for each in given[0].split(",")]
    return [_scalar(resolve(schema, schema.get("items")), each) for each in texts]


def _scalar(schema: Schema, text: str) -> Any:
    wanted = types(schema, schema)
    if wanted & {"boolean", "integer", "number"} and "string" not in wanted:
        with suppress(ValueError, RecursionError):
            return jsontext.loads(text.lower())
    return text


def typed_violation(schema: Schema, answer: Mapping[str, Any]) -> str | None:
    value, wanted = typed(schema, answer), str(schema.get("format"))
    if wanted in _FORMATS and not FormatChecker().conforms(value, wanted):
        return f"write it as {_FORMATS[wanted]}"
    return violation(schema, value)
