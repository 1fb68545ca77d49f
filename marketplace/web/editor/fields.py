"""What the editor's forms share."""

from typing import Any

from django import forms
from django.conf import settings

from delegation.models import Audience
from marketplace.web.agents import pages

TAB = "editor/"


def audience_field() -> forms.ChoiceField:
    options = {
        Audience.ORGANIZATION.value: (
            Audience.ORGANIZATION.label,
            "It is left out whenever the agent serves a customer.",
        ),
        Audience.CUSTOMERS.value: (
            Audience.CUSTOMERS.label,
            "Any customer who can reach this agent can get all of it.",
        ),
    }
    return forms.ChoiceField(
        label="Who can reach it",
        choices=pages.described(options),
        widget=forms.RadioSelect,
        initial=Audience.ORGANIZATION,
    )


def prose_field(label: str, help_text: str, rows: int = 10, **more: Any) -> forms.CharField:
    return forms.CharField(label=label, help_text=help_text, widget=forms.Textarea({"rows": rows}), **more)


class _ManyFiles(forms.FileInput):
    allow_multiple_selected = True


def files_field(label: str, help_text: str, endings: tuple[str, ...]) -> forms.Field:
    """Its value is a list of uploads, which may be empty files."""
    most = f"{settings.MAX_REQUEST_BYTES / 2**20:.3g} MiB"
    return forms.Field(
        label=label,
        help_text=f"{help_text} Up to {most} at a time. For more, name the files in a manifest.",
        widget=_ManyFiles({"accept": ",".join(endings), "data-most-bytes": settings.MAX_REQUEST_BYTES}),
        error_messages={"required": "Choose at least one file."},
    )
