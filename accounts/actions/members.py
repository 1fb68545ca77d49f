"""Inviting, adding and removing an organization's members, and changing their roles."""

from collections.abc import Iterable

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet
from django.dispatch import Signal
from django.utils import timezone

from accounts import access, audit, invitations, notices, revocation
from accounts.actions import account_ownership, agents, oauth_clients
from accounts.models import MANAGERS, Agent, ApiKey, Invitation, Membership, Organization, Role, User
from accounts.names import clean_email
from accounts.parts.base import counted
from accounts.principals import Principal
from marketplace.lib.errors import Refusal, invalid

left = Signal()
"""A `user` has left an `organization`. They answered for its `agents`, and were the deputy of the `absent`."""
role_changed = Signal()
"""A member of an `organization` has another role."""


def _may_give(actor: Principal, *roles: str) -> None:
    actor.must_manage()
    if unknown := set(roles) - set(Role.values):
        raise invalid(f"'{unknown.pop()}' is not a role. Use owner, admin, member or auditor.", "role")
    if Role.OWNER in roles:
        actor.must_own()


def _keep_an_owner(leaving: Membership) -> None:
    Organization.objects.select_for_update(no_key=True).get(pk=leaving.organization_id)
    owners = set(_owners(leaving.organization_id))
    if owners == {leaving}:
        raise invalid(f"{leaving.user.email} is the last owner. Make someone else an owner first.", "role")


def _check_no_duties(membership: Membership) -> None:
    duties = [f"a contact of {each}" for each in membership.answers_for.filter(deleted=False)]
    duties += [f"an operator of {each}" for each in membership.operates.filter(deleted=False)]
    duties += [f"the deputy of {each.user}" for each in Membership.objects.filter(deputy=membership) if each.is_away]
    duties += [f"an approver of orders {each}" for each in membership.approval_tiers.all()]
    if duties:
        words = f"An auditor only reads, and {membership.user.email} is {' and '.join(duties)}. Change that first."
        raise invalid(words, "role")


@transaction.atomic
def add_member(actor: Principal, *, email: str, role: str) -> Membership:
    """Adds a person without asking them. Everyone but the command line sends an invitation instead."""
    if not actor.is_command_line:
        raise Refusal("forbidden", "Invite them, so that they can accept.")
    email = clean_email(email)
    user = User.objects.filter(email=email).first() or User.objects.create_user(email)
    account_ownership.disown_if_unproven(user)
    audit.record(actor, "member.added", email, role=role)
    if settings.PUBLIC_URL:
        text = f"You are now a member of {actor.organization.name} on Drive-Thru."
        if user.has_usable_password():
            notices.tell_person(actor, user, f"You were added to {actor.organization.name}", text)
        else:
            text += " To sign in, confirm your address and choose a password here:"
            notices.tell_person(actor, user, "Confirm your address", text, "/accounts/password/reset/")
    return Membership.objects.create(organization=actor.organization, user=user, role=role)


@transaction.atomic
def set_role(actor: Principal, membership: Membership, *, role: str) -> None:
    actor.must_manage(membership.organization_id)
    if role == membership.role:
        return
    _may_give(actor, role, membership.role)
    _keep_an_owner(membership)
    if role == Role.AUDITOR:
        _check_no_duties(membership)
    was, membership.role = membership.role, role
    membership.save(update_fields=["role"])
    audit.record(actor, "member.role_changed", membership.user.email, role=role, was=was)
    text = f"Your role in {actor.organization.name} was {was}, and is now {role}."
    notices.tell_person(actor, membership.user, f"Your role in {actor.organization.name} has changed", text)
    if was in MANAGERS and role not in MANAGERS:
        notices.raise_notice(membership.organization, "keys_left", membership.user.email)
    invitations.end_beyond_rights(membership)
    oauth_clients.revoke_dead(membership.organization)
    role_changed.send(None, organization=membership.organization)


def weakened_tiers(membership: Membership) -> list[str]:
    """A sentence for each approval tier that would lose this member."""
    sentences = []
    for tier in membership.approval_tiers.order_by("id"):
        remaining = tier.approvers.count() - 1
        then = "so the owners stand in" if remaining < tier.needs else "which is still enough"
        if remaining == tier.needs:
            then = "so an order that one of them asks for is refused, unless another owner can stand in"
        text = f"The tier for orders {tier} loses {membership.user.email}, and their signatures on open approvals."
        sentences.append(f"{text} It needs {tier.signatures} and has {counted(remaining, 'approver')} left, {then}.")
    return sentences


def _owners(organization_id: int) -> QuerySet[Membership]:
    return Membership.objects.filter(organization=organization_id, role=Role.OWNER)


def tell_of_tier_change(actor: Principal, people: Iterable[Membership], text: str) -> None:
    subject = f"Who signs for orders at {actor.organization.name} has changed"
    notices.tell_each(actor, [each.user for each in people], "tier_changed", subject, text, "/spending/rules/")


def operated_only_by(membership: Membership) -> list[Agent]:
    return [agent for agent in membership.operates.filter(deleted=False) if agent.operators.count() == 1]


def agent_keys_made_by(organization_id: int, *emails: str) -> QuerySet[ApiKey]:
    made = ApiKey.objects.filter(organization=organization_id, made_by__email__in=emails, revoked=False)
    working = made.filter(agent__deleted=False).exclude(expiry_date__lte=timezone.now())
    return working.select_related("agent").order_by("created")


@transaction.atomic
def remove_member(
    actor: Principal,
    membership: Membership,
    *,
    revoke_agent_keys: bool | None = None,
    successor: Membership | None = None,
    accepts_weaker_tiers: bool = False,
) -> None:
    """Removes a member, with their personal keys, OAuth clients and invitations. Anyone may remove themselves.

    An agent that only they operated passes to the `successor`. With none, nobody operates it.
    If they made agent keys that still work, `revoke_agent_keys` must say what becomes of those.
    """
    is_leaving = not actor.agent and (membership.user, membership.organization_id) == (
        actor.user,
        actor.organization.pk,
    )
    if successor or not is_leaving:
        actor.must_manage(membership.organization_id)
        _may_give(actor, membership.role)
    _keep_an_owner(membership)
    email, keys = membership.user.email, list(agent_keys_made_by(membership.organization_id, membership.user.email))
    if keys and revoke_agent_keys is None:
        named = ", ".join(f"{key.name} of {key.agent}" for key in keys)
        words = (
            f"{email} made keys that would go on working: {named}. Say whether to revoke or keep them: remove the "
            "member under Settings, or over REST with revoke_agent_keys as true or false."
        )
        raise invalid(words, "revoke_agent_keys")
    if weakened := " ".join(weakened_tiers(membership)):
        if not accepts_weaker_tiers:
            raise invalid(f"{weakened} To remove them all the same, send accept_changes=true.")
        others = Membership.objects.filter(approval_tiers__approvers=membership) | _owners(membership.organization_id)
        tell_of_tier_change(actor, others.exclude(pk=membership.pk).select_related("user"), weakened)
    for agent in operated_only_by(membership):
        if successor:
            agents.update_agent(actor, agent, operators=[successor.user.email])
        else:
            Agent.objects.filter(pk=agent.pk).update(operators_have_left=True)
            text = f"Nobody operates {agent} since {email} left. Choose who may act as it."
            notices.raise_notice(agent, "no_operator", "", text, f"{agent.get_absolute_url()}settings/people/")
    if revoke_agent_keys:
        ApiKey.objects.filter(pk__in=[key.pk for key in keys]).update(revoked=True)
        for key in keys:
            audit.record(actor, "key.revoked", f"{key.name} of {key.agent}", prefix=key.prefix)
    audit.record(actor, "member.removed", email)
    text = f"You are no longer a member of {actor.organization.name}. Your keys and clients for it have stopped."
    notices.tell_person(actor, membership.user, f"You were removed from {actor.organization.name}", text)
    relied_on_them = list(Membership.objects.filter(deputy=membership))
    user, answered_for = membership.user, list(access.answered_for(Principal.person(membership)))
    membership.delete()
    notices.raise_notice(actor.organization, "keys_left", email)
    left.send(None, organization=actor.organization, user=user, agents=answered_for, absent=relied_on_them)
    revocation.recheck(actor.organization.pk)


@transaction.atomic
def invite_member(actor: Principal, *, email: str, role: str) -> str:
    """Emails an invitation, and returns its link."""
    _may_give(actor, role)
    email, organization = clean_email(email), actor.organization
    if organization.memberships.filter(user__email=email).exists():
        raise invalid(f"{email} is a member already.", "email")
    audit.record(actor, "member.invited", email, role=role)
    where = f"{organization.name} on Drive-Thru"
    return invitations.send(
        organization.invitations,
        email,
        "/invitations/",
        f"Join {where}",
        f"You are invited to join {where}.",
        role=role,
        sent_by=access.own_membership(actor),
    )


@transaction.atomic
def withdraw_invitation(actor: Principal, invitation: Invitation) -> None:
    actor.must_manage(invitation.organization_id)
    audit.record(actor, "member.invitation_withdrawn", invitation.email)
    invitation.delete()


def open_invitation(token: str) -> Invitation:
    active = Invitation.objects.filter(organization__suspended=False, organization__deleted=False)
    found: Invitation = invitations.find(active.select_related("organization"), token)
    return found


@transaction.atomic
def accept_invitation(user: User, token: str) -> Membership:
    invitation = open_invitation(token)
    invitations.use(user, invitation)
    membership, _ = Membership.objects.get_or_create(
        organization=invitation.organization, user=user, defaults={"role": invitation.role}
    )
    audit.record(Principal.person(membership), "member.joined", user.email, role=membership.role)
    return membership
