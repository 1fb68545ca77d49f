"""Checking values against JSON Schemas that strangers wrote, within a time limit."""

import json
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from functools import cache, lru_cache
from itertools import islice
from types import SimpleNamespace
from typing import Any

import regex
from jsonschema import Draft202012Validator, ValidationError, validators
from jsonschema.exceptions import best_match
from referencing import Registry

from drivethru.protocol.schemas import Schema, resolve, subschemas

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
    """A key that is equal for the values that JSON Schema calls equal: 1 and 1.0, but not 1 and true."""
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
    """Checks `anyOf` and `oneOf` without keeping every branch's errors, which nested choices would multiply without
    bound.
    """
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


_NUMBERS = "minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minLength maxLength minItems maxItems"
_SHAPES: dict[str, Callable[[Any], bool]] = {
    "type": _is_type,
    "pattern": _is_pattern,
    "properties": lambda value: isinstance(value, dict),
    **dict.fromkeys(_NUMBERS.split(), lambda value: isinstance(value, int | float)),
    **dict.fromkeys(("required", "enum", "anyOf", "oneOf", "allOf"), lambda value: isinstance(value, list)),
}
