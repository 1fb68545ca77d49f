"""The page that asks before something is removed."""

from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from accounts import access
from marketplace.web.forms import Form, posted


class Deletion(Form):
    """Asks for a short name to be typed, before what cannot be undone."""

    slug = forms.CharField(widget=forms.TextInput({"autocomplete": "off", "autocapitalize": "none"}))

    def __init__(self, request: HttpRequest, what: str, *names: str) -> None:
        super().__init__(posted(request))
        self.what, self.names, self.fields["slug"].label = what, names, f"Type {names[0]} to confirm"

    def clean_slug(self) -> None:
        if access.normal(self.cleaned_data["slug"]) not in self.names:
            raise forms.ValidationError(f"That is not this {self.what}'s short name.")


def confirm(request: HttpRequest, cancel: str, form: Form | None = None, **words: Any) -> HttpResponse:
    """Draws the confirmation page.

    `words` are its `title`, `text`, the sentences on what `stops`, and the label to `submit` with.
    """
    context = words | {"form": form, "cancel": cancel}
    return render(request, "parts/confirm.html", context, status=form.status if form else 200)
