"""Amounts of money. They are decimal text on the wire and in rows, and `Decimal` in between."""

import re
from decimal import Decimal
from functools import cache
from typing import Any, Self

from pydantic import BaseModel, model_validator

MOST = Decimal(10**12)
_FINEST = Decimal("0.000001")
"""A price may be finer than its currency's coins. Anything finer than this is a float's noise, and is rounded."""
_NUMBER = re.compile(r"-?[0-9]{1,40}(\.[0-9]{1,40})?([eE][-+]?[0-9]{1,3})?")


@cache
def _decimals() -> dict[str, int]:
    from iso4217 import Currency  # Reading its table takes a while, and most processes never need it.

    return {each.code: each.exponent for each in Currency if each.exponent is not None}


def currency(code: Any) -> str:
    """Raises `ValueError` unless it is an ISO 4217 code."""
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
    return abs(found).quantize(_FINEST)


def written(value: Decimal | str, code: str) -> str:
    """With the currency's decimals, and more only if it has them."""
    whole, _, fraction = f"{Decimal(value):f}".partition(".")
    return f"{whole}.{fraction.rstrip('0').ljust(decimals(code), '0')}".removesuffix(".")


def in_words(value: Decimal | str, code: str) -> str:
    return f"{Decimal(written(value, code)):,f} {code}"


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
