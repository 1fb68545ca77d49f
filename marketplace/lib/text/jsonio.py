"""Reading JSON that strangers wrote."""

import hashlib
import json
import math
from collections.abc import Iterator
from typing import Any

from django.conf import settings

from drivethru.protocol import jsontext
from marketplace.lib.errors import Refusal, invalid


def _exact(text: str) -> float:
    number = jsontext.exact_number(text)
    if isinstance(number, str) or not math.isfinite(number):
        raise invalid(f"The number {text[:60]} cannot be passed on exactly. Round it, or send it as a string.")
    return number


def loads(body: bytes | str, *, most: int | None = None) -> Any:
    if len(body) > (most or settings.MAX_REQUEST_BYTES):
        raise too_large()
    try:
        value = json.loads(body, parse_constant=_exact, parse_float=_exact)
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
    level, count = [value] * isinstance(value, dict | list), 0
    while level:
        level = [
            x for each in level for x in (each.values() if type(each) is dict else each) if type(x) in (dict, list)
        ]
        count += 1
    return count


def is_large(value: Any) -> bool:
    """Whether it has more than a few thousand values. It looks no further than that."""
    room, waiting = 5000, [value]
    while waiting and room > 0:
        if isinstance(each := waiting.pop(), dict | list) and (room := room - len(each)) > 0:
            waiting += each.values() if isinstance(each, dict) else each
    return room <= 0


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


def is_same(one: Any, other: Any) -> bool:
    """Whether two values are equal as JSON. To Python, 1 equals True and 0 equals False."""
    if one != other:
        return False
    if isinstance(one, dict):
        return all(is_same(each, other[key]) for key, each in one.items())
    if isinstance(one, list):
        return all(map(is_same, one, other))
    return isinstance(one, bool) == isinstance(other, bool)


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


def too_large() -> Refusal:
    return Refusal("too_large", f"The request is over {settings.MAX_REQUEST_BYTES:,} bytes. Send less.")


def _too_deep() -> Refusal:
    return invalid(f"The JSON nests more than {settings.MAX_JSON_DEPTH} levels deep. Flatten it.")
