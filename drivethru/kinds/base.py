"""What every kind of upstream states about itself, and one upstream's settings as plain values."""

import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from fnmatch import fnmatch
from typing import Any
from urllib.parse import quote

from drivethru.protocol.cards import origin
from marketplace.lib import masking
from marketplace.lib.validation.specs import Spec

Plan = dict[str, Any]
"""A capability's `operation`."""

HIDDEN = "hidden"
"""The key, among a source's secrets, of the texts that came from the environment."""


LOST = "Its address and credentials were lost with the site's secret key. Give them again."


class Kind:
    """One kind of upstream. This base class itself stands for an agent that has no runtime."""

    name = ""
    """It is stored in rows, so it never changes."""
    title = ""
    noun = ""
    """What to call it inside a sentence."""
    short_noun = "server"
    """What to call it on a button."""
    icon = "box"
    summary = ""
    key = ""
    """Its key in a manifest. A runtime is one entry there, and servers are a list of named entries."""
    usual_name = "tools"
    """The name of a server that is added together with its agent."""
    spec: type[Spec] | None = None
    """The keys of an entry. With none, the entry is just `true`."""
    secrets: dict[str, str] = {}
    """The keys that are stored encrypted and never shown again, each with what to call it."""
    is_runtime = True
    """It answers for the agent, which has at most one. Anything else is a server that adds tools."""
    import_proves_it_works = False
    """An import talks to the very server that calls go to, and not only to where its card or document is."""
    is_hosted = False
    """We run its turns, so the rules hold in code even in chat."""
    syncs = False
    """It has an address, from which its capabilities are imported again on a schedule."""
    dials_in = False
    """It connects to us and says what it can do, so there is nothing to import."""
    names_its_oauth_server = False
    """Its metadata says where its customers sign in, and their tokens are asked for by its URL."""
    takes_text = True
    takes_answer_parts = False
    """Files and data can go to it with an answer."""
    attempt = "Setting it up"
    """What an import tries, for the page that reports a failure. `{}` stands for its URL."""
    advice = ""
    """What to check when an import fails."""

    def __repr__(self) -> str:
        return self.name

    def may_do_anything(self, source: "UpstreamSettings", name: str) -> bool:
        """Whether a call to this capability could lead to anything that the upstream can do."""
        return False

    def is_another_site(self, source: "UpstreamSettings", names: Collection[str]) -> bool:
        """Whether this upstream, whose capabilities have these names, is really an agent on a Drive-Thru site."""
        return False

    def called_urls(self, source: "UpstreamSettings", operation: Plan | None) -> list[str]:
        """Where a call is really sent. It is empty if we dial no address that tells one system from another."""
        return []

    def check(self, config: dict[str, Any]) -> None:
        """Refuses settings that lack something it needs."""

    def origins(self, config: dict[str, Any]) -> list[str]:
        """Everywhere that its secrets are sent."""
        urls = (config.get("url"), config.get("endpoint") or config.get("url"), config.get("base_url"))
        return [origin(url or "") for url in (*urls, config.get("oauth", {}).get("token_url"))]

    def check_request(self, operation: Plan, arguments: dict[str, Any], files: list[dict[str, Any]]) -> None:
        """Refuses a call that could not be written as this operation's request."""

    def media_types(self, source: "UpstreamSettings", operation: Plan | None = None) -> Iterable[str]:
        """The files that it takes, as patterns."""
        return source.facts.get("input_modes") or ["*"]

    def takes(self, source: "UpstreamSettings", file: dict[str, Any], operation: Plan | None = None) -> bool:
        given = file["media_type"].partition(";")[0].strip().lower()
        return any(
            fnmatch(given, each.lower()) or each in ("file", given.partition("/")[0])
            for each in self.media_types(source, operation)
        )


@dataclass(frozen=True)
class UpstreamSettings:
    kind: Kind
    name: str = ""
    """A server's name. An agent's runtime has none."""
    config: dict[str, Any] = field(default_factory=dict)
    secrets: dict[str, Any] = field(default_factory=dict, repr=False)
    facts: dict[str, Any] = field(default_factory=dict)
    """What the last import learned about how to call it."""
    id: int = 0
    version: int = 1
    is_unchanged: bool = False
    """It is a draft that changes nothing about a stored source."""
    is_proven: bool = False
    """It is unchanged, and that source works."""
    is_of_outside_supplier: bool = False
    """Only an import knows this, since it then reads prices too."""
    tries_credential: bool = False
    """Somebody is waiting to hear whether its credential works, even if its card can be read without one."""
    document: bytes | None = field(default=None, repr=False)
    """The content of its `file`. Only an import has it, since calls have no need of it."""

    @property
    def address(self) -> list[Any]:
        """What decides which server a call reaches."""
        return [self.kind.name, *(self.config.get(key) for key in ("url", "endpoint", "server", "command", "args"))]

    @property
    def account(self) -> dict[str, str]:
        """How each outside customer signs in, with what the upstream's own metadata adds. Empty if none does."""
        stated = self.config.get("account", {})
        return dict(stated if stated.get("token_url") or not stated else self.facts.get("account", {}) | stated)

    @property
    def _called_url(self) -> str:
        return str(self.facts.get("endpoint") or self.config.get("server") or self.config.get("url") or "")

    @property
    def import_proves_it_can_be_reached(self) -> bool:
        """Whether an import dials the one server that a call needs."""
        imported = self.facts.get("card_url") or self.config.get("url")
        return bool(imported) and "oauth" not in self.config and origin(str(imported)) == origin(self._called_url)

    @property
    def account_scope(self) -> str:
        """What a customer's credential is given for. It is never sent once this has changed."""
        called, account = self._called_url, self.account
        places = [origin(url or "") for url in (called, account.get("authorize_url"), account.get("token_url"))]
        return " ".join([*places, account.get("kind", ""), account.get("client_id", "")])

    @property
    def account_name(self) -> str:
        """What customers call it when they connect their account."""
        return self.name or self.kind.key

    def signed_with(self, secret: str) -> "UpstreamSettings":
        """The same source with a customer's key or access token, and with none of its publisher's credentials."""
        header = self.account.get("header")
        secrets = {HIDDEN: self.hidden} | ({"headers": {header: secret}} if header else {"token": secret})
        return replace(self, config={k: v for k, v in self.config.items() if k != "oauth"}, secrets=secrets)

    @property
    def shares_orders(self) -> bool:
        """Whether it is an outside supplier's listing on another Drive-Thru site, with which whole orders cross."""
        return bool(self.facts.get("shares_orders"))

    @property
    def is_lost(self) -> bool:
        return self.kind.spec is not None and not self.config

    @property
    def origins(self) -> list[str]:
        return self.kind.origins(self.config)

    @property
    def label(self) -> str:
        return f"{self.kind.noun} '{self.name}'" if self.name else self.kind.noun

    def takes(self, file: dict[str, Any], operation: Plan | None = None) -> bool:
        return self.kind.takes(self, file, operation)

    @property
    def hidden(self) -> list[str]:
        """The texts inside its URLs and arguments that came from the environment."""
        return list(self.secrets.get(HIDDEN, []))

    @property
    def shown_config(self) -> dict[str, Any]:
        """Its settings, with a placeholder for each secret in a URL or an argument."""
        return with_addresses(self.config, lambda key, text: masking.masked(text, self.hidden))

    def redact(self, text: str) -> str:
        """The text with none of its secrets, and with just the origin of each of its URLs."""
        secrets = [each for value in self.secrets.values() for each in _texts(value)]
        secrets += [quote(each, safe="") for each in self.secrets.get("query", {}).values()]
        for address in addresses(self.config):
            secrets += masking.secrets_in(address)
            start = address.partition("?")[0].rstrip("/")
            if "://" in start and (start != origin(start) or "?" in address):
                text = re.sub(re.escape(start) + r"([^\s'\"]*[^\s'\".,:;)])?", origin(start), text)
        for secret in sorted((each for each in secrets if len(each) >= 6), key=len, reverse=True):
            if secret.rstrip("/") not in self.origins:
                text = text.replace(secret, "[secret]").replace(secret.removeprefix("Bearer "), "[secret]")
        return text


def _texts(value: Any) -> Iterable[str]:
    return value.values() if isinstance(value, dict) else value if isinstance(value, list) else [value]


def with_addresses(config: dict[str, Any], change: Callable[[str, str], str]) -> dict[str, Any]:
    """The settings, with `change(key, text)` in place of each URL and each argument of a program."""
    changed = dict(config)
    for key, value in config.items():
        if key == "args":
            changed[key] = [change(key, each) for each in value]
        elif key in ("oauth", "account"):
            changed[key] = with_addresses(value, change)
        elif value and key.endswith(("url", "endpoint", "server")):
            changed[key] = change(key, value)
    return changed


def addresses(config: dict[str, Any], only: str = "") -> list[str]:
    """Each URL and each argument of a program, or those under one key."""
    found: list[str] = []

    def note(key: str, text: str) -> str:
        found.extend([text] if only in ("", key) else [])
        return text

    with_addresses(config, note)
    return found
