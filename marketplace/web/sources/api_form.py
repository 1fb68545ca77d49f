"""The form for a REST API, with the list in which its publisher picks operations."""

from typing import Any

from django import forms
from django.http import QueryDict

from drivethru.kinds.base import Kind, UpstreamSettings
from drivethru.kinds.offers import MAX_CAPABILITIES, Choice, Found
from marketplace.web.forms import fingerprint
from marketplace.web.sources.forms import secret_lines, text_field
from marketplace.web.sources.remote_forms import RemoteForm, ServerForm

_FEW = 12
"""A new API with no more operations than this starts with all of them ticked."""


class APIForm(ServerForm):
    url = text_field("OpenAPI document", "Its URL. OpenAPI 3.0, 3.1 or Swagger 2.0, as JSON or YAML.")
    server = text_field("Server", "Where calls go. Empty takes the document's first, if that is on the same origin.")
    query = secret_lines("Keys in the URL", "One to a line, as in api_key=value.")
    document = forms.CharField(
        label="The document's text",
        help_text="For a document that has no URL. Give its server too.",
        required=False,
        widget=forms.Textarea({"rows": 4, "class": "mono", "spellcheck": "false", "data-upload": True}),
    )
    operations = forms.CharField(
        label="Operations",
        help_text="One to a line: an operation's id, POST /orders or tag:Orders. Empty offers you all of them.",
        required=False,
        widget=forms.Textarea({"rows": 3, "spellcheck": "false"}),
    )
    field_order = ["url", "server", "token", "headers", "query"]
    folds = {
        "Upload or paste the document instead": ("document",),
        **{
            summary: (*names[:1], "query", *names[1:]) if "headers" in names else names
            for summary, names in RemoteForm.folds.items()
        },
        "Operations by name, and their prefix": ("operations", "tool_prefix"),
    }

    def __init__(self, data: QueryDict | None, kind: Kind, stored: UpstreamSettings | None = None) -> None:
        super().__init__(data, kind, stored)
        self.choices: list[tuple[Choice, bool]] = []
        """Each operation that was found, and whether it is ticked."""
        self.drawn = ""
        self.ticked = set(data.getlist("operation")) if data else set()
        self.was_shown = bool(data and "drawn" in data)
        self.takes_all = bool(data and data.get("all_operations"))
        if stored and "file" in stored.config:
            self.fields["document"].help_text = "A document is saved. Leave this empty to keep it."
            self.fields["url"].help_text = "An uploaded document is saved. Give a URL only to replace that."

    def initial_for(self, config: dict[str, Any]) -> dict[str, Any]:
        return super().initial_for(config) | {"operations": "\n".join(config.get("operations", []))}

    def clean_query(self) -> dict[str, str]:
        lines = [line.partition("=") for line in self.cleaned_data["query"].splitlines() if line.strip()]
        if not all(name.strip() and value.strip() for name, _, value in lines):
            raise forms.ValidationError("Write each key on its own line, as name=value.")
        return {name.strip(): value.strip() for name, _, value in lines}

    def clean(self) -> dict[str, Any]:
        given = super().clean()
        if given.get("url") and given.get("document"):
            self.add_error("document", "Give the document's URL or its text, not both.")
        if not (given.get("url") or given.get("document") or (self.stored and "file" in self.stored.config)):
            self.add_error("url", "Give the URL of its OpenAPI document.")
        return given

    def _state(self, names: set[str]) -> str:
        return fingerprint([self.takes_all, sorted(names)])

    def _operations(self) -> list[str]:
        """Typed entries stand until a tick changes, so that `tag:Orders` stays a tag."""
        typed = [each.strip() for each in self.cleaned_data["operations"].splitlines() if each.strip()]
        if not self.was_shown or (typed and self.data["drawn"] == self._state(self.ticked)):
            return typed
        return [] if self.takes_all else sorted(self.ticked)

    def values(self) -> dict[str, Any]:
        given = self.cleaned_data
        return super().values() | {
            "url": given["url"] or None,
            "document": given["document"] or None,
            "server": given["server"],
            "query": self.secret("query"),
            "operations": self._operations(),
        }

    def review(self, found: Found) -> None:
        self.awaits_choice = not self.was_shown and ("choose" in self.data or self.stored is None)
        if self.awaits_choice:
            is_given = self.stored or self._operations() or len(found.choices) <= _FEW
            self.ticked = {each.name for each in found.choices if each.is_chosen and is_given}
            self.takes_all = bool(self.stored) and not self._operations()
        elif self.was_shown and not (self.ticked or self.takes_all):
            self.add_error(None, "Tick at least one operation.")
        elif found.count > MAX_CAPABILITIES:
            self.add_error(None, f"That is {found.count:,} operations. Choose up to {MAX_CAPABILITIES:,}.")
        if self.awaits_choice or self.was_shown:
            self.choices = [(each, each.name in self.ticked) for each in found.choices]
            self.choices.sort(key=lambda each: not each[1])
            self.drawn = self.data.get("drawn") or self._state(self.ticked)

    def filters(self) -> dict[str, list[str]]:
        methods = dict.fromkeys(each.method for each, _ in self.choices)
        return {"methods": list(methods), "tags": sorted({tag for each, _ in self.choices for tag in each.tags})}
