"""Writing standing answers and standing approvals."""

from collections.abc import Collection
from datetime import date, timedelta
from typing import Any, Literal, Self, TypeVar

from django.db import transaction
from django.db.models import Q, QuerySet
from pydantic import BaseModel, ConfigDict, Field, RootModel, model_validator

from accounts import access, audit
from accounts.models import Agent, Organization, Role
from accounts.names import clean_first_part, clean_slug, managing_slug
from accounts.principals import Principal
from delegation.models import Call, Hop, Question, StandingAnswer, StandingApproval
from delegation.models.wiring import names
from delegation.money import tiers
from drivethru.actions import listings
from drivethru.models import Binding, Capability
from drivethru.protocol.questions import Answers
from marketplace.lib.errors import Refusal, invalid
from marketplace.lib.text import time_zones
from marketplace.lib.validation import bounds, parsing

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
            raise ValueError("A total cannot be negative")
        return self

    def is_below(self, stored: dict[str, Any]) -> bool:
        """Whether it allows less than the stored limit, in a number that both have."""
        ours = {"": self.calls, **(self.sum or {})}
        theirs = {"": stored.get("calls"), **stored.get("sum", {})}
        shared = [path for path, most in theirs.items() if most is not None and ours.get(path) is not None]
        return self.per == stored["per"] and any(ours[path] < theirs[path] for path in shared)


def may_write_answers(actor: Principal, agent: Agent) -> bool:
    return access.is_contact_or_manager(actor, agent)


def must_write(actor: Principal, rule: StandingAnswer | StandingApproval) -> None:
    if isinstance(rule, StandingApproval):
        actor.must_manage(rule.agent.organization_id)
    elif not may_write_answers(actor, rule.agent):
        raise Refusal(
            "forbidden", f"Only a contact of {rule.agent}, an owner or an admin can write its standing answers."
        )


def clean_party(text: str, field: str) -> str:
    """An address or an organization's slug. It need not exist yet."""
    organization, slash, rest = access.normal(text).partition("/")
    clean_first_part(organization, field)
    if slash and "@" not in rest:
        clean_slug(rest, field)
    return access.normal(text)


def check_subject(topic: str, wording: str) -> None:
    if not (topic.strip() or wording):
        raise invalid("Give a topic, or the question's wording.", "topic")


def check_parties(caller: str, target: str) -> None:
    if not (caller.strip() or target.strip()):
        raise invalid("Give the caller or, for the calling side's gate, the target.", "caller")


def _when(when: dict[str, Any] | None) -> dict[str, Any]:
    try:
        return bounds.plain(parsing.parse(RootModel[bounds.When], when or {}).root)
    except Refusal as refusal:
        raise invalid(refusal.detail, "when") from None


IDENTITY_KEYS: dict[type, tuple[str, ...]] = {
    StandingAnswer: ("asked_by", "topic", "wording", "when"),
    StandingApproval: ("capability", "caller", "target", "when"),
}


def counterpart(agent: Agent, kind: type[Rule], given: dict[str, Any], taken: Collection[object]) -> Rule | None:
    """The stored rule that a manifest's entry stands for. Limits for different periods are different rules."""
    wanted: dict[str, Any] = {key: given.get(key) or ({} if key == "when" else "") for key in IDENTITY_KEYS[kind]}
    wanted["when"] = _when(wanted["when"])

    def period(limit: dict[str, Any] | None) -> str:
        return str(limit["per"]) if limit else ""

    same = [
        rule
        for rule in kind.objects.filter(agent=agent).order_by("id")
        if rule not in taken and all(getattr(rule, key) == value for key, value in wanted.items())
    ]
    if per := period(given.get("limit")):
        same = [rule for rule in same if period(getattr(rule, "limit", None)) in (per, "")]
    rest = ("answers", "until", "limit")
    return max(same, key=lambda rule: sum(getattr(rule, key, None) == given.get(key) for key in rest), default=None)


def _save(
    actor: Principal,
    rule: Rule,
    identity: dict[str, Any],
    values: dict[str, Any],
    customers: Collection[Organization] = (),
) -> Rule:
    """Writes over `rule` if it is stored. Otherwise it is added, unless the agent has exactly that rule."""
    must_write(actor, rule)
    parties = {managing_slug(str(identity.get(key, ""))) for key in ("asked_by", "caller", "target")} - {""}
    is_missing = Organization.objects.filter(slug__in=parties).count() < len(parties)
    values = identity | values | {"asleep": bool(values.get("asleep")) or is_missing}
    if rule.pk is None:
        blank = {key: getattr(rule, key) for key in ("until", "limit") if hasattr(rule, key)}
        for twin in type(rule).objects.filter(agent=rule.agent):
            if all(getattr(twin, key) == value for key, value in (blank | values).items()):
                if isinstance(twin, StandingApproval):
                    _note_whether_by_owner(actor, twin, has_changed=False)
                return twin
    was = {"was": str(rule)} if rule.pk else {}
    changed: dict[str, Any] = {key: value for key, value in values.items() if getattr(rule, key) != value}
    if "until" in changed:
        changed["time_zone"] = actor.user.time_zone if actor.user else ""
    if changed:
        rule.__dict__.update(changed, created_by=actor.address)
        if isinstance(rule, StandingApproval) and (not was or changed.keys() & {"caller", "capability"}):
            _check_caller(rule)
        rule.save(update_fields=[*changed, "created_by"] if rule.pk else None)
    if isinstance(rule, StandingApproval):
        _note_whether_by_owner(actor, rule, has_changed=bool(changed))
    if customers and isinstance(rule, StandingAnswer):
        rule.customers.add(*customers)
    if changed:
        _record(actor, rule, "saved", **was)
    return rule


def _check_caller(rule: StandingApproval) -> None:
    """Refuses a rule that names a colleague as its caller and could never fire. A call for an outsider is matched by
    that outsider.
    """
    own = rule.agent.organization.slug
    if rule.caller.partition("/")[0] != own:
        return
    if rule.target:
        could_fire = rule.caller in (own, rule.agent.address)
    else:
        capability = Capability.objects.get(agent=rule.agent, name=rule.capability)
        could_fire = capability.approval == "always" or bool(rule.limit)
    if not could_fire:
        words = (
            f"This rule would never be used. When {rule.caller} calls for an outsider, a rule must name that outsider"
        )
        raise invalid(f"{words}, and its own calls need no such approval.", "caller")


def _record(actor: Principal, rule: StandingAnswer | StandingApproval, verb: str, **detail: str) -> None:
    """Writes the audit entry. It quotes the rule, so it names the customers whose erasure must blank it."""
    if isinstance(rule, StandingAnswer):
        customers = sorted(rule.customers.values_list("slug", flat=True))
    else:
        customers = sorted({rule.caller.partition("/")[0]} - {"", actor.organization.slug})
    about = {"customers": customers} if customers else {}
    audit.record(actor, f"{_name(rule)}.{verb}", rule.agent, rule=str(rule), **detail, **about)


def _customers_behind(agent: Agent, questions: Collection[Question]) -> QuerySet[Organization]:
    """The outside organizations that the agent's organization was serving when these questions came to it."""
    own = agent.organization_id
    hops = Hop.objects.filter(question__in=questions, organization=own)
    calls = Call.objects.filter(Q(pk__in=hops.values("via")) | Q(pk__in=[each.call_id for each in questions]))
    served = calls.filter(target_org=own).values_list("outsider", flat=True)
    acted_for = calls.filter(caller_org=own).values_list("acting_for", flat=True)
    slugs = {each.partition("/")[0] for each in (*served, *acted_for)}
    return Organization.objects.filter(slug__in=slugs).exclude(pk=own)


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
    saved_from: Collection[Question] = (),
    **optional: Any,
) -> StandingAnswer:
    """`optional` may hold `until`, `labels` and `asleep`; left out, they keep their values. Pass `rule` to edit one.

    `saved_from` has the questions whose words it may quote, so that erasing their customers erases it.
    """
    check_subject(topic, wording)
    if not answers or not all(each.get("selected") or each.get("other") for each in answers.values()):
        raise invalid("Give each item's answer, as selected or other.", "answers")
    identity: dict[str, Any] = {
        "asked_by": clean_party(asked_by, "asked_by"),
        "topic": topic.strip(),
        "wording": wording,
    }
    identity["when"] = _when(when)
    customers = list(_customers_behind(agent, saved_from)) if saved_from else []
    saved = _save(actor, rule or StandingAnswer(agent=agent), identity, {"answers": answers} | optional, customers)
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
    """`optional` may hold `until`, `limit` and `asleep`; left out, they keep their values. Pass `rule` to edit one."""
    actor.must_manage(agent.organization_id)
    check_parties(caller, target)
    if not target.strip():
        listings.own_names(agent, [capability], "capability")
    if optional.get("limit") is not None:
        optional["limit"] = parsing.parse(Limit, optional["limit"], by_field=True).model_dump(exclude_none=True)
    identity = {
        "capability": capability.strip(),
        "caller": caller.strip() and clean_party(caller, "caller"),
        "target": target.strip() and clean_party(target, "target"),
        "when": _when(when),
    }
    return _save(actor, rule or StandingApproval(agent=agent), identity, optional)


def _note_whether_by_owner(actor: Principal, rule: StandingApproval, *, has_changed: bool) -> None:
    """An owner vouches for a rule by saving it, and anybody else's change takes that back."""
    is_owner = actor.role == Role.OWNER
    if has_changed and not is_owner and _would_spare_a_tier(rule):
        words = f"{rule.capability} has no price that your approval tiers could judge."
        raise Refusal("forbidden", f"{words} Only an owner can save a standing approval for it.", field="capability")
    if (has_changed or is_owner) and rule.is_by_owner != is_owner:
        rule.is_by_owner = is_owner
        rule.save(update_fields=["is_by_owner"])


def _would_spare_a_tier(rule: StandingApproval) -> bool:
    currencies = set(tiers.of(rule.agent.organization_id).values_list("currency", flat=True)) if rule.target else set()
    if not currencies:
        return False
    bound = Binding.objects.filter(agent=rule.agent).exclude(target__organization=rule.agent.organization_id)
    targets = [pk for pk, address in bound.values_list("target", "target__address") if names(rule.target, address)]
    return any(
        each.price["currency"] not in currencies if each.price else each.effect == "irreversible"
        for each in Capability.objects.filter(agent__in=targets, name=rule.capability)
    )


@transaction.atomic
def expire_rule(actor: Principal, rule: StandingAnswer | StandingApproval) -> None:
    must_write(actor, rule)
    yesterday: date = time_zones.today(rule.time_zone or "UTC") - timedelta(days=1)
    audit.change(actor, f"{_name(rule)}.expired", rule.agent, rule, until=yesterday)


@transaction.atomic
def delete_rule(actor: Principal, rule: StandingAnswer | StandingApproval) -> None:
    must_write(actor, rule)
    _record(actor, rule, "deleted")
    rule.delete()


@transaction.atomic
def wake_rule(actor: Principal, rule: StandingAnswer | StandingApproval) -> None:
    """Confirms that the organization which now has the name in the rule is the one that was meant."""
    actor.must_manage(rule.agent.organization_id)
    identity = {key: getattr(rule, key) for key in IDENTITY_KEYS[type(rule)]}
    if _save(actor, rule, identity, {}).asleep:  # type: ignore[type-var]
        raise invalid("The organization that it names has not joined yet.")
