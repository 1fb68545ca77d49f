"""Checking values against JSON Schemas that strangers wrote."""

import json
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence, ValuesView
from contextlib import suppress
from fractions import Fraction
from functools import cache, lru_cache
from itertools import islice
from types import SimpleNamespace
from typing import Any

import regex
from jsonschema import Draft202012Validator, FormatChecker, ValidationError, validators
from jsonschema.exceptions import best_match
from referencing import Registry

from drivethru.protocol import jsontext

Schema = dict[str, Any]
_FORMATS = {"email": "an email address", "date": "a date such as 2027-03-04"}
Keyword = Callable[..., Iterator[ValidationError]]


TOO_SLOW = "checking this takes too long, so send less at a time"
MOST_SECONDS = 3.0
_MOST_REASONS = 1000
_budget = threading.local()


class _OutOfTime(Exception):
    pass


def _allow(seconds: float, now_and_then: Callable[[], None] | None = None) -> None:
    _budget.end, _budget.now_and_then = time.thread_time() + seconds, now_and_then
    _budget.look_at, _budget.reasons = time.monotonic() + 0.004, 0


def _spend() -> None:
    if time.monotonic() > _budget.look_at:
        if time.thread_time() > _budget.end:
            raise _OutOfTime
        if _budget.now_and_then:
            _budget.now_and_then()
        _budget.look_at = time.monotonic() + 0.004


def _pattern(validator: Any, pattern: str, instance: Any, schema: Schema) -> Iterator[ValidationError]:
    # The standard `re` has no time limit, and one hostile pattern would stall every call.
    try:
        if isinstance(instance, str) and not regex.search(pattern, instance, timeout=0.05):
            yield ValidationError(f"{instance!r} does not match {pattern!r}")
    except TimeoutError:
        yield ValidationError(f"checking it against {pattern!r} takes too long")


def _is_matched(name: str, pattern: str) -> bool:
    _spend()
    try:
        return bool(regex.search(pattern, name, timeout=0.05))
    except TimeoutError:
        raise _OutOfTime from None


def _pattern_properties(validator: Any, patterns: Any, instance: Any, schema: Schema) -> Iterator[ValidationError]:
    for pattern, inner in patterns.items() if isinstance(instance, dict) else ():
        for name in (each for each in instance if _is_matched(each, pattern)):
            yield from validator.descend(instance[name], inner, path=name, schema_path=pattern)


def _other_properties(validator: Any, allowed: Any, instance: Any, schema: Schema) -> Iterator[ValidationError]:
    # The stock check would try the patterns with the standard `re`, so it is given only the names that they leave.
    if (patterns := schema.get("patternProperties")) and isinstance(instance, dict):
        instance = {k: v for k, v in instance.items() if not any(_is_matched(k, each) for each in patterns)}
        schema = {"properties": schema.get("properties", {})}
    yield from Draft202012Validator.VALIDATORS["additionalProperties"](validator, allowed, instance, schema)


def _hashable(value: Any) -> Any:
    """Equal for the values that JSON Schema calls equal: 1 and 1.0, but not 1 and true."""
    if isinstance(value, dict):
        return frozenset((key, _hashable(each)) for key, each in value.items())
    if isinstance(value, list):
        return tuple(map(_hashable, value))
    # Numbers become text because a sender could choose many with the same hash.
    return repr(int(value) if isinstance(value, float) and value.is_integer() else value)


def _unique_items(validator: Any, is_wanted: Any, instance: Any, schema: Schema) -> Iterator[ValidationError]:
    # The stock check compares each pair of objects.
    seen = set()
    for index, each in enumerate(instance) if is_wanted and isinstance(instance, list) else ():
        _spend()
        seen.add(_hashable(each))
        if len(seen) <= index:
            yield ValidationError(f"item {index} repeats an earlier one")
            return


def _multiple_of(validator: Any, step: Any, instance: Any, schema: Schema) -> Iterator[ValidationError]:
    # In binary floating point, 19.99 is no multiple of 0.01. As the decimal that was typed, it is.
    if validator.is_type(instance, "number") and Fraction(str(instance)) % Fraction(str(step)):
        yield ValidationError(f"{instance!r} is not a multiple of {step}")


def _bound(keyword: str) -> Keyword:
    """Schemas say "above 0" as `exclusiveMinimum: 0`, or as `minimum: 0` beside `exclusiveMinimum: true`.

    They do not always use the spelling of the draft that they name, so both are read in every draft.
    """
    plain, stock = keyword.removeprefix("exclusive").lower(), Draft202012Validator.VALIDATORS[keyword]

    def check(validator: Any, limit: Any, instance: Any, schema: Schema) -> Iterator[ValidationError]:
        if limit is not False:
            yield from stock(validator, schema[plain] if limit is True else limit, instance, schema)

    return check


def _choice(keyword: str) -> Keyword:
    """The stock check keeps every reason why each branch failed, and nested choices multiply those without bound."""
    stock = Draft202012Validator.VALIDATORS[keyword]

    def check(validator: Any, choices: Any, instance: Any, schema: Schema) -> Iterator[ValidationError]:
        brief = SimpleNamespace(
            evolve=validator.evolve, descend=lambda *args, **kwargs: islice(validator.descend(*args, **kwargs), 5)
        )
        for error in stock(brief, choices, instance, schema):
            _budget.reasons += len(error.context)
            yield error if _budget.reasons <= _MOST_REASONS else ValidationError(error.message)

    return check


def _unless_broken(check: Keyword) -> Keyword:
    """A keyword that is malformed, or a `$ref` that leads nowhere, constrains nothing. The other keywords still do."""

    def tolerant(*args: Any) -> Iterator[ValidationError]:
        try:
            _spend()
            yield from check(*args) or ()
        except (RecursionError, _OutOfTime):
            raise  # Going on after a circle of references could take for ever.
        except Exception:
            return

    return tolerant


@cache
def _dialect(base: Any, *, has_patterns: bool) -> Any:
    bounds = {name: _bound(name) for name in ("exclusiveMinimum", "exclusiveMaximum")}
    keywords = (
        base.VALIDATORS | bounds | {"pattern": _pattern, "multipleOf": _multiple_of, "uniqueItems": _unique_items}
    )
    keywords |= {"patternProperties": _pattern_properties, "additionalProperties": _other_properties}
    keywords |= {name: _choice(name) for name in ("anyOf", "oneOf")}
    if has_patterns:  # This keyword would try them with no time limit.
        keywords["unevaluatedProperties"] = lambda *_: None
    return validators.extend(base, {name: _unless_broken(each) for name, each in keywords.items()})  # type: ignore[no-untyped-call]


@lru_cache(maxsize=1024)
def _validator(text: str) -> Any:
    schema = json.loads(text)
    dialect = _dialect(
        validators.validator_for(schema, Draft202012Validator), has_patterns='"patternProperties"' in text
    )
    schema.pop("$schema", None)  # Else a "$ref" to the root would switch back to the stock dialect.
    return dialect(schema, registry=Registry())  # The empty registry fetches no remote "$ref".


def place(location: Sequence[str | int]) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in location).removeprefix(".")


def violation(
    schema: Schema, value: Any, *, seconds: float = MOST_SECONDS, now_and_then: Callable[[], None] | None = None
) -> str | None:
    """How the value breaks the schema. A part of a schema that is broken or remote constrains nothing.

    It is `TOO_SLOW` if the check takes more than these seconds of CPU.
    """
    errors = []
    try:
        validator = _validator(json.dumps(schema))
        _allow(seconds, now_and_then)
        for error in validator.iter_errors(value):
            errors.append(error)
            if len(errors) == 20:
                break
    except Exception as error:
        if isinstance(error, _OutOfTime) and not errors:
            return TOO_SLOW
    if not errors:
        return None
    worst = best_match(errors)
    words = worst.message if len(worst.message) < 300 else f"{worst.message[:100]} … {worst.message[-150:]}"
    return f"{place(list(worst.absolute_path))}: {words}" if worst.absolute_path else str(words)


def checker(root: Schema) -> Callable[[Any, Any], ValidationError | None]:
    """For checking many values, each against its own part of one schema: `check(part, value)`."""
    validator = _validator(json.dumps(root))

    def check(schema: Any, value: Any) -> ValidationError | None:
        _allow(MOST_SECONDS / 10)
        with suppress(RecursionError, _OutOfTime):
            worst: ValidationError | None = best_match(islice(validator.descend(value, schema), 20))
            return worst
        return None

    return check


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


def _choices(schema: Schema) -> list[Any]:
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
    real = [each for each in _choices(schema) if each != {"type": "null"}]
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
        node["required"] = [name for name in node["required"] if not (isinstance(name, str) and name in names)]


def subschemas(node: Any) -> Iterator[Schema]:
    """The schema and every schema that is written inside it."""
    if isinstance(node, dict):
        yield node
        for key, value in list(node.items()):
            if key not in ("const", "enum", "default", "examples"):
                many = value.values() if key in _MAPS and isinstance(value, dict) else value
                for each in [value] if isinstance(many, dict) else many if isinstance(many, list | ValuesView) else ():
                    yield from subschemas(each)


def broken_keywords(schema: Schema) -> list[str]:
    """The keywords that `violation` has to skip, each as it is written."""
    found = []
    for node in subschemas(schema):
        for key, value in node.items():
            if key == "$ref":
                is_broken = not resolve(schema, {key: value})
            else:
                is_broken = key in _SHAPES and not _SHAPES[key](value)
            if is_broken:
                found.append(f"{key}: {json.dumps(value, ensure_ascii=False)[:60]}")
    return list(dict.fromkeys(found))


def _is_pattern(value: Any) -> bool:
    with suppress(regex.error, TypeError):
        return bool(regex.compile(value))
    return False


def _is_type(value: Any) -> bool:
    known = ("null", "boolean", "object", "array", "number", "integer", "string")
    return all(each in known for each in (value if isinstance(value, list) else [value]))


_MAPS = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas", "dependencies")
_NUMBERS = "minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minLength maxLength minItems maxItems"
_SHAPES: dict[str, Callable[[Any], bool]] = {
    "type": _is_type,
    "pattern": _is_pattern,
    "properties": lambda value: isinstance(value, dict),
    **dict.fromkeys(_NUMBERS.split(), lambda value: isinstance(value, int | float)),
    **dict.fromkeys(("required", "enum", "anyOf", "oneOf", "allOf"), lambda value: isinstance(value, list)),
}


def types(root: Schema, schema: Any) -> set[str]:
    schema = resolve(root, schema)
    stated = [each.get("type") for each in (schema, *(resolve(root, choice) for choice in _choices(schema)))]
    return {str(kind) for each in stated if each for kind in (each if isinstance(each, list) else [each])}


def as_meant(root: Schema | None, arguments: dict[str, Any]) -> dict[str, Any]:
    """Arguments as a model meant them, at any depth.

    Models send an object as a JSON string, which is decoded where the schema wants no string. They also send
    null for what they mean to leave out, so an optional argument whose schema allows no null is left out.
    """
    meant: dict[str, Any] = _as_meant(root or {}, root or {}, arguments)
    return meant


def _as_meant(root: Schema, schema: Any, value: Any) -> Any:
    wanted, schema = types(root, schema), resolve(root, schema)
    if isinstance(value, str) and wanted & {"object", "array"} and "string" not in wanted:
        with suppress(ValueError, RecursionError):
            value = inner if isinstance(inner := jsontext.loads(value), dict | list) else value
    if len(choices := [each for each in _choices(schema) if each != {"type": "null"}]) == 1:
        schema = resolve(root, choices[0]) | schema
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
