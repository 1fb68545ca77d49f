"""Building blocks for the shapes that a manifest and the management routes take."""

from collections.abc import Callable, Iterable
from datetime import date
from typing import Annotated, Any

from django.core.exceptions import ValidationError
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, GetPydanticSchema
from pydantic_core import core_schema

from drivethru.protocol import money
from marketplace.lib.errors import Refusal
from marketplace.lib.text import human_input, links

_BOOLEANS = dict.fromkeys(("true", "yes", "on"), True) | dict.fromkeys(("false", "no", "off"), False)


class Spec(BaseModel):
    model_config = ConfigDict(
        extra="forbid", coerce_numbers_to_str=True, str_strip_whitespace=True, serialize_by_alias=True
    )

    def given(self, *only: str) -> dict[str, Any]:
        """The keys that were written, as plain values."""
        return self.model_dump(exclude_unset=True, include=set(only) or None)


def as_validator(rule: Callable[..., Any], *given: Any) -> Any:
    """Applies an action's own rule while a spec is read, so that its refusal is reported with a place."""
    try:
        return rule(*given)
    except Refusal as refusal:
        raise ValueError(refusal.detail) from None


def checked(clean: Callable[[str], str], *, may_be_empty: bool = False) -> AfterValidator:
    return AfterValidator(lambda text: "" if may_be_empty and not text.strip() else as_validator(clean, text))


def one_of(words: Iterable[object]) -> GetPydanticSchema:
    """One of these words, in any letter case. If true and false are among them, yes and no mean those."""
    choices = list(words)

    def read(value: object) -> object:
        word = value.strip().lower() if isinstance(value, str) else value
        return _BOOLEANS.get(word, word) if isinstance(word, str) and True in choices else word

    literal = core_schema.literal_schema(choices)
    return GetPydanticSchema(lambda *_: core_schema.no_info_before_validator_function(read, literal))


def as_typed(read: Callable[[str], object]) -> BeforeValidator:
    """Text is read as people type such a value, or refused in words that name the fix."""

    def check(value: object) -> object:
        try:
            return read(value) if isinstance(value, str) else value
        except ValidationError as error:
            raise ValueError(error.message) from None

    return BeforeValidator(check)


def matching(pattern: str, advice: str) -> GetPydanticSchema:
    """Text that must match the pattern. The advice says so in words."""
    return GetPydanticSchema(
        lambda *_: core_schema.custom_error_schema(
            core_schema.str_schema(pattern=pattern), "pattern", custom_error_message=advice
        )
    )


def _storable(count: int) -> int:
    if count > 10**15:
        raise ValueError(f"Give at most {10**15:,}")
    return count


Scalar = Annotated[str, BeforeValidator(lambda value: str(value).lower() if isinstance(value, bool) else value)]
Url = Annotated[str, checked(links.clean_url)]
OptionalUrl = Annotated[str, checked(links.clean_url, may_be_empty=True)]
Count = Annotated[int, Field(ge=1), AfterValidator(_storable)]


def _amount(value: object) -> object:
    """Plain decimal text stands as it is written. Anything else is read as people type it."""
    if value is None or value == "":
        return value
    try:
        return f"{money.stated_amount(value):f}"
    except ValueError:
        if not isinstance(value, str):
            raise
    try:
        return f"{human_input.amount(value):f}"
    except ValidationError as error:
        raise ValueError(error.message) from None


Amount = Annotated[str, BeforeValidator(_amount)]
"""An empty one stays empty, for a key that may be cleared."""
Currency = Annotated[str, AfterValidator(money.currency)]
Day = Annotated[date, as_typed(human_input.day)]
