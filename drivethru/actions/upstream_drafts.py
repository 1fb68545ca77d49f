"""Working out the source that some manifest keys would give, before anything is tried or stored."""

import json
from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from accounts.models import Agent
from accounts.principals import Principal
from drivethru.kinds.base import HIDDEN, Kind, UpstreamSettings, addresses, with_addresses
from drivethru.models import SourceFile, Upstream
from drivethru.protocol.cards import origin
from drivethru.protocol.openapi.documents import MAX_BYTES
from marketplace.lib import masking
from marketplace.lib.errors import Refusal, invalid
from marketplace.lib.validation import parsing

STORED = "(stored)"
"""The `file` of a source whose document we keep, whether it came as a file or as text."""
_WAYS = {"url": ("url",), "command": ("command", "args"), "file": ("file",)}
"""The ways to say where a source is, each with its keys. Giving one drops the others."""
_CLIENT_SECRETS = {"oauth": "client_secret", "account": "account_secret"}


def draft(
    actor: Principal | None,
    agent: Agent | None,
    kind: Kind,
    name: str = "",
    hidden: Collection[str] = (),
    /,
    **values: Any,
) -> UpstreamSettings:
    """The source that results from giving these manifest keys, to be inspected and then saved.

    A key that is None or left out keeps its stored value, and an empty one is cleared. Stored secrets are
    dropped if they would go to another origin. No actor means the command line.
    `hidden` are texts that came from the environment. Among `headers`, a name with None keeps its stored value.
    """
    stored = Upstream.objects.filter(agent=agent, kind=kind.name, name=name).first() if agent else None
    if name and agent and not stored and (other := Upstream.objects.filter(agent=agent, name=name).first()):
        raise invalid(f"'{name}' is already the name of this agent's {other.traits.noun}. Choose another.", "name")
    old = to_import(stored) if stored else UpstreamSettings(kind, name)
    headers = values.get("headers") or {}
    unchanged = [each for each, value in headers.items() if value is None]
    if unchanged:
        values["headers"] = {each: value for each, value in headers.items() if value is not None}
    given = with_addresses(_tidied(kind, name, values), partial(_restored, old, Counter()))
    document = _document(actor, old, given)
    ways = [way for way in _WAYS if given.get(way)]
    replaced = [key for way, keys in _WAYS.items() if ways and way not in ways for key in keys]
    config = {key: value for key, value in old.config.items() if key not in replaced}
    new = replace(old, config=_present(config | {k: v for k, v in given.items() if k not in kind.secrets}))
    kept = _kept_secrets(old, new)
    secrets = kept | {key: value for key, value in given.items() if key in kind.secrets}
    if unchanged:
        secrets["headers"] = {k: v for k, v in kept.get("headers", {}).items() if k in unchanged} | given["headers"]
    within = addresses(new.config)
    secrets[HIDDEN] = sorted({each for each in (*old.hidden, *hidden) if any(each in text for text in within)})
    new = replace(new, secrets=_present(secrets), document=document)
    _check(actor, old, new)
    # What was learned about it holds only for the same address. One that is unchanged and working need not be tried.
    is_unchanged = stored is not None and replace(new, facts=old.facts) == old
    facts = old.facts if new.address == old.address else {}
    return replace(
        new, facts=facts, is_unchanged=is_unchanged, is_proven=is_unchanged and bool(stored and stored.is_up)
    )


def _restored(old: UpstreamSettings, taken: Counter[str], key: str, text: str) -> str:
    """Puts the stored secret back where a value has a placeholder. Arguments that look alike are matched in their
    order.
    """
    stored = addresses(old.config, key)
    if key == "args":
        stored = [each for each in stored if masking.masked(each, old.hidden) == text][taken[text] :]
        taken[text] += 1
    return masking.restored(text, stored, old.hidden, key)


def _tidied(kind: Kind, name: str, values: dict[str, Any]) -> dict[str, Any]:
    """The values as the kind's spec reads them, with each OAuth client's secret lifted out to be stored as one."""
    given = {key: value for key, value in values.items() if value is not None}
    if kind.spec:
        named = {} if kind.is_runtime else {"name": name}
        parsed = parsing.parse(kind.spec, _present(given) | named, by_field=True).given()
        given = {key: parsed.get(key, value) for key, value in given.items()}
    if given.get("account", {}).get("kind") == "none":
        given["account"] = {}
    for entry, name in ((entry, name) for entry, name in _CLIENT_SECRETS.items() if entry in given):
        secret = given[entry].get("client_secret") if given[entry] else ""
        given[entry] = {key: value for key, value in (given[entry] or {}).items() if value and key != "client_secret"}
        given |= {} if secret is None else {name: secret}
    return given


def _present(values: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value not in ("", [], {}) or key == "prefix"}


def _check(actor: Principal | None, old: UpstreamSettings, new: UpstreamSettings) -> None:
    def program(source: UpstreamSettings) -> tuple[Any, ...]:
        return source.config.get("command"), source.config.get("args"), source.secrets.get("env")

    if new.config.get("command") and program(new) != program(old) and actor and not actor.is_command_line:
        raise Refusal("forbidden", "Only the command line can set a program for the server to run.", field="command")
    new.kind.check(new.config)
    headers = new.secrets.get("headers", {})
    for text in (new.secrets.get("token", ""), new.secrets.get("api_key", ""), *headers, *headers.values()):
        if not (text.isascii() and text.isprintable()):
            raise invalid("A token, key or header must be one line of plain ASCII.", "token")


def to_import(upstream: Upstream) -> UpstreamSettings:
    """Its source, with the document that is stored for it, if any."""
    source = upstream.source
    stored = SourceFile.objects.filter(upstream=upstream).first() if "file" in source.config else None
    source = replace(source, is_of_outside_supplier=upstream.agent.is_outside_supplier)
    return replace(source, document=stored.content) if stored else source


def _document(actor: Principal | None, old: UpstreamSettings, given: dict[str, Any]) -> bytes | None:
    """The document in UTF-8. Among the given keys, `STORED` takes the place of a `file` or a `document`."""
    text, file = given.pop("document", None), given.pop("file", None)
    if not (text or file):
        return None if given.get("url") else old.document
    given["file"] = STORED
    if text:
        return str(text).encode(errors="replace")
    if actor and not actor.is_command_line:
        raise Refusal(
            "forbidden", "Only the command line can read a file. Give its url, or the document.", field="file"
        )
    try:
        with Path(file).open("rb") as opened:
            content = opened.read(MAX_BYTES + 1)
        return content if len(content) > MAX_BYTES else content.decode(json.detect_encoding(content)).encode()
    except UnicodeError:
        raise invalid(f"{file} is not text. Save it as UTF-8.", "file") from None
    except (OSError, ValueError) as error:
        raise invalid(f"{file} cannot be read: {getattr(error, 'strerror', error)}.", "file") from None


def _kept_secrets(old: UpstreamSettings, new: UpstreamSettings) -> dict[str, Any]:
    kept = old.secrets if new.origins == old.origins else {}
    was, now = (origin(each.config.get("account", {}).get("token_url", "")) for each in (old, new))
    return {key: value for key, value in kept.items() if key != "account_secret" or was == now}
