"""Applying a manifest, all or nothing, through the same actions as the site."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from django.db import transaction

from accounts import access
from accounts.actions import agents, members, organizations, webhooks
from accounts.models import Agent, Discovery, Organization, Role
from accounts.principals import Principal
from delegation import imports
from delegation.actions import absence, connections, standing
from drivethru.actions import bindings, customers, listings, upstreams
from drivethru.models import Standing
from drivethru.sources import Found, Source
from marketplace.lib import outbound
from marketplace.lib.errors import Refusal, invalid
from marketplace.manifest import prune as pruning
from marketplace.manifest.problems import Invalid, Location, Problem
from marketplace.manifest.spec import AgentSpec, Manifest, MemberSpec, OrganizationSpec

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
    rules: list[object] = field(default_factory=list)


def apply(manifest: Manifest, *, prune: bool = False) -> list[Agent]:
    """As the command line, which may create organizations and run programs."""
    return _Run(None, prune).run([(("organizations", i), each) for i, each in enumerate(manifest.organizations)])


def apply_as(actor: Principal, spec: OrganizationSpec, *, prune: bool = False) -> list[Agent]:
    """As a person, to their own organization."""
    actor.must_manage()
    return _Run(actor, prune).run([((), spec)])


class _Run:
    def __init__(self, person: Principal | None, prune: bool) -> None:
        self.person, self.prune = person, prune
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

    def run(self, specs: list[tuple[Location, OrganizationSpec]]) -> list[Agent]:
        plans = [
            _Plan((*at, "agents", index), spec.slug, agent)
            for at, spec in specs
            for index, agent in enumerate(spec.agents or [])
        ]
        for plan in plans:
            self.draft(plan)
        outbound.run(self.inspect(plans))
        self.stop_on_problems()
        with transaction.atomic():
            for at, spec in specs:
                with self.at(*at):
                    self.organization(at, spec)
            self.stop_on_problems()
            # Each stage is done for all before the next, so that the order in the file does not matter.
            for stage in (self.agent, self.offer, self.wiring):
                for plan in plans:
                    with self.at(*plan.at):
                        stage(self.actors[plan.organization], plan)
            self.stop_on_problems()
            for plan in plans if self.prune else []:
                assert plan.agent is not None
                pruning.agent(self.actors[plan.organization], plan.agent, plan.spec, plan.rules)
            for at, spec in specs if self.prune else []:
                with self.at(*at):
                    pruning.organization(self.actors[spec.slug], spec)
            self.stop_on_problems()
        return [plan.agent for plan in plans if plan.agent]

    def draft(self, plan: _Plan) -> None:
        spec = plan.spec
        stored = Agent.objects.filter(address=f"{plan.organization}/{spec.slug}", deleted=False).first()
        wanted = [((kind,), kind, "", each.given()) for kind in ("a2a", "model") if (each := getattr(spec, kind))]
        wanted += [(("connected",), "connected", "", {})] if spec.connected else []
        servers = [
            (("mcp_servers", i), "mcp", each.name, each.given()) for i, each in enumerate(spec.mcp_servers or [])
        ]
        for where, kind, name, values in (*wanted, *servers):
            with self.at(*plan.at, *where):
                values = {key: value for key, value in values.items() if (kind, key) != ("mcp", "name")}
                plan.sources.append(((*plan.at, *where), upstreams.draft(self.person, stored, kind, name, **values)))

    async def inspect(self, plans: list[_Plan]) -> None:
        room = asyncio.Semaphore(_AT_ONCE)

        async def one(plan: _Plan, at: Location, source: Source) -> None:
            try:
                async with room:
                    plan.found[at] = await imports.find(source)
            except Refusal as refusal:
                whose = f"The {source.label} of {plan.organization}/{plan.spec.slug}"
                self.problems.append(Problem(at, f"{whose} could not be imported. {refusal.detail}"))

        await asyncio.gather(*(one(plan, at, source) for plan in plans for at, source in plan.sources))

    def organization(self, at: Location, spec: OrganizationSpec) -> None:
        stored = Organization.objects.filter(slug=spec.slug, deleted=False).first()
        actor = self.person or (stored and Principal.command_line(stored))
        actor = actor or organizations.create_organization(slug=spec.slug, name=spec.name, owner=None)
        self.actors[spec.slug] = actor
        listings.rename_publisher(actor, name=spec.name)
        listed = sorted(enumerate(spec.members or []), key=lambda each: each[1].role != "owner")
        for step in (_join, _absence):
            for index, member in listed:
                with self.at(*at, "members", index):
                    step(actor, member)
        if spec.webhook:
            with self.at(*at, "webhook"):
                webhooks.set_webhook(actor, None, **spec.webhook.model_dump())

    def agent(self, actor: Principal, plan: _Plan) -> None:
        spec = plan.spec
        agent = access.agents(actor).filter(slug=spec.slug).first()
        if agent is None:
            card = next((plan.found[at] for at, source in plan.sources if source.kind == "a2a"), Found(()))
            agent = agents.create_agent(actor, slug=spec.slug, name=spec.name or card.name[:200])
            agents.update_agent(actor, agent, description=card.description)
        plan.agent = agent
        for at, source in plan.sources:
            with self.at(*at):
                upstreams.save_upstream(actor, agent, source, plan.found[at])
        for connected in upstreams.upstreams(agent).filter(kind="connected") if spec.connected is False else []:
            upstreams.remove_upstream(actor, connected)
        discovery = None if spec.open_discovery is None else DISCOVERY[spec.open_discovery]
        plain = spec.given("name", "description", "instructions", "hold_seconds", "contacts", "operators")
        agents.update_agent(actor, agent, open_discovery=discovery, **plain)

    def offer(self, actor: Principal, plan: _Plan) -> None:
        spec, agent, at = plan.spec, plan.agent, plan.at
        if agent is None:
            return
        for name, overrides in (spec.capabilities or {}).items():
            with self.at(*at, "capabilities", name):
                listings.set_capability(actor, agent, name, **overrides.given())
        if (listing := spec.drive_thru) is None:
            listings.offer_changed(agent)
            return
        with self.at(*at, "drive_thru"):
            listings.publish(
                actor, agent, **listing.given("capabilities", "tags", "visibility", "access", "chat_tools")
            )
        for index, customer in enumerate(listing.customers or []):
            with self.at(*at, "drive_thru", "customers", index):
                standing = Standing.BLOCKED if customer.organization in (listing.blocked or []) else Standing.ACCEPTED
                terms = customer.given("reference", "capabilities", "arguments")
                customers.set_customer(
                    actor, agent, access.organization(customer.organization), standing=standing, **terms
                )
        for index, slug in enumerate(listing.blocked or []):
            with self.at(*at, "drive_thru", "blocked", index):
                customers.set_customer(actor, agent, access.organization(slug), standing=Standing.BLOCKED)
        if listing.blocked is not None:
            blocked = listings.listing_of(agent).customers.filter(standing=Standing.BLOCKED)
            for entry in blocked.exclude(organization__slug__in=listing.blocked):
                customers.remove_customer(actor, agent, entry.organization)

    def wiring(self, actor: Principal, plan: _Plan) -> None:
        spec, agent, at = plan.spec, plan.agent, plan.at
        if agent is None:
            return
        for index, connection in enumerate(spec.connections or []):
            with self.at(*at, "connections", index):
                with _missing(f"There is no agent '{connection.agent}' in {plan.organization}."):
                    colleague = access.agent(actor, connection.agent)
                connections.connect(actor, agent, colleague, guidance=connection.guidance)
        for index, binding in enumerate(spec.bindings or []):
            absent = f"There is no drive-thru {binding.drive_thru} that {plan.organization} may see."
            with self.at(*at, "bindings", index), _missing(absent):
                bindings.bind(actor, agent, binding.drive_thru, **binding.given("capabilities", "confirm", "guidance"))
        for index, answer in enumerate(spec.standing_answers or []):
            with self.at(*at, "standing_answers", index):
                plan.rules.append(standing.save_answer(actor, agent, **answer.given()))
        for index, approval in enumerate(spec.standing_approvals or []):
            with self.at(*at, "standing_approvals", index):
                plan.rules.append(standing.save_approval(actor, agent, **approval.given()))
        if spec.webhook:
            with self.at(*at, "webhook"):
                webhooks.set_webhook(actor, agent, **spec.webhook.model_dump())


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
    else:
        members.invite_member(actor, email=spec.email, role=spec.role or Role.MEMBER)


def _absence(actor: Principal, spec: MemberSpec) -> None:
    if spec.given("away_until", "deputy"):
        if spec.deputy and not spec.away_until:
            raise invalid("A deputy goes with away_until.")
        absence.set_away(actor, access.member(actor, spec.email), until=spec.away_until, deputy=spec.deputy)
