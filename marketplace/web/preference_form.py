"""Adding and correcting a preference, which both the publisher and the customer can do."""

from typing import Any

from django import forms
from django.http import HttpRequest

from marketplace.web.arguments import controls
from marketplace.web.forms import EditForm, Form, posted
from marketplace.web.typed_fields import NumberField


def _text() -> forms.CharField:
    return forms.CharField(label="Value", widget=forms.Textarea({"rows": 4}))


class Addition(Form):
    key = forms.CharField(label="Name", help_text="Such as delivery_day.")
    value = _text()

    def __init__(self, request: HttpRequest, taken: dict[str, Any]) -> None:
        super().__init__(posted(request))
        self.taken = taken

    def clean_key(self) -> str:
        if (key := str(self.cleaned_data["key"])) in self.taken:
            raise forms.ValidationError("There is a preference of that name already. Correct that one instead.")
        return key

    def clean_value(self) -> str:
        return str(self.cleaned_data["value"]).replace("\r\n", "\n")


class Correction(EditForm):
    def __init__(self, request: HttpRequest, kept: Any) -> None:
        """Each type of value has its own control, so that a correction keeps the type."""
        self.kept = kept
        shown = kept if isinstance(kept, str) else controls.as_json(kept, 2)
        super().__init__(posted(request), initial={"value": shown}, state=[kept])
        if isinstance(kept, bool):
            choices = [("true", "Yes"), ("false", "No")]
            self.fields["value"] = forms.ChoiceField(label="Value", choices=choices, widget=forms.RadioSelect)
        else:
            self.fields["value"] = NumberField(label="Value") if isinstance(kept, int | float) else _text()
            self.fields["value"].help_text = "This one is kept as JSON." * isinstance(kept, dict | list)

    def clean_value(self) -> Any:
        given = self.cleaned_data["value"]
        if isinstance(self.kept, str) or not isinstance(given, str):
            return given.replace("\r\n", "\n") if isinstance(given, str) else given
        if (value := controls.from_json(given)) is None:
            raise forms.ValidationError("Give a value, or delete the preference.")
        return value
