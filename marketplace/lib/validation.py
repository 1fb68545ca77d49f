"""Turning a model's validation errors into sentences with a place."""

import difflib
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from marketplace.lib.errors import Refusal

M = TypeVar("M", bound=BaseModel)

_WORDS = {
    "missing": "This is required.",
    "model_type": "This must be a mapping of keys to values.",
    "dict_type": "This must be a mapping of keys to values.",
    "list_type": "This must be a list.",
    "string_type": "This must be text.",
}


def place(location: Sequence[str | int]) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in location).removeprefix(".")


def suggestion(word: str, known: Sequence[str]) -> str:
    near = difflib.get_close_matches(word.lower(), known, n=1, cutoff=0.5)
    return f" Did you mean '{near[0]}'?" if near else ""


def problems(model: type[BaseModel], error: ValidationError) -> Iterator[tuple[tuple[str | int, ...], str]]:
    for each in error.errors(include_url=False):
        location = each["loc"]
        if each["type"] == "extra_forbidden":
            known = _keys_at(model, location[:-1])
            hint = suggestion(str(location[-1]), known) or f" The keys here are: {', '.join(known)}."
            yield location, f"Unknown key '{location[-1]}'.{hint}"
        else:
            words = _WORDS.get(each["type"], each["msg"].removeprefix("Value error, "))
            yield location, words.removesuffix(".") + "."


def parse(model: type[M], data: Any, code: str = "invalid_request") -> M:
    try:
        return model.model_validate(data)
    except ValidationError as error:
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
