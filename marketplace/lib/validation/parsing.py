"""Turning a model's validation errors into sentences with a place."""

import difflib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from drivethru.protocol.schema_validation import place
from marketplace.lib.errors import Refusal, invalid

M = TypeVar("M", bound=BaseModel)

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


def problems(model: type[BaseModel], error: ValidationError) -> Iterator[tuple[tuple[str | int, ...], str]]:
    for each in error.errors(include_url=False):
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
        return model.model_validate(data)
    except ValidationError as error:
        for location, words in problems(model, error) if by_field else ():
            raise Refusal(code, words, field=str(location[-1]) if location else "") from None
        found = [(place(location), words) for location, words in problems(model, error)][:10]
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
