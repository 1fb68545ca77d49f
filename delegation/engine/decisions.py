"""Writing down what was decided at a gate: on the call, and in its organization's record of approvals."""

from django.utils import timezone

from delegation.engine.chain import Chain
from delegation.models import Call, Decision, Question
from delegation.shapes.questions import moment
from drivethru.protocol.questions import Answers

APPROVE: Answers = {"decision": {"selected": ["approve"]}}


def record(chain: Chain, call: Call, approval: Question) -> None:
    """The approval has just closed, or else it is that of a call above, which covers this one."""
    is_own, is_calling, answerer = approval.call_id == call.pk, approval.gate == "caller", approval.answered_by
    by = answerer and {"kind": answerer["kind"], "name": answerer["name"]}
    outcome = "approved" if approval.answers == APPROVE else "expired" if approval.status == "expired" else "rejected"
    entry = {
        "side": "calling" if is_calling else "serving",
        "outcome": outcome,
        "by": by | {"rule": answerer["words"]} if by and "words" in answerer else by,
        "note": approval.note or None if is_own else f"The approval of the call {approval.call_id} covers it.",
    }
    now = timezone.now()
    Decision.objects.create(
        **entry,
        at=now,
        organization_id=approval.organization_id,
        call_id=call.pk,
        caller=call.caller if is_calling else call.public_caller,
        customer=(call.acting_for if is_calling else call.outsider).partition("/")[0],
        target=call.target_address,
        capability=call.capability,
        message=call.message,
        arguments=approval.asked["facts"] if is_own else call.route["filled"] or call.arguments,
        price=approval.price if is_own else None,
        test=call.test,
    )
    chain.set(call, approvals=[*call.approvals, entry | {"at": moment(now)}])
