"""What every form shares: our markup, refusals beside their fields, and a guard against lost edits."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from django import forms
from django.db import transaction
from django.http import HttpRequest, QueryDict
from django.utils.crypto import salted_hmac
from django.utils.safestring import SafeString

from accounts.models import Agent, Organization
from delegation.reports import open_calls
from marketplace.lib.errors import Refusal

_CHANGED = SafeString(
    "Someone else changed this while you were editing, so nothing was saved. "
    '<a href="" target="_blank">Open their version</a>, or save again to replace it with yours.'
)


def posted(request: HttpRequest) -> QueryDict | None:
    return request.POST if request.method == "POST" else None


def fingerprint(state: object) -> str:
    return salted_hmac("form", json.dumps(state, sort_keys=True, default=str), algorithm="sha256").hexdigest()


class Form(forms.Form):
    rare: tuple[str, ...] = ()
    """The fields that fold away under "More settings", unless one of them is in use."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **{"label_suffix": "", **kwargs})
        self.consequences: list[str] = []
        self.acceptance = ""

    @property
    def status(self) -> int:
        return 400 if self.is_bound and self.errors else 409 if self.consequences else 200

    def usual_fields(self) -> list[forms.BoundField]:
        return [each for each in self if each.name not in self.rare]

    def rare_fields(self) -> list[forms.BoundField]:
        return [each for each in self if each.name in self.rare]

    @property
    def uses_rare_fields(self) -> bool:
        return any(each.errors or (each.value() and each.widget_type != "select") for each in self.rare_fields())

    def redraw_with(self, **values: Any) -> None:
        data: Any = self.data
        self.data = data = data if data._mutable else data.copy()
        for name, value in values.items():
            data[self.add_prefix(name)] = value

    def save_once_accepted(
        self, owners: Agent | Iterable[Agent | Organization], save: Callable[[], object], **renamed: str
    ) -> bool:
        """Saves, unless that would loosen a safeguard or cut someone off in a way that the person has yet to accept.

        Then it is taken back, and the form is drawn again with what it would do. Returns whether it was saved.
        """
        with transaction.atomic():
            with (
                self.refusals(**renamed),
                open_calls.watched([owners] if isinstance(owners, Agent) else owners) as found,
            ):
                save()
            if found and not self.errors:
                self.consequences, self.acceptance = found, fingerprint(found)
            is_saved = not self.errors and (not found or self.data.get("accepted") == self.acceptance)
            transaction.set_rollback(not is_saved)
        return is_saved

    @contextmanager
    def refusals(self, **renamed: str) -> Iterator[None]:
        """Turns what an action refuses into this form's errors. `renamed` maps its field names to ours."""
        try:
            yield
        except Refusal as refusal:
            if refusal.status in (401, 403, 404) and not refusal.field:
                raise
            field = renamed.get(refusal.field, refusal.field)
            self.add_error(field if field in self.fields else None, refusal.detail)


class EditForm(Form):
    """Refuses once if what it edits has changed since it was drawn. That is `state` or, by default, `initial`."""

    fingerprint = forms.CharField(widget=forms.HiddenInput, required=False)

    def __init__(self, *args: Any, state: object = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._current = fingerprint(self.initial if state is None else state)
        self.fields["fingerprint"].initial = self._current

    def clean(self) -> dict[str, Any]:
        if self.cleaned_data.pop("fingerprint", "") != self._current:
            self.redraw_with(fingerprint=self._current)
            self.add_error(None, _CHANGED)
        return self.cleaned_data
