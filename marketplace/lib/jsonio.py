"""Reading JSON that strangers wrote."""

import hashlib
import json
import math
from collections.abc import Iterator
from typing import Any

from django.conf import settings

from marketplace.lib.errors import Refusal, invalid


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is not a number that JSON can hold")
    return number


def loads(body: bytes | str, *, most: int | None = None) -> Any:
    if len(body) > (most or settings.MAX_REQUEST_BYTES):
        raise too_large()
    try:
        value = json.loads(body, parse_constant=_finite, parse_float=_finite)
    except RecursionError:
        raise _too_deep() from None
    except ValueError as error:
        raise invalid(f"The body is not valid JSON: {error}.") from None
    check(value)
    return value


def _levels(value: Any) -> Iterator[list[Any]]:
    """The keys and values inside it, a level of nesting at a time."""
    level = [value]
    while containers := [each for each in level if isinstance(each, dict | list)]:
        level = [x for each in containers for x in ([*each, *each.values()] if isinstance(each, dict) else each)]
        yield level


def depth(value: Any) -> int:
    return sum(1 for _ in _levels(value))


def check(value: Any) -> None:
    """Refuses what nests too deeply, and text that is not Unicode."""
    for number, level in enumerate(_levels(value), 1):
        if number > settings.MAX_JSON_DEPTH:
            raise _too_deep()
        for text in level:
            if isinstance(text, str) and not text.isascii():
                _check_text(text)


def _check_text(text: str) -> None:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise invalid("A string holds half of a surrogate pair. Send whole characters.") from None


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


def too_large() -> Refusal:
    return Refusal("too_large", f"The request is over {settings.MAX_REQUEST_BYTES:,} bytes. Send less.")


def _too_deep() -> Refusal:
    return invalid(f"The JSON nests more than {settings.MAX_JSON_DEPTH} levels deep. Flatten it.")
