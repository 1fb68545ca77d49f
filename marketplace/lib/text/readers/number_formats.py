"""Writes a cell's value as its Excel number format displays it. ECMA-376 part 1, 18.8.31, defines those formats.

Dates are always written as 2027-01-31, because Excel shows most of them in the order of its reader's own country.
"""

import operator
import re
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction
from functools import cache

_TOKEN = re.compile(r'"[^"]*"|\\.|[_*].|\[[^\]]*\]|general|e[+-]|.', re.IGNORECASE | re.DOTALL)
_CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=)\s*(-?[0-9.]+)\]")
_TESTS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "=": operator.eq, "<>": operator.ne}
_DIGITS = ("0", "#", "?")
_EXACT = Context(prec=400, rounding=ROUND_HALF_UP)


def displayed(value: object, number_format: str) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, date | time | timedelta):
        return _moment(value, "".join(each for each in _sections(number_format)[0] if each[0] not in '"\\').lower())
    sections = _sections(number_format)
    if not isinstance(value, int | float):
        tokens = sections[3] if sections[3:] else sections[-1] if "@" in sections[-1] else ["@"]
        return "".join(str(value) if each == "@" else _literal(each) for each in tokens)
    number = Decimal(f"{value:.15g}")
    tokens, has_sign = _section_for(number, sections[:3])
    text = _number(abs(number), tokens)
    return f"-{text.lstrip()}" if has_sign and number < 0 and re.search("[1-9]", text) else text


@cache
def _sections(number_format: str) -> list[list[str]]:
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(number_format or "General"):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append("General" if token.lower() == "general" else token)
    return sections


def _section_for(number: Decimal, sections: list[list[str]]) -> tuple[list[str], bool]:
    """The section that applies, and whether a minus sign must be added to it."""
    conditions = [next(filter(None, map(_CONDITION.fullmatch, each)), None) for each in sections]
    if any(conditions):
        for tokens, condition in zip(sections, conditions, strict=True):
            if condition is None or _TESTS[condition[1]](number, Decimal(condition[2])):
                return tokens, "-" not in tokens and "\\-" not in tokens
    elif number < 0 and sections[1:] and "@" not in sections[1]:
        return sections[1], False
    elif number == 0 and sections[2:] and "@" not in sections[2]:
        return sections[2], False
    return sections[0], True


def _literal(token: str) -> str:
    if token.startswith("[$"):
        return token[2:-1].partition("-")[0]  # A currency, and then the code of a country.
    return {'"': token[1:-1], "\\": token[1:], "_": " ", "*": "", "[": ""}.get(token[0], token)


def _number(number: Decimal, tokens: list[str]) -> str:
    places = [index for index, each in enumerate(tokens) if each in _DIGITS]
    if not places:
        return "".join(f"{number.normalize():f}" if each in ("General", "@") else _literal(each) for each in tokens)
    start = places[0] - (tokens[places[0] - 1 : places[0]] == ["."])
    end = places[-1] + 1
    number *= 100 ** tokens.count("%")
    while tokens[end : end + 1] == [","]:
        number, end = number / 1000, end + 1
    pattern = tokens[start : places[-1] + 1]
    if "/" in pattern or re.match("/[1-9]", "".join(tokens[end:])):
        denominator = re.search("/([1-9][0-9]*)", "".join(tokens))
        end = tokens.index("/") + 1 + len(denominator[1]) if denominator else end
        digits = _fraction(number, int(denominator[1]) if denominator else 0, "".join(pattern).partition("/")[2])
    elif exponent := next((index for index, each in enumerate(pattern) if each.lower() in ("e+", "e-")), 0):
        digits = f"{float(number):.{len(''.join(pattern[:exponent]).partition('.')[2])}E}"
    else:
        digits = _decimal(number, pattern)
    return "".join([*map(_literal, tokens[:start]), digits, *map(_literal, tokens[end:])])


def _fraction(number: Decimal, denominator: int, placeholders: str) -> str:
    if denominator:
        nearest = Fraction(round(number * denominator), denominator)
    else:
        nearest = Fraction(number).limit_denominator(10 ** max(1, len(placeholders)) - 1)
    whole, rest = divmod(nearest, 1)
    return " ".join(str(each) for each in (whole, rest) if each) or "0"


def _decimal(number: Decimal, pattern: list[str]) -> str:
    point = pattern.index(".") if "." in pattern else len(pattern)
    before, after = pattern[:point], [each for each in pattern[point + 1 :] if each in _DIGITS]
    whole, _, fraction = f"{number.quantize(Decimal(1).scaleb(-len(after)), context=_EXACT):f}".partition(".")
    whole, fraction = whole.lstrip("0").rjust(before.count("0"), "0"), fraction.rstrip("0").ljust(after.count("0"), "0")
    if "," in before:
        whole = re.sub(r"(?<=[0-9])(?=(?:[0-9]{3})+$)", ",", whole)
    elif any(each not in _DIGITS for each in before):  # Text stands between the digits, as in 000-0000.
        pieces, digits = [], list(whole)
        for token in reversed(before):
            pieces.append(_literal(token) if token not in _DIGITS else digits.pop() if digits else "")
        whole = "".join([*digits, *reversed(pieces)])
    return f"{whole}.{fraction}" if fraction else whole


def _moment(value: date | time | timedelta, letters: str) -> str:
    has_seconds = "s" in re.sub(r"\[\$[^\]]*\]", "", letters)
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(value.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02}" + (f":{seconds:02}" if has_seconds else "")
    if isinstance(value, time):
        return value.isoformat("seconds" if has_seconds else "minutes")
    letters = re.sub(r"\[[^\]]*\]", "", letters)
    if isinstance(value, datetime) and ("h" in letters or has_seconds):
        clock = value.time().isoformat("seconds" if has_seconds else "minutes")
        return f"{value.date()} {clock}" if {"d", "y"} & set(letters) else clock
    return value.isoformat()[: 10 if "d" in letters else 7 if "m" in letters else 4]
