"""What could become a standing rule: an answer that is about to be given, or one that people keep giving."""

from collections import defaultdict
from copy import copy
from uuid import UUID

from django.db.models import QuerySet

from accounts import access as accounts
from accounts.models import Agent
from accounts.principals import Principal
from delegation.engine import answering
from delegation.engine.decision_records import APPROVE
from delegation.engine.requests import Remember
from delegation.models import UNKNOWN, Hop, Question, StandingAnswer, StandingApproval
from delegation.models.wiring import names
from delegation.rules import matching, wording
from drivethru.protocol.questions import Answers
from marketplace.lib.errors import not_found
from marketplace.lib.ids import parse_id

RuleOwner = tuple[Agent, str]

TIMES = 3
_LOOKED_AT = 300


def rule_owners(actor: Principal, questions: list[Question]) -> dict[UUID, RuleOwner]:
    """For each loaded question whose answer the actor may save: the agent that would keep it, and the asker."""
    mine = set() if actor.manages else set(accounts.answered_for(actor).values_list("pk", flat=True))
    found = {}
    for question in questions:
        if question.call.test or question.is_claim or question.objections:
            continue
        if kept := answering.agent_for_rule(actor.organization.pk, list(question.hops.all())):
            agent, asked_by = kept
            if (actor.manages and asked_by != UNKNOWN) if question.gate else (actor.manages or agent.pk in mine):
                found[question.pk] = kept
    return found


def subject(question: Question) -> tuple[str, str]:
    """The topic, and what else a rule would hold the question to."""
    return ("", wording.text_of(question.spec)) if question.gate else wording.subject(question.spec)


def draft(
    question: Question, rule_owner: RuleOwner, answers: Answers, how: Remember
) -> StandingAnswer | StandingApproval:
    """The rule that `remember` would save, unsaved."""
    agent, asked_by = rule_owner
    if question.over_limit and how.raise_limit:
        raised = copy(question.over_limit)
        raised.limit = how.raise_limit.model_dump(exclude_none=True)
        return raised
    kind = StandingApproval if question.gate else StandingAnswer
    return kind(agent=agent, **answering.rule_for(question, asked_by, answers, how))


def usual_answers(actor: Principal, questions: list[Question], kept: dict[UUID, RuleOwner]) -> dict[UUID, Answers]:
    """For each question, the answer that the organization's people gave to its like the last `TIMES` times."""
    hops = Hop.objects.filter(
        organization=actor.organization,
        agent__in={agent.pk for agent, _ in kept.values()},
        asked_by__in={asked_by for _, asked_by in kept.values()},
        question__status__in=["answered", "declined"],
        question__call__test=False,
        question__was_erased=False,
    )
    given: dict[tuple[object, ...], dict[UUID, Answers | None]] = defaultdict(dict)
    for hop in hops.select_related("question").order_by("-question")[:_LOOKED_AT]:
        past, by = hop.question, hop.question.answered_by
        if by["kind"] == "person" and by["name"].partition("/")[0] == actor.organization.slug:
            given[hop.agent_id, hop.asked_by, past.gate, subject(past)][past.pk] = past.answers
    usual = {}
    for question in (each for each in questions if each.pk in kept):
        agent, asked_by = kept[question.pk]
        last = list(given[agent.pk, asked_by, question.gate, subject(question)].values())[:TIMES]
        if last and last[0] and last.count(last[0]) == TIMES and _could_be_saved(question, last[0]):
            usual[question.pk] = last[0]
    return usual


def _could_be_saved(question: Question, answers: Answers) -> bool:
    try:
        matching.fitting_answers(question.spec, question.schemas, answers)
    except ValueError:
        return False
    return not question.gate or answers == APPROVE


def _hops_to(agent: Agent) -> QuerySet[Hop]:
    hops = Hop.objects.filter(
        organization=agent.organization_id, agent=agent, question__gate="", question__was_erased=False
    )
    return hops.select_related("question").order_by("-question")


def question_to(agent: Agent, question_id: str) -> tuple[str, Question]:
    """A question that came to the agent, with its asker."""
    for hop in _hops_to(agent).filter(question=parse_id(question_id, "question")):
        return hop.asked_by, hop.question
    raise not_found("question")


def recent_questions(agent: Agent) -> list[tuple[str, Question]]:
    """The latest question of each sort that came to the agent, newest first, with its asker."""
    latest: dict[tuple[str, ...], tuple[str, Question]] = {}
    for hop in _hops_to(agent)[:_LOOKED_AT]:
        latest.setdefault((hop.asked_by, *subject(hop.question)), (hop.asked_by, hop.question))
    return list(latest.values())


def example(rule: StandingAnswer) -> Question | None:
    """A recent question that the rule answers, its bounds and its end aside."""
    for asked_by, question in recent_questions(rule.agent):
        if names(rule.asked_by, asked_by) and matching.answers_of(rule, question.spec, question.schemas):
            return question
    return None
