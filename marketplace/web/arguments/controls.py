"""What a single control shows for a value, and which value its text stands for."""

import json
import re
from collections.abc import Callable
from functools import partial
from typing import Any

from django.core.validators import EmailValidator
from django.forms import ValidationError

from drivethru.protocol import schema_validation
from marketplace.lib.errors import Refusal
from marketplace.lib.text import human_input, jsonio
from marketplace.web.arguments.value_types import Shape

_NATIVE = {
    "date": ("date", r"\d{4}-\d\d-\d\d"),
    "date-time": ("datetime-local", r"\d{4}-\d\d-\d\dT\d\d:\d\d(:\d\d)?"),
    "time": ("time", r"\d\d:\d\d(:\d\d)?"),
}
_BROKEN = {
    "minimum": "Give {} or more.",
    "maximum": "Give {} or less.",
    "multipleOf": "Give a multiple of {}.",
    "minLength": "This is too short. The fewest characters allowed: {}.",
    "maxLength": "This is too long. The most characters allowed: {}.",
    "minItems": "Add more. The fewest allowed: {}.",
    "maxItems": "Remove some. The most allowed: {}.",
    "uniqueItems": "Two of these are the same. Remove one.",
    "pattern": "This is not written as the agent wants it. It must match the pattern {}",
}


def as_json(value: Any, indent: int | None = None) -> str:
    return json.dumps(value, ensure_ascii=False, indent=indent)


def from_json(text: str) -> Any:
    try:
        json.loads(text)
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}, column {error.colno}"
        raise ValidationError(
            f"This is not JSON from {where} on. Look for a missing quote, comma or bracket."
        ) from None
    except (ValueError, RecursionError):
        pass  # The stricter reader below names the limit that was passed.
    try:
        return jsonio.loads(text)
    except Refusal as refusal:
        raise ValidationError(refusal.detail.replace("The body", "This")) from None


def _email(text: str) -> str:
    EmailValidator("Give an email address, such as name@example.com.")(text.strip())
    return text.strip()


def _uri(text: str) -> str:
    if not re.fullmatch(r"[a-zA-Z][a-zA-Z0-9+.-]*:\S*", text.strip()):
        raise ValidationError("Give a whole address with no spaces, such as https://example.com/page.")
    return text.strip()


_READERS: dict[str, Callable[[str], Any]] = {
    "string": str,
    "integer": partial(human_input.number, whole=True),
    "number": human_input.number,
    "date": lambda text: human_input.day(text).isoformat(),
    "date-time": human_input.moment,
    "time": human_input.clock,
    "email": _email,
    "uri": _uri,
    "json": from_json,
}


def read(shape: Shape, text: str) -> Any:
    if shape.kind != "choice":
        return _READERS[shape.kind](text)
    for value, _ in shape.choices:
        if as_json(value) == text:
            return value
    raise ValidationError("That is no longer one of the choices. Choose again.")


def written(shape: Shape, value: Any) -> str | None:
    """The text that reads back as exactly this value. None if the control cannot hold it."""
    is_plain = isinstance(value, str) and shape.kind not in ("choice", "json")
    text = value if is_plain else as_json(value, 2 if shape.kind == "json" else None)
    try:
        is_held = text and not re.search("[\r\0]", text) and as_json(read(shape, text)) == as_json(value)
    except ValidationError:
        return None
    return text if is_held else None


def input_type(shape: Shape, text: str) -> str:
    """A browser empties a date control whose text it cannot read, so such text gets a plain one."""
    native, pattern = _NATIVE.get(shape.kind, ("text", ""))
    return native if text in ("", human_input.INCOMPLETE) or re.fullmatch(pattern, text) else "text"


def in_words(error: Any) -> str:
    """How a value breaks its schema, for the person who typed it."""
    rule, limit = str(error.validator), error.validator_value
    if rule.startswith("exclusive"):
        limit = error.schema[rule.removeprefix("exclusive").lower()] if limit is True else limit
        words = f"Give {'more' if rule == 'exclusiveMinimum' else 'less'} than {limit}."
    else:
        words = _BROKEN[rule].format(limit) if rule in _BROKEN else f"{error.message[:300]}."
    return f"{schema_validation.place(list(error.absolute_path))}: {words}" if error.absolute_path else words
