"""Who is acting, as the credential alone says."""

from dataclasses import dataclass, field
from datetime import timedelta
from uuid import UUID

from django.utils import timezone

from accounts.models import MANAGERS, Agent, ApiKey, Membership, Organization, Role, User
from marketplace.lib.concurrency import fair_scheduler
from marketplace.lib.database import fast_queries
from marketplace.lib.errors import Refusal


@dataclass(frozen=True)
class Principal:
    """An agent, a person, a person who operates an agent (both are set), or the command line (neither)."""

    organization: Organization
    agent: Agent | None = None
    user: User | None = None
    role: str = ""
    call_id: UUID | None = None
    """With a call token: the call that the agent is serving."""
    scope: UUID | None = None
    """With a call token: that call's conversation."""
    test: bool = False
    """With a test key, or the token of a test call."""
    api_key: ApiKey | None = field(default=None, compare=False)
    acts_for: str | None = None
    """For a schedule or a trigger, which may also call its own agent: the call's outsider, or empty for none."""
    runs_hook: bool = False
    """It is an agent whose hook is calling. A hook may call any colleague, since an owner or admin has named it."""
    is_another_site: bool = False
    """It is the agent through which the organization's own Drive-Thru site orders, with a key made for that."""

    @classmethod
    def person(cls, membership: Membership) -> "Principal":
        return cls(membership.organization, user=membership.user, role=membership.role)

    @classmethod
    def of_agent(cls, agent: Agent) -> "Principal":
        return cls(agent.organization, agent=agent)

    @classmethod
    def command_line(cls, organization: Organization) -> "Principal":
        return cls(organization, role=Role.OWNER)

    @property
    def is_command_line(self) -> bool:
        return self.agent is None and self.user is None

    @property
    def manages(self) -> bool:
        return self.agent is None and self.role in MANAGERS

    @property
    def audits(self) -> bool:
        """It may read the audit log, the record of approvals and statements."""
        return self.manages or (self.agent is None and self.role == Role.AUDITOR)

    @property
    def only_reads(self) -> bool:
        return self.role == Role.AUDITOR or bool(self.api_key and self.api_key.read_only)

    @property
    def address(self) -> str:
        if self.agent:
            return self.agent.address
        return f"{self.organization.slug}/{self.user.email}" if self.user else "command line"

    @property
    def key(self) -> str:
        """An identifier for this caller that never changes, even if a person's email does."""
        return caller_key(
            self.organization.pk, self.agent.pk if self.agent else None, self.user.pk if self.user else None
        )

    def must_manage(self, organization_id: int | None = None) -> None:
        """Owners and admins manage their own organization, and its outside suppliers."""
        is_own = organization_id in (None, self.organization.pk)
        if not (self.manages and (is_own or self.organization.outside_suppliers.filter(pk=organization_id or 0))):
            raise Refusal("forbidden", "Only an owner or admin of the organization can do that.")

    def must_audit(self) -> None:
        if not self.audits:
            raise Refusal("forbidden", "Only an owner, admin or auditor of the organization can read that.")

    def must_not_only_read(self) -> None:
        if self.only_reads:
            who = "An auditor" if self.role == Role.AUDITOR else "A read-only key"
            raise Refusal("forbidden", f"{who} can read, but cannot change, call or answer anything.")

    def must_own(self) -> None:
        if self.agent or self.role != Role.OWNER:
            raise Refusal("forbidden", "Only an owner of the organization can do that.")


def caller_key(organization_id: int, agent_id: int | None, user_id: int | None) -> str:
    return f"agent:{agent_id}" if agent_id else f"person:{organization_id}:{user_id}"


def unauthenticated() -> Refusal:
    return Refusal("unauthenticated", "Send a valid key as 'Authorization: Bearer KEY'.")


def from_key(text: str) -> Principal:
    prefix = text.partition(".")[0]
    key = fast_queries.first(ApiKey, prefix=prefix) if prefix.isalnum() else None
    if key is None or key.revoked or not key.is_valid(text):
        raise unauthenticated()
    if key.has_expired:
        raise Refusal("unauthenticated", "This key has expired. Make a new one.")
    if not (organization := fast_queries.one(Organization, pk=key.organization_id)).is_active:
        raise unauthenticated()
    fair_scheduler.belongs_to(organization.pk)
    now = timezone.now()
    if key.used_at is None or now - key.used_at > timedelta(minutes=1):
        ApiKey.objects.filter(pk=key.pk).update(used_at=now)
    if key.agent_id:
        agent = fast_queries.one(Agent, pk=key.agent_id)
        fast_queries.relate(agent, "organization", organization)
        return Principal(organization, agent, test=key.test, api_key=key, is_another_site=key.for_another_site)
    membership = Membership.objects.select_related("user").get(pk=key.membership_id or 0)
    if not membership.user.is_active:
        raise unauthenticated()
    return Principal(organization, user=membership.user, role=membership.role, test=key.test, api_key=key)
