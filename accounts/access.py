"""Looking up an organization's own rows. What is another's and what is missing give the same error."""

from allauth.mfa.models import Authenticator
from django.db.models import Q, QuerySet

from accounts.models import MANAGERS, Agent, Membership, Organization, Role, User
from accounts.principals import Principal
from marketplace.lib.errors import invalid, not_found, one


def normal(text: str) -> str:
    """Tidies a slug, an address or an email that a person typed."""
    return text.strip().lower()


def memberships(user: User) -> QuerySet[Membership]:
    active = user.memberships.filter(organization__deleted=False, organization__suspended=False)
    return active.select_related("organization", "user").order_by("id")


def has_second_factor(user_id: int) -> bool:
    return bool(Authenticator.objects.filter(user=user_id).exclude(type=Authenticator.Type.RECOVERY_CODES).exists())


def lacks_second_factor(membership: Membership) -> bool:
    """Whether the organization requires a second factor that this member has not set up yet."""
    return membership.organization.require_two_factor and not has_second_factor(membership.user_id)


def browser_memberships(user: User) -> list[Membership]:
    return [each for each in memberships(user) if not lacks_second_factor(each)]


def live_agents() -> QuerySet[Agent]:
    return Agent.objects.filter(deleted=False, organization__suspended=False).select_related("organization")


def agents(actor: Principal) -> QuerySet[Agent]:
    return live_agents().filter(organization=actor.organization).order_by("slug")


def agent(actor: Principal, slug: str) -> Agent:
    """One of the actor's own organization's agents, by slug or by address."""
    found = agents(actor).filter(Q(slug=normal(slug)) | Q(address=normal(slug))).first()
    if found is None:
        raise not_found("agent")
    return found


def suppliers_of(organization: Organization) -> QuerySet[Agent]:
    """The outside suppliers that the organization has added."""
    return live_agents().filter(organization__supplies=organization).order_by("slug")


def supplier(actor: Principal, slug: str) -> Agent:
    """One of the outside suppliers of the actor's organization, by slug or by address."""
    return one(suppliers_of(actor.organization).filter(Q(slug=normal(slug)) | Q(address=normal(slug))), "supplier")


def organization(slug: str, field: str = "organization") -> Organization:
    found = Organization.objects.filter(slug=normal(slug), deleted=False, supplies=None).first()
    if found is None:
        raise invalid(f"There is no organization '{slug.strip()}'.", field)
    return found


def member(actor: Principal, email: str, field: str = "email") -> Membership:
    members = actor.organization.memberships.select_related("user", "organization")
    found = members.filter(user__email=normal(email).replace("\0", "")).first()
    if found is None:
        raise invalid(f"{email.strip()} is not a member of {actor.organization.slug}.", field)
    return found


def acting_member(actor: Principal, email: str, field: str) -> Membership:
    """A member who can be asked a question, or act as an agent."""
    if (found := member(actor, email, field)).role == Role.AUDITOR:
        raise invalid(f"{found.user.email} is an auditor, who only reads. Choose someone else.", field)
    return found


def managers(organization_id: int) -> list[Membership]:
    found = Membership.objects.filter(organization=organization_id, role__in=MANAGERS)
    return list(found.select_related("user", "organization", "deputy").order_by("id"))


def contacts(agent: Agent) -> list[Membership]:
    return list(agent.contacts.select_related("user", "organization", "deputy").order_by("id")) or managers(
        agent.organization_id
    )


def deputies(membership: Membership) -> list[Membership]:
    """Whoever stands in for this member now: their deputy and, while that one is away too, the next."""
    found = [membership]
    while found[-1].is_away and (deputy := found[-1].deputy) and deputy not in found:
        found.append(deputy)
    return found[1:]


def stood_in_for(actor: Principal) -> list[Membership]:
    """The absent members for whom this person stands in now."""
    absent = actor.organization.memberships.filter(deputy__isnull=False).select_related("user", "deputy__user")
    return [each for each in absent if any(deputy.user == actor.user for deputy in deputies(each))]


def _naming(actor: Principal, relation: str) -> QuerySet[Agent]:
    named = Q(**{f"{relation}__user": actor.user})
    matching = Agent.objects.filter(named | Q(**{relation: None}) if actor.manages else named)
    return agents(actor).filter(pk__in=matching.filter(organization=actor.organization).values("pk"))


def answered_for(actor: Principal) -> QuerySet[Agent]:
    """The agents of which this person is a contact."""
    return _naming(actor, "contacts")


def is_contact_or_manager(actor: Principal, agent: Agent) -> bool:
    if actor.agent or agent.organization_id != actor.organization.pk:
        return False
    return actor.manages or answered_for(actor).filter(pk=agent.pk).exists()


def operated(actor: Principal) -> QuerySet[Agent]:
    """The agents as which this person may act through OAuth."""
    return _naming(actor, "operators").filter(operators_have_left=False)


def own_membership(actor: Principal) -> Membership | None:
    """The acting person's membership, or None for the command line."""
    return actor.organization.memberships.filter(user=actor.user).first() if actor.user else None


def sees_private_setup(actor: Principal) -> bool:
    """Whether the actor may see where an agent's sources and webhook are, and who its customers are. Any member may
    read the rest of its set-up.
    """
    return actor.manages
