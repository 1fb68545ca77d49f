"""The form for a hosted model."""

from typing import Any

from django import forms

from delegation.hosted.token_limits import DEFAULTS
from drivethru.kinds.model import PROVIDERS
from marketplace.web.sources.forms import SourceForm, secret_field, text_field
from marketplace.web.typed_fields import NumberField


def _limit(label: str, name: str) -> NumberField:
    help_text = f"Empty is {DEFAULTS[name]:,}."
    return NumberField(whole=True, label=label, help_text=help_text, required=False)


class ModelForm(SourceForm):
    provider = forms.ChoiceField(
        label="Provider", choices=[(each, "OpenAI" if each == "openai" else each.title()) for each in PROVIDERS]
    )
    model = text_field("Model", "As the provider names it.", required=True)
    base_url = text_field("Base URL", "Only for a gateway or your own server.")
    api = forms.ChoiceField(
        label="OpenAI API",
        required=False,
        choices=[
            ("", "Responses at OpenAI, chat completions elsewhere"),
            ("responses", "Responses"),
            ("chat", "Chat completions"),
        ],
    )
    api_key = secret_field("API key")
    media_types = text_field(
        "Files that it takes", "Media types with commas between, such as application/pdf, image/*."
    )
    max_steps = _limit("Steps per turn", "max_steps")
    max_tokens = _limit("Tokens per turn", "max_tokens")
    context_tokens = _limit("Tokens of context", "context_tokens")
    daily_tokens = _limit("Tokens per day", "daily_tokens")
    daily_tokens_per_outsider = _limit("Tokens per day for each outside organization", "daily_tokens_per_outsider")

    renamed = {"name": "model"}
    folds = {"Limits, files and API": (*DEFAULTS, "media_types", "api")}

    def initial_for(self, config: dict[str, Any]) -> dict[str, Any]:
        provider, _, model = config["name"].partition(":")
        return config | {"provider": provider, "model": model, "media_types": ", ".join(config.get("files", []))}

    def values(self) -> dict[str, Any]:
        given = self.cleaned_data
        return {
            "name": f"{given['provider']}:{given['model']}",
            "base_url": given["base_url"],
            "api": given["api"],
            "api_key": self.secret("api_key"),
            "files": given["media_types"].replace(",", " ").split(),
            **{name: given[name] or "" for name in DEFAULTS},
        }
