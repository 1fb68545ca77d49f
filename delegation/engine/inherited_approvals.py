"""One approval for one order: an approved call's approval also stands for what it asks of a colleague."""

from uuid import UUID

from django.db.models import QuerySet

from delegation import policy
from delegation.models import Call, Connection, Question
from drivethru.models import Capability
from marketplace.lib.errors import Refusal


def approval_of(call: Call) -> UUID | None:
    """The approval by which the serving side let this call in, if it took one."""
    if call.covered_by or "callee" not in call.gates_passed:
        return call.covered_by
    given = Question.objects.filter(call=call, gate="callee", status="answered")
    return given.order_by("id").values_list("pk", flat=True).last()


def _connection(call: Call) -> QuerySet[Connection]:
    return Connection.objects.filter(agent=call.caller_agent_id or 0, target=call.target_id)


def cover(call: Call, parent: Call | None, granted: policy.Grant, capability: Capability) -> UUID | None:
    """The approval that spares this call its own."""
    if parent is None or not policy.is_coverable(call, granted, capability):
        return None
    return approval_of(parent) if any(parent.capability in each.covered_by for each in _connection(call)) else None


def offer(question: Question) -> tuple[Connection, str] | None:
    """For a second approval: the connection and the capability whose approval could cover such calls."""
    call = question.call
    if not (question.is_open and question.gate == "callee" and call.verified and call.parent_id):
        return None
    parent, connection = Call.objects.get(pk=call.parent_id), _connection(call).first()
    if call.test or connection is None or parent.capability in connection.covered_by or not approval_of(parent):
        return None
    try:
        granted = policy.regrant(call, parent)
        is_coverable = policy.is_coverable(call, granted, granted.capability(call.capability))
    except Refusal:
        return None
    return (connection, parent.capability) if is_coverable else None
