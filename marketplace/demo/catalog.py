"""Northwind's fictional goods, and how the demo's agents read a request for them."""

import re
from dataclasses import dataclass
from decimal import Decimal


@dataclass(frozen=True)
class Product:
    name: str
    words: tuple[str, ...]
    euros: Decimal
    restock_days: int


PRODUCTS = (
    Product("safety vests", ("vest",), Decimal("12.50"), 9),
    Product("hard hats", ("hat", "helmet"), Decimal("19.50"), 14),
    Product("work gloves", ("glove",), Decimal("4.75"), 5),
    Product("steel-toe boots", ("boot",), Decimal("64.00"), 21),
    Product("safety goggles", ("goggle", "glasses"), Decimal("7.20"), 7),
)
OPENING_STOCK = {"safety vests": 60, "hard hats": 200, "work gloves": 500, "steel-toe boots": 25, "safety goggles": 80}
PER_EURO = {
    "USD": Decimal("1.10"),
    "EUR": Decimal(1),
    "GBP": Decimal("0.86"),
    "JPY": Decimal(163),
    "CHF": Decimal("0.96"),
}
_CURRENCY_WORDS = {"euro": "EUR", "€": "EUR", "pound": "GBP", "dollar": "USD", "yen": "JPY", "franc": "CHF"}


def product_in(text: str) -> Product | None:
    return next((each for each in PRODUCTS if re.search(rf"\b({'|'.join(each.words)})", text.lower())), None)


def quantity_in(text: str) -> int | None:
    found = re.search(r"(?<![\d.-])\d[\d,]{0,8}(?![\d]|\.\d)", text)
    return int(found[0].replace(",", "")) if found else None


def currency_in(text: str) -> str | None:
    words = _CURRENCY_WORDS | {code.lower(): code for code in PER_EURO}
    return next((code for word, code in words.items() if word in text.lower()), None)


def price(euros: Decimal, currency: str = "EUR") -> str:
    return f"{currency} {euros * PER_EURO[currency]:,.2f}"
