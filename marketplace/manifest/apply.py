"""Applying a manifest, all or nothing, through the same actions as the site."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from django.db import transaction

from accounts import access
from accounts.models import Agent, Organization
from accounts.parts import change_impact, registry
from accounts.parts.plans import Applied, Options, Plan, Run
from accounts.parts.problems import NOT_ACCEPTED, Invalid, Location, Problem
from accounts.parts.raw_entries import RawEntry
from accounts.parts.stored import Stored
from accounts.principals import Principal
from delegation.hosted import revisions
from marketplace.manifest import export, preview, writer
from marketplace.manifest.spec import Manifest, OrganizationSpec
from marketplace.manifest.validate import check_organization

_DEFAULTS = Options()
_Entries = Sequence[tuple[Location, OrganizationSpec]]


def apply(manifest: Manifest, options: Options = _DEFAULTS) -> Applied:
    """Applies a manifest as the command line, which may create organizations and run programs."""
    return _Application(None, options, _entries_of(manifest)).apply()


def apply_as(actor: Principal, spec: OrganizationSpec, options: Options = _DEFAULTS) -> Applied:
    """Applies one entry as a person, to their own organization."""
    actor.must_manage()
    return _Application(actor, options, [((), spec)]).apply()


def apply_changes(actor: Principal, changes: dict[str, Any], options: Options) -> Applied:
    """Like `apply_as`, with the keys of the organization's entry given as plain values."""
    spec = OrganizationSpec.model_validate(changes | {"slug": actor.organization.slug})
    if problems := list(check_organization(RawEntry(spec.given()))):
        raise Invalid(problems)
    return apply_as(actor, spec, options)


def check_files(manifest: Manifest, options: Options) -> None:
    """Reads every file that the manifest names, without the database, and raises what is wrong with them."""
    application = _Application(None, options, _entries_of(manifest))
    application.read_files()
    application.problems += application.result.refused
    application.stop_on_problems()


def _entries_of(manifest: Manifest) -> _Entries:
    return [(("organizations", index), each) for index, each in enumerate(manifest.organizations)]


@dataclass
class _Changes:
    """The entries that must be saved. Each agent's organization is among them."""

    organizations: list[Plan[Organization]] = field(default_factory=list)
    agents: list[Plan[Agent]] = field(default_factory=list)
    watched: set[Agent | Organization] = field(default_factory=set)
    """The owners whose permissions could change."""

    @property
    def plans(self) -> list[Plan[Any]]:
        return [*self.organizations, *self.agents]


class _Application(Run):
    def __init__(self, person: Principal | None, options: Options, entries: _Entries) -> None:
        super().__init__(person, options)
        self.organizations = [Plan[Organization](self, at, spec.slug, spec) for at, spec in entries]
        self.agents = [
            Plan[Agent](self, (*at, "agents", index), f"{spec.slug}/{agent.slug}", agent)
            for at, spec in entries
            for index, agent in enumerate(spec.agents or [])
        ]

    def plans_of(self, owner_model: type) -> list[Plan[Any]]:
        return self.agents if owner_model is Agent else self.organizations

    def read_files(self) -> None:
        for part in registry.all_parts():
            for plan in self.plans_of(part.belongs_to):
                part.read_files(plan)

    def apply(self) -> Applied:
        self._find_existing()
        self.read_files()
        for part in registry.all_parts():
            part.prepare(self.plans_of(part.belongs_to))
        self.stop_on_problems()
        changes = self._plans_that_change()
        plans: list[Plan[Any]] = [*self.organizations, *self.agents]
        if self.options.dry_run:
            if changes.organizations:
                self._preview(changes)
            self._add_warnings(plan for plan in plans if not _affects_warnings(plan))
        else:
            if changes.organizations:
                self._commit(changes)
            self._add_warnings(plans)
            self.result.agents = [plan.owner for plan in self.agents]
            if unwatched := {plan.owner for plan in plans} - changes.watched:
                change_impact.record(unwatched)
        return self.result

    def _find_existing(self) -> None:
        slugs, addresses = ([plan.address for plan in plans] for plans in (self.organizations, self.agents))
        organizations = Organization.objects.filter(deleted=False).in_bulk(slugs, field_name="slug")
        agents = access.live_agents().in_bulk(addresses, field_name="address")
        for plans, found in ((self.organizations, organizations), (self.agents, agents)):
            for plan in plans:
                if existing := found.get(plan.address):
                    plan.existing = plan.owner = existing

    def _plans_that_change(self) -> _Changes:
        """Leaves out each entry that says only what is stored already, so that it takes no write lock."""
        changes = _Changes()
        for own in self.organizations:
            listed = [plan for plan in self.agents if plan.address.partition("/")[0] == own.address]
            is_own_changed, changing = True, listed
            if own.existing and not (self.options.accept_changes or self.options.is_folder):
                stored = Stored([plan.existing for plan in listed if plan.existing], [own.existing])
                exported = export.organization_from(stored, Principal.command_line(own.existing))
                entries = {each["slug"]: each for each in exported.get("agents", [])}
                changing = [plan for plan in listed if not _is_unchanged(plan, stored, entries.get(plan.spec.slug))]
                is_own_changed = not _is_unchanged(own, stored, exported)
                is_own_changed |= self.options.prune and writer.unlisted_agents(own.existing, own.spec).exists()
            changes.agents += changing
            if changing or is_own_changed:
                changes.organizations.append(own)
            # A prune or a budget can affect agents whose own entries say nothing new.
            if is_own_changed and own.existing and (self.options.prune or own.spec.budgets):
                changes.watched.update(access.live_agents().filter(organization=own.existing))
        changes.watched.update(plan.existing for plan in changes.plans if plan.existing)
        return changes

    def _write(self, changes: _Changes) -> None:
        with change_impact.watched(changes.watched, is_manifest=True) as consequences, revisions.as_one():
            writer.write(self, changes.organizations, changes.agents)
        self.result.consequences = consequences

    @transaction.atomic
    def _commit(self, changes: _Changes) -> None:
        self._write(changes)
        if not self.options.accept_changes:
            unaccepted = (each for each in self.result.consequences if each.needs_acceptance)
            self.problems += [Problem((), each.text, NOT_ACCEPTED) for each in unaccepted]
            self.stop_on_problems()

    def _preview(self, changes: _Changes) -> None:
        """Makes the changes, and rolls them back. Only what depends on them is done while the write lock is held."""
        before = {plan.address: preview.snapshot(plan.address) for plan in changes.organizations}
        with transaction.atomic():
            self._write(changes)
            self._add_warnings(filter(_affects_warnings, changes.plans))
            after = {slug: preview.snapshot(slug) for slug in before}
            transaction.set_rollback(True)
        self.result.changes = [each for slug in before for each in preview.changes(before[slug], after[slug])]
        self.result.secrets = {}

    def _add_warnings(self, plans: Iterable[Plan[Any]]) -> None:
        for plan in plans:
            for part in registry.parts_of(type(plan.owner)):
                self.result.warnings += part.warnings(plan.owner)


def _is_unchanged(plan: Plan[Any], stored: Stored, exported: dict[str, Any] | None) -> bool:
    """It also notes which of the entry's parts need not be saved."""
    if not (plan.existing and exported):
        return False
    parts = registry.parts_of(type(plan.existing))
    for part in parts:
        if part.is_unchanged(plan, exported) and not (plan.options.prune and writer.unlisted_items(part, plan, stored)):
            plan.unchanged_parts.add(part.key)
        elif part.affects_other_parts:
            break
    return len(plan.unchanged_parts) == len(parts)


def _affects_warnings(plan: Plan[Any]) -> bool:
    parts = registry.parts_of(type(plan.owner))
    return any(each.affects_other_parts and each.key not in plan.unchanged_parts for each in parts)
