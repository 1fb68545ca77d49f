"""Writing each part of a manifest, through the same actions as the site."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

from django.utils import timezone

from accounts import access
from accounts.actions import agents, members, organizations, webhooks
from accounts.models import Agent, Discovery, Organization, Role
from accounts.principals import Principal
from delegation.actions import absence, budgets, connections
from delegation.automation import starters
from delegation.hosted import knowledge, setup
from delegation.models import Connection, StandingAnswer, StandingApproval
from delegation.rules import writing
from drivethru import grants
from drivethru.actions import (
    bindings,
    changes,
    customers,
    listings,
    narrowing,
    prices,
    safeguards,
    sandboxes,
    upstreams,
)
from drivethru.kinds.offers import Found
from drivethru.models import Binding, Capability, Standing
from marketplace.lib.errors import Refusal, invalid
from marketplace.manifest import prune as pruning
from marketplace.manifest.plans import Plan, Progress
from marketplace.manifest.problems import Location
from marketplace.manifest.spec import BindingSpec, MemberSpec, OrganizationSpec, WebhookSpec

DISCOVERY = {False: Discovery.OFF, "read_only": Discovery.READ_ONLY, True: Discovery.ALL}


class Writer:
    def __init__(self, progress: Progress) -> None:
        self.person, self.options, self.result = progress.person, progress.options, progress.result
        self.at, self.stop_on_problems = progress.at, progress.stop_on_problems
        self.actors: dict[str, Principal] = {}

    def write(self, specs: Sequence[tuple[Location, OrganizationSpec]], plans: list[Plan]) -> None:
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

    def agent(self, actor: Principal, plan: Plan) -> None:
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

    def offer(self, actor: Principal, plan: Plan) -> None:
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

    def briefing(self, actor: Principal, plan: Plan) -> None:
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
        given = spec.given("capabilities", "confirm", "chat_tools", "guidance", "tolerance_percent")
        binding = bindings.bind(actor, agent, spec.drive_thru, **given)
        if menu and self.options.accept_changes and (pending := menu.pending_changes(binding)):
            changes.accept_changes(actor, binding, pending.digests)
            text = f"{agent} accepts the change to {', '.join(pending.subjects)} at {spec.drive_thru}."
            self.result.warnings.append(text)

    def wiring(self, actor: Principal, plan: Plan) -> None:
        spec, agent, at = plan.spec, plan.agent, plan.at
        if agent is None:
            return
        if spec.honours_tests is not None:
            sandboxes.set_honours_tests(actor, agent, spec.honours_tests)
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
