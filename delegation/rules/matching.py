"""Matching standing answers and standing approvals."""

from dataclasses import dataclass
from typing import Any

from django.db.models import F
from django.utils import timezone

from delegation.models import UNKNOWN, Call, StandingAnswer, StandingApproval
from delegation.models.wiring import names
from delegation.money import approval_ledger
from delegation.rules import seen_amounts, wording
from drivethru.protocol import coercion, money
from drivethru.protocol.questions import Answers, QuestionSpec, check_answers, price_chosen
from marketplace.lib.validation import bounds


def labels(spec: QuestionSpec, answers: Answers) -> dict[str, dict[str, str]]:
    return {
        item.id: {each.id: each.label for each in item.options if each.id in answers[item.id]["selected"]}
        for item in spec.items
        if "selected" in answers.get(item.id, {})
    }


def fitting_answers(spec: QuestionSpec, item_schemas: dict[str, Any], answers: Any) -> Answers:
    """Raises `ValueError` unless the answers fit the options, and free text fits its schema."""
    checked = check_answers(spec, answers)
    for id, answer in checked.items():
        if id in item_schemas and (problem := coercion.typed_violation(item_schemas[id], answer)):
            raise ValueError(f"The answer to '{id}' does not fit: {problem}.")
    return checked


def answers_of(rule: StandingAnswer, spec: QuestionSpec, item_schemas: dict[str, Any]) -> Answers | None:
    """The rule's answers, if it is about this question and they fit. Its asker, bounds and end are not looked at."""
    if rule.topic not in ("", spec.topic) or (rule.wording and wording.numbers_in(rule.wording, spec) is None):
        return None
    try:
        answers = fitting_answers(spec, item_schemas, rule.answers)
    except ValueError:
        return None
    return answers if rule.labels in ({}, labels(spec, answers)) else None


def _has_price_ceiling(when: dict[str, Any]) -> bool:
    return not {"max", "equals", "one_of"}.isdisjoint(when.get(approval_ledger.PRICE, ()))


def _is_within_bounds(rule: StandingAnswer, spec: QuestionSpec, answers: Answers, order: Call | None) -> bool:
    """Whether the question meets the rule's bounds.

    A dearer option needs a bound on the price, in the same currency.
    """
    before, chosen = order.price if order else None, price_chosen(spec, answers)
    is_rise = order and chosen and money.is_dearer(chosen, before)
    is_other_currency = before and chosen and before.currency != chosen.currency
    if is_rise and (is_other_currency or not _has_price_ceiling(rule.when)):
        return False
    return seen_amounts.hold(rule.when, spec, rule.wording, chosen or before)


def standing_answer(
    agent_id: int,
    asked_by: str,
    spec: QuestionSpec,
    item_schemas: dict[str, Any],
    order: Call | None = None,
    *,
    exactly: bool = False,
) -> tuple[StandingAnswer, Answers] | str:
    """The rule that settles the question. If several disagree it says so instead, and with none it is empty.

    `order` is the call whose price the question's options would change.
    """
    if spec.link:
        return ""  # Somebody has to open it.
    matches = []
    for rule in StandingAnswer.objects.filter(agent=agent_id, topic__in=["", spec.topic or ""]).order_by("id"):
        if not rule.is_in_force or not (rule.asked_by == asked_by if exactly else names(rule.asked_by, asked_by)):
            continue
        answers = answers_of(rule, spec, item_schemas)
        if answers is not None and _is_within_bounds(rule, spec, answers, order):
            matches.append((rule, answers))
    meanings = {
        str([(id, sorted(a.get("selected", [])), a.get("other")) for id, a in each.items()]) for _, each in matches
    }
    if len(meanings) != 1:
        each = " ".join(f"{rule}." for rule, _ in matches)
        return each and f"These standing answers disagree, so none was used until one of them is changed. {each}"
    return matches[0]


def note_use(rule: StandingAnswer | StandingApproval) -> None:
    type(rule).objects.filter(pk=rule.pk).update(times_fired=F("times_fired") + 1, fired_at=timezone.now())


@dataclass(frozen=True)
class Ruling:
    rule: StandingApproval | None = None
    """The rule that approves the call."""
    reason: str = ""
    """Why a person must decide, if a rule came close."""
    over_limit: StandingApproval | None = None


def standing_approval(
    call: Call,
    gate: str,
    asked_by: str,
    facts: dict[str, Any],
    *,
    is_rise: bool = False,
    needs_owner: bool = False,
    is_dry_run: bool = False,
) -> Ruling:
    """Approves the call if a rule covers it and the limits of all such rules have room. It then goes in the ledger.

    Only a rule that bounds the price can approve a rise. With `needs_owner`, only one that an owner saved counts.
    """
    if asked_by == UNKNOWN:
        return Ruling()
    agent, target = (call.caller_agent_id or 0, call.target_address) if gate == "caller" else (call.target_id, "")
    candidates = StandingApproval.objects.filter(agent=agent, capability=call.capability).order_by("id")
    rules = list(candidates.select_for_update(no_key=True))
    covering = [
        rule for rule in rules if rule.is_in_force and rule.is_about(asked_by, target) and bounds.hold(rule.when, facts)
    ]
    approving = covering
    if call.message or call.files:  # What they ask for is beyond any bound or total.
        has_total = any((rule.limit or {}).get("sum") for rule in covering)
        approving = [rule for rule in covering if not rule.when and not has_total]
    if not approving:
        words = "A standing approval covers these arguments, but not the message or files that came with them."
        return Ruling(reason=words if covering else "")
    if is_rise and not (approving := [rule for rule in approving if _has_price_ceiling(rule.when)]):
        return Ruling(reason="A standing approval covers this call, but it does not bound the price.")
    if needs_owner and not (approving := [rule for rule in approving if rule.is_by_owner]):
        return Ruling(reason="A standing approval covers this call, but no owner has saved it.")
    # A call that is back with a higher price counts only once.
    if approval_ledger.PRICE in facts and approval_ledger.has_counted(agent, target, call):
        sums_prices = any(approval_ledger.PRICE in (rule.limit or {}).get("sum", {}) for rule in covering)
        words = "The price rose after a standing approval's limit had counted it."
        return Ruling(reason=words) if sums_prices else Ruling(approving[0])
    for rule in covering:
        if reason := approval_ledger.obstacle(rule, facts):
            return Ruling(reason=reason, over_limit=rule)
    if not (call.test or is_dry_run):
        approval_ledger.record(rules, asked_by, target, call, facts)
        note_use(approving[0])
    return Ruling(approving[0])
