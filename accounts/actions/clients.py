"""OAuth clients that a person lets act as an agent that they operate."""

from datetime import timedelta

from allauth.idp.oidc.models import Token
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from accounts import access, audit
from accounts.models import Agent, ClientGrant, User
from accounts.principals import Principal, unauthenticated
from marketplace.lib.errors import Refusal, not_found


def operated_by(user: User) -> list[Agent]:
    return [agent for each in access.memberships(user) for agent in access.operated(Principal.person(each))]


@transaction.atomic
def allow_client(user: User, agent: Agent, *, client_id: str, grant_id: str) -> None:
    if agent not in operated_by(user):
        raise Refusal("forbidden", f"You are not an operator of {agent}.")
    membership = access.memberships(user).get(organization=agent.organization)
    ClientGrant.objects.create(membership=membership, agent=agent, client_id=client_id, grant_id=grant_id)
    audit.record(Principal.person(membership), "client.allowed", agent, client=client_id)


def grants_of(user: User) -> QuerySet[ClientGrant]:
    return ClientGrant.objects.filter(membership__user=user).select_related("agent").order_by("-id")


@transaction.atomic
def revoke_client(user: User, grant_id: int) -> None:
    grant = grants_of(user).filter(pk=grant_id).first()
    if grant is None:
        raise not_found("client")
    Token.objects.filter(user=user, data__grant_id=grant.grant_id).delete()
    audit.record(Principal.person(grant.membership), "client.revoked", grant.agent, client=grant.client_id)
    grant.delete()


def from_access_token(text: str, resource: str) -> Principal:
    """The agent, with its operator. The token must have been issued for exactly this resource."""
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
