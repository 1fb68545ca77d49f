"""The manifest's keys. The management routes take the same shapes. What is left out keeps its value."""

from collections.abc import Callable
from datetime import date
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    model_validator,
)

from accounts import names
from accounts.actions import webhooks
from accounts.actions.agents import MAX_HOLD_SECONDS
from delegation.actions.standing import Limit, clean_party
from drivethru.sources import PROVIDERS
from marketplace.lib import links
from marketplace.lib.bounds import When
from marketplace.lib.errors import Refusal


def _checked(clean: Callable[[str], str], *, may_be_empty: bool = False) -> AfterValidator:
    def check(text: str) -> str:
        try:
            return "" if may_be_empty and not text.strip() else clean(text)
        except Refusal as refusal:
            raise ValueError(refusal.detail) from None

    return AfterValidator(check)


def _address(text: str) -> str:
    organization, slash, agent = text.partition("/")
    if not slash:
        raise ValueError("Write the address as organization/agent")
    return f"{names.clean_slug(organization)}/{names.clean_slug(agent)}"


def _model_name(text: str) -> str:
    provider, _, model = text.partition(":")
    if provider.lower() not in PROVIDERS or not model.strip():
        raise ValueError(f"Write it as provider:model, where the provider is one of {', '.join(PROVIDERS)}")
    return f"{provider.lower()}:{model.strip()}"


_Word = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
Scalar = Annotated[str, BeforeValidator(lambda value: str(value).lower() if isinstance(value, bool) else value)]
Slug = Annotated[str, _checked(names.clean_slug)]
Email = Annotated[str, _checked(names.clean_email)]
Url = Annotated[str, _checked(links.clean_url)]
OptionalUrl = Annotated[str, _checked(links.clean_url, may_be_empty=True)]
Party = Annotated[str, _checked(lambda text: clean_party(text, ""))]
Name = Annotated[str, Field(max_length=200)]
Count = Annotated[int, Field(ge=1)]


class Spec(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, str_strip_whitespace=True)

    def given(self, *only: str) -> dict[str, Any]:
        """The keys that were written, as plain values."""
        return self.model_dump(exclude_unset=True, include=set(only) or None)


class OAuthSpec(Spec):
    token_url: Url
    client_id: str
    client_secret: str | None = None
    scope: str | None = None


class _Authenticated(Spec):
    token: str | None = None
    headers: dict[str, Scalar] | None = None
    oauth: OAuthSpec | None = None


class A2ASpec(_Authenticated):
    url: Url | None = None
    endpoint: OptionalUrl | None = None
    caller_note: bool | None = None


class MCPServerSpec(_Authenticated):
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$")]
    url: Url | None = None
    command: str | None = None
    args: list[Scalar] | None = None
    env: dict[str, Scalar] | None = None
    prefix: Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{0,40}$")] | None = None
    callbacks: bool | None = None

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if self.url and self.command:
            raise ValueError("Give url or command, not both")
        return self


class ModelSpec(Spec):
    name: Annotated[str, _checked(_model_name)] | None = None
    base_url: OptionalUrl | None = None
    api_key: str | None = None
    files: list[str] | None = None
    max_steps: Count | None = None
    max_tokens: Count | None = None
    context_tokens: Count | None = None
    daily_tokens: Count | None = None
    daily_tokens_per_outsider: Count | None = None


class CapabilitySpec(Spec):
    effect: Annotated[Literal["read", "write", "irreversible"], _Word] | None = None
    approval: Annotated[Literal["never", "outsiders", "always"], _Word] | None = None
    idempotent: bool | None = None

    @model_validator(mode="after")
    def _guarded(self) -> Self:
        if (self.effect, self.approval) == ("irreversible", "never"):
            raise ValueError("What is irreversible needs an approval of outsiders or always")
        return self


class TermsSpec(Spec):
    reference: str | None = None
    capabilities: list[str] | None = None
    arguments: dict[str, Any] | None = None


class CustomerSpec(TermsSpec):
    organization: Slug


class DriveThruSpec(Spec):
    capabilities: list[str] | None = None
    tags: list[str] | None = None
    visibility: Annotated[Literal["public", "unlisted", "private"], _Word] | None = None
    access: Annotated[Literal["open", "on_request"], _Word] | None = None
    chat_tools: list[str] | None = None
    customers: list[CustomerSpec] | None = None
    blocked: list[Slug] | None = None


class ConnectionSpec(Spec):
    agent: Party
    guidance: str | None = None


class BindingSpec(Spec):
    drive_thru: Annotated[str, _checked(_address)]
    capabilities: list[str] | None = None
    confirm: list[str] | None = None
    guidance: str | None = None


class AnswerSpec(Spec):
    selected: list[Scalar] | None = None
    other: Scalar | None = None


class StandingAnswerSpec(Spec):
    asked_by: Party
    topic: str = ""
    wording: Annotated[str, StringConstraints(strip_whitespace=False)] = ""
    when: When | None = None
    answers: dict[str, AnswerSpec] = Field(min_length=1)
    labels: dict[str, dict[str, Annotated[str, StringConstraints(strip_whitespace=False)]]] = Field(
        default_factory=dict
    )
    until: date | None = None

    @model_validator(mode="after")
    def _identified(self) -> Self:
        if not (self.topic or self.wording):
            raise ValueError("Give a topic, or the question's wording")
        return self


class StandingApprovalSpec(Spec):
    capability: str
    caller: Party = ""
    target: Party = ""
    when: When | None = None
    limit: Limit | None = None
    until: date | None = None

    @model_validator(mode="after")
    def _identified(self) -> Self:
        if not (self.caller or self.target):
            raise ValueError("Give the caller or, for the calling side's gate, the target")
        return self


class WebhookSpec(Spec):
    url: Url | None = None
    secret: Annotated[str, _checked(webhooks.check_secret)] | None = None
    format: Annotated[Literal["standard", "slack"], _Word] | None = None


class AgentChanges(Spec):
    name: Name | None = None
    description: str | None = None
    instructions: str | None = None
    a2a: A2ASpec | None = None
    model: ModelSpec | None = None
    connected: bool | None = None
    mcp_servers: list[MCPServerSpec] | None = None
    capabilities: dict[str, CapabilitySpec] | None = None
    contacts: list[Email] | None = None
    operators: list[Email] | None = None
    hold_seconds: float | None = Field(default=None, ge=0, le=MAX_HOLD_SECONDS)
    open_discovery: Annotated[Literal[False, "read_only", True], _Word] | None = None
    drive_thru: DriveThruSpec | None = None
    connections: list[ConnectionSpec] | None = None
    bindings: list[BindingSpec] | None = None
    standing_answers: list[StandingAnswerSpec] | None = None
    standing_approvals: list[StandingApprovalSpec] | None = None
    webhook: WebhookSpec | None = None


class AgentSpec(AgentChanges):
    slug: Slug


class MemberChanges(Spec):
    role: Annotated[Literal["owner", "admin", "member"], _Word] | None = None
    away_until: date | None = None
    deputy: Email | None = None


class MemberSpec(MemberChanges):
    email: Email


class OrganizationChanges(Spec):
    name: Name | None = None
    members: list[MemberSpec] | None = None
    agents: list[AgentSpec] | None = None
    webhook: WebhookSpec | None = None


class OrganizationSpec(OrganizationChanges):
    slug: Slug


class Manifest(Spec):
    organizations: list[OrganizationSpec]
