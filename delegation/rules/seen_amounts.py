"""Holding a standing answer to the largest amounts and quantities that people saw when they gave it.

Beside the question's facts, a rule's bounds can name `$price` and `$currency`, which are those of the chosen option or
else of the order, and `$number1`, `$number2` and so on, which stand for each `{number}` in the rule's wording.
"""

from decimal import Decimal
from typing import Any

from delegation.money.approval_ledger import PRICE
from delegation.rules import quantities, wording
from drivethru.protocol.money import Price
from drivethru.protocol.questions import Answers, QuestionSpec, price_chosen
from marketplace.lib.validation import bounds

When = dict[str, dict[str, Any]]
CURRENCY, _NUMBER = "$currency", "$number"


def _numbers(spec: QuestionSpec, pattern: str) -> dict[str, tuple[int, int]]:
    spans = wording.numbers_in(pattern, spec) if pattern else None
    return {f"{_NUMBER}{position}": span for position, span in enumerate(spans or [], 1)}


def _own_facts(spec: QuestionSpec) -> dict[str, Any]:
    """The question's facts without any that use one of our own names, such as `$price`."""
    return {name: each for name, each in spec.facts.items() if not name.startswith((PRICE, CURRENCY, _NUMBER))}


def hold(when: When, spec: QuestionSpec, pattern: str, price: Price | None) -> bool:
    """Whether the question is within the bounds of a rule with this wording, if the order would then cost `price`."""
    text = wording.text_of(spec)
    ours: dict[str, Any] = {name: quantities.read(text[slice(*span)]) for name, span in _numbers(spec, pattern).items()}
    if price:
        ours |= {PRICE: Decimal(price.amount), CURRENCY: price.currency}
    return bounds.hold(when, _own_facts(spec) | ours, quantities.read_amount)


def bounds_for(spec: QuestionSpec, pattern: str, answers: Answers, order_price: Price | None) -> When:
    """Bounds that allow each amount and quantity of this question, or less. Identifiers and dates get none."""
    when = {
        path: bound
        for path, values in bounds.leaves(_own_facts(spec)).items()
        if not quantities.is_identifier(path) and (bound := _bound_on_fact(values))
    }
    text = wording.text_of(spec)
    counted = quantities.found_in(text)
    for name, span in _numbers(spec, pattern).items():
        if span in counted:
            when[name] = {"max": _plain(quantities.read(text[slice(*span)]) or Decimal())}
    if price := price_chosen(spec, answers):
        when[PRICE] = {"max": _plain(Decimal(price.amount))}
        if order_price is None:  # Otherwise the order's own currency is the only one that a rule may agree to.
            when[CURRENCY] = {"equals": price.currency}
    return when


def _bound_on_fact(values: list[Any]) -> dict[str, Any] | None:
    numbers = [quantities.read_amount(each) if isinstance(each, str) else each for each in values]
    if all(map(bounds.is_number, numbers)):
        return {"max": _plain(max(Decimal(str(each)) for each in numbers))}
    return bounds.exactly(values) if any(map(_holds_a_quantity, values)) else None


def _holds_a_quantity(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_holds_a_quantity, value.values() if isinstance(value, dict) else value))
    return bool(quantities.found_in(value)) if isinstance(value, str) else bounds.is_number(value)


def _plain(number: Decimal) -> int | float:
    return int(number) if number == number.to_integral_value() else float(number)


def widest(seen: list[When]) -> When:
    """Bounds that allow what any of these allows, on each path that any of them bounds."""
    when: When = {}
    for path in dict.fromkeys(path for each in seen for path in each):
        found = [each[path] for each in seen if path in each]
        if all("max" in each for each in found):
            when[path] = {"max": max(each["max"] for each in found)}
        elif all("equals" in each for each in found):
            when[path] = bounds.exactly(list({repr(each["equals"]): each["equals"] for each in found}.values()))
        else:
            when[path] = found[0]
    return when
