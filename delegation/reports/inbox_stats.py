"""How much of people's attention the last 30 days' questions took, and which rules would save more of it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

from django.db.models import Count, Q, QuerySet
from django.db.models.functions import TruncDate
from django.utils import timezone

from accounts import audit, notices
from accounts.models import Organization
from accounts.principals import Principal
from delegation.engine import answering
from delegation.engine.requests import Remember
from delegation.models import UNKNOWN, DismissedSuggestion, Hop, Question, StandingAnswer
from delegation.reports import rule_suggestions
from delegation.rules import matching, quantities, rule_actions, seen_amounts
from drivethru.protocol.questions import price_chosen
from marketplace.lib.ids import first_id_at
from marketplace.lib.text import jsonio
from marketplace.lib.validation import bounds

DAYS = 30
MEASURES = ("asked", "by_rule", "by_agent", "by_person", "expired")
_LOOKED_AT = 500
_MOST = 10
_MOST_FROM_AGENTS = 30


def days() -> list[date]:
    return [timezone.now().date() - timedelta(days=ago) for ago in reversed(range(DAYS))]


def _recent(organization: Organization) -> QuerySet[Question]:
    since = first_id_at(datetime.combine(days()[0], time(), UTC))
    reached = Hop.objects.filter(organization=organization, question__gte=since).values("question")
    return Question.objects.filter(pk__in=reached, call__test=False)


def _settled_by(kind: str, organization: Organization) -> Q:
    """Matches the questions that this kind of answerer settled, by how the JSON in `answered_by` starts."""
    return Q(answered_by__startswith=f'{{"kind":"{kind}","name":"{organization.slug}/')


def by_day(organization: Organization) -> dict[date, dict[str, int]]:
    """Questions and approvals that came to the organization. Some are still open, or were settled elsewhere."""
    counted = (
        _recent(organization)
        .values(day=TruncDate("created_at", tzinfo=UTC))
        .annotate(
            every=Count("pk"),
            by_rule=Count("pk", filter=_settled_by("standing_answer", organization)),
            by_agent=Count("pk", filter=_settled_by("agent", organization)),
            by_person=Count("pk", filter=_settled_by("person", organization)),
            expired=Count("pk", filter=Q(status="expired")),
        )
    )
    return {
        day: dict(zip(MEASURES, rest, strict=True)) for day, *rest in counted.values_list("day", "every", *MEASURES[1:])
    }


def totals(daily: dict[date, dict[str, int]]) -> dict[str, Any]:
    return {key: sum(each[key] for each in daily.values()) for key in MEASURES}


@dataclass(frozen=True)
class Suggestion:
    rule: StandingAnswer
    """It is not saved."""
    questions: list[Question]
    """Those that were answered this way, newest first."""
    suggested_by: str = ""
    """The address of the agent that gave the answer and asked for the rule, if people did not give it."""

    @property
    def times(self) -> int:
        return len(self.questions)

    @property
    def example(self) -> Question:
        return self.questions[0]

    @property
    def values(self) -> dict[str, Any]:
        return {key: getattr(self.rule, key) for key in ("asked_by", "topic", "wording", "when", "answers", "labels")}

    @property
    def name(self) -> str:
        """An identifier that changes with anything that the rule says, so that a tap saves only what was read."""
        return jsonio.digest([self.rule.agent.pk, self.values])

    @property
    def kind_of_rule(self) -> str:
        """Unlike `name`, it stays the same as further answers widen the bounds."""
        return jsonio.digest([self.rule.agent.pk, self.values | {"when": None}])


def dismiss(actor: Principal, suggestion: Suggestion) -> None:
    """It is not suggested again, however often people give that answer."""
    rule_actions.must_write(actor, suggestion.rule)
    DismissedSuggestion.objects.get_or_create(agent=suggestion.rule.agent, digest=suggestion.kind_of_rule)
    audit.record(actor, "suggestion.dismissed", suggestion.rule.agent)


def suggestions(organization: Organization) -> list[Suggestion]:
    """The rules that agents have suggested, and then those that people's own answers suggest."""
    found = [*from_agents(organization), *_not_dismissed(organization, _from_people(organization))[:_MOST]]
    return list({each.name: each for each in reversed(found)}.values())[::-1]


def _not_dismissed(organization: Organization, found: Iterable[Suggestion]) -> list[Suggestion]:
    dismissed = DismissedSuggestion.objects.filter(agent__organization=organization).values_list("digest", flat=True)
    return [each for each in found if each.kind_of_rule not in dismissed]


def _with_rule_owners(
    organization: Organization, answered: QuerySet[Question]
) -> Iterator[tuple[Question, rule_suggestions.RuleOwner]]:
    """Those of the questions that a rule could answer, newest first, each with the agent that would keep the rule."""
    questions = {each.pk: each for each in answered.filter(gate="", was_erased=False).order_by("-id")[:_LOOKED_AT]}
    hops = Hop.objects.filter(question__in=questions, organization=organization, agent__deleted=False)
    owners = {hop.question_id: (hop.agent, hop.asked_by) for hop in hops.select_related("agent").order_by("-number")}
    for question in (each for each in questions.values() if each.pk in owners and not each.asked.get("link")):
        if agent := owners[question.pk][0]:
            yield question, (agent, owners[question.pk][1])


def from_agents(organization: Organization) -> list[Suggestion]:
    """The answers that models have asked to have remembered, and that no rule gives yet."""
    is_ours = _settled_by("agent", organization) | _settled_by("person", organization)
    answered = _recent(organization).filter(is_ours, status="answered", answered_by__contains='"suggests_rule":true')
    found: dict[str, Suggestion] = {}
    for question, (agent, asked_by) in _with_rule_owners(organization, answered.exclude(withheld="rejected")):
        if len(found) == _MOST_FROM_AGENTS:
            break
        rule = StandingAnswer(agent=agent, **answering.rule_for(question, asked_by, question.answers, Remember()))
        suggestion = Suggestion(rule, [question], question.answered_by["name"])
        found.setdefault(suggestion.kind_of_rule, suggestion)
    return [each for each in _not_dismissed(organization, found.values()) if not _has_rule(each)]


def _has_rule(suggestion: Suggestion) -> bool:
    rule, question = suggestion.rule, suggestion.example
    return bool(matching.standing_answer(rule.agent.pk, rule.asked_by, question.spec, question.schemas))


def announce_suggestion(organization: Organization, question: Question) -> bool:
    """Tells the agent's contacts of the rule that a model suggested with its answer. Returns whether there is one."""
    for suggestion in (each for each in from_agents(organization) if each.example == question):
        notices.raise_notice(suggestion.rule.agent, "rule_suggested", suggestion.kind_of_rule)
        return True
    return False


def _from_people(organization: Organization) -> Iterator[Suggestion]:
    """What people answered alike at least three times, never otherwise within the same facts, and no rule answers."""
    answered = _recent(organization).filter(_settled_by("person", organization), withheld="")
    alike: dict[Any, list[Question]] = defaultdict(list)
    for question, rule_owner in _with_rule_owners(organization, answered):
        alike[rule_owner, rule_suggestions.subject(question)].append(question)
    often = sorted(alike.items(), key=lambda each: -len(each[1]))[: 3 * _MOST]
    found = (_suggestion(rule_owner, group) for (rule_owner, _), group in often if len(group) >= rule_suggestions.TIMES)
    return filter(None, found)


def _suggestion(rule_owner: rule_suggestions.RuleOwner, group: list[Question]) -> Suggestion | None:
    (agent, asked_by), chosen = rule_owner, [jsonio.digest(_choice(each)) for each in group]
    usual, times = Counter(chosen).most_common(1)[0]
    same = [each for each, choice in zip(group, chosen, strict=True) if choice == usual]
    if times < rule_suggestions.TIMES or not same[0].answers or asked_by == UNKNOWN:
        return None
    rules = [answering.rule_for(each, asked_by, each.answers, Remember()) for each in same]
    of_facts = _bounds([dict(_facts(each.asked["facts"])) for each in same])
    when = seen_amounts.widest([each["when"] for each in rules]) | of_facts
    rule = StandingAnswer(agent=agent, **rules[0] | {"when": when})
    for other in (each for each in group if each not in same):
        if seen_amounts.hold(when, other.spec, rule.wording, price_chosen(other.spec, rule.answers)):
            return None
    return None if _has_rule(suggestion := Suggestion(rule, same)) else suggestion


def _choice(question: Question) -> list[Any]:
    return [question.answers, question.answers and matching.labels(question.spec, question.answers)]


def _facts(facts: dict[str, Any], under: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in facts.items():
        if name.strip() == name != "" and not set(name) & set(".*["):
            yield from _facts(value, f"{under}{name}.") if isinstance(value, dict) else [(under + name, value)]


def _is_left_free(path: str, values: list[Any]) -> bool:
    """Whether a suggested rule leaves this fact unbounded, as it does dates and identifiers that varied."""
    texts = [each for each in values if isinstance(each, str)]
    if texts == values and all(quantities.is_date(each) or quantities.read_amount(each) is not None for each in texts):
        return True
    are_identifiers = quantities.is_identifier(path) or (texts == values and all(map(quantities.is_code, texts)))
    return are_identifiers and len(values) > 1


def _bounds(seen: list[dict[str, Any]]) -> dict[str, dict[str, Any]]:
    """Bounds for the facts that were seen: a range for each number, and the list of values for anything else."""
    when: dict[str, dict[str, Any]] = {}
    for path in (each for each in seen[0] if all(each in facts for facts in seen)):
        values = list({jsonio.digest(facts[path]): facts[path] for facts in seen}.values())
        if _is_left_free(path, values):
            continue
        if not values[1:]:
            when[path] = {"equals": values[0]}
        else:
            is_range = all(map(bounds.is_number, values))
            when[path] = {"min": min(values), "max": max(values)} if is_range else {"one_of": sorted(values, key=str)}
    return when
