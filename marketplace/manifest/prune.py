"""Removing what a manifest no longer lists."""

from collections.abc import Callable, Iterator
from functools import partial

from django.db.models import Model

from accounts import access
from accounts.actions import members, webhooks
from accounts.models import Agent, Webhook
from accounts.principals import Principal
from delegation.actions import budgets, connections, removal
from delegation.automation import starters
from delegation.hosted import knowledge, revisions, setup
from delegation.models import Connection, FolderContents, StandingAnswer, StandingApproval, Starter
from delegation.rules import writing
from drivethru.actions import bindings, customers, listings, narrowing, upstreams
from drivethru.models import Binding, Capability, Customer, Listing, Standing
from marketplace.manifest.spec import AgentSpec, OrganizationSpec

Part = tuple[str, str]
"""A part of an agent: its key in a manifest, and its name there."""


def _rule(rule: Model) -> Part:
    return type(rule).__name__, str(rule.pk)


def listed(spec: AgentSpec, rules: list[Model]) -> set[Part]:
    """The parts that an agent's entry has."""
    lists = ("knowledge", "skills", "subagents", "schedules", "triggers")
    named = {key: [each.name for each in getattr(spec, key) or []] for key in lists}
    named |= {
        "sources": [name for _, _, name, _ in spec.sources()],
        "capabilities": list(spec.capabilities or {}),
        "connections": [each.agent.rpartition("/")[2] for each in spec.connections or []],
        "bindings": [each.drive_thru for each in spec.bindings or []],
        "customers": [each.organization for each in (spec.drive_thru and spec.drive_thru.customers) or []],
    }
    whole = (key for key in ("drive_thru", "webhook", "playbook", "instructions") if getattr(spec, key) is not None)
    return {
        *((key, name) for key, names in named.items() for name in names),
        *((key, "") for key in whole),
        *map(_rule, rules),
    }


def _stored(actor: Principal, agent: Agent, spec: AgentSpec) -> Iterator[tuple[Part, Callable[[], object]]]:
    """Each part that the agent has, and how to remove it. A kind is read only once those before it have gone."""
    for upstream in upstreams.upstreams(agent):
        yield ("sources", upstream.name), partial(upstreams.remove_upstream, actor, upstream)
    for narrow in Capability.objects.filter(agent=agent).exclude(broad=None):
        yield ("capabilities", narrow.name), partial(narrowing.remove, actor, narrow)
    for connection in Connection.objects.filter(agent=agent).select_related("target"):
        yield ("connections", connection.target.slug), partial(connections.disconnect, actor, connection)
    for binding in Binding.objects.filter(agent=agent).select_related("target"):
        yield ("bindings", binding.target.address), partial(bindings.unbind, actor, binding)
    rules: list[StandingAnswer | StandingApproval] = [*StandingAnswer.objects.filter(agent=agent)]
    rules += StandingApproval.objects.filter(agent=agent)
    for rule in rules:
        yield _rule(rule), partial(writing.delete_rule, actor, rule)
    accepted = Customer.objects.filter(listing=agent.pk, standing=Standing.ACCEPTED).select_related("organization")
    for buyer in (each.organization for each in (accepted if spec.drive_thru else ())):
        yield ("customers", buyer.slug), partial(customers.remove_customer, actor, agent, buyer)
    if Listing.objects.filter(pk=agent.pk, live=True).exists():
        yield ("drive_thru", ""), partial(listings.publish, actor, agent, live=False)
    if Webhook.objects.filter(agent=agent).exists():
        yield ("webhook", ""), partial(webhooks.remove_webhook, actor, agent)
    for starter in Starter.objects.filter(agent=agent):
        yield (f"{starter.kind}s", starter.name), partial(starters.remove, actor, starter)
    for document in knowledge.of(agent):
        yield ("knowledge", document.name), partial(knowledge.remove, actor, document)
    revision = revisions.current(agent)
    for key in ("skills", "subagents"):
        for entry in getattr(revision, key):
            yield (key, entry["name"]), partial(setup.remove, actor, agent, key, entry["name"])
    if revision.playbook:
        yield ("playbook", ""), partial(setup.set_playbook, actor, agent, "")


def agent(actor: Principal, agent: Agent, spec: AgentSpec, rules: list[Model]) -> None:
    kept = listed(spec, rules)
    for part, remove in _stored(actor, agent, spec):
        if part not in kept:
            remove()


def what_left_its_folder(actor: Principal, agent: Agent, spec: AgentSpec, rules: list[Model]) -> None:
    """What was added on the site was never in the folder, and stays."""
    before = FolderContents.objects.filter(agent=agent).values_list("listed", flat=True).first() or []
    gone = {tuple(each) for each in before} - listed(spec, rules)
    for part, remove in _stored(actor, agent, spec) if gone else ():
        if part in gone:
            remove()
    if ("instructions", "") in gone:
        listings.update_agent(actor, agent, instructions="")


def note_folder(agent: Agent, spec: AgentSpec, rules: list[Model], *, has_pruned: bool) -> None:
    """Until a part that has left the folder is removed, it stays on record as the folder's."""
    stored = FolderContents.objects.get_or_create(agent=agent)[0]
    stored.listed = sorted(listed(spec, rules).union(() if has_pruned else map(tuple, stored.listed)))
    stored.save()


def organization(actor: Principal, spec: OrganizationSpec) -> None:
    """Agents and members go only if the file has that list at all, since a deleted agent cannot come back."""
    if spec.agents is not None:
        for each in access.agents(actor).exclude(slug__in=[each.slug for each in spec.agents]):
            removal.delete_agent(actor, each)
    for budget in budgets.of(actor).exclude(name__in=[each.name for each in spec.budgets or []]):
        budgets.remove_budget(actor, budget)
    if spec.members is not None:
        for member in actor.organization.memberships.exclude(user__email__in=[each.email for each in spec.members]):
            members.remove_member(actor, member)
    if spec.webhook is None:
        webhooks.remove_webhook(actor, None)
