"""A rule's bounds, and its limits on sums, as rows that a person can edit."""

import json
import re
from decimal import Decimal
from typing import Any

from django import forms
from pydantic import RootModel

from delegation.money import approval_ledger
from marketplace.lib.errors import Refusal
from marketplace.lib.text import human_input, invisible_characters, jsonio
from marketplace.lib.validation import bounds, parsing
from marketplace.web.templatetags.ui import sentence

Row = dict[str, str]
When = dict[str, dict[str, Any]]

TESTS = {"max": "is at most", "min": "is at least", "equals": "is", "one_of": "is one of"}


def read(text: str) -> Any:
    """`40` is a number and `vests` is text. Quotes make text of anything."""
    try:
        return jsonio.loads(text)
    except Refusal:
        return text.strip()


def _read_list(text: str) -> Any:
    whole = read(f"[{text}]")
    return whole if isinstance(whole, list) else [read(each) for each in text.split(",") if each.strip()]


def _has_decimal_comma(text: str) -> bool:
    """As in `12,50` or `5, 1,250`. In `1,2,3` the commas can only part values."""
    return any(re.fullmatch(r"-?\d+,\d{2,3}(\.\d+)?", each.strip()) for each in text.split(", "))


def _written(test: str, value: Any) -> str:
    """Without quotes, wherever that reads back as the same value."""
    values = value if test == "one_of" else [value]
    bare = ", ".join(map(str, values))
    if (
        bare
        and bare.isprintable()
        and invisible_characters.marked(bare) == bare
        and not _has_decimal_comma(bare)
        and (_read_list(bare) if test == "one_of" else read(bare)) == value
    ):
        return bare
    return json.dumps(values, ensure_ascii=invisible_characters.marked(bare) != bare)[1:-1]


def rows(when: When) -> list[Row]:
    return [
        {"path": path, "test": test, "value": _written(test, value)}
        for path, bound in when.items()
        for test, value in bound.items()
    ]


def exactly(facts: dict[str, Any]) -> When:
    """Bounds that allow these values and no others."""
    return {path: bounds.exactly(values) for path, values in bounds.leaves(facts).items()}


def suggestions(facts: dict[str, Any]) -> list[Row]:
    """A first try at a condition on each fact."""
    when = exactly(facts)
    for path in when:
        if all(map(bounds.is_number, values := bounds.values_at(facts, path))):
            when[path] = {"max": max(values)}
    return rows(when)


def on_price(most: Decimal) -> Row:
    return {"path": approval_ledger.PRICE, "test": "max", "value": f"{most.normalize():f}"}


def _bound(test: str, text: str) -> Any:
    if test in ("min", "max") or (test == "equals" and _has_decimal_comma(text)):
        return human_input.number(text)
    if _has_decimal_comma(text):
        raise forms.ValidationError("Put a space after each comma between values, and no comma inside a number.")
    return _read_list(text) if test == "one_of" else read(text)


class Rows(forms.Widget):
    """Reads the rows that `inbox/conditions.html` draws, leaving out the blank ones."""

    def value_from_datadict(self, data: Any, files: Any, name: str) -> list[Row]:
        columns = ("path", "test", "value")
        given = zip(*(data.getlist(f"{name}_{column}") for column in columns), strict=False)
        return [dict(zip(columns, row, strict=True)) for row in given if row[0].strip() or row[2].strip()]


class ConditionsField(forms.Field):
    """Cleans to bounds, as a rule's `when` holds them."""

    widget = Rows

    def __init__(self, *, tests: dict[str, str] = TESTS, **kwargs: Any) -> None:
        super().__init__(required=False, **kwargs)
        self.tests = tests
        self.known: dict[str, str] = {}

    def offer(self, facts: dict[str, Any], *, has_price: bool) -> None:
        """Offers these facts, each with the name that a card shows for it. From then on, any other is refused."""
        self._facts = facts
        self.known = {path: ", ".join(map(sentence, path.split("."))) for path in bounds.leaves(facts)}
        self.known |= {approval_ledger.PRICE: "Price in all"} if has_price else {}

    def _path(self, typed: str) -> str:
        """A fact may be named as its card shows it, such as "Short by" for `short_by`."""
        if not self.known or not typed or typed.startswith("$") or bounds.values_at(self._facts, typed):
            return typed
        meant = [path for path, label in self.known.items() if sentence(typed).lower() in (label.lower(), path.lower())]
        if len(meant) != 1:
            names = ", ".join(list(self.known)[:15])
            raise forms.ValidationError(
                f"Nothing here is called “{typed}”, so it could never match. Choose from: {names}."
            )
        return meant[0]

    def clean(self, value: list[Row]) -> When:
        when: When = {}
        for row in value:
            path, test, text = self._path(row["path"].strip()), row["test"], row["value"]
            if not (path and text.strip() and test in self.tests):
                raise forms.ValidationError("Give each row a name and a value, or remove it.")
            if test in when.setdefault(path, {}):
                raise forms.ValidationError(f"Two rows say “{path} {self.tests[test]}”. Remove one.")
            try:
                when[path][test] = _bound(test, text)
            except forms.ValidationError as error:
                raise forms.ValidationError(f"“{path} {self.tests[test]}”: {error.message}") from None
        try:
            parsing.parse(RootModel[bounds.When], when)
        except Refusal as refusal:
            raise forms.ValidationError(refusal.detail.replace(".[key]", "")) from None
        return when
