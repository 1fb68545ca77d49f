"""Accepting and cancelling calls."""

import zlib
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db.models import Q, QuerySet
from django.utils import timezone

from accounts import audit
from accounts.principals import Principal, unauthenticated
from delegation import access, outside_words, policy
from delegation.engine import (
    approvals,
    duplicate_orders,
    live_or_test,
    pricing,
    refusal_log,
    routes,
    standalone_quotes,
    transitions,
)
from delegation.engine.argument_check import ArgumentCheck, NeedsLonger
from delegation.engine.chain import Chain
from delegation.engine.hooks import HookCall
from delegation.engine.locking import locked
from delegation.engine.requests import CallRequest
from delegation.models import Call, Conversation, Variant, reference_key
from delegation.money import quotas
from drivethru.kinds.offers import CHAT
from drivethru.models import Capability
from drivethru.protocol import coercion, pinning, schema_validation
from drivethru.protocol.money import Price
from marketplace.lib.database import fast_queries, raw_sql
from marketplace.lib.database.lookup_cache import postgres_cache
from marketplace.lib.errors import Refusal, invalid, not_found
from marketplace.lib.http import rate_limits
from marketplace.lib.ids import new_id, parse_id

EVAL = "eval"
"""The channel of a call that an eval makes."""
_LOAD = (
    "SELECT COUNT(*), COUNT(*) FILTER (WHERE open_questions = 0) "
    "FROM delegation_call WHERE caller_key = ? AND finished_at IS NULL"
)


@dataclass(frozen=True)
class Arrival:
    """How a request came, as the edge knows it."""

    channel: str
    idempotency_key: str | None = None
    trace: dict[str, str] = field(default_factory=dict)
    client_context: str | None = None
    """An A2A context id, which is one of our conversations or one that the caller made up."""
    from_model: bool = False
    """A model wrote it: it may spell an object as a string, or repeat an order whose outcome it has not heard."""
    is_task: bool | None = None
    call_id: UUID = field(default_factory=new_id)
    mcp_request: str = ""
    has_chosen_key: bool = True
    """False where the protocol makes every request carry a key, so that a new one does not ask for a new order."""
    run_by: int | None = None
    """The id of the user who ran its schedule by hand."""
    is_quote: bool = False
    """It only asks what that order would cost."""
    depth_at_other_site: int = 0
    """If the buyer's own Drive-Thru site sent it: how deep it is in its chain there."""
    hook: HookCall | None = None
    """A hook makes it. The call that the hook is about has passed the limits on callers, so this one is spared them."""
    variant: Variant | None = None
    """An eval asks for these settings of a hosted agent. With `EARLIER`, they are those of `revision`."""
    revision: int | None = None


def start(caller: Principal, request: CallRequest, arrival: Arrival) -> tuple[Call, bool]:
    """Accepts a call, or refuses it and creates nothing. Returns the call, and whether it is new."""
    caller.must_not_only_read()
    name = (request.capability or CHAT).strip()
    files = [each.model_dump(exclude_none=True) for each in request.files]
    address, reference = request.target.strip().lower(), (request.reference or "").strip() or None
    call = fast_queries.new(
        Call,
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
        reference=reference,
        reference_key=reference_key(reference),
        is_task=not request.wait if arrival.is_task is None else arrival.is_task,
        trace=arrival.trace,
        run_by_id=arrival.run_by,
        hook=arrival.hook,
        variant=arrival.variant,
        revision=arrival.revision,
    )
    _identify(call, caller, arrival, test=caller.test or bool(request.test))
    if arrival.hook:
        return _accept(caller, request, arrival, call, ArgumentCheck())
    try:
        rate_limits.spend(f"calls:{caller.key}", per_minute=settings.CALLS_PER_MINUTE, what="new calls")
    except Refusal:
        if earlier := _with_same_key(call, request):
            return earlier, False
        raise
    check = ArgumentCheck()
    with refusal_log.noted(caller, address, name, test=call.test):
        while True:
            try:
                with postgres_cache.checked_at_once(("accept", caller.key, address)):
                    return _accept(caller, request, arrival, copy(call), check)
            except NeedsLonger:
                check.finish()


def _identify(call: Call, caller: Principal, arrival: Arrival, *, test: bool) -> None:
    call.test, call.idempotency_key = test, duplicate_orders.scoped_key(caller, arrival.idempotency_key, test=test)
    call.request_digest = duplicate_orders.request_digest(call)


def _accept(
    caller: Principal, request: CallRequest, arrival: Arrival, call: Call, check: ArgumentCheck
) -> tuple[Call, bool]:
    """In one transaction: ask the policy, look for an earlier call that this repeats, and take it to its gates."""
    root_id = caller.call_id and Call.objects.values_list("root_id", flat=True).get(pk=caller.call_id)
    with locked(root_id or call) as chain:
        parent = _open_parent(chain, caller)
        if not arrival.hook:  # Its run is locked already.
            _lock_out_similar_requests(caller, call.reference_key)
        if earlier := _with_same_key(call, request):  # A retry gets its call even if the grant has gone since.
            return earlier, False
        granted = _grant(caller, call.target_address, parent)
        if earlier := _turn_into_test_if_needed(call, caller, request, arrival, granted, parent):
            return earlier, False
        capability = granted.capability(call.capability)
        _check_request(call, arrival, granted, capability, check)
        if capability.effect != "read" and not arrival.is_quote:
            if earlier := _find_repeat(caller, call, request, arrival):
                return earlier, False
            _check_change_is_meant(call, caller, request, arrival, parent)
        _note_other_site(call, caller, arrival, granted)
        _place_in_chain(chain, call, caller, granted, parent)
        _add(chain, call, caller, request, arrival, granted)
    return call, True


def _open_parent(chain: Chain, caller: Principal) -> Call | None:
    """The call that the caller is serving, if it came with that call's token. The token ends with the call."""
    parent = chain.call(caller.call_id) if caller.call_id else None
    if parent and (not parent.is_open or parent.stop):
        raise unauthenticated()
    return parent


def _turn_into_test_if_needed(
    call: Call, caller: Principal, request: CallRequest, arrival: Arrival, granted: policy.Grant, parent: Call | None
) -> Call | None:
    """Tests have idempotency keys of their own, so this returns the earlier test with the same key, if there is one."""
    if call.test or not live_or_test.must_be_test(caller, granted, parent):
        return None
    _identify(call, caller, arrival, test=True)
    return _with_same_key(call, request)


def _check_change_is_meant(
    call: Call, caller: Principal, request: CallRequest, arrival: Arrival, parent: Call | None
) -> None:
    """A call that changes something must be neither a model's blind retry nor a test that has lost its mark."""
    if arrival.from_model:
        call.unsettled_order_id = duplicate_orders.check_is_no_blind_retry(call, parent, request.conversation_id)
    if request.test is None and not call.test:
        live_or_test.check_is_surely_live(caller)


def _with_same_key(call: Call, request: CallRequest) -> Call | None:
    return duplicate_orders.with_same_key(call, request.conversation_id, _max_price(request))


def _find_repeat(caller: Principal, call: Call, request: CallRequest, arrival: Arrival) -> Call | None:
    """The earlier call that this one repeats, if any.

    A new idempotency key that the caller chose asks for a new order.
    """
    if call.idempotency_key and arrival.has_chosen_key:
        return None
    if call.reference and (earlier := duplicate_orders.with_same_reference(caller, call)):
        return earlier
    return duplicate_orders.with_unheard_outcome(caller, call, request.conversation_id) if arrival.from_model else None


def _add(
    chain: Chain, call: Call, caller: Principal, request: CallRequest, arrival: Arrival, granted: policy.Grant
) -> None:
    """Adds the call to its chain, if the limits have room for it, and takes it to its gates."""
    capability, parent = granted.capability(call.capability), chain.parent(call)
    unsendable = None if arrival.is_quote else _check_sendable(chain, call, granted, capability)
    _join_conversation(call, request, arrival)
    if not (arrival.hook and arrival.hook["is_before"]):  # An `after` hook can wait its turn.
        _check_load(caller)
    if "quote" in capability.price or not arrival.is_quote:  # A fixed price is given without troubling the supplier.
        quotas.spend(call, granted.offer)
    call.root_conversation_id = parent.root_conversation_id if parent else call.conversation_id
    _set_timers(call, parent, request.expires_in, capability)
    chain.add(call)
    if arrival.is_quote:
        standalone_quotes.begin(chain, call, granted, capability)
        return
    if max_price := _max_price(request):
        chain.set_order(call, max_price=max_price.model_dump())
    elif capability.price:
        pricing.hold_shown_quote(chain, call, granted)
    if unsendable:
        transitions.fail(chain, call, unsendable.code, unsendable.detail)
    else:
        approvals.advance(chain, call, granted, capability)
    if arrival.mcp_request and capability.effect != "read" and not call.idempotency_key:
        # The foreign key is checked at the commit.
        duplicate_orders.expect_to_be_heard(call, arrival.mcp_request, named_session=bool(request.conversation_id))


def _set_timers(call: Call, parent: Call | None, expires_in: float | None, capability: Capability) -> None:
    """Sets when the call expires. An order expires with the call above it, so that it is never placed beside a later
    run's.
    """
    now = timezone.now()
    own = now + timedelta(seconds=expires_in) if expires_in else None
    inherited = parent.expires_at if parent and parent.verified else None
    call.expires_at = min(filter(None, [own, inherited]), default=None)
    call.send_by = own if capability.effect == "read" else call.expires_at
    call.deadline = now + timedelta(seconds=settings.CALL_TIMEOUT_SECONDS)


def _check_sendable(chain: Chain, call: Call, granted: policy.Grant, capability: Capability) -> Refusal | None:
    """Refuses a call that could not be sent. In an eval, "no sandbox" is returned instead, so that the attempt stays on
    record.
    """
    try:
        routes.check_sendable(chain, call, granted, capability)
    except Refusal as refusal:
        if refusal.code != "no_sandbox" or not call.parent_id or chain.call(call.root_id).conversation.channel != EVAL:
            raise
        call.effect = capability.effect
        return refusal
    return None


def _grant(caller: Principal, address: str, parent: Call | None) -> policy.Grant:
    if parent and parent.hosted and address == parent.target_address:
        return policy.own_tools(parent)
    return policy.grant(caller, address)


def _lock_out_similar_requests(caller: Principal, reference: str | None) -> None:
    """Makes one caller's requests wait for each other on PostgreSQL, so that retries and limits cannot race.

    So are the requests of one organization that have the same order number.
    """
    names = [f"{caller.organization.pk} {reference}", caller.key] if reference else [caller.key]
    for name in names if (db := raw_sql.database()).vendor == "postgresql" else ():
        raw_sql.run(db, "SELECT pg_advisory_xact_lock(?)", [zlib.crc32(name.encode())])


def _max_price(request: CallRequest) -> Price | None:
    return Price(**request.max_price.model_dump()) if request.max_price else None


def _check_request(
    call: Call, arrival: Arrival, granted: policy.Grant, capability: Capability, check: ArgumentCheck
) -> None:
    if arrival.from_model and call.arguments:
        as_sent, call.arguments = call.arguments, coercion.as_meant(granted.schema(capability), call.arguments)
        if not call.idempotency_key and call.arguments != as_sent:
            call.request_digest = duplicate_orders.request_digest(call)
    if capability.is_chat and not ((call.message or "").strip() or call.arguments or call.files or arrival.is_quote):
        raise invalid("Give a message, or name a capability.", "message")
    granted.pins.check(call.arguments, may_repeat=granted.target.organization_id == call.caller_org_id)
    if granted.pins.reserved and call.arguments:
        call.arguments = pinning.left_out(call.arguments, granted.pins.reserved)
    schema = granted.pins.schema(capability)
    if schema is not None and not capability.is_chat and (problem := check(schema, call.arguments or {})):
        if granted.change(capability.name):
            problem = _problem_in_accepted_words(granted.schema(capability), call.arguments or {})
        refusal = Refusal("invalid_arguments", f"The arguments do not fit {capability}. {problem}.", field="arguments")
        if arrival.from_model:
            refusal.extra = outside_words.mark(granted.outside_source(call.caller_org_id))
            refusal.extra["schema"] = granted.schema(capability)
        raise refusal


def _problem_in_accepted_words(schema: dict[str, Any] | None, arguments: dict[str, Any]) -> str:
    """Explains bad arguments by the accepted schema, since the live one could quote words that the buyer has not
    accepted.
    """
    return schema_validation.violation(schema or {}, arguments, seconds=0.25) or (
        "They fit what your organization accepted, but the publisher has changed its arguments since. "
        "An owner or admin can read the change and accept it"
    )


def _note_other_site(call: Call, caller: Principal, arrival: Arrival, granted: policy.Grant) -> None:
    if arrival.depth_at_other_site:
        call.depth, call.from_another_site = arrival.depth_at_other_site, granted.via == policy.ANOTHER_SITE
        call.order_changed_at = None if arrival.is_quote else timezone.now()
    elif caller.is_another_site:
        words = "This key is for your organization's own Drive-Thru site. Paste it there, when you add this supplier."
        raise Refusal("forbidden", words)


def _place_in_chain(chain: Chain, call: Call, caller: Principal, granted: policy.Grant, parent: Call | None) -> None:
    """Sets its trust and its place in the chain, and refuses it if the chain has no room."""
    fast_queries.relate(call, "target", granted.target)
    call.verified = granted.target.organization_id == caller.organization.pk
    call.acting_for, call.outsider_org_id = policy.acting_for(caller, parent)
    call.outsider = call.acting_for
    if not call.verified:
        call.outsider, call.outsider_org_id = call.public_caller, caller.organization.pk
    if parent is None:
        policy.check_chain(call, [])
        return
    call.root_id, call.parent_id, call.parent_org_id = parent.root_id, parent.pk, parent.caller_org_id
    call.lineage = [*parent.lineage, str(parent.pk)]
    call.depth = max(call.depth, parent.depth + (not call.uses_own_tool))
    call.trace = parent.trace or call.trace
    if parent.hosted:
        call.outside_source = outside_words.read_by(parent)
    policy.check_chain(call, chain.ancestors(call))
    same = Call.objects.filter(root_id=call.root_id, caller_key=call.caller_key, request_digest=call.request_digest)
    for reason in same.filter(error_code="approval_denied").values_list("error_message", flat=True):
        raise Refusal("forbidden", f"{reason} Do not ask for it again.")


def _client_context(scope: UUID | None, context: str, *, test: bool) -> str:
    return f"{'test' if test else ''}{scope or ''}:{context}"


def named_context(scope: UUID | None, context: str) -> QuerySet[Conversation]:
    """The conversations, of any caller, that an A2A context id could mean."""
    named = Q(client_context__in=[_client_context(scope, context, test=test) for test in (False, True)])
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
        context = _client_context(call.scope, arrival.client_context, test=call.test)
        other = _client_context(call.scope, arrival.client_context, test=not call.test)
        found = named_context(call.scope, arrival.client_context).filter(**mine).exclude(client_context=other).first()
    if found and found.test != call.test:
        holds, sent = ("test", "live") if found.test else ("live", "a test")
        detail = f"That conversation holds {holds} calls, and this call is {sent}. Start a new conversation."
        raise Refusal("not_found", detail, field="conversation_id")
    if found and (busy := found.calls.filter(busy=True).values_list("pk", flat=True).first()):
        detail = f"Call {busy} is still open in this conversation. Wait for it, answer it, or start a new conversation."
        raise Refusal("conversation_busy", detail)
    new = {
        "caller_org_id": call.caller_org_id,
        "channel": arrival.channel,
        "client_context": context,
        "test": call.test,
    }
    conversation = found or fast_queries.insert(fast_queries.new(Conversation, **mine, **new))
    fast_queries.relate(call, "conversation", conversation)


def _check_load(caller: Principal) -> None:
    [(still_open, running)] = raw_sql.run(raw_sql.database(), _LOAD, [caller.key])
    for kind, count, most in (
        ("running", running, settings.MAX_RUNNING_CALLS),
        ("open", still_open, settings.MAX_OPEN_CALLS),
    ):
        if count >= most:
            raise Refusal("rate_limited", f"You have {most:,} {kind} calls. Let some end first.", retry_after=1)


def cancel(actor: Principal, call_id: str | UUID) -> Call:
    """Cancels a call, and all that is open below it. A call that has ended stays as it is."""
    actor.must_not_only_read()
    call = access.call(actor, call_id)
    if not access.may_cancel(actor, call):
        raise Refusal("forbidden", "Only its caller, or an owner or admin on either side, can cancel a call.")
    with locked(call.root_id) as chain:
        call = chain.call(call.pk)
        if call.is_open and not access.made(actor, call):
            audit.record(actor, "call.canceled", call, call=str(call.pk))
        side = "calling" if actor.organization.pk == call.caller_org_id else "serving"
        who = "its caller" if access.made(actor, call) else f"{actor.organization.slug}, on the {side} side"
        transitions.stop(chain, call, "canceled", why=f"It was canceled by {who}.")
    return call
