"""Saves each part of a manifest, and removes what the manifest no longer lists."""

from typing import Any

from django.db.models import QuerySet

from accounts import access
from accounts.actions import agents, organizations
from accounts.models import Agent, Organization
from accounts.parts import registry
from accounts.parts.base import Item, Part, count_items
from accounts.parts.plans import Plan, Run
from accounts.parts.stored import Stored
from accounts.principals import Principal
from delegation.actions import deletion
from delegation.models import FolderContents
from drivethru.actions import offer_changes


def write(run: Run, organization_plans: list[Plan[Organization]], agent_plans: list[Plan[Agent]]) -> None:
    """Saves and prunes. Call it inside a transaction. Each agent's organization must be among the organizations."""
    _create_owners(run, organization_plans, agent_plans)
    plans: dict[type, list[Plan[Any]]] = {Organization: organization_plans, Agent: agent_plans}
    # Each part is saved for every owner before the next part, so that the order in the file does not matter.
    for part in registry.all_parts():
        for plan in (each for each in plans[part.belongs_to] if part.key not in each.unchanged_parts):
            with plan.problems_at():
                part.save(plan)
    run.stop_on_problems()
    for plan in agent_plans:
        if run.options.prune:
            _prune(plan)
        if run.options.is_folder:
            _follow_folder(plan)
    for plan in organization_plans if run.options.prune else ():
        with plan.problems_at():
            _delete_unlisted_agents(plan)
            _prune(plan)
    run.stop_on_problems()


def _create_owners(run: Run, organization_plans: list[Plan[Organization]], agent_plans: list[Plan[Agent]]) -> None:
    actors = {}
    for own in organization_plans:
        with own.problems_at():
            actor = run.person or (own.existing and Principal.command_line(own.existing))
            own.actor = actor or organizations.create_organization(slug=own.address, name=own.spec.name, owner=None)
            own.owner, actors[own.address] = own.actor.organization, own.actor
    run.stop_on_problems()
    for plan in agent_plans:
        with plan.problems_at():
            plan.actor = actors[plan.address.partition("/")[0]]
            plan.existing = access.agents(plan.actor).filter(slug=plan.spec.slug).first()
            name = plan.spec.name or plan.defaults.get("name")
            plan.owner = plan.existing or agents.create_agent(plan.actor, slug=plan.spec.slug, name=name)
    run.stop_on_problems()


def unlisted_items(part: Part[Any], plan: Plan[Any], stored: Stored) -> list[Item]:
    """The part's items that the entry leaves out, if they may be removed."""
    listed = part.listed(plan)
    return [each for each in part.items(stored, plan.owner) if each.name not in listed] if part.is_pruned(plan) else []


def unlisted_agents(organization: Organization, spec: Any) -> QuerySet[Agent]:
    """A deleted agent cannot come back, so agents go only if the file has a list of them at all."""
    own = access.live_agents().filter(organization=organization).order_by("slug")
    return own.none() if spec.agents is None else own.exclude(slug__in=[each.slug for each in spec.agents])


def _remove_items(part: Part[Any], plan: Plan[Any], only: set[str] | None = None) -> list[Item]:
    """Removes the part's items that the entry leaves out or, with `only`, those of them that have these names."""
    unlisted = unlisted_items(part, plan, Stored.of(plan.owner))
    removed = [each for each in unlisted if only is None or each.name in only]
    with offer_changes.together():
        for item in removed:
            item.remove(plan.actor)
    return removed


def _prune(plan: Plan[Any]) -> None:
    parts = (each for each in registry.parts_of(type(plan.owner)) if each.key not in plan.unchanged_parts)
    removed = [item for part in parts for item in _remove_items(part, plan)]
    if removed:
        plan.warn(f"Pruning removes from {plan.owner}: {', '.join(count_items(removed))}.")


def _delete_unlisted_agents(plan: Plan[Organization]) -> None:
    for agent in unlisted_agents(plan.owner, plan.spec):
        deletion.delete_agent(plan.actor, agent)
        plan.warn(f"Pruning deletes {agent} for good, because the file does not list it.")


def _follow_folder(plan: Plan[Agent]) -> None:
    """Notes what the agent's folder lists. What was added on the site was never in the folder, so it stays."""
    contents = FolderContents.objects.get_or_create(agent=plan.owner)[0]
    parts = registry.parts_of(Agent)
    listed = {(part.key, name) for part in parts for name in part.listed(plan)}
    left = {(key, name) for key, name in contents.listed} - listed
    for part in parts if plan.options.follows_folder else ():
        if names := {name for key, name in left if key == part.key}:
            _remove_items(part, plan, only=names)
    # Until an item that has left the folder is removed, it stays on record as the folder's.
    contents.listed = sorted(listed if plan.options.follows_folder or plan.options.prune else listed | left)
    contents.save()
