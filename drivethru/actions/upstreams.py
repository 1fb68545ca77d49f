"""An agent's runtime and MCP servers, and the capabilities that are imported from them."""

import json
from dataclasses import replace
from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from accounts import audit, notices
from accounts.models import Agent
from accounts.principals import Principal
from drivethru import grants
from drivethru.actions import listings
from drivethru.models import Binding, Capability, Upstream
from drivethru.sdk import _names
from drivethru.sources import CHAT, PROVIDERS, SECRET_KEYS, Found, Source
from marketplace.lib import links
from marketplace.lib.errors import Refusal, invalid

MAX_CAPABILITIES = 1000


def upstreams(agent: Agent) -> QuerySet[Upstream]:
    return Upstream.objects.filter(agent=agent).order_by("id")


def draft(actor: Principal | None, agent: Agent | None, kind: str, name: str = "", /, **values: Any) -> Source:
    """The source that results from giving these manifest keys, to be inspected and then saved.

    A key that is None or left out keeps its stored value, and an empty one is cleared. Stored secrets are
    dropped if they would go to another origin. No actor means the command line.
    """
    stored = upstreams(agent).filter(kind=kind, name=name).first() if agent else None
    old = stored.source if stored else Source(kind, name)
    given: dict[str, Any] = {key: value.strip() if isinstance(value, str) else value for key, value in values.items()}
    given = {key: value for key, value in given.items() if value is not None}
    for key in ("url", "endpoint", "base_url"):
        if given.get(key):
            given[key] = links.clean_url(given[key], key)
    if given.get("oauth"):
        oauth = {key: value for key, value in given["oauth"].items() if value is not None}
        given |= {"client_secret": oauth.pop("client_secret")} if "client_secret" in oauth else {}
        given["oauth"] = oauth | {"token_url": links.clean_url(oauth.get("token_url", ""), "token_url")}
    replaced = ("command", "args") if given.get("url") else ("url",) if given.get("command") else ()
    config = {key: value for key, value in old.config.items() if key not in replaced}
    new = replace(old, config=_present(config | {k: v for k, v in given.items() if k not in SECRET_KEYS}))
    kept = old.secrets if new.origins == old.origins else {}
    new = replace(new, secrets=_present(kept | {k: v for k, v in given.items() if k in SECRET_KEYS}))
    _check(actor, old, new)
    return new


def _present(values: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value not in ("", [], {}) or key == "prefix"}


def _check(actor: Principal | None, old: Source, new: Source) -> None:
    def program(source: Source) -> tuple[Any, ...]:
        return source.config.get("command"), source.config.get("args"), source.secrets.get("env")

    if new.config.get("command") and program(new) != program(old) and actor and not actor.is_command_line:
        raise Refusal("forbidden", "Only the command line can set a program for the server to run.", field="command")
    if new.kind in ("a2a", "mcp") and not (new.config.get("url") or new.config.get("command")):
        raise invalid("Give its url." if new.kind == "a2a" else "Give its url, or a command.", "url")
    if new.kind == "model" and new.config.get("name", "").partition(":")[0] not in PROVIDERS:
        raise invalid(f"Write it as provider:model, where the provider is one of {', '.join(PROVIDERS)}.", "name")
    if new.kind == "mcp" and not new.name:
        raise invalid("Give the server a name.", "name")
    headers = new.secrets.get("headers", {})
    for text in (new.secrets.get("token", ""), new.secrets.get("api_key", ""), *headers, *headers.values()):
        if not (text.isascii() and text.isprintable()):
            raise invalid("A token, key or header must be one line of plain ASCII.", "token")


@transaction.atomic
def save_upstream(actor: Principal, agent: Agent, source: Source, found: Found) -> Upstream:
    """Stores a drafted source, with what `delegation.imports.inspect` found there."""
    actor.must_manage(agent.organization_id)
    upstream = upstreams(agent).filter(name=source.name).first() or Upstream(agent=agent, name=source.name)
    switched = upstream.kind != source.kind
    audit.change(
        actor,
        "upstream.saved",
        f"{agent} {source.label}",
        upstream,
        kind=source.kind,
        config=source.config,
        secrets=json.dumps(source.secrets, sort_keys=True),
    )
    if source.kind != "mcp":
        agent.runtime = source.kind
        agent.save(update_fields=["runtime"])
    upstream.agent = agent
    if source.kind != "connected" or switched:
        record_sync(upstream, found)
    return upstream


@transaction.atomic
def remove_upstream(actor: Principal, upstream: Upstream) -> None:
    agent = upstream.agent
    actor.must_manage(agent.organization_id)
    audit.record(actor, "upstream.removed", f"{agent} {upstream.source.label}")
    notices.clear(agent, "upstream_down", upstream.pk)
    if upstream.kind != "mcp":
        agent.runtime = ""
        agent.save(update_fields=["runtime"])
    upstream.delete()
    listings.offer_changed(agent)


@transaction.atomic
def record_sync(upstream: Upstream, found: Found) -> None:
    """A new capability starts unpublished, and one that vanished is kept as gone."""
    if len(found.offers) > MAX_CAPABILITIES:
        raise invalid(f"It offers {len(found.offers):,} capabilities, and the limit is {MAX_CAPABILITIES:,}.")
    agent = upstream.agent
    Agent.objects.select_for_update(no_key=True).get(pk=agent.pk)
    everything = list(Capability.objects.filter(agent=agent))
    mine = {each.source_name: each for each in everything if each.upstream_id == upstream.pk}
    prefix = upstream.config.get("prefix", _names.default_prefix(upstream.name))
    if upstream.facts.get("prefix", prefix) != prefix:
        upstream.capabilities.all().delete()
        everything, mine = [each for each in everything if each.upstream_id != upstream.pk], {}
    new = [offer.name for offer in found.offers if offer.name not in mine]
    names = _names_for(upstream, prefix, new, {each.name for each in everything})
    for offer in found.offers:
        row = mine.pop(offer.name, None) or Capability(
            agent=agent, upstream=upstream, source_name=offer.name, name=names[offer.name]
        )
        values = {
            "title": offer.title,
            "description": offer.description,
            "examples": list(offer.examples),
            "input_schema": offer.input_schema,
            "source_effect": offer.effect,
            "source_idempotent": offer.idempotent,
            "gone": False,
        }
        if row.pk is None or any(getattr(row, key) != value for key, value in values.items()):
            row.__dict__.update(values)
            row.save()
    Capability.objects.filter(pk__in=[each.pk for each in mine.values()]).update(gone=True)
    if found.facts.get("registered") and listings.awaits_process(agent):
        _complete_early_bindings(agent)
    upstream.facts, upstream.synced_at = found.facts | {"prefix": prefix}, timezone.now()
    upstream.down_since, upstream.last_error = None, ""
    upstream.save(update_fields=["facts", "synced_at", "down_since", "last_error"])
    notices.clear(agent, "upstream_down", upstream.pk)
    listings.offer_changed(agent)


def _complete_early_bindings(agent: Agent) -> None:
    """Bindings made before a process first connected knew no schemas, so its first arguments are no change."""
    for binding in Binding.objects.filter(target=agent).select_related("agent"):
        menu = grants.menu(agent, binding.agent.organization_id)
        for name in binding.toggles.keys() & menu.shown.keys() if menu else ():
            binding.toggles[name]["required"] = menu and menu.terms(menu.shown[name])["required"]
        binding.save(update_fields=["toggles"])


def _names_for(upstream: Upstream, prefix: str, new: list[str], taken: set[str]) -> dict[str, str]:
    if upstream.kind != "mcp":
        return {name: _names.alias(name, taken) if name in taken else name for name in new}
    full = {name: f"{prefix}_{name}" if prefix else name for name in new}
    chosen = _names.aliases(list(full.values()), taken | {CHAT}, source=upstream.name)
    return {name: chosen[each] for name, each in full.items()}


@transaction.atomic
def record_outage(upstream: Upstream, reason: str) -> None:
    """It keeps what it had."""
    now, agent = timezone.now(), upstream.agent
    Upstream.objects.filter(pk=upstream.pk).update(synced_at=now, last_error=reason)
    if Upstream.objects.filter(pk=upstream.pk, down_since=None).update(down_since=now):
        text = f"The {upstream.source.label} behind {agent} is not working. {reason}"
        notices.raise_notice(agent, "upstream_down", upstream.pk, text, agent.get_absolute_url())
