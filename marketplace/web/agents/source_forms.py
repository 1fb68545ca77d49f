"""Forms for what stands behind an agent. Each gives the manifest's keys, for `upstreams.draft`."""

from typing import Any

from django import forms
from django.http import QueryDict

from delegation.hosted.budgets import DEFAULTS
from drivethru.sources import PROVIDERS, Source
from marketplace.web.forms import EditForm

SECRETS = {"token": "token", "headers": "headers", "client_secret": "client secret", "api_key": "API key"}
_PLAIN = {"autocomplete": "off", "autocapitalize": "none", "spellcheck": "false"}
# A secret is never sent back, so htmx carries the browser's own input over to the redrawn form.
_SECRET = _PLAIN | {"hx-preserve": "true"}
_OAUTH = ("token_url", "client_id", "scope")


class _SecretLines(forms.Textarea):
    def format_value(self, value: Any) -> None:
        return None


def _text(label: str, help_text: str = "", *, required: bool = False) -> forms.CharField:
    return forms.CharField(label=label, help_text=help_text, required=required, widget=forms.TextInput(_PLAIN))


def _secret(label: str, help_text: str = "") -> forms.CharField:
    widget = forms.PasswordInput(_SECRET | {"autocomplete": "new-password"})
    return forms.CharField(label=label, help_text=help_text, required=False, widget=widget)


def _limit(label: str, name: str) -> forms.IntegerField:
    help_text = f"Empty is {DEFAULTS[name]:,}."
    return forms.IntegerField(label=label, help_text=help_text, required=False, min_value=1, max_value=10**15)


class SourceForm(EditForm):
    """As it stands, for a connected process, which has nothing to fill in."""

    folds: dict[str, tuple[str, ...]] = {}
    """Rare fields, under the summary that unfolds them."""

    def __init__(self, data: QueryDict | None, stored: Source | None = None, *, replaces: Source | None = None) -> None:
        current = stored or replaces
        state = [current.kind, current.config, current.secrets] if current else []
        super().__init__(data, initial=self.initial_for(stored.config) if stored else {}, state=state)
        self.stored = stored
        saved = [name for name in SECRETS if stored and name in stored.secrets and name in self.fields]
        for name in saved:
            self.fields[name].help_text = "Saved, and never shown again. Leave this empty to keep it."
        if saved:
            self.fields["forget"] = forms.MultipleChoiceField(
                label="Remove saved secrets",
                required=False,
                widget=forms.CheckboxSelectMultiple,
                choices=[(name, f"Remove the {SECRETS[name]}") for name in saved],
            )

    def initial_for(self, config: dict[str, Any]) -> dict[str, Any]:
        return dict(config)

    def values(self) -> dict[str, Any]:
        return {}

    def secret(self, name: str) -> Any:
        """None keeps what is stored, and an empty value clears it."""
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


class _Remote(SourceForm):
    url = _text("URL", required=True)
    token = _secret("Token", "Only if it asks for one. It is sent as a bearer.")
    headers = forms.CharField(
        label="Headers",
        required=False,
        help_text="One to a line, as in X-Api-Key: value.",
        widget=_SecretLines(_SECRET | {"rows": 2}),
    )
    token_url = _text("OAuth token URL", "For client credentials. We fetch tokens there and keep them fresh.")
    client_id = _text("OAuth client ID")
    client_secret = _secret("OAuth client secret")
    scope = _text("OAuth scope")

    folds = {"Other ways to sign in": ("headers", "token_url", "client_id", "client_secret", "scope")}

    def initial_for(self, config: dict[str, Any]) -> dict[str, Any]:
        return {**config, **config.get("oauth", {})}

    def clean_headers(self) -> dict[str, str]:
        lines = [line.partition(":") for line in self.cleaned_data["headers"].splitlines() if line.strip()]
        if not all(len(name.split()) == 1 and value.strip() for name, _, value in lines):
            raise forms.ValidationError("Write each header on its own line, as Name: value.")
        return {name.strip(): value.strip() for name, _, value in lines}

    def clean(self) -> dict[str, Any]:
        given = super().clean()
        if any(given.get(name) for name in (*_OAUTH, "client_secret")):
            for name in ("token_url", "client_id"):
                if not given.get(name):
                    self.add_error(name, "OAuth needs both a token URL and a client ID.")
        return given

    def values(self) -> dict[str, Any]:
        oauth = {name: self.cleaned_data[name] for name in _OAUTH if self.cleaned_data.get(name)}
        return {
            "url": self.cleaned_data.get("url"),
            "token": self.secret("token"),
            "headers": self.secret("headers"),
            "oauth": oauth,
            "client_secret": self.secret("client_secret") if oauth else "",
        }


class A2AForm(_Remote):
    url = _text("Agent URL", "Its base URL, or the URL of its agent card.", required=True)
    endpoint = _text("Endpoint", "Where calls go. Needed only when the card names another origin than its own.")
    caller_note = forms.BooleanField(
        label="Tell it in words who is calling",
        required=False,
        initial=True,
        help_text="A stock agent reads no metadata, so we add a line about the outside caller and their preferences.",
    )

    folds = _Remote.folds | {"Endpoint and caller note": ("endpoint", "caller_note")}

    def values(self) -> dict[str, Any]:
        given = self.cleaned_data
        return super().values() | {"endpoint": given["endpoint"], "caller_note": "" if given["caller_note"] else False}


class MCPForm(_Remote):
    url = _text("Server URL", "Its streamable HTTP endpoint, which often ends in /mcp.", required=True)
    tool_prefix = forms.RegexField(
        r"^[A-Za-z0-9_-]{0,40}$",
        label="Prefix for its tools",
        required=False,
        strip=True,
        help_text="With stock, the tool lookup becomes stock_lookup. Changing this later resets its tools' toggles.",
        error_messages={"invalid": "Use up to 40 letters, digits, hyphens and underscores."},
        widget=forms.TextInput(_PLAIN),
    )
    callbacks = forms.BooleanField(
        label="Let it call back as this agent",
        required=False,
        help_text="It gets a token with each call. Leave this off for a server that a third party runs.",
    )

    folds = _Remote.folds | {"Tool names and callbacks": ("tool_prefix", "callbacks")}

    def __init__(self, data: QueryDict | None, stored: Source | None = None) -> None:
        super().__init__(data, stored)
        if stored:
            self.initial["tool_prefix"] = stored.facts.get("prefix")
        if stored and stored.config.get("command"):
            self.fields = {name: self.fields[name] for name in ("fingerprint", "tool_prefix", "callbacks")}
            self.folds = {}

    def values(self) -> dict[str, Any]:
        given = self.cleaned_data
        return super().values() | {"prefix": given["tool_prefix"], "callbacks": given["callbacks"] or ""}


class NewServerForm(MCPForm):
    name = forms.RegexField(
        r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$",
        label="Name",
        strip=True,
        help_text="A short name for this server, such as stock-db.",
        error_messages={"invalid": "Use up to 63 letters, digits, dots and hyphens, starting with a letter or digit."},
        widget=forms.TextInput(_PLAIN),
    )
    field_order = ["name"]

    def __init__(self, data: QueryDict | None) -> None:
        super().__init__(data)
        self.fields["tool_prefix"].help_text = "With stock, the tool lookup becomes stock_lookup. Empty takes the name."

    def values(self) -> dict[str, Any]:
        return super().values() | {"prefix": self.cleaned_data["tool_prefix"] or None}


class ModelForm(SourceForm):
    provider = forms.ChoiceField(
        label="Provider", choices=[(each, "OpenAI" if each == "openai" else each.title()) for each in PROVIDERS]
    )
    model = _text("Model", "As the provider names it.", required=True)
    base_url = _text("Base URL", "Only for a gateway or your own server. With OpenAI it must speak chat completions.")
    api_key = _secret("API key")
    media_types = _text("Files that it takes", "Media types with commas between, such as application/pdf, image/*.")
    max_steps = _limit("Steps per turn", "max_steps")
    max_tokens = _limit("Tokens per turn", "max_tokens")
    context_tokens = _limit("Tokens of context", "context_tokens")
    daily_tokens = _limit("Tokens per day", "daily_tokens")
    daily_tokens_per_outsider = _limit("Tokens per day for each outside organization", "daily_tokens_per_outsider")

    folds = {"Limits and files": (*DEFAULTS, "media_types")}

    def initial_for(self, config: dict[str, Any]) -> dict[str, Any]:
        provider, _, model = config["name"].partition(":")
        return config | {"provider": provider, "model": model, "media_types": ", ".join(config.get("files", []))}

    def values(self) -> dict[str, Any]:
        given = self.cleaned_data
        return {
            "name": f"{given['provider']}:{given['model']}",
            "base_url": given["base_url"],
            "api_key": self.secret("api_key"),
            "files": given["media_types"].replace(",", " ").split(),
            **{name: given[name] or "" for name in DEFAULTS},
        }


RUNTIME_FORMS: dict[str, type[SourceForm]] = {"a2a": A2AForm, "model": ModelForm, "connected": SourceForm}
