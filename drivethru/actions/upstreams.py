"""An agent's runtime and servers, and the capabilities that are imported from them."""

import json
import zlib
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.utils import timezone

from accounts import audit, notices
from accounts.models import Agent
from accounts.principals import Principal
from drivethru import destinations, kinds, signals
from drivethru.actions import accepting_terms, buyer_notices, listings, logins, offer_changes, safeguards
from drivethru.kinds.base import UpstreamSettings
from drivethru.kinds.offers import CHAT, MAX_CAPABILITIES, Found, ImportedCapability
from drivethru.models import Binding, Capability, SourceFile, Upstream
from drivethru.protocol import result_schemas
from drivethru.protocol.names import alias, aliases, default_prefix
from marketplace.lib.errors import invalid
from marketplace.lib.text import jsonio

_OFFLINE_FOR = timedelta(minutes=2)
"""A connected process may be away for this long, as for a restart, before anybody is told."""


@dataclass
class SyncReport:
    """What a sync found, by the capabilities' names, and the buyers' agents whose calls that holds up."""

    new: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)
    gone: list[str] = field(default_factory=list)
    paused: list[str] = field(default_factory=list)
    lost: list[str] = field(default_factory=list)
    """Each field that left a result, after its capability's name."""

    def __str__(self) -> str:
        parts = {
            "New, and unpublished": self.new,
            "Changed": self.changed,
            "Gone": self.gone,
            "Bound buyers are told that results have lost": self.lost,
            "Buyers who were asked to accept it before they order": self.paused,
        }
        said = (
            f"{words}: {', '.join(names[:15])}{' and more' if len(names) > 15 else ''}."
            for words, names in parts.items()
            if names
        )
        return " ".join(said) or "Nothing has changed."


def upstreams(agent: Agent) -> QuerySet[Upstream]:
    return Upstream.objects.filter(agent=agent).order_by("id")


@transaction.atomic
def save_upstream(actor: Principal, agent: Agent, source: UpstreamSettings, found: Found | None) -> Upstream:
    """Stores a drafted source, with what `delegation.runner.syncs.inspect` found there, if it answered."""
    actor.must_manage(agent.organization_id)
    upstream = upstreams(agent).filter(name=source.name).first() or Upstream(agent=agent, name=source.name)
    switched = upstream.kind != source.kind.name
    has_moved = bool(upstream.pk) and upstream.source.address != source.address
    if agent.is_outside_supplier:
        _check_fits_supplier(source)
        if found and not source.is_unchanged:
            _check_is_new_supplier(upstream, replace(source, facts=found.facts), found)
        is_other_caller = found and found.facts.get("has_site_key") != upstream.facts.get("has_site_key")
        if (
            upstream.pk
            and upstream.source.shares_orders
            and (switched or is_other_caller or _is_other_site(upstream, found))
        ):
            signals.leaving_other_site.send(None, upstream=upstream)
    elif found and (has_moved or not upstream.pk):
        check_is_no_other_site(source, found)
    if has_moved:
        _keep_former(upstream)
    if has_moved or not upstream.pk:  # What its publisher said about tests was said of other code.
        audit.change(actor, "agent.changed", agent, agent, honours_tests=False)
    has_changed = audit.change(
        actor,
        "upstream.saved",
        f"{agent} {source.label}",
        upstream,
        kind=source.kind.name,
        config=source.config,
        secrets=json.dumps(source.secrets, sort_keys=True),
    )
    if has_changed and upstream.failed_in_call and not source.kind.import_proves_it_works:
        _forget_outage(upstream)  # No call has tried these settings, so it is known neither to fail nor to work.
        notices.clear(agent, "upstream_down", upstream.pk)
    if source.kind.is_runtime:
        agent.runtime = source.kind.name
        agent.save(update_fields=["runtime"])
    upstream.agent = agent
    SourceFile.objects.filter(upstream=upstream).delete()
    if source.document is not None:
        SourceFile.objects.create(upstream=upstream, compressed=zlib.compress(source.document))
    if not source.account:
        logins.forget(upstream)
    if found and (not source.kind.dials_in or switched):
        record_sync(upstream, found, is_seen=True)
        notices.clear(agent, "synced", upstream.pk)
    offer_changes.announce(agent)
    if source.kind.is_runtime:
        signals.setup_changed.send(None, actor=actor, agent=agent)
    return upstream


def _is_other_site(upstream: Upstream, found: Found | None) -> bool:
    return bool(found and found.facts.get("endpoint") != upstream.facts.get("endpoint"))


def _check_is_new_supplier(upstream: Upstream, source: UpstreamSettings, found: Found) -> None:
    """Under two names, one supplier could be sent the same order number twice."""
    others = Upstream.objects.filter(agent__organization__supplies=upstream.agent.managing_organization_id)
    names = [each.name for each in found.offers[:50]]
    alike = others.filter(capabilities__source_name__in=names).exclude(pk=upstream.pk or 0)
    for each in Upstream.objects.filter(pk__in=alike.values("pk")).select_related("agent"):
        if destinations.is_same_supplier(source, each.source):
            raise invalid(f"You have this supplier already, as {each.agent.name} ({each.agent}). Use that one.")


def _check_fits_supplier(source: UpstreamSettings) -> None:
    """An outside supplier is a stranger, so it runs nothing here and calls nothing back. It has only one customer."""
    if not source.kind.syncs:
        raise invalid("An outside supplier is a REST API, an MCP server or an A2A agent.")
    for key in (each for each in ("command", "callbacks", "account") if source.config.get(each)):
        raise invalid(f"An outside supplier cannot have {key}. Give its url, and your own credential there.", key)


def check_is_no_other_site(source: UpstreamSettings, found: Found) -> None:
    if source.kind.is_another_site(replace(source, facts=found.facts), {each.name for each in found.offers}):
        words = (
            "That is a listing on another Drive-Thru site. As one of your own agents it would have no price, and your "
            "budgets could not count it. Add it as a supplier instead: under Directory, or as suppliers in a manifest."
        )
        raise invalid(words, "url")


def _keep_former(upstream: Upstream) -> None:
    """Keeps the stored address and credential for the calls that are open there."""
    stored = Upstream.objects.select_for_update(no_key=True).get(pk=upstream.pk)
    stored.former.create(**{key: getattr(stored, key) for key in ("version", "kind", "config", "secrets", "facts")})
    upstream.version = stored.version + 1
    upstream.save(update_fields=["version"])


@transaction.atomic
def remove_upstream(actor: Principal, upstream: Upstream) -> None:
    agent = upstream.agent
    actor.must_manage(agent.organization_id)
    if upstream.source.shares_orders:
        signals.leaving_other_site.send(None, upstream=upstream)
    audit.record(actor, "upstream.removed", f"{agent} {upstream.source.label}")
    notices.clear(agent, "upstream_down", upstream.pk)
    if upstream.traits.is_runtime:
        agent.runtime = ""
        agent.save(update_fields=["runtime"])
    logins.forget(upstream)
    upstream.delete()
    offer_changes.announce(agent)
    signals.setup_changed.send(None, actor=actor, agent=agent)


def _imported(row: Capability, imported: ImportedCapability) -> dict[str, Any]:
    return {
        "title": imported.title,
        "description": imported.description,
        "examples": list(imported.examples),
        "input_schema": imported.input_schema,
        "output_text": result_schemas.as_text(imported.output_schema),
        "operation": imported.operation,
        **safeguards.imported_effect(row, imported),
        "source_idempotent": imported.idempotent,
        "inherited": {"price": imported.price} if imported.price else {},
        "gone": False,
    }


def is_current(draft: UpstreamSettings, found: Found) -> bool:
    """Whether saving this draft, with what was found there, would change nothing."""
    if not draft.is_proven or found.problem or draft.kind.dials_in:
        return draft.is_proven and not found.problem
    rows = {each.source_name: each for each in Capability.objects.filter(upstream=draft.id, gone=False, broad=None)}
    if rows.keys() != {each.name for each in found.offers} or draft.facts | found.facts != draft.facts:
        return False
    pairs = ((rows[each.name], each) for each in found.offers)
    return all(_has(row, _imported(row, imported)) for row, imported in pairs)


def _has(row: Capability, values: dict[str, Any]) -> bool:
    return all(jsonio.is_same(getattr(row, key), value) for key, value in values.items())


@transaction.atomic
def record_sync(upstream: Upstream, found: Found, *, is_seen: bool = False) -> SyncReport:
    """A new capability starts unpublished, and one that vanished is kept as gone.

    With `is_seen`, its publisher is making the change, and needs no notice of it.
    """
    if found.count > MAX_CAPABILITIES:
        advice = " Choose some of its operations." if found.choices else ""
        raise invalid(f"It offers {found.count:,} capabilities, and the limit is {MAX_CAPABILITIES:,}.{advice}")
    agent = upstream.agent
    Agent.objects.select_for_update(no_key=True).get(pk=agent.pk)
    prefix = upstream.config.get("prefix", default_prefix(upstream.name))
    if upstream.facts.get("prefix", prefix) != prefix and not upstream.traits.is_runtime:
        _follow_prefix(upstream, prefix)
    everything = list(Capability.objects.filter(agent=agent))
    mine = {each.source_name: each for each in everything if each.upstream_id == upstream.pk and not each.template}
    new = [imported.name for imported in found.offers if imported.name not in mine]
    names = _names_for(upstream, prefix, new, {each.name for each in everything})
    news, is_first, now = SyncReport(), not any(each.source_effect for each in mine.values()), timezone.now()
    is_awaited = bool(found.facts.get("registered") and listings.awaits_process(agent))
    has_first_result_schema = any(each.output_text is None for each in mine.values())
    for imported in found.offers:
        row = mine.pop(imported.name, None) or Capability(
            agent=agent, upstream=upstream, source_name=imported.name, name=names[imported.name]
        )
        values = _imported(row, imported)
        if row.pk and row.output_text != values["output_text"]:
            news.lost += [f"{row}.{each}" for each in _change_result(row, values["output_text"])]
        if row.pk is None or not _has(row, values):
            what = "new" if row.pk is None else "changed"
            getattr(news, what).append(row.name)
            row.__dict__.update(values, news="" if is_first else what, news_at=now)
            row.save()
    news.gone = [each.name for each in mine.values() if not each.gone]
    Capability.objects.filter(agent=agent, name__in=news.gone).update(gone=True, news="", news_at=now)
    if is_awaited:
        safeguards.recompute(agent)
        accepting_terms.accept_first_registration(agent)
    if upstream.facts.get("endpoint") not in (None, found.facts.get("endpoint")):
        _keep_former(upstream)
    facts = found.facts | {"prefix": prefix, "notes": list(found.notes)}
    is_as_before, upstream.facts, upstream.synced_at = facts == upstream.facts, facts, timezone.now()
    upstream.save(update_fields=["facts", "synced_at"])
    if found.problem:
        record_outage(upstream, found.problem)
    elif upstream.traits.import_proves_it_works or not upstream.failed_in_call:
        record_recovery(upstream)
    if is_as_before and not (news.new or news.changed or news.gone or has_first_result_schema):
        return news
    offer_changes.announce(agent)
    paused, touched = buyer_notices.held_up(agent), {*news.changed, *news.gone}
    touched |= set(upstream.capabilities.filter(broad__name__in=touched).values_list("name", flat=True))
    news.paused = sorted(buyer for buyer, names in paused.items() if touched.intersection(names) or news.new)
    # An outside supplier's buyer is told about each of its bindings, which says more.
    if not (is_first or is_seen or is_awaited or agent.is_outside_supplier) and (
        news.paused or any(each.published and each.name in touched for each in everything)
    ):
        text = f"The {upstream.source.label} behind {agent} has changed. {news}"
        notices.raise_notice(agent, "synced", upstream.pk, text, f"{agent.get_absolute_url()}capabilities/")
    return news


def _change_result(row: Capability, text: str) -> list[str]:
    """Stores a new result schema, for its narrow capabilities too. Returns the fields that it loses."""
    lost = result_schemas.lost_fields(row.output_schema, json.loads(text or "{}"))
    Capability.objects.filter(Q(pk=row.pk) | Q(broad=row)).update(output_text=text)
    if row.output_text is None:
        row.output_text = text
    return lost


def _follow_prefix(upstream: Upstream, prefix: str) -> None:
    rows = list(upstream.capabilities.filter(broad=None).order_by("id"))
    beside = Capability.objects.filter(agent=upstream.agent).exclude(upstream=upstream, broad=None)
    others = set(beside.values_list("name", flat=True))
    names = _names_for(upstream, prefix, [row.source_name for row in rows], others)
    safeguards.rename(upstream.agent, {row.name: names[row.source_name] for row in rows})


def _forget_outage(upstream: Upstream) -> None:
    upstream.down_since, upstream.last_error, upstream.failed_in_call = None, "", False
    upstream.save(update_fields=["down_since", "last_error", "failed_in_call"])


def record_recovery(upstream: Upstream) -> None:
    was_down = upstream.down_since is not None
    _forget_outage(upstream)
    if was_down:
        buyer_notices.tell(upstream.agent)
    text = f"The {upstream.source.label} behind {upstream.agent} is working again."
    notices.recover(upstream.agent, "upstream_down", upstream.pk, text, upstream.agent.get_absolute_url())


def _names_for(upstream: Upstream, prefix: str, new: list[str], taken: set[str]) -> dict[str, str]:
    if upstream.traits.is_runtime:
        return {name: alias(name, taken) if name in taken else name for name in new}
    full = {name: f"{prefix}_{name}" if prefix else name for name in new}
    chosen = aliases(list(full.values()), taken | {CHAT}, source=upstream.name)
    return {name: chosen[each] for name, each in full.items()}


@transaction.atomic
def record_outage(upstream: Upstream, reason: str, *, in_call: bool = False) -> None:
    """Marks the upstream as down, and tells its publisher and its buyers. It keeps the capabilities that it had."""
    now, agent, reason = timezone.now(), upstream.agent, upstream.source.redact(reason)
    Upstream.objects.filter(pk=upstream.pk).update(synced_at=now, last_error=reason)
    if Upstream.objects.filter(pk=upstream.pk, down_since=None).update(down_since=now, failed_in_call=in_call):
        notices.alert(agent, "upstream_down", upstream.pk)
        buyer_notices.tell(agent)


def record_offline_processes() -> None:
    """Counts a connected process as down once it has been offline for a while, if another organization relies on it."""
    gone = Upstream.objects.filter(online_until__lt=timezone.now() - _OFFLINE_FOR, down_since=None)
    outside = Binding.objects.filter(target=OuterRef("agent")).exclude(agent__organization=F("target__organization"))
    for upstream in gone.filter(Exists(outside), kind__in=kinds.names("dials_in")).select_related("agent")[:20]:
        record_outage(upstream, "It has been offline for some minutes.")
