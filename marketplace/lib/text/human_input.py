"""Numbers and dates as people type them. What could mean two things is asked about, and never guessed."""

import math
import re
import unicodedata
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal

from dateutil import parser
from django.forms import ValidationError
from django.forms.utils import from_current_timezone
from django.utils import timezone

from drivethru.protocol import jsontext, money

INCOMPLETE = "incomplete"
"""What site.js sends for a date or time control that is half filled in. The browser itself would send nothing."""
_LONGEST = 400
_TWO_READINGS = re.compile(r"[1-9]\d{0,2}(,\d{3}|\.\d\d0)")
_PLAIN = re.compile(r"(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d{1,3})?")
_GROUPED = re.compile(r"[1-9]\d{0,2}(?P<gap>[ ',.])(\d{2,3}(?P=gap))*\d{3}((?!(?P=gap))[.,]\d+)?")


def digits_of(typed: str, *, whole: bool = False) -> str:
    """The number as JSON would write it. A point or a comma may mark the decimals, and thousands may be grouped."""
    text = unicodedata.normalize("NFKC", typed).strip().replace("\u2212", "-").replace("\u2019", "'")
    sign, digits = "-" * text.startswith("-"), re.sub(r"^[-+] ?", "", text)
    if _TWO_READINGS.fullmatch(digits) and not (whole and "," in digits):
        large, small = re.sub("[.,]", "", digits), digits.replace(",", ".").rstrip("0").rstrip(".")
        raise ValidationError(f"Do you mean {sign}{large} or {sign}{small}? Write it that way.")
    is_plain = _PLAIN.fullmatch(digits) and not _TWO_READINGS.fullmatch(digits)
    if not is_plain and (grouped := _GROUPED.fullmatch(digits)):
        digits = digits.replace(grouped["gap"], "")
    elif not is_plain or len(digits) > _LONGEST:
        raise ValidationError(f"Give a {'whole number, such as 12' if whole else 'number, such as 12.5'}.")
    return sign + digits.replace(",", ".")


def number(typed: str, *, whole: bool = False) -> int | float:
    text = digits_of(typed, whole=whole)
    if text.removeprefix("-").isdecimal() and len(text) <= _LONGEST:
        return int(text)
    value = jsontext.exact_number(text)
    if isinstance(value, str) or not math.isfinite(value):
        raise ValidationError("This number has too many digits to be passed on exactly. Round it.")
    if whole and not value.is_integer():
        raise ValidationError("Give a whole number, with no decimals.")
    return int(value) if whole else value


def percent(typed: str) -> int | float:
    return number(typed.strip().removesuffix("%"))


def amount(typed: str, *, decimals: int = 2) -> Decimal:
    """`decimals` are its currency's. Where those are three, 1.250 is read with its point as a decimal one."""
    text = typed.strip()
    if decimals != 3 and re.fullmatch(r"[1-9]\d{0,2}\.\d\d[1-9]", text):
        raise ValidationError(f"Do you mean {text.replace('.', '')} or the fraction {text}? Write that one as {text}0.")
    try:
        is_plain = decimals == 3 and re.fullmatch(r"\d+\.\d{3}", text)
        return money.stated_amount(text if is_plain else Decimal(digits_of(text)))
    except ValueError as error:
        raise ValidationError(f"{error}.") from None


def day(typed: str) -> date:
    text = unicodedata.normalize("NFKC", typed).strip()
    if text == INCOMPLETE:
        raise ValidationError("That date was incomplete or does not exist. Give its day, month and year.")
    readings: set[date] = set()
    orders = [False] if re.match(r"\d{4}", text) else [True] if "." in text else [True, False]
    with suppress(ValueError, OverflowError):
        # A part that is missing comes from the default, so two different defaults show it.
        defaults = (datetime(2000, 1, 1), datetime(2004, 3, 3))  # noqa: DTZ001
        readings = {
            parser.parse(text[:80], default=each, dayfirst=first).date() for first in orders for each in defaults
        }
    if not readings or not re.search(r"\d{4}", text) or ":" in text or len({each.year for each in readings}) > 1:
        raise ValidationError("Give a date with its day, month and year, such as 2027-03-04.")
    first, *others = sorted(readings)
    if others and (first.day, first.month) == (others[0].month, others[0].day) and not re.search("[a-zA-Z]", text):
        raise ValidationError(f"Do you mean {first:%d %B %Y} or {others[0]:%d %B %Y}? Write the month as a word.")
    if others:
        raise ValidationError("Give a date with its day, month and year, such as 2027-03-04.")
    return first


def moment(typed: str) -> str:
    """As RFC 3339 writes it. One that names no offset is in the reader's own time zone."""
    text = typed.strip()
    try:
        found = datetime.fromisoformat(text.upper() if ":" in text else "")
    except ValueError:
        raise ValidationError("Give both a date and a time, such as 2027-03-04 09:00.") from None
    if re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[-+]\d\d:\d\d)", text):
        return text
    try:
        return (found if found.tzinfo else from_current_timezone(found)).isoformat()
    except ValidationError:
        raise ValidationError(
            "The clocks change then, so that time is skipped or comes twice. Choose another."
        ) from None


def clock(typed: str) -> str:
    """A time of day, as RFC 3339 writes it. One that names no offset gets the reader's present one."""
    try:
        found = time.fromisoformat(typed.strip().upper().zfill(5) if ":" in typed else "")
    except ValueError:
        raise ValidationError("Give a time, such as 09:00.") from None
    return typed.strip() if found.tzinfo else found.isoformat() + timezone.localtime().isoformat()[-6:]
