"""Turning a model's validation errors into sentences with a place."""

import difflib
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, takewhile
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from drivethru.protocol.schema_validation import place
from marketplace.lib.errors import Refusal, invalid
from marketplace.lib.text import jsonio

M = TypeVar("M", bound=BaseModel)

MOST_PROBLEMS = 100
_VALUES_TRIED_FIRST = 2000
_WORDS = {
    "missing": "This is required.",
    "model_type": "This must be a mapping of keys to values.",
    "dict_type": "This must be a mapping of keys to values.",
    "list_type": "This must be a list.",
    "string_type": "This must be text.",
}


def suggestion(word: str, known: Sequence[str]) -> str:
    spellings = {each.lower(): each for each in known}
    near = difflib.get_close_matches(word.lower()[:200], spellings, n=1, cutoff=0.5)
    return f" Did you mean '{spellings[near[0]]}'?" if near else ""


def refuse_unknown(given: Iterable[str], known: Sequence[str], what: str) -> None:
    for name in given:
        if name not in known:
            raise invalid(_unknown(what, name, known), name)


def _unknown(what: str, name: str, known: Sequence[str]) -> str:
    others = f" The known ones are: {', '.join(known)}." if known else " There are none here."
    return f"Unknown {what} '{name[:100]}'.{suggestion(name, known) or others}"


def _beginning(data: Any, room: list[int]) -> Any:
    """The data with its lists and mappings cut off, once `room[0]` values have been taken."""
    if isinstance(data, list):
        return [_beginning(each, room) for each in takewhile(lambda _: _take_one(room), data)]
    if isinstance(data, dict):
        return {key: _beginning(data[key], room) for key in takewhile(lambda _: _take_one(room), data)}
    return data


def _take_one(room: list[int]) -> bool:
    room[0] -= 1
    return room[0] >= 0


def validated(model: type[M], data: Any) -> M:
    """Like `model_validate`. Large data whose beginning is full of mistakes is refused without reading the rest."""
    if jsonio.is_large(data):
        try:
            model.model_validate(_beginning(data, [_VALUES_TRIED_FIRST]))
        except ValidationError as error:
            # Cutting the data off can cause a few errors, but it cannot cause these.
            if sum(each["type"] not in ("missing", "value_error") for each in error.errors()) > MOST_PROBLEMS:
                vars(error)["is_of_beginning"] = True
                raise
    return model.model_validate(data)


def problems(model: type[BaseModel], error: ValidationError) -> Iterator[tuple[tuple[str | int, ...], str]]:
    """The first problems, each with its place."""
    errors = error.errors(include_url=False, include_context=False, include_input=False)
    if hasattr(error, "is_of_beginning"):
        errors = [each for each in errors if each["type"] not in ("missing", "value_error")]
    for each in errors[:MOST_PROBLEMS]:
        location = each["loc"]
        if each["type"] == "extra_forbidden":
            yield location, _unknown("key", str(location[-1]), _keys_at(model, location[:-1]))
        else:
            words = _WORDS.get(each["type"], each["msg"].removeprefix("Value error, "))
            yield location, words + ("." if not words.endswith((".", "?")) else "")


def parse(model: type[M], data: Any, code: str = "invalid_request", *, by_field: bool = False) -> M:
    """Validates the data, or raises a refusal.

    With `by_field`, only the first problem is reported, in words that can stand beside its field.
    """
    try:
        return validated(model, data)
    except ValidationError as error:
        for location, words in problems(model, error) if by_field else ():
            raise Refusal(code, words, field=str(location[-1]) if location else "") from None
        found = [(place(location), words) for location, words in islice(problems(model, error), 10)]
        detail = " ".join(f"{where or 'The body'}: {words}" for where, words in found)
        raise Refusal(code, detail, field=found[0][0]) from None


def _keys_at(model: type[BaseModel], location: Sequence[str | int]) -> list[str]:
    for step in location:
        if step in model.model_fields:
            model = next(_models_in(model.model_fields[str(step)].annotation), model)
    return [field.alias or name for name, field in model.model_fields.items()]


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for inner in get_args(annotation):
        yield from _models_in(inner)
