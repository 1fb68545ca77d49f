"""Writing down what was decided at a gate or about a claim, in that organization's record of approvals."""

from copy import copy
from typing import Any

from django.utils import timezone

from delegation.engine.chain import Chain
from delegation.models import Call, Decision, Question
from delegation.serializers.questions import moment
from drivethru.protocol.questions import Answers, Item, Option, QuestionSpec

APPROVE: Answers = {"decision": {"selected": ["approve"]}}


def approval_spec(call: Call, text: str, facts: dict[str, Any]) -> QuestionSpec:
    """The one item and the two options that every approval and every claim has."""
    options = [Option(id="approve", label="Approve"), Option(id="reject", label="Reject")]
    item = Item(id="decision", text=text, options=options)
    return QuestionSpec(topic=call.capability, facts=facts, audience="contacts", items=[item])


def record(chain: Chain, call: Call, approval: Question) -> None:
    """Records an approval that has just closed, or the approval of a call above that covers this one."""
    decision = add_to_record(call, approval)
    _show_on_call(chain, call, decision)


def add_signature(chain: Chain, approval: Question, note: str) -> None:
    """Records the newest signature of an approval that still needs another."""
    call, signed = chain.call(approval.call_id), copy(approval)
    signed.answered_by, signed.note = {"kind": "person", "name": approval.signing["signed"][-1]["name"]}, note
    decision = add_to_record(call, signed)
    if not approval.is_claim:
        _show_on_call(chain, call, decision)


def _show_on_call(chain: Chain, call: Call, decision: Decision) -> None:
    entry = {name: getattr(decision, name) for name in ("side", "outcome", "by", "note")}
    chain.set(call, approvals=[*call.approvals, entry | {"at": moment(decision.at)}])


def _customer(call: Call, *, is_calling: bool) -> str:
    """The slug of the outside organization whose words the call holds, if any. A hook's call has no outsider."""
    outsider = call.acting_for if is_calling else call.outsider
    if not outsider and (hook := call.hook or (call.parent_id and Call.objects.only("hook").get(pk=call.root_id).hook)):
        return str(hook["customer"])
    return outsider.partition("/")[0]


def add_to_record(call: Call, approval: Question) -> Decision:
    is_own, is_calling, answerer = approval.call_id == call.pk, approval.gate == "caller", approval.answered_by
    by = answerer and {"kind": answerer["kind"], "name": answerer["name"]}
    outcome = "approved" if approval.answers == APPROVE else "expired" if approval.status == "expired" else "rejected"
    for signature in approval.signing["signed"] if approval.signing else ():
        if by and by["name"] == signature["name"] and signature["user"] != signature["seat"]:
            by["in_place_of"] = signature["seat_email"]
    return Decision.objects.create(
        side="calling" if is_calling else "serving",
        outcome="signed" if approval.is_open else outcome,
        by=by | {"rule": answerer["words"]} if by and "words" in answerer else by,
        note=approval.note or None if is_own else f"The approval of the call {approval.call_id} covers it.",
        at=timezone.now(),
        organization_id=approval.organization_id,
        call_id=call.pk,
        is_claim=approval.is_claim,
        caller=call.caller if is_calling else call.public_caller,
        customer=_customer(call, is_calling=is_calling),
        target=call.target_address,
        capability=call.capability,
        message=call.seen_by(approval.organization_id).message,
        arguments=approval.seen_by(approval.organization_id).asked["facts"]
        if is_own
        else call.route.pinned_arguments or call.arguments,
        price=approval.price if is_own else None,
        test=call.test,
    )
