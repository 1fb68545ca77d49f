"""The form for what one customer gets: a reference, its own capabilities and pinned arguments."""

import json
from typing import Any

from django import forms
from django.http import QueryDict

from accounts.models import Agent
from delegation.models import Connection
from drivethru.actions.customers import EVERYTHING
from drivethru.models import Capability, Customer, Listing
from drivethru.protocol import schema_validation, schemas
from marketplace.lib.errors import Refusal
from marketplace.lib.text import jsonio
from marketplace.web.agents import pages
from marketplace.web.forms import EditForm
from marketplace.web.typed_fields import quota_fields, quota_of

_SCOPES = {
    "all": ("All that is published", "Including whatever you publish later."),
    "some": ("Only some", "Those ticked below, while they are published."),
}
_MODES = {
    "live": ("Live", "Their orders are real."),
    "test": ("Test", "Every call of theirs goes to your sandbox, until you let them go live."),
}
_SPARE_PINS = 2
_TYPES = {
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "array": "a list in JSON",
    "object": "an object in JSON",
}


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def in_words(types: set[str]) -> str:
    return " or ".join(_TYPES.get(each, each) for each in sorted(types))


class TermsForm(EditForm):
    rare = ("quota_calls", "quota_per")
    reference = forms.CharField(
        label="Your reference",
        required=False,
        help_text="Such as their account number. Your agent gets it with each call.",
    )
    mode = forms.ChoiceField(label="Mode", required=False, widget=forms.RadioSelect, choices=pages.described(_MODES))
    scope = forms.ChoiceField(label="Capabilities", widget=forms.RadioSelect, choices=pages.described(_SCOPES))
    capabilities = forms.MultipleChoiceField(label="Which ones", required=False, widget=forms.CheckboxSelectMultiple)

    def __init__(self, data: QueryDict | None, agent: Agent, customer: Customer | None = None) -> None:
        entry = customer or Customer()
        initial = {
            "reference": entry.reference,
            "mode": str(entry.mode),
            "scope": "all" if entry.capabilities is None else "some",
            "capabilities": entry.capabilities,
            **{f"quota_{key}": value for key, value in entry.quota.items()},
        }
        super().__init__(data, initial=initial, state=[initial, entry.standing, entry.arguments])
        self.fields |= quota_fields("It takes the place of the listing's quota. Empty follows the listing.")
        if agent.sandbox_id is None:
            self.fields[
                "mode"
            ].help_text = "This agent has no sandbox yet, so a test call can only read. Choose one in Settings."
        self.stored: dict[str, Any] = entry.arguments
        known = list(Capability.objects.filter(agent=agent).order_by("id"))
        self.fields["capabilities"].choices = [  # type: ignore[attr-defined]
            (each.name, each.name) for each in known if each.published or each.name in (entry.capabilities or [])
        ]
        colleagues = Connection.objects.filter(agent=agent).values("target")
        self.arguments = {
            name: (each.input_schema, schema)
            for each in (*Capability.objects.filter(agent__in=colleagues), *known)
            for inner in reversed(list(schemas.subschemas(each.input_schema)))
            for name, schema in schemas.properties(inner).items()
        }
        self.pinned: list[str] = Listing.objects.filter(pk=agent.pk).values_list("pinned", flat=True).first() or []
        for name in self.pinned:
            value = as_text(self.stored.get(name, ""))
            self.fields[f"pin-{name}"] = forms.CharField(label=name, required=False, initial=value)
        for index in range(_SPARE_PINS):
            names = forms.TextInput({"list": "arguments", "autocomplete": "off", "autocapitalize": "none"})
            self.fields[f"argument-{index}"] = forms.CharField(label="Argument", required=False, widget=names)
            self.fields[f"value-{index}"] = forms.CharField(label="Value", required=False)

    def pins(self) -> list[forms.BoundField]:
        return [self[f"pin-{name}"] for name in self.pinned]

    def spare_pins(self) -> list[tuple[forms.BoundField, forms.BoundField]]:
        return [(self[f"argument-{index}"], self[f"value-{index}"]) for index in range(_SPARE_PINS)]

    def _typed(self, name: str, text: str, field: str) -> Any:
        """An account number stays text unless the argument's schema wants something else."""
        if name in self.stored and text == as_text(self.stored[name]):
            return self.stored[name]
        wanted = schemas.types(*self.arguments[name]) if name in self.arguments else set()
        if not wanted or "string" in wanted:
            return text
        try:
            value = jsonio.loads(text)
        except Refusal:
            value = text
        if schema_validation.violation({"type": sorted(wanted)}, value):
            self.add_error(field, f"Give {in_words(wanted)} for {name}.")
        return value

    def clean(self) -> dict[str, Any]:
        given = super().clean()
        typed = [(name, given.get(f"pin-{name}"), f"pin-{name}") for name in self.pinned]
        for argument, value in self.spare_pins():
            name, text = given.get(argument.name, ""), given.get(value.name)
            if bool(name) != bool(text):
                self.add_error(value.name if name else argument.name, "Give both the argument and its value.")
            typed.append((name, text, value.name))
        given["arguments"] = {name: self._typed(name, text, field) for name, text, field in typed if name and text}
        return given

    def terms(self) -> dict[str, Any]:
        given = self.cleaned_data
        capabilities = EVERYTHING if given["scope"] == "all" else given["capabilities"]
        terms = {"reference": given["reference"], "capabilities": capabilities, "arguments": given["arguments"]}
        return terms | {"quota": quota_of(dict(given)), "mode": given["mode"] or None}
