"""Form fields for numbers, amounts and dates as people type them."""

import re
from datetime import date
from typing import Any

from django import forms
from django.forms import ValidationError

from drivethru.protocol import money
from marketplace.lib.text.human_input import amount, day, number

PER_CHOICES = [("day", "Day, in UTC"), ("month", "Month, in UTC")]


class NumberField(forms.Field):
    """It is drawn as text, because a browser's own number control drops a comma: 12,50 becomes 1250."""

    def __init__(self, *, whole: bool = False, least: int | None = None, unit: str = "", **kwargs: Any) -> None:
        widget = forms.TextInput({"inputmode": "numeric" if whole else "decimal", "autocomplete": "off"})
        super().__init__(widget=widget, **kwargs)
        self.whole, self.least, self.unit = whole, least, unit

    def to_python(self, value: Any) -> int | float | None:
        found = number(value.strip().removesuffix(self.unit), whole=self.whole) if (value or "").strip() else None
        if found is not None and self.least is not None and found < self.least:
            raise ValidationError(f"Give {self.least} or more.")
        return found

    def prepare_value(self, value: Any) -> Any:
        """A stored 1.250 is shown as 1.25, which cannot be misread."""
        text = str(value)
        is_padded = not isinstance(value, str) and re.fullmatch(r"-?\d+\.\d+", text)
        return text.rstrip("0").rstrip(".") if is_padded else value


class DayField(forms.DateField):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(widget=forms.DateInput({"type": "date"}, "%Y-%m-%d"), **kwargs)

    def to_python(self, value: Any) -> date | None:
        return day(value) if (value or "").strip() else None


class CurrencyField(forms.CharField):
    def __init__(self, **kwargs: Any) -> None:
        widget = forms.TextInput({"autocapitalize": "characters", "autocomplete": "off", "spellcheck": "false"})
        super().__init__(label="Currency", help_text="Its code, such as EUR.", widget=widget, **kwargs)

    def to_python(self, value: Any) -> str:
        try:
            return money.currency(value) if (value or "").strip() else ""
        except ValueError as error:
            raise ValidationError(f"{error}.") from None


class AmountField(forms.CharField):
    """It cleans to the text as typed. The form's `clean` calls `read_amounts`, which knows the currency."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(widget=forms.TextInput({"inputmode": "decimal", "autocomplete": "off"}), **kwargs)


def read_amounts(form: forms.Form, currency: str) -> None:
    """Makes each of the form's amounts decimal text, or gives its field an error."""
    for name in (name for name, field in form.fields.items() if isinstance(field, AmountField)):
        if text := form.cleaned_data.get(name):
            try:
                is_as_shown = text == form.initial.get(name)
                bare = text.upper().removeprefix(currency).removesuffix(currency)  # People often type its code too.
                form.cleaned_data[name] = (
                    text if is_as_shown else f"{amount(bare, decimals=money.decimals(currency)):f}"
                )
            except ValidationError as error:
                form.add_error(name, error)


def quota_fields(help_text: str) -> dict[str, forms.Field]:
    return {
        "quota_calls": NumberField(whole=True, least=0, label="Quota of calls", help_text=help_text, required=False),
        "quota_per": forms.ChoiceField(label="The quota is for each", required=False, choices=PER_CHOICES),
    }


def quota_of(given: dict[str, Any]) -> dict[str, Any]:
    """Takes the fields of `quota_fields` out of a form's cleaned data."""
    calls, per = given.pop("quota_calls"), given.pop("quota_per")
    return {} if calls is None else {"calls": calls, "per": per or "day"}
