"""Applying a manifest, all or nothing, through the same actions as the site."""

import asyncio
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

from django.db import transaction
from django.db.models import Q

from accounts import access
from accounts.models import Agent, Organization
from accounts.principals import Principal
from delegation.actions import consequences
from delegation.hosted import knowledge, revisions
from delegation.runner import syncs
from drivethru.actions import (
    drafting,
    upstreams,
)
from drivethru.kinds.base import Source
from marketplace.lib import outbound
from marketplace.lib.errors import Refusal
from marketplace.manifest import attachments, cautions, changes, export, unchanged
from marketplace.manifest.plans import Applied, Options, Plan, Progress
from marketplace.manifest.problems import NOT_ACCEPTED, Invalid, Location, Problem
from marketplace.manifest.spec import Manifest, OrganizationSpec
from marketplace.manifest.validate import check_agent
from marketplace.manifest.writer import Writer

_AT_ONCE = 8


_PLAIN = Options()


def apply(manifest: Manifest, options: Options = _PLAIN) -> Applied:
    """As the command line, which may create organizations and run programs."""
    specs = [(("organizations", index), each) for index, each in enumerate(manifest.organizations)]
    return _Run(None, options).run(specs)


def apply_as(actor: Principal, spec: OrganizationSpec, options: Options = _PLAIN) -> Applied:
    """As a person, to their own organization."""
    actor.must_manage()
    return _Run(actor, options).run([((), spec)])


def apply_changes(actor: Principal, changes: dict[str, Any], options: Options) -> Applied:
    """As a person, with the keys of their organization's entry given as plain values."""
    spec = OrganizationSpec.model_validate(changes | {"slug": actor.organization.slug})
    listed = spec.agents or []
    if problems := [each for i, agent in enumerate(listed) for each in check_agent(agent.given(), ("agents", i))]:
        raise Invalid(problems)
    return apply_as(actor, spec, options)


class _Run(Progress):
    def run(self, specs: Sequence[tuple[Location, OrganizationSpec]]) -> Applied:
        plans = [
            Plan((*at, "agents", index), spec.slug, agent)
            for at, spec in specs
            for index, agent in enumerate(spec.agents or [])
        ]
        for plan in plans:
            self.draft(plan)
        with syncs.importing(self.person):
            outbound.run(self.inspect(plans))
        self.stop_on_problems()
        slugs, result, everyone = [spec.slug for _, spec in specs], self.result, plans
        watched = access.live_agents().filter(organization__slug__in=slugs)
        if not (self.options.prune or self.options.accept_changes or self.options.is_folder):
            specs, plans = self.what_changes(specs, plans)
            budgeted = Q(organization__slug__in=[spec.slug for _, spec in specs if spec.budgets])
            watched = watched.filter(budgeted | Q(address__in=[plan.address for plan in plans]))
        with transaction.atomic() if specs or self.options.dry_run else nullcontext():
            before = {slug: changes.picture(slug) for slug in slugs if self.options.dry_run}
            with consequences.watched(watched) as found, revisions.as_one() if specs else nullcontext():
                Writer(self).write(specs, plans)
            result.consequences, agents = found, [plan.agent for plan in everyone if plan.agent]
            if self.options.dry_run:
                result.warnings += [each for agent in agents for each in cautions.about(agent)]
                result.changes = [
                    c for slug, old in before.items() for c in changes.between(old, changes.picture(slug))
                ]
                result.secrets = {}
                transaction.set_rollback(True)
                return result
            if not self.options.accept_changes:
                self.problems += [Problem((), each.text, NOT_ACCEPTED) for each in found if each.needs_acceptance]
                self.stop_on_problems()
        result.warnings += [each for agent in agents for each in cautions.about(agent)]
        result.agents = agents
        return result

    def what_changes(
        self, specs: Sequence[tuple[Location, OrganizationSpec]], plans: list[Plan]
    ) -> tuple[list[tuple[Location, OrganizationSpec]], list[Plan]]:
        """The organizations and agents that must be written. Each other agent's plan is given its stored agent."""
        same = set()
        for stored in Organization.objects.filter(slug__in=[spec.slug for _, spec in specs], deleted=False):
            actor = Principal.command_line(stored)
            exported = export.organization(actor, with_knowledge=False)
            agents = {each.slug: each for each in access.agents(actor)}
            entries = {each["slug"]: each for each in exported.get("agents", [])}
            if all(unchanged.organization(spec, exported) for _, spec in specs if spec.slug == stored.slug):
                same.add(stored.slug)
            for plan in (each for each in plans if each.organization == stored.slug and each.spec.slug in entries):
                is_current = all(upstreams.is_current(source, plan.found[at]) for at, source in plan.sources)
                if is_current and unchanged.agent(plan.spec, entries[plan.spec.slug]):
                    plan.agent = agents.get(plan.spec.slug)
        changed = [plan for plan in plans if plan.agent is None]
        same -= {plan.organization for plan in changed}
        return [each for each in specs if each[1].slug not in same], changed

    def draft(self, plan: Plan) -> None:
        spec = plan.spec
        stored = Agent.objects.filter(address=plan.address, deleted=False).first()
        for where, kind, name, values in spec.sources():
            if self.options.folder and values.get("file"):
                values["file"] = str(self.options.folder / values["file"])
            with self.at(*plan.at, *where):
                source = drafting.draft(self.person, stored, kind, name, self.options.hidden, **values)
                if self.options.syncs or not source.is_unchanged:
                    plan.sources.append(((*plan.at, *where), source))
        known = dict(knowledge.of(stored).values_list("name", "file_digest")) if stored and spec.knowledge else {}
        read = attachments.read(spec, plan.at, None if self.person else self.options.folder, known)
        plan.contents = read.contents
        self.problems += read.problems
        self.result.refused += read.refused

    async def inspect(self, plans: list[Plan]) -> None:
        room = asyncio.Semaphore(_AT_ONCE)

        async def one(plan: Plan, at: Location, source: Source) -> None:
            try:
                async with room:
                    plan.found[at] = await syncs.find(source)
            except Refusal as refusal:
                whose = f"The {source.label} of {plan.address}"
                self.problems.append(Problem(at, f"{whose} could not be imported. {refusal.detail}"))

        await asyncio.gather(*(one(plan, at, source) for plan in plans for at, source in plan.sources))
