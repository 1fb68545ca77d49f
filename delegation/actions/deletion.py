"""Deleting an agent or an organization, and what that would stop."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

from django.db import transaction
from django.db.models import Q, QuerySet

from accounts import access, audit, notices, revocation
from accounts.models import Agent, ApiKey, Notice, Organization
from accounts.parts import registry
from accounts.parts.stored import Stored
from accounts.principals import Principal
from delegation.actions.erasure import organization_erasure
from delegation.actions.signal_handlers import end_calls, hand_on_claims
from delegation.models import (
    OPEN,
    Automation,
    Budget,
    Call,
    Connection,
)
from drivethru.models import (
    Account,
    Binding,
    Customer,
    Preference,
    Standing,
)


@dataclass(frozen=True)
class Dependents:
    callers: list[str]
    """The agents that are connected or bound to them."""
    automations: list[str]
    """The schedules and triggers of their colleagues that call them."""
    open_calls: int
    keys: int


def _open_calls(agents: list[Agent]) -> QuerySet[Call]:
    return Call.objects.filter(OPEN).filter(Q(target__in=agents) | Q(caller_agent__in=agents))


def dependents(agents: Iterable[Agent]) -> Dependents:
    agents = list(agents)
    wired = (each.filter(target__in=agents).exclude(agent__in=agents) for each in (Connection.objects, Binding.objects))
    callers = {address for rows in wired for address in rows.values_list("agent__address", flat=True)}
    is_ours = Q(caller_org__in={each.managing_organization_id for each in agents})
    seen = _open_calls(agents).filter(is_ours | Q(target_org__isnull=False))
    ours = Automation.objects.filter(agent__organization__in={each.organization_id for each in agents})
    aimed = ours.filter(target__in=[each.address for each in agents]).exclude(agent__in=agents).select_related("agent")
    automations = [f"the {each.kind} {each.name} of {each.agent}" for each in aimed.order_by("id")]
    keys = ApiKey.objects.filter(agent__in=agents, revoked=False).count()
    return Dependents(sorted(callers), automations, seen.count(), keys)


def budgets_only_for(agent: Agent) -> list[str]:
    """The names of the budgets that cover this agent and no other that still exists."""
    others = set(agent.organization.agents.filter(deleted=False).exclude(pk=agent.pk).values_list("pk", flat=True))
    narrow = Budget.objects.filter(organization=agent.organization_id, agents__isnull=False).order_by("id")
    return [each.name for each in narrow if agent.pk in each.agents and others.isdisjoint(each.agents)]


def contents(owner: Agent | Organization) -> list[str]:
    """What deleting it would delete, such as "2 schedules"."""
    stored = Stored.of(owner)
    return [each for part in registry.parts_of(type(owner)) for each in part.describe_contents(stored, owner)]


@transaction.atomic
def delete_agent(actor: Principal, agent: Agent) -> None:
    """Deletes an agent.

    Its calls stay on record and its address stays taken. The rest goes, and whoever is wired to it is told.
    """
    actor.must_manage(agent.organization_id)
    end_calls(_open_calls([agent]), f"{agent} was deleted, and is no longer available.")
    hand_on_claims(agent)
    for part in registry.parts_of(Agent):
        part.delete(agent)
    agent.deleted = True
    agent.save(update_fields=["deleted"])
    revocation.recheck(agent.organization_id)
    audit.record(actor, "agent.deleted", agent)


@transaction.atomic
def delete_organization(actor: Principal) -> None:
    actor.must_own()
    organization = actor.organization
    end_calls(Call.objects.filter(caller_org=organization), f"{organization} was deleted.")
    for wiring in (Connection, Binding):
        wiring.objects.filter(agent__organization=organization).delete()
    for agent in access.agents(actor):
        delete_agent(actor, agent)
    Preference.objects.filter(customer=organization).delete()
    Account.objects.filter(organization=organization).delete()
    Notice.objects.filter(kind="access_requested", subject=organization.slug).delete()
    Customer.objects.filter(organization=organization, standing__in=[Standing.REQUESTED, Standing.REFUSED]).delete()
    for entry in Customer.objects.filter(organization=organization, standing=Standing.ACCEPTED).select_related(
        "listing__agent"
    ):
        supplier = entry.listing.agent
        text = f"{organization.name} ({organization}), a customer of {supplier}, has deleted its organization."
        notices.raise_notice(supplier, "customer_gone", organization, text, f"{supplier.get_absolute_url()}publishing/")
    for each in organization.memberships.select_related("user"):
        text = f"{actor.address} deleted {organization.name}, with its agents and keys."
        notices.tell_person(actor, each.user, f"{organization.name} was deleted", text)
    for part in registry.parts_of(Organization):
        part.delete(organization)
    organization.deleted = True
    organization.save(update_fields=["deleted"])
    transaction.on_commit(partial(organization_erasure.erase_organization, organization))
    revocation.recheck(organization.pk)
    audit.record(actor, "organization.deleted", organization)
