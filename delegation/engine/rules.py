"""Matching standing answers and standing approvals."""

from decimal import Decimal
from typing import Any

from django.db.models import F
from django.utils import timezone

from delegation.models import Call, StandingAnswer, StandingApproval
from delegation.models.calls import UNKNOWN
from drivethru.sdk.questions import Answers, QuestionSpec
from marketplace.lib import bounds, schemas


def names(pattern: str, address: str) -> bool:
    """A rule names an agent or a person by address, or a whole organization by slug."""
    return pattern in (address, address.partition("/")[0])


def wording(spec: QuestionSpec) -> str:
    return "\n".join(item.text for item in spec.items)


def labels(spec: QuestionSpec, answers: Answers) -> dict[str, dict[str, str]]:
    return {
        item.id: {each.id: each.label for each in item.options if each.id in answers[item.id]["selected"]}
        for item in spec.items
        if "selected" in answers.get(item.id, {})
    }


def check_answers(spec: QuestionSpec, item_schemas: dict[str, Any], answers: Any) -> Answers:
    """Raises `ValueError` unless the answers fit the options, and free text fits its schema."""
    checked = spec.check(answers)
    for id, answer in checked.items():
        if id in item_schemas and (problem := schemas.typed_violation(item_schemas[id], answer)):
            raise ValueError(f"The answer to '{id}' does not fit: {problem}.")
    return checked


def standing_answer(
    agent_id: int, asked_by: str, spec: QuestionSpec, item_schemas: dict[str, Any], *, exactly: bool = False
) -> tuple[StandingAnswer, Answers] | None:
    """The rule that settles the question, unless there is none or they disagree."""
    matches = []
    for rule in StandingAnswer.objects.filter(agent=agent_id, topic__in=["", spec.topic or ""]).order_by("id"):
        if rule.has_expired or not (rule.asked_by == asked_by if exactly else names(rule.asked_by, asked_by)):
            continue
        if rule.wording not in ("", wording(spec)) or not bounds.hold(rule.when, spec.facts):
            continue
        try:
            answers = check_answers(spec, item_schemas, rule.answers)
        except ValueError:
            continue
        if not rule.labels or rule.labels == labels(spec, answers):
            matches.append((rule, answers))
    meanings = {
        str([(id, sorted(a.get("selected", [])), a.get("other")) for id, a in each.items()]) for _, each in matches
    }
    if len(meanings) != 1:
        return None
    StandingAnswer.objects.filter(pk=matches[0][0].pk).update(times_fired=F("times_fired") + 1, fired_at=timezone.now())
    return matches[0]


def standing_approval(call: Call, gate: str, asked_by: str, facts: dict[str, Any]) -> StandingApproval | str:
    """The rule that approves the call, with its limit spent; or else why a person must, if a rule came close."""
    if asked_by == UNKNOWN:
        return ""
    agent, target = (call.caller_agent_id, call.target_address) if gate == "caller" else (call.target_id, "")
    candidates = StandingApproval.objects.filter(agent=agent or 0, capability=call.capability).order_by("id")
    reason = ""
    for rule in candidates.select_for_update(no_key=True):
        if rule.has_expired or bool(rule.target) != bool(target) or (target and not names(rule.target, target)):
            continue
        if (rule.caller and not names(rule.caller, asked_by)) or not bounds.hold(rule.when, facts):
            continue
        if (rule.when or (rule.limit or {}).get("sum")) and (call.message or call.files):
            reason = "A standing approval covers these arguments, but not the message or files that came with them."
        elif not (reason := _spend(rule, facts)):
            rule.times_fired, rule.fired_at = rule.times_fired + 1, timezone.now()
            rule.save(update_fields=["spent", "times_fired", "fired_at"])
            return rule
    return reason


def _spend(rule: StandingApproval, facts: dict[str, Any]) -> str:
    """Adds the call to what is spent, or says which limit stands in the way."""
    if not rule.limit:
        return ""
    spent = rule.spent if rule.spent.get("period") == rule.period() else {}
    calls, sums, per = spent.get("calls", 0) + 1, dict(spent.get("sum", {})), rule.limit["per"]
    if calls > rule.limit.get("calls", calls):
        return f"The standing approval's limit of {rule.limit['calls']} calls a {per} is reached."
    for path, most in rule.limit.get("sum", {}).items():
        amount, before = bounds.total(facts, path), Decimal(sums.get(path, 0))
        if amount is None:
            return f"The standing approval limits the sum of {path}, which is missing or negative here."
        if before + amount > Decimal(str(most)):
            return f"This would pass the standing approval's limit of {most} for {path} a {per}: {before} is spent."
        sums[path] = str(before + amount)
    rule.spent = {"period": rule.period(), "calls": calls, "sum": sums}
    return ""
