"""The forms for upstreams that we call over the network: how we sign in, and how their customers do."""

from typing import Any

from django import forms
from django.http import QueryDict

from drivethru.kinds.base import Kind, UpstreamSettings
from marketplace.lib.text import links
from marketplace.web.agents import pages
from marketplace.web.sources.forms import SourceForm, secret_field, secret_lines, text_field

_OAUTH = ("token_url", "client_id", "scope", "audience", "resource")
_ACCOUNTS = {
    "none": ("With your credential", "Every call signs in as you do. Pin an argument to keep customers apart."),
    "key": ("With a key of their own", "Each customer connects the key that you gave it."),
    "oauth": ("By signing in with OAuth", "Each customer signs in at your server, and we keep its token fresh."),
}
_ACCOUNT_KEYS = {
    "none": (),
    "key": ("label", "header"),
    "oauth": ("label", "client_id", "scope", "authorize_url", "token_url"),
}


class RemoteForm(SourceForm):
    url = text_field("URL", required=True)
    token = secret_field("Token", "Only if it asks for one. It is sent as a bearer.")
    headers = secret_lines("Headers", "One to a line, as in X-Api-Key: value.")
    token_url = text_field("OAuth token URL", "For client credentials. We fetch tokens there and keep them fresh.")
    client_id = text_field("OAuth client ID")
    client_secret = secret_field("OAuth client secret")
    scope = text_field("OAuth scope")
    audience = text_field("OAuth audience", "Only if its token endpoint asks for one.")
    resource = text_field(
        "OAuth resource", "Only if its token endpoint asks for one. For an MCP server, empty is its URL."
    )

    account_kind = forms.ChoiceField(
        label="How outside customers' calls sign in",
        required=False,
        initial="none",
        widget=forms.RadioSelect,
        choices=pages.described(_ACCOUNTS),
    )
    account_label = text_field("What to call it", "Customers see this, as in Your portal key.")
    account_header = text_field("Header for their key", "Such as X-Api-Key. Empty sends it as a bearer.")
    account_client_id = text_field(
        "Client ID", "Register this site at your OAuth server. Once saved, Settings shows its redirect URL."
    )
    account_secret = secret_field("Client secret", "Leave it empty for a public client.")
    account_scope = text_field("Scope")
    account_authorize_url = text_field("Authorization URL", "Where a customer signs in.")
    account_token_url = text_field("Token URL")

    folds = {
        "Other ways to sign in": (
            "headers",
            "token_url",
            "client_id",
            "client_secret",
            "scope",
            "audience",
            "resource",
        ),
        "Each customer's own login": tuple(
            f"account_{each}"
            for each in ("kind", "label", "header", "client_id", "secret", "scope", "authorize_url", "token_url")
        ),
    }
    renamed = {
        "account": "account_kind",
        "header": "account_header",
        "label": "account_label",
        "authorize_url": "account_authorize_url",
    }

    def initial_for(self, config: dict[str, Any]) -> dict[str, Any]:
        account = {f"account_{key}": value for key, value in config.get("account", {}).items()}
        return {**config, **config.get("oauth", {}), **account}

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
        if given.get("account_kind") == "oauth":
            self._check_oauth_account(given)
        return given

    def _check_oauth_account(self, given: dict[str, Any]) -> None:
        urls = ("account_authorize_url", "account_token_url")
        needs_urls = any(map(given.get, urls)) or not self.kind.names_its_oauth_server
        for name in ("account_client_id", *(urls if needs_urls else ())):
            if not given.get(name):
                self.add_error(name, "Signing in with OAuth needs this.")
            elif name in urls:
                with self.refusals():
                    links.clean_url(given[name], name)

    def _account(self) -> dict[str, Any] | None:
        if not (kind := self.cleaned_data.get("account_kind")):
            return None
        account = {"kind": kind} | {key: self.cleaned_data[f"account_{key}"] for key in _ACCOUNT_KEYS[kind]}
        return account | {"client_secret": self.secret("account_secret") if kind == "oauth" else ""}

    def _headers(self) -> dict[str, str | None] | None:
        """A saved header is kept unless it is typed again or removed."""
        if (typed := self.cleaned_data.get("headers")) is None:
            return None
        dropped = {
            *map(str.lower, typed),
            *(each.removeprefix("header ").lower() for each in self.cleaned_data.get("forget", []) if " " in each),
        }
        saved = self.stored.secrets.get("headers", {}) if self.stored else {}
        return {name: None for name in saved if name.lower() not in dropped} | dict(typed)

    def values(self) -> dict[str, Any]:
        oauth = {name: self.cleaned_data[name] for name in _OAUTH if self.cleaned_data.get(name)}
        return {
            "url": self.cleaned_data.get("url"),
            "token": self.secret("token"),
            "headers": self._headers(),
            "oauth": oauth and oauth | {"client_secret": self.secret("client_secret")},
            "account": self._account(),
        }


class A2AForm(RemoteForm):
    url = text_field("Agent URL", "Its base URL, or the URL of its agent card.", required=True)
    endpoint = text_field("Endpoint", "Where calls go. Needed only when the card names another origin than its own.")
    caller_note = forms.BooleanField(
        label="Tell it in words who is calling",
        required=False,
        initial=True,
        help_text="A stock agent reads no metadata, so we add a line about the outside caller and their preferences.",
    )

    enforces_grants = forms.BooleanField(
        label="It checks what each caller was granted",
        required=False,
        help_text="Tick this only if its code keeps to the named skill and to the granted list in our context. "
        "Otherwise every call needs the approvals of its strictest skill.",
    )
    folds = RemoteForm.folds | {"Endpoint, caller note and grants": ("endpoint", "caller_note", "enforces_grants")}

    def values(self) -> dict[str, Any]:
        given = self.cleaned_data
        return super().values() | {
            "endpoint": given["endpoint"],
            "enforces_grants": given["enforces_grants"] or "",
            "caller_note": "" if given["caller_note"] else False,
        }


class ServerForm(RemoteForm):
    tool_prefix = text_field(
        "Prefix for its tools",
        "With stock, the tool lookup becomes stock_lookup. If you change it later, toggles and approvals follow.",
    )
    renamed = RemoteForm.renamed | {"prefix": "tool_prefix"}

    def __init__(self, data: QueryDict | None, kind: Kind, stored: UpstreamSettings | None = None) -> None:
        super().__init__(data, kind, stored)
        if stored:
            self.initial["tool_prefix"] = stored.facts.get("prefix")

    def values(self) -> dict[str, Any]:
        return super().values() | {
            "prefix": self.cleaned_data["tool_prefix"] or (None if "name" in self.fields else "")
        }

    def ask_for_name(self) -> None:
        super().ask_for_name()
        self.fields["tool_prefix"].help_text = "With stock, the tool lookup becomes stock_lookup. Empty takes the name."


class MCPForm(ServerForm):
    url = text_field("Server URL", "Its streamable HTTP endpoint, which often ends in /mcp.", required=True)
    callbacks = forms.BooleanField(
        label="Let it call back as this agent",
        required=False,
        help_text="It gets a token with each call. Leave this off for a server that a third party runs.",
    )
    folds = RemoteForm.folds | {"Tool names and callbacks": ("tool_prefix", "callbacks")}

    def __init__(self, data: QueryDict | None, kind: Kind, stored: UpstreamSettings | None = None) -> None:
        super().__init__(data, kind, stored)
        if stored and stored.config.get("command"):
            self.fields = {name: self.fields[name] for name in ("fingerprint", "tool_prefix", "callbacks")}
            self.fields["shared"] = forms.BooleanField(
                label="One process serves every customer",
                required=False,
                help_text="Only for a program that keeps no state. Otherwise each customer has a process of its own.",
            )
            self.folds = {}

    def values(self) -> dict[str, Any]:
        given = self.cleaned_data
        return super().values() | {key: given[key] or "" for key in ("callbacks", "shared") if key in given}
