"""A narrow capability's template: the arguments that it sends to a broad one, with slots for what varies."""

from collections.abc import Iterator, Mapping
from typing import Any

import regex

from drivethru.protocol import schemas

REFERENCE = "customer_reference"
ORDER_REFERENCE = "order_reference"
"""The buyer's number for the order, unless an argument or a pin has this name."""
_SLOT = regex.compile(r"\{(\{[\p{L}_][\w.-]*\})\}|\{([\p{L}_][\w.-]*)\}")
"""`{name}` is a slot, and `{{name}}` is the text `{name}`. Any other brace is just text."""
_WORD = regex.compile(r"[\p{Lu}\p{Ll}\p{Lo}0-9]++(?:[-_.][\p{Lu}\p{Ll}\p{Lo}0-9]++)*+")
_ABSENT = object()


class BadSlot(ValueError):
    """A slot inside a longer text has no value that may stand there."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.name = name


def _texts(template: Any) -> Iterator[str]:
    if isinstance(template, str):
        yield template
    for each in template.values() if isinstance(template, dict) else template if isinstance(template, list) else ():
        yield from _texts(each)


def slots(template: Any) -> set[str]:
    return {match[2] for text in _texts(template) for match in _SLOT.finditer(text) if match[2]}


def unknown_paths(template: dict[str, Any], root: schemas.Schema | None) -> set[str]:
    """The dotted path of each argument in the template, at any depth, that the schema does not describe."""

    def unknown(value: Any, node: Any, under: str) -> Iterator[str]:
        node = schemas.without_null(root or {}, node)
        if isinstance(value, list):
            for each in value:
                yield from unknown(each, node.get("items", {}), under)
        elif isinstance(value, dict):
            known = schemas.properties(root, node)
            for name, each in value.items():
                yield from unknown(each, known[name], f"{under}{name}.") if name in known else [under + name]

    return set(unknown(template, root or {}, ""))


def has_broken_slot(template: Any, name: str) -> bool:
    """Whether the name stands beside a brace as mere text, as in `{ name }` or `{{name}}`, and nowhere as a slot."""
    beside = regex.compile(rf"\{{\s*{regex.escape(name)}\b|\b{regex.escape(name)}\s*\}}")
    return name not in slots(template) and any(map(beside.search, _texts(template)))


def filled(template: Any, values: Mapping[str, Any]) -> Any:
    """Fills the template's slots.

    A slot that is a whole value takes any, and is left out if it has none. Raises `BadSlot`.
    """
    if isinstance(template, dict):
        return {key: value for key, each in template.items() if (value := filled(each, values)) is not _ABSENT}
    if isinstance(template, list):
        return [value for each in template if (value := filled(each, values)) is not _ABSENT]
    if not isinstance(template, str):
        return template
    if (whole := _SLOT.fullmatch(template)) and whole[2]:
        return values.get(whole[2], _ABSENT)
    return _SLOT.sub(lambda match: match[1] or _as_word(match[2], values.get(match[2])), template)


def _as_word(name: str, value: Any) -> str:
    """Refuses a value that could change the meaning of the path or query around it."""
    if type(value) not in (str, int, float) or not _WORD.fullmatch(str(value)):
        raise BadSlot(name)
    return str(value)
