"""Bounds on the values inside a JSON object, such as `{"lines.*.quantity": {"max": 50}}`."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Annotated, Any, Self, TypeGuard

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, JsonValue, model_validator

from drivethru.protocol import money
from marketplace.lib.text import human_input
from marketplace.lib.validation.specs import as_typed


def _path(text: str) -> str:
    steps = text.split(".")
    if any(not step.strip() or ("*" in step and step != "*") or "[" in step for step in steps) or steps[0] == "*":
        raise ValueError(f"'{text}' is not a path. Write names with dots between, such as lines.*.quantity")
    return text.strip()


Path = Annotated[str, AfterValidator(_path)]
_Exact = Annotated[int, Field(strict=True)] | Annotated[float, Field(strict=True, allow_inf_nan=False)]
Number = Annotated[_Exact, as_typed(human_input.number)]


class Bound(BaseModel):
    model_config = ConfigDict(extra="forbid")

    min: Number | None = None
    max: Number | None = None
    equals: JsonValue = None
    one_of: list[JsonValue] | None = None

    @model_validator(mode="after")
    def _bounds_something(self) -> Self:
        if not self.plain():
            raise ValueError("Give min, max, equals or one_of")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min is above max, so nothing could match")
        return self

    def plain(self) -> dict[str, Any]:
        given = self.model_dump(exclude_unset=True)
        return {key: value for key, value in given.items() if value is not None or key == "equals"}


When = dict[Path, Bound]


def plain(when: When) -> dict[str, dict[str, Any]]:
    return {path: bound.plain() for path, bound in when.items()}


def values_at(data: dict[str, Any], path: str) -> list[Any]:
    """Every value that the path names, or none if any of them is missing."""
    steps = path.split(".")
    if steps[0] not in data:
        return [data[path]] if path in data else []
    found: list[Any] = [data]
    for step in steps:
        if step == "*" and all(isinstance(each, list) and each for each in found):
            found = [item for each in found for item in each]
        elif step != "*" and all(isinstance(each, dict) and step in each for each in found):
            found = [each[step] for each in found]
        else:
            return []
    return found


def leaves(data: dict[str, Any]) -> dict[str, list[Any]]:
    """Each path that a bound could name, with the different values that stand there."""
    names = [key for key in data if all(map(_is_name, key.split("."))) and values_at(data, key)]
    return dict(leaf for key in names for leaf in _leaves(data, key))


def _leaves(data: dict[str, Any], path: str) -> Iterator[tuple[str, list[Any]]]:
    """Goes deeper only where every part of the value can be named, so that no part is left unbounded."""
    values = values_at(data, path)
    inner = []
    if all(isinstance(each, dict) for each in values):
        inner = list(dict.fromkeys(key for each in values for key in each))
    if all(map(_is_name, inner)):
        inner = ["*"] if all(isinstance(each, list) for each in values) else inner
        if inner and all(values_at(data, f"{path}.{key}") for key in inner):
            for key in inner:
                yield from _leaves(data, f"{path}.{key}")
            return
    yield path, list({json.dumps(each): each for each in values}.values())


def _is_name(key: str) -> bool:
    return bool(key) and key == key.strip() and key.isprintable() and not set(key) & set("*[.")


def exactly(values: list[Any]) -> dict[str, Any]:
    """The bound that allows these values and no others."""
    return {"one_of": values} if values[1:] else {"equals": values[0]}


def hold(
    when: dict[str, dict[str, Any]], data: dict[str, Any], read_number: Callable[[str], Decimal | None] | None = None
) -> bool:
    """Whether the data meets every bound.

    With `read_number`, text that stands for a number can meet a `min` or a `max`.
    """

    def read(value: Any, bound: dict[str, Any]) -> Any:
        is_range = bound.keys() <= {"min", "max"}
        return read_number(value) if read_number and is_range and isinstance(value, str) else value

    return all(
        (values := values_at(data, path)) and all(_within(read(value, bound), bound) for value in values)
        for path, bound in when.items()
    )


def total(data: dict[str, Any], path: str) -> Decimal | None:
    """The sum at a path; None if a value is missing, negative or no number."""
    values = values_at(data, path)
    if not values or not all(is_number(value) and value >= 0 for value in values):
        return None
    return sum((Decimal(str(value)) for value in values), Decimal())


def is_number(value: Any) -> TypeGuard[int | float | Decimal]:
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool)


def in_words(when: dict[str, dict[str, Any]]) -> str:
    phrases = {"min": "is at least", "max": "is at most", "equals": "is", "one_of": "is one of"}
    return " and ".join(
        f"{path} {phrases[kind]} {', '.join(map(str, value)) if kind == 'one_of' else value}"
        for path, bound in when.items()
        for kind, value in bound.items()
    )


def _same(left: Any, right: Any) -> bool:
    return bool(left == right) and isinstance(left, bool) == isinstance(right, bool)


def _exact(bound: Any) -> Any:
    """A bound on an amount is the decimal that was written, as a number or as text."""
    with suppress(ValueError):
        return money.amount(bound)
    return bound


def _within(value: Any, bound: dict[str, Any]) -> bool:
    if isinstance(value, Decimal):
        bound = {test: [*map(_exact, each)] if test == "one_of" else _exact(each) for test, each in bound.items()}
    return (
        ("min" not in bound or (is_number(value) and value >= bound["min"]))
        and ("max" not in bound or (is_number(value) and value <= bound["max"]))
        and ("equals" not in bound or _same(value, bound["equals"]))
        and ("one_of" not in bound or any(_same(value, each) for each in bound["one_of"]))
    )
