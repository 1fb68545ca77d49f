"""Reading an agent's JSON so that no number changes, and no broken character spoils a reply.

`stdio_supervisor.py` loads this file by its path, so it imports only the standard library.
"""

import json
import math
import re
from contextlib import suppress
from decimal import Decimal
from typing import Any

_SURROGATE = re.compile("[\ud800-\udfff]")
_SUSPECT = re.compile(rb"\\u[dD][89a-fA-F]|[:,\[]\s*-?(?:[0-9.]{16}|[0-9.]+[eE][-+]?[0-9]{3}|NaN|Infinity)")


def exact_number(text: str) -> float | str:
    """The number, if a float holds exactly the decimal that was written. Otherwise its text."""
    number = float(text)
    if len(text) <= 15 and "e" not in text.lower():
        return number
    with suppress(ArithmeticError):
        # Some programs print every double with 17 digits.
        if math.isfinite(number) and Decimal(text) in (Decimal(repr(number)), Decimal(f"{number:.17g}")):
            return number
    return text


def loads(content: bytes | str) -> Any:
    """A number that no float can hold becomes a string of the same digits."""
    text = content.decode("utf-8-sig", "replace") if isinstance(content, bytes) else content
    return json.loads(text, parse_float=exact_number, parse_constant=str)


def has_halves(value: Any) -> bool:
    """Whether `whole_characters` would change it. For a large value, this is far quicker."""
    try:
        json.dumps(value, ensure_ascii=False, check_circular=False).encode()
    except UnicodeEncodeError:
        return True
    return False


def whole_characters(value: Any) -> Any:
    """Joins the two halves of a character that was cut, and replaces a half that stands alone."""
    if isinstance(value, str):
        is_broken = not value.isascii() and _SURROGATE.search(value)
        return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace") if is_broken else value
    if isinstance(value, dict):
        return {whole_characters(key): whole_characters(each) for key, each in value.items()}
    return [whole_characters(each) for each in value] if isinstance(value, list) else value


def mended(document: bytes) -> bytes:
    """The JSON document as `loads` and `whole_characters` read it, for a parser that is stricter or rounds."""
    if _SUSPECT.search(document):
        with suppress(ValueError, RecursionError):
            return json.dumps(whole_characters(loads(document))).encode()
    return document if document.isascii() else document.decode(errors="replace").encode()
