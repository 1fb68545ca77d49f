"""Amounts of money. They are decimal text on the wire and in rows, and `Decimal` in between."""

import re
from decimal import Decimal
from functools import cache
from typing import Any, Self

from pydantic import BaseModel, model_validator

MOST = Decimal(10**12)
SMALLEST_AMOUNT = Decimal("0.000001")
"""A price may be finer than its currency's coins. Anything finer than this is a float's noise, and is rounded."""
_NUMBER = re.compile(r"-?[0-9]{1,40}(\.[0-9]{1,40})?([eE][-+]?[0-9]{1,3})?")


@cache
def _decimals() -> dict[str, int]:
    from iso4217 import Currency  # Reading its table takes a while, and most processes never need it.

    return {each.code: each.exponent for each in Currency if each.exponent is not None}


def currency(code: Any) -> str:
    """Tidies a currency code. Raises `ValueError` unless it is in ISO 4217."""
    if (tidy := str(code).strip().upper()) not in _decimals():
        raise ValueError(f"'{str(code)[:20]}' is not a currency. Give its ISO 4217 code, such as EUR")
    return tidy


def decimals(code: str) -> int:
    return _decimals().get(code, 2)


def amount(value: Any) -> Decimal:
    """Decimal text, or a JSON number as the digits that were written. Raises `ValueError`, which says why not."""
    text = str(value).strip()
    if isinstance(value, bool) or not _NUMBER.fullmatch(text):
        raise ValueError(f"'{text[:40]}' is not an amount, such as 1250.40")
    found = Decimal(text)
    if found < 0:
        raise ValueError(f"An amount cannot be negative, and {text[:40]} is")
    if found > MOST:
        raise ValueError(f"An amount is at most {MOST:,}, and {text[:40]} is more")
    return abs(found).quantize(SMALLEST_AMOUNT)


def stated_amount(value: Any) -> Decimal:
    """Like `amount`, for one that somebody sets. Rounding must not turn it into nothing."""
    if not (found := amount(value)) and Decimal(str(value).strip()):
        raise ValueError(
            f"The smallest amount above 0 is {SMALLEST_AMOUNT}, and {Decimal(str(value).strip()):f} is less"
        )
    return found


def written(value: Decimal | str, code: str) -> str:
    """An amount as text, with the currency's decimals, and with more only if the amount has them."""
    whole, _, fraction = f"{Decimal(value):f}".partition(".")
    return f"{whole}.{fraction.rstrip('0').ljust(decimals(code), '0')}".removesuffix(".")


def in_words(value: Decimal | str, code: str) -> str:
    return f"{Decimal(written(value, code)):,f} {code}"


def price_in_words(price: dict[str, Any]) -> str:
    """A capability's price, which is fixed or quoted. It is empty if there is none."""
    if "fixed" in price:
        return f"{in_words(price['fixed'], price['currency'])} a call"
    return f"Quoted in {price['currency']} for each order" if price else ""


class Price(BaseModel):
    """An amount as decimal text, and its ISO 4217 currency."""

    amount: str
    currency: str

    @model_validator(mode="before")
    @classmethod
    def _tidy(cls, given: Any) -> Any:
        if not isinstance(given, dict) or not given.keys() >= {"amount", "currency"}:
            return given
        code = currency(given["currency"])
        return {"amount": written(amount(given["amount"]), code), "currency": code}

    @classmethod
    def of(cls, value: Decimal | str, code: str) -> Self:
        return cls(amount=str(value), currency=code)

    def __str__(self) -> str:
        return in_words(self.amount, self.currency)


def is_dearer(new: Price, old: Price | None) -> bool:
    """Whether this price is above the other.

    Amounts in two currencies cannot be compared, so any amount but 0 in another currency counts as dearer.
    """
    if old is None or new.currency != old.currency:
        return Decimal(new.amount) > 0
    return Decimal(new.amount) > Decimal(old.amount)


class OtherCurrency(ValueError):
    """A result has an amount, but states another currency for it than its price has."""


def price_at(data: Any, path: str, code: str) -> Price:
    """The amount at a dotted path in a result's data. Raises `ValueError`, which says why there is none.

    If a `currency` stands beside the amount, or else beside something that holds it, that must be the expected one.
    """
    stated = None
    for step in [path] if isinstance(data, dict) and path in data else path.split("."):
        if isinstance(data, dict):
            stated = next((each for name, each in data.items() if name.lower() == "currency" and each), stated)
            data = data.get(step)
        else:
            data = data[int(step)] if isinstance(data, list) and step.isdecimal() and int(step) < len(data) else None
    if data is None:
        raise ValueError(f"Its data has no amount at '{path}'")
    if stated and str(stated).strip().upper() != code:
        raise OtherCurrency(f"Its amount is in '{str(stated)[:20]}', and its price is set in {code}")
    return Price.of(amount(data), code)
