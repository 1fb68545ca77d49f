"""An agent's standing answers and standing approvals."""

import json
from collections.abc import Hashable, Iterator, Mapping
from functools import partial
from typing import Annotated, Any, Generic, Self

from django.db.models import Q, QuerySet
from pydantic import Field, StringConstraints, model_validator

from accounts.models import Agent
from accounts.parts import capability_references
from accounts.parts.base import CustomerData, HiddenValue, filled
from accounts.parts.lists import EntrySpec, ListPart
from accounts.parts.permissions import BEFORE, Permission, Safeguard
from accounts.parts.plans import Plan
from accounts.parts.stored import OwnedRows, Stored
from accounts.principals import Principal
from delegation import access
from delegation.models import Spend, StandingAnswer, StandingApproval
from delegation.models.wiring import names
from delegation.parts.capability_rows import key_at
from delegation.parts.field_types import PERIODS_IN_A_MONTH, Party
from delegation.rules import rule_actions, rule_checks
from delegation.rules.rule_actions import Limit, Rule
from drivethru import grants
from drivethru.models import Binding
from marketplace.lib.validation import parsing
from marketplace.lib.validation.bounds import When
from marketplace.lib.validation.specs import Day, Scalar, Spec, as_validator

_ExactText = Annotated[str, StringConstraints(strip_whitespace=False)]


class AnswerSpec(Spec):
    selected: list[Scalar] | None = None
    other: Scalar | None = None


class StandingAnswerSpec(Spec):
    asked_by: Party
    topic: str = ""
    wording: _ExactText = ""
    when: When | None = None
    answers: dict[str, AnswerSpec] = Field(min_length=1)
    labels: dict[str, dict[str, _ExactText]] = Field(default_factory=dict)
    until: Day | None = None
    asleep: bool = False

    @model_validator(mode="after")
    def _has_a_subject(self) -> Self:
        as_validator(rule_actions.check_subject, self.topic, self.wording)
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
    def _has_a_party(self) -> Self:
        as_validator(rule_actions.check_parties, self.caller, self.target)
        return self


def rule_entry(rule: StandingAnswer | StandingApproval) -> dict[str, Any]:
    keys = ("asked_by", "topic", "wording", "capability", "caller", "target", "when", "answers", "labels", "limit")
    return filled(
        **{key: getattr(rule, key, None) for key in keys},
        until=rule.until and rule.until.isoformat(),
        asleep=rule.asleep or None,
    )


def _bounds_of(rule: StandingAnswer | StandingApproval) -> dict[str, Any]:
    """The rule's conditions as a permission's bounds, in which larger always allows more."""
    bounds: dict[str, Any] = {"until": rule.until.toordinal()} if rule.until else {}
    for path, bound in rule.when.items():
        for kind, value in bound.items():
            if kind in ("min", "max"):
                bounds[f"{path} {kind}"] = value if kind == "max" else -value
            else:
                bounds[f"{path} values"] = frozenset(map(json.dumps, value if kind == "one_of" else [value]))
    return bounds


def _limit_bounds(limit: dict[str, Any] | None) -> dict[str, Any]:
    if not limit:
        return {}
    sums = {f"sum of {path}": most for path, most in limit.get("sum", {}).items()}
    return {"per": PERIODS_IN_A_MONTH[limit["per"]]} | filled(calls=limit.get("calls")) | sums


def _delete_each(actor: Principal, rules: QuerySet[Any]) -> None:
    for rule in rules:
        rule_actions.delete_rule(actor, rule)


class _Rules(ListPart[Agent, Rule, EntrySpec], Generic[Rule, EntrySpec]):
    """A rule has no name, so a stored one is known by its id, once an entry has been matched with it."""

    belongs_to, limit = Agent, None

    def row_name(self, row: Rule) -> str:
        return str(row.pk)

    def saved(self, plan: Plan[Agent]) -> list[Rule]:
        rules: list[Rule] = plan.prepared.setdefault(self.key, [])
        return rules

    def listed(self, plan: Plan[Agent]) -> set[str]:
        return {self.row_name(each) for each in self.saved(plan)}

    def export_entry(self, stored: Stored, reader: Principal, row: Rule) -> dict[str, Any]:
        return rule_entry(row)

    def describe(self, row: Rule) -> str:
        return f"the {self.noun} “{row}”"

    def preview(self, stored: Stored, reader: Principal, owner: Agent) -> dict[str, Any]:
        """Each rule is shown as its sentence, which says everything but whether it sleeps and its options' ids."""
        return {
            f"{self.noun} “{rule}”": filled(asleep=rule.asleep or None)
            | {"details": HiddenValue.of(rule_entry(rule) | {"asleep": None})}
            for rule in self.rows(stored, owner)
        }

    def is_unchanged(self, plan: Plan[Agent], exported: dict[str, Any]) -> bool:
        """Whole entries are compared, since several can share an identity, and leaving out `asleep` wakes one."""
        return all(each in exported.get(self.key, []) for each in plan.given.get(self.key) or [])

    def remove(self, actor: Principal, owner: Agent, row: Rule) -> None:
        rule_actions.delete_rule(actor, row)

    def warnings(self, owner: Agent) -> Iterator[str]:
        for rule in self.owned_rows.of(owner).order_by("id"):
            if rule.asleep:
                yield f"This rule sleeps. Apply it again once the organization that it names has joined: {rule}."
            yield from (f"This rule will never fire: {rule}. {why}" for _, why in rule_checks.flaws(rule))


class StandingAnswers(_Rules[StandingAnswer, StandingAnswerSpec]):
    key, noun, entry_spec = "standing_answers", "standing answer", StandingAnswerSpec
    identity_keys = rule_actions.IDENTITY_KEYS[StandingAnswer]
    owned_rows = OwnedRows(StandingAnswer.objects.all())
    address_keys, capability_references = ("asked_by",), ()
    customer_data = CustomerData(
        "standing_answers",
        lambda holder, customer: StandingAnswer.objects.filter(agent__organization=holder, customers=customer),
        lambda rule: {"agent": rule.agent.address} | rule_entry(rule),
        _delete_each,
    )

    def file_warnings(self, address: str, spec: Any, agents_in_file: Mapping[str, Any]) -> Iterator[str]:
        for rule in spec.standing_answers or []:
            for item, answer in rule.answers.items():
                for choice in answer.selected or []:
                    if rule_checks.looks_like_label(choice, rule.labels.get(item, {})):
                        yield f"A rule of {address} may never fire. {rule_checks.label_warning(choice)}"

    def save_entry(self, plan: Plan[Agent], entry: StandingAnswerSpec) -> None:
        stored = rule_actions.counterpart(plan.owner, StandingAnswer, entry.given(), self.saved(plan))
        self.saved(plan).append(rule_actions.save_answer(plan.actor, plan.owner, rule=stored, **entry.given()))

    def overlap_key(self, row: StandingAnswer) -> Hashable:
        return row.asked_by, row.topic, row.wording

    def permissions(self, stored: Stored, owner: Agent) -> Iterator[Permission]:
        for rule in (each for each in self.rows(stored, owner) if not each.asleep):
            key = ("answer", self.overlap_key(rule), json.dumps(rule.answers, sort_keys=True))
            yield Permission(key, f"{owner} answers without asking: {rule}.", bounds=_bounds_of(rule), is_evident=True)


def _about(agent: Agent) -> Q:
    return Q(agent=agent, target="") | Q(target=agent.address)


def _copy_organization_wide_limits(agent: Agent, new_names: dict[str, str]) -> None:
    """A limit on a whole organization may be about its other agents too, so the new name gets a copy."""
    wide = StandingApproval.objects.filter(
        target=agent.organization.slug, capability__in=new_names, limit__isnull=False
    )
    for rule in list(wide):
        rule.pk, rule.capability = None, new_names[rule.capability]
        rule.save(force_insert=True)


def _erase_approvals(actor: Principal, rules: QuerySet[StandingApproval]) -> None:
    """A rule whose bounds name values is deleted whole, since without them it would approve more."""
    for rule in rules:
        if any("equals" in bound or "one_of" in bound for bound in rule.when.values()):
            rule_actions.delete_rule(actor, rule)


def _goes_unchecked(lost: StandingApproval) -> bool:
    """Whether the calls that this limit was about now pass with no limit and no person."""
    agent = Agent.objects.get(pk=lost.agent_id)
    rules = StandingApproval.objects.filter(agent=agent, capability=lost.capability)
    if alike := [each for each in rules if each.is_about(lost.caller or each.caller, lost.target)]:
        return any(each.is_in_force for each in alike) and not any(each.limit for each in alike)
    if not lost.target:
        capability = grants.capabilities(agent).get(lost.capability)
        return bool(capability and capability.approval == "never")
    bound = Binding.objects.filter(agent=agent).values_list("target__address", "confirm")
    confirms = [confirm for target, confirm in bound if names(lost.target, target)]
    if confirms:
        return any(lost.capability not in each for each in confirms)
    return bool(agent.open_discovery) and not agent.deleted


class StandingApprovals(_Rules[StandingApproval, StandingApprovalSpec]):
    key, noun, entry_spec = "standing_approvals", "standing approval", StandingApprovalSpec
    identity_keys = rule_actions.IDENTITY_KEYS[StandingApproval]
    owned_rows = OwnedRows(StandingApproval.objects.select_related("agent"))
    address_keys = ("caller", "target")
    capability_references = (
        capability_references.columns(lambda agent: StandingApproval.objects.filter(_about(agent)), "capability"),
        capability_references.columns(lambda agent: Spend.objects.filter(_about(agent)), "capability"),
        _copy_organization_wide_limits,
    )
    customer_data = CustomerData(
        "rules",
        lambda holder, customer: StandingApproval.objects.filter(
            access.naming("caller", customer.slug), agent__organization=holder
        ),
        str,
        _erase_approvals,
    )

    def file_warnings(self, address: str, spec: Any, agents_in_file: Mapping[str, Any]) -> Iterator[str]:
        """`apply` also checks each rule against the real capabilities and questions."""
        bound = {each.drive_thru: each.capabilities for each in spec.bindings or []}
        for rule in (each for each in spec.standing_approvals or [] if each.target):
            target, why = rule.target, ""
            listing = agents_in_file[target].drive_thru if target in agents_in_file else None
            offered = listing.capabilities if listing else bound.get(target)
            is_known = any(names(target, each) for each in (*agents_in_file, *bound))
            should_be_known = any(names(target.partition("/")[0], each) for each in agents_in_file)
            if not is_known and (should_be_known or (bound and not spec.open_discovery)):
                why = f"Its target {target} is neither in this file nor bound."
            elif offered is not None and rule.capability not in offered:
                why = f"{target} offers it no '{rule.capability}'.{parsing.suggestion(rule.capability, offered)}"
            if why:
                yield f"A rule of {address} may never fire. {why}"

    def save_entry(self, plan: Plan[Agent], entry: StandingApprovalSpec) -> None:
        stored = rule_actions.counterpart(plan.owner, StandingApproval, entry.given(), self.saved(plan))
        self.saved(plan).append(rule_actions.save_approval(plan.actor, plan.owner, rule=stored, **entry.given()))

    def overlap_key(self, row: StandingApproval) -> Hashable:
        return row.capability, row.caller, row.target

    def permissions(self, stored: Stored, owner: Agent) -> Iterator[Permission]:
        for rule in self.rows(stored, owner):
            parties, limit = (rule.caller, rule.target), _limit_bounds(rule.limit)
            if not rule.asleep:
                key = ("approval", key_at(stored, rule.target or owner.address, rule.capability), *parties)
                text = f"{owner} approves without asking: {rule}."
                yield Permission(key, text, bounds=_bounds_of(rule) | limit, is_evident=True)
            if limit:
                yield Safeguard(
                    ("limit", rule.pk, *parties),
                    f"This limit is gone, and such calls can go out unasked: {rule}.",
                    widens=f"A limit is raised. It was: {BEFORE}. It becomes: {rule}.",
                    description=str(rule),
                    bounds=limit,
                    only_if=partial(_goes_unchecked, rule),
                )
