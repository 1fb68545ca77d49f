"""OAuth clients that a person lets act as an agent that they operate."""

from datetime import timedelta

from allauth.idp.oidc.models import Client, Token
from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from accounts import access, audit, notices, revocation
from accounts.models import Agent, ClientGrant, Organization, Role, User
from accounts.principals import Principal, unauthenticated
from marketplace.lib.errors import Refusal, one


def operated_by(user: User) -> list[Agent]:
    return [agent for each in access.browser_memberships(user) for agent in access.operated(Principal.person(each))]


@transaction.atomic
def allow_client(user: User, agent: Agent, *, client_id: str, grant_id: str) -> None:
    if agent not in operated_by(user):
        raise Refusal("forbidden", f"You are not an operator of {agent}.")
    membership = access.memberships(user).get(organization=agent.organization)
    ClientGrant.objects.create(membership=membership, agent=agent, client_id=client_id, grant_id=grant_id)
    audit.record(Principal.person(membership), "client.allowed", agent, client=name_of(client_id))


def name_of(client_id: str) -> str:
    return Client.objects.filter(pk=client_id).values_list("name", flat=True).first() or "Unnamed client"


def _in_reach(user: User) -> QuerySet[ClientGrant]:
    """The clients that a person may manage: their own, and all those of the organizations that they own."""
    owned = [each.organization for each in access.browser_memberships(user) if each.role == Role.OWNER]
    found = ClientGrant.objects.filter(Q(membership__user=user) | Q(membership__organization__in=owned))
    return found.select_related("agent__organization", "membership__user").order_by("-id")


def working(user: User) -> list[tuple[ClientGrant, list[str]]]:
    """The clients that the person may manage and that still have a valid token, each with its endpoints."""
    grants = list(_in_reach(user).filter(agent__deleted=False, agent__organization__suspended=False))
    tokens = Token.objects.valid().filter(user__in={each.membership.user_id for each in grants})
    endpoints = {
        token.get_grant_id(): token.get_resources() for token in tokens.select_related("user") if token.is_valid()
    }
    return [(each, endpoints[each.grant_id]) for each in grants if each.grant_id in endpoints]


def _end(grant: ClientGrant) -> None:
    Token.objects.filter(user=grant.membership.user_id, data__grant_id=grant.grant_id).delete()
    grant.delete()


@transaction.atomic
def revoke_client(user: User, grant_id: int) -> None:
    grant = one(_in_reach(user).filter(pk=grant_id), "client")
    name, person = name_of(grant.client_id), grant.membership.user
    actor = Principal.person(user.memberships.get(organization=grant.agent.organization))
    audit.record(actor, "client.revoked", grant.agent, client=name, of=person.email)
    notices.tell_person(
        actor,
        person,
        "An MCP client was revoked",
        f"{user.email} revoked {name}, which acted as {grant.agent}.",
        "/clients/",
    )
    _end(grant)
    revocation.recheck(actor.organization.pk)


def revoke_dead(organization: Organization) -> None:
    """Revokes each client whose person no longer operates its agent. Call it after a change of roles or operators."""
    for grant in ClientGrant.objects.filter(membership__organization=organization).select_related("membership"):
        if not access.operated(Principal.person(grant.membership)).filter(pk=grant.agent_id).exists():
            _end(grant)
    revocation.recheck(organization.pk)


def from_access_token(text: str, resource: str) -> Principal:
    """The agent and the operator that a token stands for. It must have been issued for exactly this resource."""
    token = Token.objects.lookup(Token.Type.ACCESS_TOKEN, text)
    if token is None or not token.is_valid() or resource not in [each.rstrip("/") for each in token.get_resources()]:
        raise unauthenticated()
    grant = ClientGrant.objects.filter(grant_id=token.get_grant_id() or "").select_related("membership").first()
    agent = grant and access.operated(Principal.person(grant.membership)).filter(pk=grant.agent_id).first()
    if not grant or not agent:
        raise unauthenticated()
    if grant.used_at is None or timezone.now() - grant.used_at > timedelta(minutes=1):
        ClientGrant.objects.filter(pk=grant.pk).update(used_at=timezone.now())
    return Principal(agent.organization, agent, grant.membership.user)
