"""The sentence that says whose decision a call waits for, and why. It names nobody in another organization."""

from collections import defaultdict
from uuid import UUID

from django.utils.text import get_text_list

from accounts.principals import Principal
from delegation.models import Call, Question, QuestionStatus
from delegation.models.questions import holding
from delegation.serializers import questions


def sentences(reader: Principal, calls: list[Call]) -> dict[UUID, str]:
    """A sentence for each of these calls that waits for a decision of which the reader may know."""
    waiting = {each.pk: each for each in calls if each.open_questions and each.is_open}
    if not waiting:
        return {}
    in_chains = Question.objects.filter(root_id__in={each.root_id for each in waiting.values()}, is_claim=False)
    found: dict[UUID, list[str]] = defaultdict(list)
    for question in questions.loaded(in_chains.filter(status=QuestionStatus.OPEN).order_by("id")):
        for call_id in waiting.keys() & {question.call_id, *question.call.ancestor_ids}:
            if _may_know(reader, waiting[call_id], question):
                found[call_id].append(_sentence(reader, waiting[call_id], question))
    return {call_id: said[0] for call_id, said in found.items()}


def _may_know(reader: Principal, call: Call, question: Question) -> bool:
    """What happens inside a supplier is private, until its question reaches the buyer."""
    ours, hops = reader.organization.pk, question.hops.all()
    if question.call_id == call.pk or any(hop.via_id == call.pk for hop in hops):
        return True
    is_near = question.call.is_seen_by(ours) or any(hop.organization_id == ours for hop in hops)
    return call.target_org_id == ours and is_near


def _sentence(reader: Principal, call: Call, question: Question) -> str:
    question, is_own = question.seen_by(reader.organization.pk), question.call_id == call.pk
    is_for_outsider = bool(reader.agent and (call.acting_for or call.caller_agent_id != reader.agent.pk))
    who = _decider(reader, question, is_for_outsider=is_for_outsider)
    if not question.gate:
        return f"{who} must answer a question that has come up, before this can go on."
    what = (
        "a call that it has made"
        if is_for_outsider
        else f"{question.call.capability} at {question.call.target_address}"
    )
    what = ("its dearer answer" if question.withholds else "it") if is_own else what
    if question.organization_id != reader.organization.pk or is_for_outsider:
        return f"{who} must approve {what}, because that organization's own rules ask for it."
    reasons = f"{question.signing['reason'] if question.signing else ''} {question.reason}"
    why = " ".join(reasons.split()) or "Your organization has chosen to be asked before such calls."
    return f"{who} must approve {what}. {why}"


def _decider(reader: Principal, question: Question, *, is_for_outsider: bool) -> str:
    hops = list(question.hops.all())
    holder = questions.party_at(reader, hops, holding(hops))
    if holder["kind"] == "agent":
        return "You" if holder["name"] == reader.address else holder["name"]
    if holder["kind"] == "organization" or is_for_outsider:
        return f"Someone at {holder['name'].partition('/')[0]}"
    if signing := question.signing:
        missing = max(signing["needs"] - len(signing["signed"]), 1)
        able = get_text_list([each["email"] for each in signing["can_sign"]], "and")
        return f"{missing} of {able}" if len(signing["can_sign"]) > missing else able or "A further approver"
    if holder["kind"] == "person":
        return "You" if holder["name"] == reader.address else holder["name"].partition("/")[2]
    return f"{'A contact' if '/' in holder['name'] else 'An owner or admin'} of {holder['name']}"
