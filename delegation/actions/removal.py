"""Deleting an agent or an organization, and what that would stop."""

from collections.abc import Iterable
from dataclasses import dataclass

from django.db import transaction
from django.db.models import Q, QuerySet

from accounts import access, audit
from accounts.models import Agent, ApiKey, Notice, Webhook
from accounts.principals import Principal
from delegation.engine import transitions
from delegation.engine.locking import locked
from delegation.models import OPEN, Call, Connection, Memory, StandingAnswer, StandingApproval
from drivethru.models import Binding, Listing, Preference, Upstream


@dataclass(frozen=True)
class Dependents:
    callers: list[str]
    """The agents that are connected or bound to them."""
    open_calls: int
    keys: int


def _open_calls(agents: list[Agent]) -> QuerySet[Call]:
    return Call.objects.filter(OPEN).filter(Q(target__in=agents) | Q(caller_agent__in=agents))


def dependents(agents: Iterable[Agent]) -> Dependents:
    agents = list(agents)
    callers = {
        address
        for wiring in (Connection.objects, Binding.objects)
        for address in wiring.filter(target__in=agents)
        .exclude(agent__in=agents)
        .values_list("agent__address", flat=True)
    }
    seen = _open_calls(agents).filter(Q(caller_agent__in=agents) | Q(target_org__isnull=False))
    return Dependents(sorted(callers), seen.count(), ApiKey.objects.filter(agent__in=agents, revoked=False).count())


def cancel_all(calls: QuerySet[Call]) -> None:
    for call_id, root_id in calls.filter(OPEN).order_by("id").values_list("pk", "root_id"):
        with locked(root_id) as chain:
            transitions.stop(chain, chain.call(call_id), "canceled")


@transaction.atomic
def delete_agent(actor: Principal, agent: Agent) -> None:
    """Its calls stay on record and its address stays taken. Everything else of it goes."""
    actor.must_manage(agent.organization_id)
    cancel_all(_open_calls([agent]))
    for wiring in (Connection, Binding):
        wiring.objects.filter(Q(agent=agent) | Q(target=agent)).delete()
    for owned in (Listing, Upstream, Preference, StandingAnswer, StandingApproval, Memory, Webhook, Notice, ApiKey):
        owned._default_manager.filter(agent=agent).delete()
    Notice.objects.filter(kind="paused", subject=agent.address).delete()
    agent.deleted, agent.runtime, agent.instructions = True, "", ""
    agent.save(update_fields=["deleted", "runtime", "instructions"])
    audit.record(actor, "agent.deleted", agent)


@transaction.atomic
def delete_organization(actor: Principal) -> None:
    actor.must_own()
    organization = actor.organization
    cancel_all(Call.objects.filter(caller_org=organization))
    for agent in access.agents(actor):
        delete_agent(actor, agent)
    Preference.objects.filter(customer=organization).delete()
    Notice.objects.filter(kind="access_requested", subject=organization.slug).delete()
    for rows in (organization.memberships, organization.invitations, organization.webhooks):
        rows.all().delete()
    organization.deleted = True
    organization.save(update_fields=["deleted"])
    audit.record(actor, "organization.deleted", organization)
