"""Applying a manifest, all or nothing, through the same actions as the site."""

import asyncio
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Any

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from accounts import access
from accounts.actions import agents, members, organizations, webhooks
from accounts.models import Agent, Discovery, Organization, Role
from accounts.principals import Principal
from delegation.actions import absence, budgets, connections, consequences
from delegation.actions.consequences import Consequence
from delegation.automation import starters
from delegation.hosted import knowledge, revisions, setup
from delegation.models import Connection, StandingAnswer, StandingApproval
from delegation.rules import writing
from delegation.runner import syncs
from drivethru import grants
from drivethru.actions import (
    bindings,
    customers,
    drafting,
    listings,
    narrowing,
    prices,
    safeguards,
    sandboxes,
    upstreams,
)
from drivethru.kinds.base import Source
from drivethru.kinds.offers import Found
from drivethru.models import Binding, Capability, Standing
from marketplace.lib import outbound
from marketplace.lib.errors import Refusal, invalid
from marketplace.manifest import attachments, cautions, changes, export, unchanged
from marketplace.manifest import prune as pruning
from marketplace.manifest.changes import Change
from marketplace.manifest.problems import NOT_ACCEPTED, Invalid, Location, Problem
from marketplace.manifest.spec import AgentSpec, BindingSpec, Manifest, MemberSpec, OrganizationSpec, WebhookSpec
from marketplace.manifest.validate import check_agent

DISCOVERY = {False: Discovery.OFF, "read_only": Discovery.READ_ONLY, True: Discovery.ALL}
_AT_ONCE = 8


@dataclass
class _Plan:
    """One agent's part."""

    at: Location
    organization: str
    spec: AgentSpec
    sources: list[tuple[Location, Source]] = field(default_factory=list)
    found: dict[Location, Found] = field(default_factory=dict)
    agent: Agent | None = None
    rules: list[Any] = field(default_factory=list)
    contents: dict[str, knowledge.Content | None] = field(default_factory=dict)

    @property
    def address(self) -> str:
        return f"{self.organization}/{self.spec.slug}"


@dataclass(frozen=True)
class Options:
    prune: bool = False
    dry_run: bool = False
    accept_changes: bool = False
    """Resumes what is paused, and allows lifting a block or dropping a pin or a limit."""
    hidden: Collection[str] = ()
    """The values that came from the environment."""
    folder: Path | None = None
    """Where the manifest is, which a `file` is relative to."""
    is_folder: bool = False
    """The manifest was read from a folder of agents."""
    follows_folder: bool = False
    """It drops what has left an agent's folder, and nothing else."""
    syncs: bool = True
    """Without this, a source whose settings are unchanged is not imported again."""


_PLAIN = Options()


@dataclass
class Applied:
    agents: list[Agent] = field(default_factory=list)
    """Empty after a dry run."""
    changes: list[Change] = field(default_factory=list)
    """Filled in only by a dry run."""
    consequences: list[Consequence] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    refused: list[Problem] = field(default_factory=list)
    """The documents that could not be read. All else was applied."""
    secrets: dict[str, str] = field(default_factory=dict)
    """Each webhook's signing secret that had to be made, by its organization, its agent or its trigger's path."""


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


class _Run:
    def __init__(self, person: Principal | None, options: Options) -> None:
        self.person, self.options, self.result = person, options, Applied()
        self.problems: list[Problem] = []
        self.actors: dict[str, Principal] = {}

    @contextmanager
    def at(self, *location: str | int) -> Iterator[None]:
        """Notes a refusal and goes on, so that one run reports them all."""
        try:
            yield
        except Refusal as refusal:
            self.problems.append(Problem(location, refusal.detail, refusal.code))

    def stop_on_problems(self) -> None:
        if self.problems:
            raise Invalid(self.problems)

    def run(self, specs: Sequence[tuple[Location, OrganizationSpec]]) -> Applied:
        plans = [
            _Plan((*at, "agents", index), spec.slug, agent)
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
                self.write(specs, plans)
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
        self, specs: Sequence[tuple[Location, OrganizationSpec]], plans: list[_Plan]
    ) -> tuple[list[tuple[Location, OrganizationSpec]], list[_Plan]]:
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

    def write(self, specs: Sequence[tuple[Location, OrganizationSpec]], plans: list[_Plan]) -> None:
        for at, spec in specs:
            with self.at(*at):
                self.organization(at, spec)
        self.stop_on_problems()
        # Each stage is done for all before the next, so that the order in the file does not matter.
        for stage in (self.agent, self.offer, self.wiring, self.briefing):
            for plan in plans:
                with self.at(*plan.at):
                    stage(self.actors[plan.organization], plan)
        for at, spec in specs:
            for index, budget in enumerate(spec.budgets or []):
                with self.at(*at, "budgets", index):
                    budgets.save_budget(self.actors[spec.slug], **budget.given())
        self.stop_on_problems()
        has_pruned = self.options.prune or self.options.follows_folder
        for plan in plans:
            assert plan.agent is not None
            if has_pruned:
                prune = pruning.agent if self.options.prune else pruning.what_left_its_folder
                prune(self.actors[plan.organization], plan.agent, plan.spec, plan.rules)
            if self.options.is_folder:
                pruning.note_folder(plan.agent, plan.spec, plan.rules, has_pruned=has_pruned)
        for at, spec in specs if self.options.prune else []:
            with self.at(*at):
                pruning.organization(self.actors[spec.slug], spec)
        self.stop_on_problems()

    def webhook(self, actor: Principal, agent: Agent | None, spec: WebhookSpec) -> None:
        if made := webhooks.set_webhook(actor, agent, **spec.model_dump(), hidden=self.options.hidden):
            self.result.secrets[str(agent or actor.organization)] = made

    def draft(self, plan: _Plan) -> None:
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

    async def inspect(self, plans: list[_Plan]) -> None:
        room = asyncio.Semaphore(_AT_ONCE)

        async def one(plan: _Plan, at: Location, source: Source) -> None:
            try:
                async with room:
                    plan.found[at] = await syncs.find(source)
            except Refusal as refusal:
                whose = f"The {source.label} of {plan.address}"
                self.problems.append(Problem(at, f"{whose} could not be imported. {refusal.detail}"))

        await asyncio.gather(*(one(plan, at, source) for plan in plans for at, source in plan.sources))

    def organization(self, at: Location, spec: OrganizationSpec) -> None:
        stored = Organization.objects.filter(slug=spec.slug, deleted=False).first()
        actor = self.person or (stored and Principal.command_line(stored))
        actor = actor or organizations.create_organization(slug=spec.slug, name=spec.name, owner=None)
        self.actors[spec.slug] = actor
        listings.rename_publisher(actor, name=spec.name)
        organizations.require_two_factor(actor, spec.require_two_factor)
        listed = sorted(enumerate(spec.members or []), key=lambda each: each[1].role != "owner")
        for step in (_join, _absence):
            for index, member in listed:
                with self.at(*at, "members", index):
                    step(actor, member)
        if spec.webhook:
            with self.at(*at, "webhook"):
                self.webhook(actor, None, spec.webhook)

    def agent(self, actor: Principal, plan: _Plan) -> None:
        spec = plan.spec
        agent = access.agents(actor).filter(slug=spec.slug).first()
        if agent is None:
            card = next((plan.found[at] for at, source in plan.sources if source.kind.is_runtime), Found(()))
            agent = agents.create_agent(actor, slug=spec.slug, name=spec.name or card.name[:200])
            listings.update_agent(actor, agent, description=card.description)
        plan.agent = agent
        for at, source in plan.sources:
            with self.at(*at):
                upstreams.save_upstream(actor, agent, source, plan.found[at])
        for runtime in upstreams.upstreams(agent).filter(name=""):
            if getattr(spec, runtime.traits.key) is False:
                upstreams.remove_upstream(actor, runtime)
        discovery = None if spec.open_discovery is None else DISCOVERY[spec.open_discovery]
        plain = spec.given("name", "description", "instructions", "hold_seconds", "contacts", "operators")
        invited = set(actor.organization.invitations.filter(used_at=None).values_list("email", flat=True))
        for key in ("contacts", "operators"):
            if waiting := sorted(invited.intersection(plain.get(key) or [])):
                text = f"{', '.join(waiting)} can be among the {key} of {agent} once they have accepted the invitation."
                self.result.warnings.append(f"{text} Apply it again then.")
                plain[key] = [each for each in plain[key] if each not in invited] or None
        listings.update_agent(actor, agent, open_discovery=discovery, **plain)

    def offer(self, actor: Principal, plan: _Plan) -> None:
        spec, agent, at = plan.spec, plan.agent, plan.at
        if agent is None:
            return
        listing = spec.drive_thru
        customers_pins = (name for each in (listing and listing.customers) or [] for name in each.arguments or {})
        pins = [*((listing and listing.pinned) or []), *customers_pins]
        # A narrow capability starts with the effect of its broad one, so that is set first.
        for name, own in sorted((spec.capabilities or {}).items(), key=lambda each: bool(each[1].narrowing)):
            with self.at(*at, "capabilities", name):
                if own.narrowing:
                    narrowing.define(actor, agent, name, **own.narrowing, pins=pins)
                listings.set_capability(actor, agent, name, **own.given("effect", "approval", "idempotent"))
        for name, own in (spec.capabilities or {}).items():  # A quote's own effect is set by now.
            with self.at(*at, "capabilities", name, "price"):
                if own.price is not None and Capability.objects.filter(agent=agent, name=name.strip()).exists():
                    prices.set_price(actor, agent, name, own.price.given())
        if listing is None:
            return
        stored = listings.listing_of(agent)
        live = listing.live if listing.live is not None or stored.withdrawn else True
        if live is None:
            self.result.warnings.append(f"{agent} was withdrawn, and stays so. To publish it again, give live: true.")
        with self.at(*at, "drive_thru"):
            given = listing.given("capabilities", "tags", "visibility", "access", "chat_tools", "quota")
            listings.publish(actor, agent, live=live, **given)
        for index, customer in enumerate(listing.customers or []):
            with self.at(*at, "drive_thru", "customers", index):
                standing = Standing.BLOCKED if customer.organization in (listing.blocked or []) else Standing.ACCEPTED
                terms, buyer = (
                    customer.given("reference", "capabilities", "arguments", "quota", "mode"),
                    access.organization(customer.organization),
                )
                customers.set_customer(actor, agent, buyer, standing=standing, **terms)
        for index, slug in enumerate(listing.blocked or []):
            with self.at(*at, "drive_thru", "blocked", index):
                customers.set_customer(actor, agent, access.organization(slug), standing=Standing.BLOCKED)
        blocked = stored.customers.filter(standing=Standing.BLOCKED, organization__deleted=False)
        for entry in blocked.exclude(organization__slug__in=listing.blocked) if listing.blocked is not None else ():
            customers.unblock(actor, agent, entry.organization)
        if listing.pinned is not None:
            with self.at(*at, "drive_thru", "pinned"):
                customers.set_pinned(actor, agent, pins)
        for capability in grants.capabilities(agent).values() if self.options.accept_changes else ():
            if set(capability.pinned) - capability.argument_names:
                safeguards.accept_lost_pins(actor, capability)
                listings.offer_changed(agent)
                self.result.warnings.append(f"{capability} of {agent} is open again, without its pinned argument.")

    def briefing(self, actor: Principal, plan: _Plan) -> None:
        spec, agent, at = plan.spec, plan.agent, plan.at
        if agent is None:
            return
        if spec.playbook is not None:
            setup.set_playbook(actor, agent, spec.playbook)
        for key, save in (("skills", setup.save_skill), ("subagents", setup.save_subagent)):
            for index, entry in enumerate(getattr(spec, key) or []):
                with self.at(*at, key, index):
                    save(actor, agent, **entry.model_dump(exclude_unset=True, exclude={"file"}))
        for index, document in enumerate(spec.knowledge or []):
            with self.at(*at, "knowledge", index):
                if document.name in plan.contents:
                    knowledge.save(actor, agent, document.name, plan.contents[document.name], document.audience)

    def bind(self, actor: Principal, agent: Agent, spec: BindingSpec) -> None:
        stored = Binding.objects.filter(agent=agent, target__address=spec.drive_thru).first()
        menu = stored and grants.menu(stored.target, agent.organization_id)
        if stored and not (menu and menu.is_visible and stored.target.organization.is_active):
            self.result.warnings.append(
                f"{spec.drive_thru} is no longer available, so {agent} keeps its binding as it is."
            )
            return
        accepted = list(menu.paused(stored)) if stored and menu and self.options.accept_changes else []
        given = spec.given("capabilities", "confirm", "guidance")
        bindings.bind(actor, agent, spec.drive_thru, **given, accept_changes=accepted)
        if accepted:
            self.result.warnings.append(f"{agent} accepts the change to {', '.join(accepted)} at {spec.drive_thru}.")

    def wiring(self, actor: Principal, plan: _Plan) -> None:
        spec, agent, at = plan.spec, plan.agent, plan.at
        if agent is None:
            return
        if spec.sandbox is not None:
            with self.at(*at, "sandbox"):
                sandboxes.set_sandbox(actor, agent, spec.sandbox)
        for index, connection in enumerate(spec.connections or []):
            with self.at(*at, "connections", index):
                name = connection.agent.rpartition("/")[2]
                if Connection.objects.filter(agent=agent, target__slug=name, target__deleted=True).exists():
                    continue  # The colleague was deleted after the file was written, and the page says so.
                with _missing(f"There is no agent '{connection.agent}' in {plan.organization}."):
                    colleague = access.agent(actor, connection.agent)
                connections.connect(actor, agent, colleague, **connection.given("guidance", "chat_tools", "covered_by"))
        for index, binding in enumerate(spec.bindings or []):
            absent = f"There is no drive-thru {binding.drive_thru} that {plan.organization} may see."
            with self.at(*at, "bindings", index), _missing(absent):
                self.bind(actor, agent, binding)
        for index, answer in enumerate(spec.standing_answers or []):
            with self.at(*at, "standing_answers", index):
                stored = writing.counterpart(agent, StandingAnswer, answer.given(), plan.rules)
                plan.rules.append(writing.save_answer(actor, agent, rule=stored, **answer.given()))
        for index, approval in enumerate(spec.standing_approvals or []):
            with self.at(*at, "standing_approvals", index):
                same = writing.counterpart(agent, StandingApproval, approval.given(), plan.rules)
                plan.rules.append(writing.save_approval(actor, agent, rule=same, **approval.given()))
        for kind in starters.SPECS:
            for index, entry in enumerate(getattr(spec, f"{kind}s") or []):
                with self.at(*at, f"{kind}s", index):
                    if made := starters.save(actor, agent, kind, **entry.given()):
                        self.result.secrets[f"{agent}/triggers/{entry.name}"] = made
        if spec.webhook:
            with self.at(*at, "webhook"):
                self.webhook(actor, agent, spec.webhook)


@contextmanager
def _missing(words: str) -> Iterator[None]:
    """Says by name what was not found."""
    try:
        yield
    except Refusal as refusal:
        raise invalid(words) if refusal.code == "not_found" else refusal from None


def _join(actor: Principal, spec: MemberSpec) -> None:
    membership = actor.organization.memberships.filter(user__email=spec.email).first()
    if membership:
        members.set_role(actor, membership, role=spec.role or membership.role)
    elif actor.is_command_line:
        members.add_member(actor, email=spec.email, role=spec.role or Role.MEMBER)
    elif not actor.organization.invitations.filter(
        email=spec.email, role=spec.role or Role.MEMBER, used_at=None, expires_at__gt=timezone.now()
    ).exists():
        members.invite_member(actor, email=spec.email, role=spec.role or Role.MEMBER)


def _absence(actor: Principal, spec: MemberSpec) -> None:
    if spec.given("away_until", "deputy"):
        if spec.deputy and not spec.away_until:
            raise invalid("A deputy goes with away_until.")
        if spec.away_until and spec.away_until < timezone.now().date() - timedelta(days=1):
            return  # That absence is over.
        absence.set_away(actor, access.member(actor, spec.email), until=spec.away_until, deputy=spec.deputy)
