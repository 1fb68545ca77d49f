"""Writing one value in a parameter's style. Whatever it holds, it never becomes part of the request's structure."""

import json
from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import partial
from typing import Any
from urllib.parse import quote

from drivethru.protocol.openapi.plans import Plan, is_json

Escape = Callable[[str], str]

_BETWEEN = {"spaceDelimited": " ", "pipeDelimited": "|", "tabDelimited": "\t"}
_HARMLESS = ":/?@!$'()*,"
"""The reserved characters that `allowReserved` leaves as they are, since they mean nothing in a query's value."""
escaped: Escape = partial(quote, safe="")


class BadValue(ValueError):
    """An argument cannot be written into the request. The message says why."""


def as_text(value: Any) -> str:
    if isinstance(value, float):
        return format(Decimal(repr(value)).normalize(), "f")
    return value if isinstance(value, str) else as_json(value)


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _whole(parameter: Plan, value: Any) -> Any:
    if "media" not in parameter:
        return value
    return as_json(value) if is_json(parameter["media"]) else as_text(value)


def _items(parameter: Plan, value: Any, escape: Escape) -> list[str]:
    """A list's items, an object's keys and values, or the one value."""
    if isinstance(value, dict):
        pairs = [(escape(key), escape(as_text(each))) for key, each in value.items() if each is not None]
        return [*map("=".join, pairs)] if parameter.get("explode") else [each for pair in pairs for each in pair]
    return [escape(as_text(each)) for each in (value if isinstance(value, list) else [value]) if each is not None]


def _joined(parameter: Plan, items: list[str], escape: Escape, usual: str = ",") -> str:
    between = escape(_BETWEEN[parameter["style"]]) if parameter.get("style") in _BETWEEN else usual
    if any(between in each for each in items):
        raise BadValue(f"an item of '{parameter['name']}' holds the character that stands between its items")
    return between.join(items)


def in_path(parameter: Plan, value: Any) -> str:
    value, name, style = _whole(parameter, value), parameter["name"], parameter.get("style")
    items, explodes = _items(parameter, value, escaped), parameter.get("explode")
    if "".join(items) in ("", ".", ".."):
        raise BadValue(f"'{name}' is part of a path, so it cannot be empty, '.' or '..'")
    if style == "matrix" and explodes:
        return "".join(f";{each}" if isinstance(value, dict) else f";{escaped(name)}={each}" for each in items)
    is_many = isinstance(value, dict | list)
    text = _joined(parameter, items, escaped, "." if style == "label" and explodes else ",") if is_many else items[0]
    return f";{escaped(name)}={text}" if style == "matrix" else f".{text}" if style == "label" else text


def in_header(parameter: Plan, value: Any) -> str:
    items = _items(parameter, value := _whole(parameter, value), str)
    text = _joined(parameter, items, str) if isinstance(value, dict | list) else items[0]
    if not (text.isascii() and text.replace("\t", " ").isprintable()) or text != text.strip():
        raise BadValue(f"'{parameter['name']}' is a header, so it must be one line of ASCII with no space at its ends")
    return text


def in_query(parameter: Plan, value: Any, escape: Escape = escaped) -> list[tuple[str, str]]:
    """Its pairs, each a name that has yet to be escaped and a value that has been. Forms and cookies are the same."""
    value, name = _whole(parameter, value), parameter["name"]
    if parameter.get("reserved") and escape is escaped:
        is_listed = isinstance(value, dict | list) and not parameter["explode"]
        escape = partial(quote, safe=_HARMLESS.replace(",", "") if is_listed else _HARMLESS)
    if parameter.get("style") == "deepObject":
        return [(key, escape(as_text(each))) for key, each in _deep(name, value)]
    if not isinstance(value, dict | list):
        return [(name, escape(as_text(value)))]
    if not parameter.get("explode"):
        return [(name, _joined(parameter, _items(parameter, value, escape), escape))] if value else []
    pairs = value.items() if isinstance(value, dict) else [(name, value)]
    return [
        (key, each) for key, many in pairs for each in _items({}, many if isinstance(many, list) else [many], escape)
    ]


def _deep(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if not isinstance(value, dict | list):
        yield from [] if value is None else [(name, value)]
        return
    for key, each in value.items() if isinstance(value, dict) else enumerate(value):
        if "[" in str(key) or "]" in str(key):
            raise BadValue(f"a key inside '{name}' cannot hold a square bracket")
        yield from _deep(f"{name}[{key}]", each)
