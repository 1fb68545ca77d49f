"""An agent's upstreams: its runtime, and the servers and APIs that give it capabilities."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from types import GenericAlias
from typing import Any

from django.db.models import F

from accounts import access, names
from accounts.models import Agent
from accounts.parts.base import HiddenValue, Item, Part, filled
from accounts.parts.permissions import NAMES, Permission
from accounts.parts.plans import Plan
from accounts.parts.problems import Location, Problem
from accounts.parts.raw_entries import RawEntry
from accounts.parts.stored import OwnedRows, Stored
from accounts.principals import Principal
from delegation.runner import syncs
from drivethru import kinds
from drivethru.actions import listings, logins, upstream_drafts, upstreams
from drivethru.kinds.base import HIDDEN, Kind, UpstreamSettings, addresses, with_addresses
from drivethru.kinds.offers import Found
from drivethru.models import Account, Capability, SourceFile, Upstream
from marketplace.lib import masking
from marketplace.lib.errors import Refusal
from marketplace.lib.http import outbound

UPSTREAMS = OwnedRows(Upstream.objects.all())
_LOGINS: OwnedRows[Any] = OwnedRows(
    Account.objects.annotate(agent_id=F("upstream__agent"), slug=F("organization__slug")).only("upstream")
)
_DOCUMENTS = OwnedRows(SourceFile.objects.annotate(agent_id=F("upstream__agent")))
_IMPORTS_AT_ONCE = 8


@dataclass
class _Draft:
    at: Location
    source: UpstreamSettings
    found: Found | None = None


def settings_of(reader: Principal, source: UpstreamSettings) -> dict[str, Any]:
    """Only an owner or an admin sees where an upstream is."""
    if access.sees_private_setup(reader):
        shown = source.shown_config
    else:
        shown = with_addresses(source.config, lambda _, text: masking.masked(text, [text]))
    return {key: value for key, value in shown.items() if key != "file"}


def _entries(spec: Any) -> Iterator[tuple[Location, Kind, str, dict[str, Any]]]:
    """Each upstream that is listed: its place, its kind, its name if it is a server, and its other keys."""
    for kind in kinds.runtimes():
        if entry := getattr(spec, kind.key, None):
            yield (kind.key,), kind, "", entry.given() if kind.spec else {}
    for kind in kinds.servers():
        for index, entry in enumerate(getattr(spec, kind.key, None) or []):
            values = entry.given()
            yield (kind.key, index), kind, values.pop("name"), values


class Upstreams(Part[Agent]):
    key, belongs_to = "sources", Agent
    address_keys, capability_references = (), ()
    customer_data = None  # A customer's login is that customer's own secret, which it removes itself.

    def manifest_fields(self) -> dict[str, Any]:
        runtimes: dict[str, Any] = {each.key: each.spec or bool for each in kinds.runtimes()}
        return runtimes | {each.key: GenericAlias(list, each.spec) for each in kinds.servers()}

    def check(self, entry: RawEntry) -> Iterator[Problem]:
        runtimes = [each.key for each in kinds.runtimes() if entry.data.get(each.key) not in (None, False)]
        if len(runtimes) > 1:
            yield entry.problem(f"An agent has at most one runtime, and this has {' and '.join(runtimes)}.")
        nouns: dict[str, str] = {}
        for kind in kinds.servers():
            yield from entry.repeats(kind.key, "name")
            for server in entry.entries(kind.key):
                if nouns.setdefault(name := server.word("name"), kind.noun) != kind.noun:
                    yield server.problem(f"'{name}' is already the name of this agent's {nouns[name]}.", "name")
        for kind in kinds.KINDS.values() if entry.peers else ():  # Otherwise a stored value may complete the entry.
            is_given = kind.is_runtime and isinstance(entry.data.get(kind.key), dict)
            for each in [entry.mapping(kind.key)] if is_given else entry.entries(kind.key):
                yield from each.refusals(partial(kind.check, each.data))

    def prepare(self, plans: list[Plan[Agent]]) -> None:
        for plan in plans:
            plan.prepared[self.key] = list(self._drafts(plan))
        if any(plan.prepared[self.key] for plan in plans):
            with syncs.importing(plans[0].run.person):
                outbound.run(self._import_all(plans))

    def _drafts(self, plan: Plan[Agent]) -> Iterator[_Draft]:
        options = plan.options
        for at, kind, name, values in _entries(plan.spec):
            if options.folder and values.get("file"):
                values["file"] = str(options.folder / values["file"])
            source = None
            with plan.problems_at(*at):
                source = upstream_drafts.draft(plan.run.person, plan.existing, kind, name, options.hidden, **values)
            if source and (options.syncs or not source.is_unchanged):
                yield _Draft(at, replace(source, is_of_outside_supplier=names.is_outside_supplier(plan.address)))

    async def _import_all(self, plans: list[Plan[Agent]]) -> None:
        room = asyncio.Semaphore(_IMPORTS_AT_ONCE)

        async def import_one(plan: Plan[Agent], draft: _Draft) -> None:
            try:
                async with room:
                    draft.found = await syncs.find(draft.source)
            except Refusal as refusal:
                text = f"The {draft.source.label} of {plan.address} could not be imported"
                if draft.source.is_unchanged:
                    plan.warn(f"{text} again, so it keeps the capabilities that it has. {refusal.detail}")
                else:
                    plan.add_problem(f"{text}. {refusal.detail}", *draft.at)
            else:
                if draft.source.kind.is_runtime:
                    plan.defaults = {"name": draft.found.name[:200], "description": draft.found.description}

        await asyncio.gather(*(import_one(plan, draft) for plan in plans for draft in plan.prepared[self.key]))

    def _imported(self, plan: Plan[Agent]) -> list[tuple[_Draft, Found]]:
        return [(each, each.found) for each in plan.prepared[self.key] if each.found]

    def is_unchanged(self, plan: Plan[Agent], exported: dict[str, Any]) -> bool:
        if any(getattr(plan.spec, kind.key, None) is False and kind.key in exported for kind in kinds.runtimes()):
            return False
        return all(upstreams.is_current(draft.source, found) for draft, found in self._imported(plan))

    def save(self, plan: Plan[Agent]) -> None:
        for draft, found in self._imported(plan):
            with plan.problems_at(*draft.at):
                upstreams.save_upstream(plan.actor, plan.owner, draft.source, found)
        for kind in (each for each in kinds.runtimes() if getattr(plan.spec, each.key, None) is False):
            for runtime in UPSTREAMS.of(plan.owner).filter(kind=kind.name):
                upstreams.remove_upstream(plan.actor, runtime)

    def export(self, stored: Stored, reader: Principal, owner: Agent) -> dict[str, Any]:
        entry: dict[str, Any] = {}
        has_documents = stored.with_contents and access.sees_private_setup(reader)
        documents = {each.pk: each for each in stored.rows(_DOCUMENTS, owner)} if has_documents else {}
        for each in stored.rows(UPSTREAMS, owner):
            kind, settings = each.traits, settings_of(reader, each.source)
            if each.pk in documents:
                settings["document"] = documents[each.pk].content.decode()
            if kind.is_runtime:
                entry[kind.key] = settings if kind.spec else True
            else:
                entry.setdefault(kind.key, []).append({"name": each.name, **settings})
        return filled(**entry)

    def preview(self, stored: Stored, reader: Principal, owner: Agent) -> dict[str, Any]:
        shown: dict[str, Any] = {}
        for each in stored.rows(UPSTREAMS, owner):
            kind, source = each.traits, each.source
            name = kind.key if kind.is_runtime else f"{kind.noun} {each.name}"
            shown[name] = settings_of(reader, source) if kind.spec else True
            in_addresses = [secret for text in addresses(each.config) for secret in masking.secrets_in(text)]
            for key, secret in (source.secrets | {HIDDEN: [*in_addresses, *source.hidden]}).items():
                if secret:
                    shown[f"{key.replace(HIDDEN, 'secrets in the address')} of its {source.label}"] = HiddenValue.of(
                        secret
                    )
        return shown

    def items(self, stored: Stored, owner: Agent) -> Iterator[Item]:
        for each in stored.rows(UPSTREAMS, owner):
            noun = "runtime" if each.traits.is_runtime else each.traits.noun
            yield Item(noun, each.name, partial(upstreams.remove_upstream, upstream=each))

    def listed(self, plan: Plan[Agent]) -> set[str]:
        return {name for _, _, name, _ in _entries(plan.spec)}

    def delete(self, owner: Agent) -> None:
        for upstream in UPSTREAMS.of(owner):
            logins.forget(upstream)
        UPSTREAMS.of(owner).delete()
        owner.runtime, owner.has_upstreams = "", False
        owner.save(update_fields=["runtime", "has_upstreams"])

    def permissions(self, stored: Stored, owner: Agent) -> Iterator[Permission]:
        for login in stored.rows(_LOGINS, owner):
            text = f"The logins that {NAMES} connected at {owner} are cleared."
            yield Permission(("login", login.upstream_id, login.slug), cuts_off=text, name=login.slug)

    def warnings(self, owner: Agent) -> Iterator[str]:
        yield from listings.warnings(owner)
        if not owner.is_outside_supplier and Capability.objects.filter(agent=owner, is_at_another_site=True).exists():
            yield f"{owner} stands for a listing on another site. List that under suppliers, and its prices will count."
        for down in UPSTREAMS.of(owner).exclude(down_since=None).order_by("id"):
            yield f"The {down.source.label} of {owner} is not working. {down.last_error}"
