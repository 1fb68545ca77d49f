"""What a caller thought of a call."""

from uuid import UUID

from accounts.principals import Principal
from delegation import access
from delegation.engine.locking import locked
from delegation.engine.requests import FeedbackRequest
from delegation.models import Call
from marketplace.lib.errors import Refusal, invalid


def _is_on_calling_side(reader: Principal, call: Call) -> bool:
    return access.made(reader, call) or (reader.manages and call.caller_org_id == reader.organization.pk)


def may_give(reader: Principal, call: Call) -> bool:
    return not (reader.only_reads or call.is_open) and _is_on_calling_side(reader, call)


def give(actor: Principal, call_id: str | UUID, request: FeedbackRequest) -> Call:
    """Stores the feedback in place of any that the call has."""
    actor.must_not_only_read()
    found = access.call(actor, call_id)
    if not _is_on_calling_side(actor, found):
        raise Refusal("forbidden", "Only its caller, or an owner or admin on the calling side, can give feedback.")
    if found.is_open:
        raise invalid("This call has not ended yet. Give feedback once it has.")
    note = (request.note or "").strip() or None
    with locked(found.root_id) as chain:
        chain.set(call := chain.call(found.pk), feedback={"good": request.good, "note": note})
    return call
