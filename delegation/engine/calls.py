"""Accepting and cancelling calls."""

import zlib
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from uuid import UUID

from django.conf import settings
from django.db import connection
from django.db.models import Q, QuerySet
from django.utils import timezone

from accounts import audit
from accounts.principals import Principal, unauthenticated
from delegation import access, policy
from delegation.engine import approvals, transitions
from delegation.engine.chain import Chain
from delegation.engine.locking import locked
from delegation.engine.requests import CallRequest
from delegation.models import OPEN, Call, Conversation
from drivethru.models import Capability
from drivethru.sources import CHAT
from marketplace.lib import jsonio, rates, rows, schemas
from marketplace.lib.errors import Refusal, invalid, not_found
from marketplace.lib.ids import new_id, parse_id

_LOAD = """
    SELECT COUNT(*), COUNT(*) FILTER (WHERE open_questions = 0)
    FROM delegation_call WHERE caller_key = %s AND finished_at IS NULL
"""


@dataclass(frozen=True)
class Arrival:
    """How a request came, as the edge knows it."""

    channel: str
    idempotency_key: str | None = None
    trace: dict[str, str] = field(default_factory=dict)
    client_context: str | None = None
    """An A2A context id, which is one of our conversations or one that the caller made up."""
    from_model: bool = False
    """A model wrote it: it may spell an object as a string, or simply repeat an order that is still open."""
    is_task: bool | None = None
    rehearsal: bool = False
    call_id: UUID = field(default_factory=new_id)
    granted: policy.Grant | None = None
    """The caller's grant for the target, if the edge read it to admit this very request."""


def start(caller: Principal, request: CallRequest, arrival: Arrival) -> tuple[Call, bool]:
    """Accepts a call, or refuses it and creates nothing. Returns the call, and whether it is new."""
    name = (request.capability or CHAT).strip()
    files = [each.model_dump(exclude_none=True) for each in request.files]
    address = request.target.strip().lower()
    call = Call(
        id=arrival.call_id,
        root_id=arrival.call_id,
        scope=caller.scope,
        caller=caller.address,
        caller_key=caller.key,
        caller_org=caller.organization,
        caller_agent=caller.agent,
        caller_user=caller.user,
        target_address=address,
        capability=name,
        message=request.message or None,
        arguments=request.arguments,
        files=files,
        is_task=not request.wait if arrival.is_task is None else arrival.is_task,
        trace=arrival.trace,
        rehearsal=arrival.rehearsal,
        idempotency_key=_scoped(caller, arrival.idempotency_key),
        request_digest=jsonio.digest([address, name, request.message or None, request.arguments or {}, files]),
    )
    root_id = caller.call_id and Call.objects.values_list("root_id", flat=True).get(pk=caller.call_id)
    with locked(root_id or call) as chain:
        parent = chain.call(caller.call_id) if caller.call_id else None
        if parent and (not parent.is_open or parent.stop):
            raise unauthenticated()
        _take_turns(caller)
        if earlier := _earlier(call, request):
            return earlier, False
        own = parent and parent.hosted and address == parent.target_address
        granted = policy.own_tools(parent) if parent and own else arrival.granted or policy.grant(caller, address)
        capability = granted.capability(name)
        if arrival.from_model and call.arguments:
            call.arguments = schemas.decode_strings(granted.schema(capability), call.arguments)
        _check_request(call, granted, capability)
        if arrival.from_model and not call.idempotency_key and capability.effect == "irreversible":
            for earlier in access.own_calls(caller).filter(OPEN, request_digest=call.request_digest, scope=call.scope):
                return earlier, False
        _place(chain, call, caller, granted, parent)
        _join_conversation(call, request, arrival)
        _check_load(caller)
        now = timezone.now()
        call.root_conversation_id = parent.root_conversation_id if parent else call.conversation_id
        call.deadline = now + timedelta(seconds=settings.CALL_TIMEOUT_SECONDS)
        call.send_by = now + timedelta(seconds=request.expires_in) if request.expires_in else None
        chain.add(call)
        approvals.advance(chain, call, granted, capability)
    return call, True


def _scoped(caller: Principal, key: str | None) -> str | None:
    return jsonio.digest([caller.key, caller.scope, key]) if key else None


def was_started_with(call: Call, caller: Principal, key: str | None) -> bool:
    return bool(key) and call.idempotency_key == _scoped(caller, key)


def _take_turns(caller: Principal) -> None:
    """One caller's requests are accepted one by one, which settles retries and limits. SQLite does so anyway."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_xact_lock(%s)", [zlib.crc32(caller.key.encode())])


def _earlier(call: Call, request: CallRequest) -> Call | None:
    if not call.idempotency_key:
        return None
    for earlier in rows.every(Call, idempotency_key=call.idempotency_key):
        same_thread = not request.conversation_id or request.conversation_id == str(earlier.conversation_id)
        if earlier.request_digest == call.request_digest and same_thread:
            return earlier
        raise Refusal("idempotency_conflict", "That key was used for a different request. Use a new key.")
    return None


def _check_request(call: Call, granted: policy.Grant, capability: Capability) -> None:
    if capability.is_chat and not ((call.message or "").strip() or call.arguments or call.files):
        raise invalid("Give a message, or name a capability.", "message")
    granted.check_pins(call.arguments)
    schema = granted.schema(capability)
    if schema is not None and not capability.is_chat and (problem := schemas.violation(schema, call.arguments or {})):
        raise Refusal("invalid_arguments", f"The arguments do not fit {capability.name}. {problem}.", field="arguments")
    if call.files:
        source = capability.upstream.source
        for file in call.files:
            if not source.takes(file):
                raise invalid(f"{call.target_address} cannot take {file['name']} ({file['media_type']}) here.", "files")


def _place(chain: Chain, call: Call, caller: Principal, granted: policy.Grant, parent: Call | None) -> None:
    """Sets its trust and its place in the chain, and refuses it if the chain has no room."""
    call.target = granted.target
    call.verified = granted.target.organization_id == caller.organization.pk
    call.acting_for, call.outsider_org_id = policy.acting_for(caller, parent)
    call.outsider = call.acting_for
    if not call.verified:
        call.outsider, call.outsider_org_id = call.public_caller, caller.organization.pk
    if parent is None:
        return
    call.root_id, call.parent_id, call.parent_org_id = parent.root_id, parent.pk, parent.caller_org_id
    call.lineage = [*parent.lineage, str(parent.pk)]
    call.depth = parent.depth + (not call.uses_own_tool)
    call.trace, call.rehearsal = parent.trace or call.trace, parent.rehearsal
    policy.check_chain(call, chain.ancestors(call))
    same = Call.objects.filter(root_id=call.root_id, caller_key=call.caller_key, request_digest=call.request_digest)
    for reason in same.filter(error_code="approval_denied").values_list("error_message", flat=True):
        raise Refusal("forbidden", f"{reason} Do not ask for it again.")


def named_context(scope: UUID | None, context: str) -> QuerySet[Conversation]:
    """The conversations, of any caller, that an A2A context id could mean."""
    named = Q(client_context=f"{scope or ''}:{context}")
    with suppress(ValueError):
        named |= Q(pk=UUID(context))
    return Conversation.objects.filter(named)


def _join_conversation(call: Call, request: CallRequest, arrival: Arrival) -> None:
    mine = {"caller_key": call.caller_key, "target": call.target, "scope": call.scope}
    found, context = None, None
    if request.conversation_id:
        found = Conversation.objects.filter(**mine, pk=parse_id(request.conversation_id, "conversation")).first()
        if found is None:
            raise not_found("conversation")
    elif arrival.client_context:
        context = f"{call.scope or ''}:{arrival.client_context}"
        found = named_context(call.scope, arrival.client_context).filter(**mine).first()
    if found and (busy := found.calls.filter(busy=True).values_list("pk", flat=True).first()):
        detail = f"Call {busy} is still open in this conversation. Wait for it, answer it, or start a new conversation."
        raise Refusal("conversation_busy", detail)
    call.conversation = found or rows.insert(Conversation(**mine, channel=arrival.channel, client_context=context))


def _check_load(caller: Principal) -> None:
    with connection.cursor() as cursor:
        cursor.execute(_LOAD, [caller.key])
        counts = dict(zip(("open", "running"), cursor.fetchone(), strict=True))
    for kind, most in (("running", settings.MAX_RUNNING_CALLS), ("open", settings.MAX_OPEN_CALLS)):
        if counts[kind] >= most:
            raise Refusal("rate_limited", f"You have {most:,} {kind} calls. Let some end first.", retry_after=1)
    rates.spend(f"calls:{caller.key}", per_minute=settings.CALLS_PER_MINUTE, what="new calls")


def cancel(actor: Principal, call_id: str | UUID) -> Call:
    """Cancelling a call that has ended changes nothing."""
    call = access.call(actor, call_id)
    if not access.may_cancel(actor, call):
        raise Refusal("forbidden", "Only its caller, or an owner or admin on either side, can cancel a call.")
    with locked(call.root_id) as chain:
        call = chain.call(call.pk)
        if call.is_open and not access.made(actor, call):
            audit.record(actor, "call.canceled", call.pk)
        transitions.stop(chain, call, "canceled")
    return call
