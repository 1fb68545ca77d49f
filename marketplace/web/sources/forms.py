"""What the forms for all kinds of upstream share. Each gives the manifest's keys, for `drafting.draft`."""

from typing import Any

from django import forms
from django.http import QueryDict

from drivethru.kinds.base import Kind, UpstreamSettings
from drivethru.kinds.offers import Found
from marketplace.web.forms import EditForm
from marketplace.web.templatetags.ui import sentence

_PLAIN = {"autocomplete": "off", "autocapitalize": "none", "spellcheck": "false"}
# A secret is never sent back, so htmx carries the browser's own input over to the redrawn form.
_SECRET = _PLAIN | {"hx-preserve": "true", "data-secret": ""}


class SecretLines(forms.Textarea):
    def format_value(self, value: Any) -> None:
        return None


def secret_lines(label: str, help_text: str) -> forms.CharField:
    return forms.CharField(label=label, help_text=help_text, required=False, widget=SecretLines(_SECRET | {"rows": 2}))


def text_field(label: str, help_text: str = "", *, required: bool = False) -> forms.CharField:
    return forms.CharField(label=label, help_text=help_text, required=required, widget=forms.TextInput(_PLAIN))


def secret_field(label: str, help_text: str = "") -> forms.CharField:
    widget = forms.PasswordInput(_SECRET | {"autocomplete": "new-password"})
    return forms.CharField(label=label, help_text=help_text, required=False, widget=widget)


class SourceForm(EditForm):
    """The default form for a kind of upstream, with a text field for each key. A kind may have its own in `FORMS`."""

    folds: dict[str, tuple[str, ...]] = {}
    """Rare fields, under the summary that unfolds them."""
    renamed: dict[str, str] = {}
    """The field for each manifest key that has another name here."""
    awaits_choice = False
    """What was found must be shown to the person before anything is saved."""

    def __init__(
        self,
        data: QueryDict | None,
        kind: Kind,
        stored: UpstreamSettings | None = None,
        *,
        replaces: UpstreamSettings | None = None,
    ) -> None:
        current = stored or replaces
        state = [current.kind.name, current.config, current.secrets] if current else []
        super().__init__(data, initial=self.initial_for(stored.shown_config) if stored else {}, state=state)
        self.kind, self.stored = kind, stored
        keys = kind.spec.model_fields if kind.spec and type(self) is SourceForm else ()
        self._keys = [key for key in keys if kind.is_runtime or key != "name"]
        self.fields |= {key: (secret_field if key in kind.secrets else text_field)(sentence(key)) for key in self._keys}
        saved = [name for name in kind.secrets if stored and name in stored.secrets and name in self.fields]
        for name in saved:
            self.fields[name].help_text = "Saved, and never shown again. Leave this empty to keep it."
        headers = list(stored.secrets.get("headers", {})) if stored and "headers" in self.fields else []
        if headers:
            saved.remove("headers")
            self.fields[
                "headers"
            ].help_text = f"Saved: {', '.join(headers)}. A line here adds one, or replaces its value."
        if saved or headers:
            self.fields["forget"] = forms.MultipleChoiceField(
                label="Remove saved secrets",
                required=False,
                widget=forms.CheckboxSelectMultiple,
                choices=[(name, f"Remove the {kind.secrets[name]}") for name in saved]
                + [(f"header {name}", f"Remove the header {name}") for name in headers],
            )

    def initial_for(self, config: dict[str, Any]) -> dict[str, Any]:
        return dict(config)

    def values(self) -> dict[str, Any]:
        return {key: self.secret(key) if key in self.kind.secrets else self.cleaned_data[key] for key in self._keys}

    def review(self, found: Found) -> None:
        """Is told what was found at the source, and may still refuse to save it."""

    def leave_out_what_a_supplier_lacks(self) -> None:
        """An outside supplier has one customer, and calls nothing back."""
        self.fields = {
            name: each for name, each in self.fields.items() if not name.startswith(("account_", "callbacks"))
        }

    def ask_for_name(self) -> None:
        self.fields = {"name": text_field("Name", "A short name for it, such as stock.", required=True)} | self.fields

    def secret(self, name: str) -> Any:
        """Reads a secret's field. None keeps what is stored, and an empty value clears it."""
        if typed := self.cleaned_data.get(name):
            return typed
        return "" if name in self.cleaned_data.get("forget", []) else None

    def groups(self) -> list[tuple[str, list[forms.BoundField], bool]]:
        """Each summary (none for the plain fields), its fields, and whether it starts unfolded."""
        folds = self.folds | {"Remove a saved secret": ("forget",)}
        folded = {name for names in folds.values() for name in names}
        groups = [("", [each for each in self if each.name not in folded], True)]
        for summary, names in folds.items():
            if fields := [self[name] for name in names if name in self.fields]:
                touched = self.is_bound and any(each.errors or each.name in self.changed_data for each in fields)
                groups.append((summary, fields, touched))
        return groups
