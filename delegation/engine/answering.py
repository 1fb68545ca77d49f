"""What those whom a question reaches can do with it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any
from uuid import UUID

from accounts import access as accounts
from accounts import audit
from accounts.models import Agent
from accounts.principals import Principal
from delegation import access
from delegation.engine import asking_people, questions, signatures
from delegation.engine.chain import Chain
from delegation.engine.decision_records import APPROVE
from delegation.engine.locking import locked
from delegation.engine.requests import AnswerRequest, EscalateRequest, ForwardRequest, Remember
from delegation.models import UNKNOWN, Call, Hop, Question
from delegation.rules import matching, rule_actions, seen_amounts, wording
from drivethru.models import Upstream
from drivethru.protocol.parts import Part, files_of
from drivethru.protocol.questions import Answers, question_in_words, read_answer
from marketplace.lib.errors import Refusal, invalid
from marketplace.lib.validation import bounds


def _to_act_on(actor: Principal, question_id: str | UUID) -> Question:
    actor.must_not_only_read()
    return access.question(actor, question_id)


def _as_it_stands(chain: Chain, found: Question) -> Question:
    """The locked question. If it is the buyer's approval, the tiers and the members decide it as they are now."""
    question = chain.question(found.pk)
    if question.is_open and question.gate == "caller":
        signatures.bring_to_people(chain, question)
    return question


def _entitled(actor: Principal, question: Question) -> Hop:
    hop = access.answering_hop(actor, question)
    if hop is None or (question.gate and actor.agent):
        raise Refusal("forbidden", "This question has not reached you, so it is not yours to answer.")
    if question.is_claim and question.status == "canceled":
        words = "This claim was replaced or withdrawn, so nothing was changed. Look at the order as it is now."
        raise Refusal("question_closed", words)
    if not question.is_open:
        raise Refusal("question_closed", f"This question is closed: it was {question.status}. Nothing was changed.")
    return hop


def answer(
    actor: Principal,
    question_id: str | UUID,
    request: AnswerRequest,
    *,
    by_model: bool = False,
    in_person: bool = False,
    suggests_rule: bool = False,
    message_id: str = "",
    parts: Sequence[Part] = (),
) -> Question:
    """Answers or declines a question. The first valid answer wins. `by_model` is for edges where a model may hold a
    person's key.

    With `in_person`, the agent's operator gave it. `parts` are further data and files that came with the answer.
    With `suggests_rule`, the inbox suggests that this is always the answer.
    """
    found = _to_act_on(actor, question_id)
    if found.gate and by_model:
        raise Refusal("forbidden", "Only a person can give an approval, on the site or through REST.")
    with locked(found.root_id) as chain:
        question = _as_it_stands(chain, found)
        hop = _entitled(actor, question)
        if request.decline == (request.answers is not None):
            raise Refusal("invalid_answer", "Send either answers, or decline: true.")
        try:
            answers = (
                None if request.decline else matching.fitting_answers(question.spec, question.schemas, request.answers)
            )
        except ValueError as error:
            raise Refusal("invalid_answer", str(error), field="answers") from None
        if parts:
            _check_parts(chain.call(question.call_id), parts)
            chain.set_question(question, answer_parts=list(parts))
        if request.remember:
            remember = request.remember if isinstance(request.remember, Remember) else Remember()
            _remember(actor, question, chain.hops(question), answers, remember)
        note = (request.note or "").strip()
        needs_more = question.signing and answers == APPROVE and not signatures.sign(chain, question, actor, note)
        if question.gate:
            verbs = ("accepted", "rejected") if question.is_claim else ("given", "refused")
            decision = "signed" if needs_more else verbs[0] if answers == APPROVE else verbs[1]
            about = {"call": str(question.call_id), "caller": question.asked_by}
            audit.record(actor, f"{question.kind}.{decision}", chain.call(question.call_id), **about)
        if needs_more:
            return question
        giver = replace(actor, agent=None) if in_person else actor
        by = {
            "kind": "agent" if giver.agent else "person",
            "name": giver.address,
            "hop": hop.number,
            "message": message_id,
            "through_model": by_model,
            **({"suggests_rule": True} if suggests_rule else {}),
        }
        status = "declined" if answers is None else "answered"
        questions.settle(chain, question, status, answers, by, note)
    return question


def _check_parts(asking: Call, parts: Sequence[Part]) -> None:
    source = Upstream.objects.get(pk=asking.route.upstream).source
    if not source.kind.takes_answer_parts or not all(map(source.takes, files_of(list(parts)))):
        words = "Whoever asked cannot take that file or data with an answer, so nothing was sent. Answer without it."
        raise Refusal("invalid_answer", words)


def held_on(call: Call) -> list[Question]:
    """The open questions that have reached the call's caller."""
    hops = access.hops_shown_on_calls().filter(via=call)
    return [hop.question for hop in hops.select_related("question").order_by("question")]


def answer_in_words(
    actor: Principal, call: Call, text: str, *, message_id: str = "", parts: Sequence[Part] = ()
) -> Question:
    """Answers with plain text. Exactly one item must be open, and the text must name an option or be allowed as free
    text.
    """
    waiting = held_on(call)
    answers = read_answer(waiting[0].spec, text) if len(waiting) == 1 else None
    if answers is None:
        asked = "\n\n".join(f"Question {each.pk}: {question_in_words(each.spec)}" for each in waiting)
        raise Refusal("invalid_answer", f"That text does not answer what is open. Answer by id and option.\n{asked}")
    return answer(
        actor, waiting[0].pk, AnswerRequest(answers=answers), by_model=True, message_id=message_id, parts=parts
    )


def agent_for_rule(organization_id: int, hops: list[Hop]) -> tuple[Agent, str] | None:
    """The first agent of the organization that the question came to, and the asker as it knew them."""
    first = next((hop for hop in hops if hop.organization_id == organization_id and hop.agent), None)
    return (first.agent, first.asked_by) if first and first.agent else None


def _remember(actor: Principal, question: Question, hops: list[Hop], answers: Answers | None, how: Remember) -> None:
    if actor.agent:
        raise Refusal("forbidden", "Only a person can save a standing answer.")
    if question.is_claim:
        raise invalid("A claim is decided by a person each time, so no rule can be saved from it.", "remember")
    if question.call.test:
        raise invalid("This is about a test call, and a test saves no rule. Answer it without remembering.", "remember")
    kept = agent_for_rule(actor.organization.pk, hops)
    if kept is None:
        raise invalid("This question came straight to you, so there is no agent to keep the answer.", "remember")
    if answers is None or (question.gate and answers != APPROVE):
        raise invalid("A refusal cannot be remembered.", "remember")
    agent, asked_by = kept
    if not question.gate:
        rule_actions.save_answer(actor, agent, saved_from=[question], **rule_for(question, asked_by, answers, how))
        return
    actor.must_manage()
    if question.signing:
        raise invalid("No standing approval is saved from an order that falls under an approval tier.", "remember")
    if question.is_over_budget:
        raise invalid("Only a person can approve a call that is past a budget. Raise the budget instead.", "remember")
    if question.reworded_digest:
        raise invalid("No standing approval covers a reworded capability. Accept the change instead.", "remember")
    if question.lacks_verdict_of_hook:
        raise invalid("No standing approval takes the place of a hook that gave no verdict. Mend the hook.", "remember")
    if Question.UNSETTLED in question.objections:
        raise invalid("No standing approval covers what could be a second order. Settle the first.", "remember")
    if (limited := question.over_limit) or how.raise_limit:
        if limited is None or how.raise_limit is None:
            words = 'This call is over a limit. To change that, give the new limit as "raise_limit".'
            raise invalid(words if limited else "This call is over no limit that could be raised.", "remember")
        if how.raise_limit.is_below(limited.limit):
            raise invalid(f"That would lower the limit, so nothing was saved. The rule is now: {limited}.", "remember")
        same = {key: getattr(limited, key) for key in ("capability", "caller", "target", "when")}
        rule_actions.save_approval(actor, agent, rule=limited, **same, limit=how.raise_limit.model_dump())
        return
    if how.when is None:
        raise invalid('To remember an approval, state its bounds as "when", or {} for none.', "remember")
    if asked_by == UNKNOWN:
        raise invalid("This call was made for an unknown outsider, whom no standing approval can match.", "remember")
    rule_actions.save_approval(actor, agent, **rule_for(question, asked_by, answers, how))


def rule_for(question: Question, asked_by: str, answers: Answers, how: Remember) -> dict[str, Any]:
    """The fields of the rule that remembering this answer saves."""
    spec = question.spec
    common: dict[str, Any] = {"when": bounds.plain(how.when or {}), "until": how.until}
    if question.gate:
        target = question.call.target_address if question.gate == "caller" else ""
        return {"capability": question.call.capability, "caller": asked_by, "target": target, **common}
    topic, pattern = wording.subject(spec)
    about = {"asked_by": asked_by, "topic": topic, "wording": "" if topic and how.any_wording else pattern}
    when = seen_amounts.bounds_for(spec, about["wording"], answers, question.call.price) | common["when"]
    return {**about, "answers": answers, "labels": matching.labels(spec, answers), "when": when, "until": how.until}


def escalate(actor: Principal, question_id: str | UUID, request: EscalateRequest) -> Question:
    """Passes the question up if this agent holds it. For anyone else it changes nothing, and raises no error."""
    found = _to_act_on(actor, question_id)
    if found.gate:
        raise Refusal("forbidden", "An approval cannot be escalated. A person approves or rejects it.")
    with locked(found.root_id) as chain:
        question = chain.question(found.pk)
        held = question.is_open and actor.agent and question.held_by_id == actor.agent.pk
        if held and access.answering_hop(actor, question) == chain.holder(question):
            questions.move_on(chain, question, "escalated", to=request.to, note=(request.note or "").strip())
    return question


def forward(actor: Principal, question_id: str | UUID, request: ForwardRequest) -> Question:
    """Hands a question to a colleague. Those whom it reached before may still answer."""
    found = _to_act_on(actor, question_id)
    if actor.agent:
        raise Refusal("forbidden", "Only a person can forward a question. An agent escalates it.")
    with locked(found.root_id) as chain:
        question = _as_it_stands(chain, found)
        hop, colleague = _entitled(actor, question), accounts.acting_member(actor, request.to, "to")
        holder, note = chain.holder(question), (request.note or "").strip()
        if colleague.user == actor.user:
            raise invalid("Choose a colleague other than yourself.", "to")
        if not access.may_forward(actor, holder):
            raise invalid("This question is not waiting for a person here, so it cannot be forwarded.", "to")
        if question.signing:
            signatures.check_can_sign(question, colleague.user_id, colleague.user.email, "invalid_request")
        own_hop = access.hops_reaching(actor).filter(question=question, outcome="").order_by("number").last()
        for forwarder in (each for each in chain.hops(question) if each == own_hop):
            forwarder.outcome = "forwarded"
            forwarder.save(update_fields=["outcome"])
        asking_people.add_person(
            chain, question, hop, "forwarded", colleague, f"{actor.user}: {note}" if note else f"From {actor.user}"
        )
        audit.record(
            actor,
            "question.forwarded",
            question.spec.items[0].text[:200],
            question=str(question.pk),
            to=colleague.user.email,
        )
    return question
