"""The manifest's keys. The management routes take the same shapes. What is left out keeps its value."""

from collections.abc import Iterator
from types import GenericAlias
from typing import Annotated, Any, Self

from pydantic import (
    Field,
    StringConstraints,
    create_model,
    model_validator,
)

from accounts import names
from accounts.actions import webhooks
from accounts.actions.agents import MAX_HOLD_SECONDS
from accounts.models import Role
from delegation.actions import budgets
from delegation.automation import starters
from delegation.hosted import knowledge, setup
from delegation.money.periods import PERS
from delegation.rules import writing
from delegation.rules.writing import Limit, clean_party
from drivethru import effects, kinds
from drivethru.actions import bindings, prices
from drivethru.kinds.base import Kind
from drivethru.models import Access, Mode, Visibility
from drivethru.protocol import money
from marketplace.lib import typed
from marketplace.lib.bounds import When
from marketplace.lib.specs import Amount, Currency, Day, Scalar, Spec, Url, as_typed, checked, early, one_of


def _address(text: str) -> str:
    organization, slash, agent = text.partition("/")
    if not slash:
        raise ValueError("Write the address as organization/agent")
    return f"{names.clean_slug(organization)}/{names.clean_slug(agent)}"


Slug = Annotated[str, checked(names.clean_slug)]
Email = Annotated[str, checked(names.clean_email)]
Party = Annotated[str, checked(lambda text: clean_party(text, ""))]
Name = Annotated[str, Field(max_length=names.MAX_NAME)]
Percent = Annotated[float, as_typed(typed.percent), Field(ge=0, le=bindings.MAX_TOLERANCE_PERCENT)]
Per = Annotated[str, one_of(PERS)]
RoleName = Annotated[str, one_of(Role.values)]


class PriceSpec(Spec):
    """An empty one takes the price away."""

    fixed: Amount | None = None
    quote: str | None = Field(default=None, description="A capability of the same agent that only reads.")
    amount: str | None = Field(default=None, description="A dotted path into a result's data.")
    currency: Currency | None = None
    ignores: list[str] | None = Field(default=None, description="The order's numbers and lists that its quote lacks.")

    @model_validator(mode="after")
    def _whole(self) -> Self:
        early(prices.check, {key: value for key, value in self.given().items() if value})
        if self.fixed and self.currency:
            self.fixed = money.written(self.fixed, self.currency)
        return self


class QuotaSpec(Spec):
    """An empty one takes the quota away."""

    calls: Annotated[int, Field(ge=0, le=10**15)] | None = None
    per: Per | None = None

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if self.model_fields_set and (self.calls is None or self.per is None):
            raise ValueError("Give both calls and per")
        return self


class BudgetSpec(Spec):
    name: Annotated[str, checked(budgets.check_name)]
    amount: Amount | None = None
    currency: Currency | None = None
    per: Per | None = None
    per_call: Amount | None = None
    agents: list[str] | None = None

    @model_validator(mode="after")
    def _as_stored(self) -> Self:
        for key in (key for key in ("amount", "per_call") if getattr(self, key) and self.currency):
            setattr(self, key, money.written(getattr(self, key), self.currency or ""))
        return self


class CapabilitySpec(Spec):
    effect: Annotated[str, one_of(effects.EFFECTS)] | None = None
    approval: Annotated[str, one_of(effects.APPROVALS)] | None = None
    idempotent: bool | None = None
    price: PriceSpec | None = None
    broad: str | None = Field(default=None, alias="from", description="Makes it a narrow slice of that capability.")
    description: str | None = None
    input_schema: dict[str, Any] | None = None
    arguments: dict[str, Any] | None = Field(default=None, description="What a narrow one sends, with {slots}.")

    @property
    def narrowing(self) -> dict[str, Any]:
        """The keys that only a narrow capability has, as `narrowing.define` takes them."""
        keys = ("broad", "description", "input_schema", "arguments")
        return {key: getattr(self, key) for key in keys if getattr(self, key) is not None}

    @model_validator(mode="after")
    def _guarded(self) -> Self:
        early(effects.check, self.effect, self.approval)
        return self


class TermsSpec(Spec):
    reference: str | None = None
    capabilities: list[str] | None = None
    arguments: dict[str, Any] | None = None
    quota: QuotaSpec | None = None
    mode: Annotated[str, one_of(Mode.values)] | None = None


class CustomerSpec(TermsSpec):
    organization: Slug


class DriveThruSpec(Spec):
    live: bool | None = None
    capabilities: list[str] | None = None
    tags: list[str] | None = None
    visibility: Annotated[str, one_of(Visibility.values)] | None = None
    access: Annotated[str, one_of(Access.values)] | None = None
    chat_tools: list[str] | None = None
    customers: list[CustomerSpec] | None = None
    pinned: list[str] | None = None
    quota: QuotaSpec | None = None
    blocked: list[Slug] | None = None


class ConnectionSpec(Spec):
    agent: Party
    guidance: str | None = None
    chat_tools: list[str] | None = None
    covered_by: list[str] | None = None


class BindingSpec(Spec):
    drive_thru: Annotated[str, checked(_address)]
    capabilities: list[str] | None = None
    confirm: list[str] | None = None
    chat_tools: list[str] | None = Field(default=None, description="What a hosted model may use for an outsider.")
    tolerance_percent: Percent | None = Field(default=None, description="Rises up to this share of a quote are agreed.")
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
    until: Day | None = None
    asleep: bool = False

    @model_validator(mode="after")
    def _identified(self) -> Self:
        early(writing.check_subject, self.topic, self.wording)
        return self


class StandingApprovalSpec(Spec):
    capability: str
    caller: Party = ""
    target: Party = ""
    when: When | None = None
    limit: Limit | None = None
    until: Day | None = None
    asleep: bool = False

    @model_validator(mode="after")
    def _identified(self) -> Self:
        early(writing.check_parties, self.caller, self.target)
        return self


class WebhookSpec(Spec):
    url: Url | None = None
    secret: Annotated[str, checked(webhooks.check_secret)] | None = None
    format: Annotated[str, one_of(webhooks.FORMATS)] | None = None


class _FromFile(Spec):
    file: str | None = Field(default=None, description="Only the command line reads one.")

    @model_validator(mode="after")
    def _named(self) -> Self:
        given = self.given()
        if not (given.get("name") or self.file):
            raise ValueError("Give it a name")
        if self.file and (inline := {"text", "instructions"} & given.keys()):
            raise ValueError(f"Give either its {inline.pop()} or a file")
        return self


class KnowledgeSpec(_FromFile):
    name: Annotated[str, checked(knowledge.clean_name)] = ""
    text: Annotated[str, StringConstraints(strip_whitespace=False)] | None = None
    audience: setup.AudienceName | None = None


class SkillSpec(setup.Skill, _FromFile):
    name: setup.Name = ""


class _About(Spec):
    name: Name | None = None
    description: str | None = None
    instructions: str | None = None


def _source_keys() -> dict[str, Any]:
    """One key for each kind of upstream."""
    entries: dict[str, Any] = {each.key: each.spec or bool for each in kinds.runtimes()}
    entries |= {each.key: GenericAlias(list, each.spec) for each in kinds.servers()}
    return {key: (entry | None, None) for key, entry in entries.items()}


class AgentChanges(create_model("_Sources", __base__=_About, **_source_keys())):  # type: ignore[misc]
    playbook: setup.Prose | None = None
    knowledge: list[KnowledgeSpec] | None = None
    skills: list[SkillSpec] | None = None
    subagents: list[setup.Subagent] | None = None
    capabilities: dict[str, CapabilitySpec] | None = None
    sandbox: str | None = Field(default=None, description="A colleague, `self`, or empty for none.")
    honours_tests: bool | None = Field(default=None, description="Its code changes nothing live in a test call.")
    contacts: list[Email] | None = None
    operators: list[Email] | None = None
    hold_seconds: float | None = Field(default=None, ge=0, le=MAX_HOLD_SECONDS)
    open_discovery: Annotated[bool | str, one_of([False, "read_only", True])] | None = None
    drive_thru: DriveThruSpec | None = None
    connections: list[ConnectionSpec] | None = None
    bindings: list[BindingSpec] | None = None
    standing_answers: list[StandingAnswerSpec] | None = None
    standing_approvals: list[StandingApprovalSpec] | None = None
    schedules: list[starters.ScheduleSpec] | None = None
    triggers: list[starters.TriggerSpec] | None = None
    webhook: WebhookSpec | None = None

    def sources(self) -> Iterator[tuple[tuple[str | int, ...], Kind, str, dict[str, Any]]]:
        """Each upstream that is listed: where it stands, its kind, its name if it is a server, and its other keys."""
        for kind in kinds.runtimes():
            if entry := getattr(self, kind.key):
                yield (kind.key,), kind, "", entry.given() if kind.spec else {}
        for kind in kinds.servers():
            for index, entry in enumerate(getattr(self, kind.key) or []):
                values = entry.given()
                yield (kind.key, index), kind, values.pop("name"), values


class AgentSpec(AgentChanges):
    slug: Slug


class MemberChanges(Spec):
    role: RoleName | None = None
    away_until: Day | None = None
    deputy: Email | None = None


class MemberSpec(MemberChanges):
    email: Email


class OrganizationChanges(Spec):
    name: Name | None = None
    require_two_factor: bool | None = None
    members: list[MemberSpec] | None = None
    agents: list[AgentSpec] | None = None
    budgets: list[BudgetSpec] | None = None
    webhook: WebhookSpec | None = None


class OrganizationSpec(OrganizationChanges):
    slug: Slug


class Manifest(Spec):
    organizations: list[OrganizationSpec]


def moved(spec: OrganizationSpec, slug: str) -> OrganizationSpec:
    """The same set-up for an organization with another slug. Each address of its own moves with it."""

    def follow(value: Any, key: str = "") -> Any:
        if isinstance(value, dict) and key not in ("when", "arguments", "answers", "input_schema", "query", "headers"):
            return {name: follow(each, name) for name, each in value.items()}
        if isinstance(value, list):
            return [follow(each) for each in value]
        is_address = key in ("drive_thru", "asked_by", "caller", "target") and value.partition("/")[0] == spec.slug
        return slug + value.removeprefix(spec.slug) if is_address else value

    return spec if spec.slug == slug else OrganizationSpec.model_validate(follow(spec.given()) | {"slug": slug})
