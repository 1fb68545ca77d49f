"""Removing what a manifest no longer lists."""

from accounts import access
from accounts.actions import members, webhooks
from accounts.models import Agent
from accounts.principals import Principal
from delegation.actions import budgets, connections, removal
from delegation.models import Connection, StandingAnswer, StandingApproval
from delegation.rules import writing
from drivethru.actions import bindings, customers, listings, narrowing, upstreams
from drivethru.models import Binding, Capability, Customer, Listing, Standing
from marketplace.manifest.spec import AgentSpec, OrganizationSpec


def agent(actor: Principal, agent: Agent, spec: AgentSpec, rules: list[object]) -> None:
    servers = [name for _, _, name, _ in spec.sources()]
    for upstream in upstreams.upstreams(agent).exclude(name__in=servers):
        upstreams.remove_upstream(actor, upstream)
    for narrow in Capability.objects.filter(agent=agent).exclude(broad=None).exclude(name__in=spec.capabilities or {}):
        narrowing.remove(actor, narrow)
    colleagues = [each.agent.rpartition("/")[2] for each in spec.connections or []]
    for connection in Connection.objects.filter(agent=agent).exclude(target__slug__in=colleagues):
        connections.disconnect(actor, connection)
    bound = [each.drive_thru for each in spec.bindings or []]
    for binding in Binding.objects.filter(agent=agent).exclude(target__address__in=bound):
        bindings.unbind(actor, binding)
    for kind in (StandingAnswer, StandingApproval):
        for rule in kind.objects.filter(agent=agent):
            if rule not in rules:
                writing.delete_rule(actor, rule)
    if spec.drive_thru:
        listed = [each.organization for each in spec.drive_thru.customers or []]
        accepted = Customer.objects.filter(listing=agent.pk, standing=Standing.ACCEPTED)
        for customer in accepted.exclude(organization__slug__in=listed):
            customers.remove_customer(actor, agent, customer.organization)
    elif Listing.objects.filter(pk=agent.pk, live=True).exists():
        listings.publish(actor, agent, live=False)
    if spec.webhook is None:
        webhooks.remove_webhook(actor, agent)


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
