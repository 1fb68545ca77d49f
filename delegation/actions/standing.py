"""Writing standing answers and standing approvals."""

from datetime import date, timedelta
from typing import Any, Literal, Self, TypeVar

from django.db import transaction
from django.utils import timezone
from pydantic import BaseModel, ConfigDict, Field, RootModel, model_validator

from accounts import access, audit
from accounts.models import Agent
from accounts.names import clean_slug
from accounts.principals import Principal
from delegation.models import StandingAnswer, StandingApproval
from drivethru.actions import listings
from drivethru.sdk.questions import Answers
from marketplace.lib import bounds, validation
from marketplace.lib.errors import Refusal, invalid

Rule = TypeVar("Rule", StandingAnswer, StandingApproval)


class Limit(BaseModel):
    model_config = ConfigDict(extra="forbid")

    per: Literal["day", "month"]
    calls: int | None = Field(default=None, ge=0)
    sum: dict[bounds.Path, bounds.Number] | None = None

    @model_validator(mode="after")
    def _limits_something(self) -> Self:
        if self.calls is None and not self.sum:
            raise ValueError("Give calls, or a sum")
        if any(most < 0 for most in (self.sum or {}).values()):
            raise ValueError("A sum's limit cannot be negative")
        return self


def may_write_answers(actor: Principal, agent: Agent) -> bool:
    if actor.agent or agent.organization_id != actor.organization.pk:
        return False
    return actor.manages or access.answered_for(actor).filter(pk=agent.pk).exists()


def _must_write(actor: Principal, rule: StandingAnswer | StandingApproval) -> None:
    if isinstance(rule, StandingApproval):
        actor.must_manage(rule.agent.organization_id)
    elif not may_write_answers(actor, rule.agent):
        raise Refusal(
            "forbidden", f"Only a contact of {rule.agent}, an owner or an admin can write its standing answers."
        )


def clean_party(text: str, field: str) -> str:
    """An address or an organization's slug. It need not exist, so that nobody can probe for who does."""
    organization, slash, rest = access.normal(text).partition("/")
    clean_slug(organization, field)
    if slash and "@" not in rest:
        clean_slug(rest, field)
    return access.normal(text)


def _when(when: dict[str, Any] | None) -> dict[str, Any]:
    try:
        return bounds.plain(validation.parse(RootModel[bounds.When], when or {}).root)
    except Refusal as refusal:
        raise invalid(refusal.detail, "when") from None


def _save(actor: Principal, rule: Rule, identity: dict[str, Any], values: dict[str, Any]) -> Rule:
    """Writes over `rule` if it is stored, or else over the rule with the same identity, or else adds one."""
    _must_write(actor, rule)
    if rule.pk is None:
        siblings = type(rule).objects.filter(agent=rule.agent)
        same = (each for each in siblings if all(getattr(each, key) == value for key, value in identity.items()))
        rule = next(same, rule)
    changed: dict[str, Any] = {key: value for key, value in (identity | values).items() if getattr(rule, key) != value}
    if changed:
        rule.__dict__.update(changed, created_by=actor.address)
        rule.save(update_fields=[*changed, "created_by"] if rule.pk else None)
        audit.record(actor, f"{_name(rule)}.saved", rule.agent, rule=str(rule))
    return rule


def _name(rule: StandingAnswer | StandingApproval) -> str:
    return "standing_answer" if isinstance(rule, StandingAnswer) else "standing_approval"


@transaction.atomic
def save_answer(
    actor: Principal,
    agent: Agent,
    *,
    asked_by: str,
    answers: Answers,
    topic: str = "",
    wording: str = "",
    when: dict[str, Any] | None = None,
    rule: StandingAnswer | None = None,
    **optional: Any,
) -> StandingAnswer:
    """`optional` may hold `until` and `labels`; left out, they keep their values. Pass `rule` to edit one."""
    if not (topic.strip() or wording):
        raise invalid("Give a topic, or the question's wording.", "topic")
    if not answers or not all(each.get("selected") or each.get("other") for each in answers.values()):
        raise invalid("Give each item's answer, as selected or other.", "answers")
    identity = {"asked_by": clean_party(asked_by, "asked_by"), "topic": topic.strip(), "wording": wording}
    saved = _save(
        actor,
        rule or StandingAnswer(agent=agent),
        identity | {"when": _when(when)},
        {"answers": answers} | optional,
    )
    chosen = {item: set(answer["selected"]) for item, answer in answers.items() if answer.get("selected")}
    if saved.labels and {item: set(labels) for item, labels in saved.labels.items()} != chosen:
        saved.labels = {}  # They were the labels of another answer.
        saved.save(update_fields=["labels"])
    return saved


@transaction.atomic
def save_approval(
    actor: Principal,
    agent: Agent,
    *,
    capability: str,
    caller: str = "",
    target: str = "",
    when: dict[str, Any] | None = None,
    rule: StandingApproval | None = None,
    **optional: Any,
) -> StandingApproval:
    """`optional` may hold `until` and `limit`; left out, they keep their values. Pass `rule` to edit one."""
    actor.must_manage(agent.organization_id)
    if not (caller.strip() or target.strip()):
        raise invalid("Give the caller or, for the calling side's gate, the target.", "caller")
    if not target.strip():
        listings.own_names(agent, [capability], "capability")
    if optional.get("limit") is not None:
        optional["limit"] = validation.parse(Limit, optional["limit"]).model_dump(exclude_none=True)
    identity = {
        "capability": capability.strip(),
        "caller": caller.strip() and clean_party(caller, "caller"),
        "target": target.strip() and clean_party(target, "target"),
        "when": _when(when),
    }
    return _save(actor, rule or StandingApproval(agent=agent), identity, optional)


@transaction.atomic
def expire_rule(actor: Principal, rule: StandingAnswer | StandingApproval) -> None:
    _must_write(actor, rule)
    yesterday: date = timezone.now().date() - timedelta(days=1)
    audit.change(actor, f"{_name(rule)}.expired", rule.agent, rule, until=yesterday)


@transaction.atomic
def delete_rule(actor: Principal, rule: StandingAnswer | StandingApproval) -> None:
    _must_write(actor, rule)
    audit.record(actor, f"{_name(rule)}.deleted", rule.agent, rule=str(rule))
    rule.delete()
