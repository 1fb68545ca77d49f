"""Applying a manifest, all or nothing, through the same actions as the site."""

from collections.abc import Iterable, Sequence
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
        organizations, agents = self._plans_that_change()
        watched = self._watched(organizations, agents)
        if organizations or self.options.dry_run:
            with transaction.atomic():
                self._write(organizations, agents, watched)
        if not self.options.dry_run:
            self._add_warnings()
            self.result.agents = [plan.owner for plan in self.agents]
            if unwatched := set(self._owners()).difference(watched):
                change_impact.record(unwatched)
        return self.result

    def _owners(self) -> list[Agent | Organization]:
        return [*(plan.owner for plan in self.organizations), *(plan.owner for plan in self.agents)]

    def _find_existing(self) -> None:
        slugs, addresses = ([plan.address for plan in plans] for plans in (self.organizations, self.agents))
        organizations = Organization.objects.filter(deleted=False).in_bulk(slugs, field_name="slug")
        agents = access.live_agents().in_bulk(addresses, field_name="address")
        for plans, found in ((self.organizations, organizations), (self.agents, agents)):
            for plan in plans:
                if existing := found.get(plan.address):
                    plan.existing = plan.owner = existing

    def _plans_that_change(self) -> tuple[list[Plan[Organization]], list[Plan[Agent]]]:
        """Leaves out each entry that says only what is stored already, so that it takes no write lock."""
        if self.options.prune or self.options.accept_changes or self.options.is_folder:
            return self.organizations, self.agents
        organizations, agents = [], []
        for own in self.organizations:
            listed = [plan for plan in self.agents if plan.address.partition("/")[0] == own.address]
            exported: dict[str, Any] = {}
            if own.existing:
                stored = Stored([plan.existing for plan in listed if plan.existing], [own.existing])
                exported = export.organization_from(stored, Principal.command_line(own.existing))
            entries = {each["slug"]: each for each in exported.get("agents", [])}
            changing = [plan for plan in listed if not _is_unchanged(plan, entries.get(plan.spec.slug))]
            agents += changing
            if changing or not _is_unchanged(own, exported):
                organizations.append(own)
        return organizations, agents

    def _watched(
        self, organizations: list[Plan[Organization]], agents: list[Plan[Agent]]
    ) -> list[Agent | Organization]:
        """The owners whose permissions could change. A prune or a budget can affect agents that the file leaves out."""
        whole = [plan.existing for plan in organizations if self.options.prune or plan.spec.budgets]
        existing = (plan.existing for plans in (organizations, agents) for plan in plans)
        return list({*filter(None, existing), *access.live_agents().filter(organization__in=filter(None, whole))})

    def _write(
        self,
        organizations: list[Plan[Organization]],
        agents: list[Plan[Agent]],
        watched: Iterable[Agent | Organization],
    ) -> None:
        before = {plan.address: preview.snapshot(plan.address) for plan in self.organizations if self.options.dry_run}
        with change_impact.watched(watched, is_manifest=True) as consequences, revisions.as_one():
            writer.write(self, organizations, agents)
        self.result.consequences = consequences
        if self.options.dry_run:
            self._add_warnings()
            for slug, old in before.items():
                self.result.changes += preview.changes(old, preview.snapshot(slug))
            self.result.secrets = {}
            transaction.set_rollback(True)
        elif not self.options.accept_changes:
            self.problems += [Problem((), each.text, NOT_ACCEPTED) for each in consequences if each.needs_acceptance]
            self.stop_on_problems()

    def _add_warnings(self) -> None:
        for owner in self._owners():
            for part in registry.parts_of(type(owner)):
                self.result.warnings += part.warnings(owner)


def _is_unchanged(plan: Plan[Any], exported: dict[str, Any] | None) -> bool:
    if not (plan.existing and exported):
        return False
    return all(part.is_unchanged(plan, exported) for part in registry.parts_of(type(plan.existing)))
