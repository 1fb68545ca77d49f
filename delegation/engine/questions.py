"""A question's way up the chain, and its answer's way straight down."""

from datetime import timedelta
from typing import Any

from django.utils import timezone

from accounts.models import Agent
from delegation import bus_topics
from delegation.engine import agent_holds, approvals, asking_people, claims, priced_answers, transitions
from delegation.engine.chain import Chain
from delegation.models import SCHEDULE, TRIGGER, Call, Hop, Phase, Question
from delegation.rules import matching
from drivethru import kinds
from drivethru.protocol.questions import DECLINED, Answers, QuestionSpec, answers_in_words
from marketplace.lib.concurrency import bus

MAX_PER_CALL = 100


def ask(chain: Chain, call: Call, spec: QuestionSpec, schemas: dict[str, Any] | None = None) -> Question:
    question = Question(
        call=call,
        root_id=call.root_id,
        organization_id=call.target_org_id or 0,
        asked_by=call.target_address,
        asked=spec.model_dump(),
        schemas=schemas or {},
        expires_at=timezone.now() + timedelta(seconds=spec.expires_in),
    )
    transitions.open_question(chain, call, question)
    agent_holds.pause(chain, call)
    via = chain.main_turn(call)
    if spec.audience == "caller" or call.is_to_outside_supplier:  # Such a supplier has no contacts here.
        _climb(chain, question, via, question.asked_by)
    elif not _try_standing(chain, question, call.target, via, question.asked_by, own=True):
        asking_people.to_contacts(chain, question, call.target, via, question.asked_by)
    return question


def _climb(chain: Chain, question: Question, via: Call, asked_by: str) -> None:
    """Brings the question to the caller of `via`."""
    agent = via.caller_agent
    priced_answers.drop_dearer_default(chain, question, via)
    if agent is None:
        asking_people.to_person(chain, question, via, asked_by)
        transitions.present(chain, question, via)
    elif not _try_standing(chain, question, agent, via, asked_by):
        parent = chain.parent(via)
        holds_it = agent.hold_seconds > 0 and _could_answer(agent, via, parent)
        hop = _agent_hop(chain, question, agent, via, asked_by, outcome="" if holds_it else "skipped")
        if holds_it:
            agent_holds.begin(chain, question, agent, via)
            transitions.present(chain, question, via)
            if parent:
                transitions.wake(chain, parent)
        else:
            _pass_on(chain, question, hop, None)


def _could_answer(agent: Agent, via: Call, parent: Call | None) -> bool:
    """Whether this agent can be asked.

    A hosted one needs a call that is still open, and none answers its own question.
    """
    if parent:
        return parent.is_open or not parent.hosted
    is_hosted = kinds.of(agent.runtime).is_hosted
    is_unattended = via.hook or (is_hosted and via.conversation.channel in (SCHEDULE, TRIGGER))
    return agent.pk != via.target_id and not is_unattended


def _agent_hop(chain: Chain, question: Question, agent: Agent, via: Call, asked_by: str, outcome: str = "") -> Hop:
    who = {"kind": Hop.AGENT, "name": agent.address, "agent": agent, "organization_id": agent.organization_id}
    return chain.add_hop(question, **who, via=via, asked_by=asked_by, outcome=outcome)


def _try_standing(chain: Chain, question: Question, agent: Agent, via: Call, asked_by: str, own: bool = False) -> bool:
    order = priced_answers.order_of(chain, question)
    match = matching.standing_answer(agent.pk, asked_by, question.spec, question.schemas, order, exactly=own)
    if isinstance(match, str):
        if match:
            chain.set_question(question, disagreements=question.disagreements | {str(agent.organization_id): match})
        return False
    rule, answers = match
    if not chain.call(question.call_id).test:
        matching.note_use(rule)
    hop = _agent_hop(chain, question, agent, via, asked_by)
    settle(chain, question, "answered", answers, rule.as_answerer(hop.number))
    return True


def move_on(chain: Chain, question: Question, outcome: str, *, to: str | None = None, note: str = "") -> None:
    """Moves the question to its next stop, because the agent that held it has escalated it or run out of time."""
    hop = chain.holder(question)
    hop.outcome, hop.note = outcome, note
    hop.save(update_fields=["outcome", "note"])
    chain.moved(question)
    _pass_on(chain, question, hop, to)


def _pass_on(chain: Chain, question: Question, hop: Hop, to: str | None) -> None:
    via = chain.call(hop.via_id)
    parent = chain.parent(via)
    parent = parent and chain.main_turn(parent)
    if parent and to != "contacts" and (parent.verified or to == "caller"):
        _climb(chain, question, parent, hop.asked_by if parent.verified else parent.target_address)
        return
    assert hop.agent is not None
    asking_people.to_contacts(chain, question, hop.agent, via, hop.asked_by)
    # A person may be at the client that made a root call, so a time-out leaves its status alone.
    if parent or hop.outcome != "timed_out":
        transitions.present(chain, question, None)


def settle(
    chain: Chain,
    question: Question,
    status: str,
    answers: Answers | None,
    by: dict[str, Any] | None,
    note: str = "",
) -> None:
    """Closes the question, and gives the outcome to the call that asked."""
    call, outcome = chain.call(question.call_id), {"answers": answers, "answered_by": by, "note": note}
    if question.is_claim:
        chain.close_question(question, status, **outcome)
        claims.decide(chain, call, question)
        return
    transitions.close_question(chain, question, status, **outcome)
    if question.withholds:
        withheld = priced_answers.release(chain, call, question)
        if withheld and (asking := chain.call(withheld.call_id)).is_open:
            _deliver(chain, asking, withheld)
    elif question.gate:
        approvals.decided(chain, call, question)
    elif status == "expired" and answers is None:
        transitions.fail(chain, call, "question_expired", "Nobody answered its question in time.", cancel_remote=True)
    elif not priced_answers.waits_for_approval(chain, question):
        _deliver(chain, call, question)


def _deliver(chain: Chain, call: Call, question: Question) -> None:
    if call.hosted:
        transitions.wake(chain, call)
    elif call.phase == Phase.LEASED:
        bus.publish_on_commit(bus_topics.call(call.pk), {"type": "answer"})
    else:
        chain.set(call, answer=answer_of(question), attempts=0)
        transitions.make_ready(chain, call)


def answer_of(question: Question) -> dict[str, Any]:
    """What the asker is told."""
    if question.withheld:
        return {"question_id": str(question.pk), "declined": True, "words": f"{DECLINED} The price was not approved."}
    given = {"declined": True} if question.answers is None else {"answers": question.answers}
    words = DECLINED if question.answers is None else answers_in_words(question.spec, question.answers)
    further = {key: value for key, value in (("note", question.note), ("parts", question.answer_parts)) if value}
    return {"question_id": str(question.pk), **given, **further, "words": f"{words}\n{question.note}".strip()}


def run_timers(chain: Chain, question: Question) -> bool:
    """Does what is due. Returns whether it is time to email those whom it waits for."""
    now = timezone.now()
    if not question.is_open:
        return False
    if question.expires_at <= now:
        default = question.default
        settle(chain, question, "expired", default, None if default is None else {"kind": "default", "name": "default"})
    elif question.hold_until and question.hold_until <= now:
        move_on(chain, question, "timed_out")
    elif question.remind_at and question.remind_at <= now:
        chain.set_question(question, remind_at=None)
        asking_people.add_person(chain, question, chain.holder(question), "unanswered", None)
    elif question.email_at and question.email_at <= now:
        chain.set_question(question, email_at=None)
        return True
    return False
