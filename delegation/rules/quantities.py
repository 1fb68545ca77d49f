"""Telling the amounts and quantities in a question from its identifiers and dates.

When in doubt, a number counts as a quantity. That bounds a rule more tightly, so at worst a person is asked again.
"""

import re
from decimal import Decimal

NUMBER = r"\d+(?:[.,]\d+)*"
_LONGEST_NUMBER = 40
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\b\.?"
_DAY = r"\d\d?(?:st|nd|rd|th|\.)?"
_DATES = [
    r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[-+]\d\d:\d\d)?)?",
    r"\d\d?(?P<gap>[./-])\d\d?(?P=gap)(?:\d{4}|\d\d)",
    r"\d\d?:\d\d(?::\d\d)?",
    rf"{_DAY} (?:of )?{_MONTH}(?:,? \d{{4}})?",
    rf"(?-i:(?=[A-Z])){_MONTH} (?:{_DAY}(?:,? \d{{4}})?|\d{{4}})",
]
_IDENTIFIERS = [
    r"(?:#|(?:no|nr|ref)\. ?|(?:number|reference|id|sku|po):? )\d+",
    r"[a-z]+[-_/]\d+(?:[-_/]\d+)*",
    r"(?:order|invoice|shipment|delivery|ticket) \d+(?= (?:is|was|has|will|needs|can|cannot)\b|[,:.]\s|[,:.]?$)",
]
_NOT_A_QUANTITY = re.compile(rf"(?<![\w.,])(?:{'|'.join([*_DATES, *_IDENTIFIERS])})(?![\w]|[.,]\d)", re.IGNORECASE)
_IDENTIFIER_NAME = re.compile(
    r"(?:^|[._ -])(?:id|ids|uuid|no|nr|number|ref|reference|code|sku|ean|zip|postcode|phone|date|year|at)$"
    r"|(?:^|\.)(?:order|invoice|po)$"
)
_AMOUNT_WITH_UNIT = re.compile(rf"(?:[A-Z]{{3}} ?|[^\w\s] ?)?({NUMBER})(?: ?[^\d\s]{{1,12}})?")


def is_identifier(path: str) -> bool:
    """Whether a fact's name says that it identifies or dates something, such as `order_id` or `dueDate`."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", path.removesuffix(".*")).lower()
    return bool(_IDENTIFIER_NAME.search(words))


def is_date(text: str) -> bool:
    return bool(re.fullmatch("|".join(_DATES), text.strip(), re.IGNORECASE))


def is_code(text: str) -> bool:
    """Whether the text is one identifier, such as "PO-1041" or "#77"."""
    return bool(re.fullmatch("|".join(_IDENTIFIERS), text.strip(), re.IGNORECASE))


def read(written: str) -> Decimal | None:
    """The value of a number as it is written in a sentence. Three digits after the last separator are thousands."""
    if not re.fullmatch(NUMBER, written) or len(written) > _LONGEST_NUMBER:
        return None
    *groups, last = re.split(r"[.,]", written)
    is_decimal = groups and (len(last) != 3 or groups == ["0"] or len(set(re.findall(r"[.,]", written))) > 1)
    return Decimal(f"{''.join(groups)}.{last}" if is_decimal else "".join([*groups, last]))


def read_amount(text: str) -> Decimal | None:
    """The value of text that is one number, with or without a currency or a unit, such as "EUR 20" or "5 kg"."""
    found = _AMOUNT_WITH_UNIT.fullmatch(text.strip())
    return read(found[1]) if found else None


def found_in(text: str) -> list[tuple[int, int]]:
    """Where the text has an amount or a quantity."""
    blanked = _NOT_A_QUANTITY.sub(lambda found: " " * len(found[0]), text)
    return [each.span() for each in re.finditer(NUMBER, blanked)]
