"""Leasing a call to a worker for its next step, and deciding what a lapsed lease means."""

from dataclasses import replace
from datetime import timedelta
from typing import Any
from uuid import uuid4

from django.conf import settings
from django.utils import timezone

from delegation import bus_topics, credentials
from delegation.backends.base import Job
from delegation.engine import approvals, retries, routes, transitions
from delegation.engine.chain import Chain
from delegation.models import Call, Phase, SendState
from drivethru.actions import preferences
from drivethru.kinds.base import UpstreamSettings
from drivethru.models import FormerUpstream, Upstream
from drivethru.protocol.verdicts import Ending, Trouble, Verdict, judge
from marketplace.lib.database import clock, fast_queries
from marketplace.lib.text import links


def lease(chain: Chain, call: Call) -> Job | None:
    """Leases the call and marks it as sent, before anything is. None if it has no step to take."""
    if call.send_state == SendState.QUOTING:
        return _lease_for_quote(chain, call)
    if call.test and call.is_open and not call.sent and not _may_still_be_tested(chain, call):
        return None
    now = timezone.now()
    upstream = fast_queries.first(Upstream, pk=call.route.upstream)
    sent = retries.what_was_sent(call, in_doubt=call.in_flight)
    if upstream is None or not (sent.task_known or call.is_open):
        transitions.release(chain, call)
        if call.is_open:
            retries.give_up(chain, call, Trouble(Ending.UNSENT, "The agent was removed.", final=True), sent)
        return None
    if call.phase == Phase.LEASED and not call.hosted:
        transitions.cancel_questions(chain, call)  # One that was asked over the connection that is now lost.
    ending = Ending.LOST if call.in_flight else Ending.UNSENT
    may_go_on = not call.stop and judge(ending, sent) is Verdict.TRY_AGAIN
    if not (sent.task_known or call.hosted or may_go_on):
        transitions.release(chain, call)
        retries.give_up(chain, call, Trouble(ending, "The call was cut off after it was sent."), sent)
        return None
    if call.send_by and call.send_by <= now:
        transitions.release(chain, call)
        transitions.stop(chain, call, "timeout")
        return None
    remote = call.remote if call.hosted else {"context_id": call.conversation.remote_context} | call.remote
    source = _source(chain, call, upstream)
    job = Job(
        call_id=call.pk,
        root_id=call.root_id,
        lease=uuid4(),
        source=source,
        tool=call.route.tool,
        effect=call.effect,
        operation=call.route.operation or {},
        account_of=_account_of(call, source),
        message=call.message,
        arguments=_arguments_to_send(call),
        files=call.files,
        context=context(call),
        trace=_trace_to_send(call),
        customer=_customer(call),
        remote=remote,
        answer=call.answer,
        hosted=call.hosted,
        is_at_another_site=call.route.is_at_another_site,
        may_repeat_order=call.route.shares_order and _has_chosen_key(call),
        send_by=call.send_by,
        was_down=upstream.down_since is not None,
        recovering=call.in_flight,
        stopping=bool(call.stop),
        topics=(bus_topics.call(call.pk), bus_topics.principal(call.caller_key)),
        shares=shares(call),
        organization_id=call.caller_org_id,
        target=call.target_address,
    )
    _take_lease(chain, call, job, send_state=SendState.IN_FLIGHT, send_by=None)
    return job


def _trace_to_send(call: Call) -> dict[str, str]:
    return {} if call.is_to_outside_supplier else call.trace


def _has_chosen_key(call: Call) -> bool:
    return bool(call.idempotency_key) and call.conversation.channel != "a2a"  # There, every message has an id.


def _arguments_to_send(call: Call) -> dict[str, Any] | None:
    if call.route.template_arguments is not None:
        return call.route.template_arguments
    return call.route.pinned_arguments if call.route.pins else call.arguments


def _may_still_be_tested(chain: Chain, call: Call) -> bool:
    """Fails a queued test if an edit or a sync has meanwhile pointed its sandbox at the live system."""
    if call.effect == "read":
        return True
    if (checked := approvals.recheck(chain, call)) is None:
        transitions.release(chain, call)
        return False
    now = routes.of(call, *checked)
    route = replace(call.route, upstream=now.upstream, tool=now.tool, sandbox=now.sandbox, operation=now.operation)
    chain.set(call, route=route, hosted=routes.is_hosted(route, *checked))
    return True


def _lease_for_quote(chain: Chain, call: Call) -> Job | None:
    quote = call.route.quote
    upstream = fast_queries.first(Upstream, pk=quote.upstream) if quote else None
    if quote is None or upstream is None or not call.is_open:
        transitions.release(chain, call)
        if call.is_open:
            approvals.quote_failed(chain, call, "The source that quotes it was removed.")
        return None
    source, quote_id = upstream.source, uuid4()
    told = {
        "call_id": str(quote_id),
        "capability": quote.capability,
        "granted": sorted({quote.capability, quote.tool}),
    }
    job = Job(
        call_id=call.pk,
        root_id=call.root_id,
        lease=uuid4(),
        quote_id=quote_id,
        source=source,
        tool=quote.tool,
        effect="read",
        operation=quote.operation,
        account_of=_account_of(call, source),
        arguments=quote.arguments,
        context={key: value for key, value in (context(call) | told).items() if key != "reference"},
        trace=_trace_to_send(call),
        customer=_customer(call),
        shares=shares(call),
        organization_id=call.caller_org_id,
        target=call.target_address,
    )
    _take_lease(chain, call, job)
    return job


def _take_lease(chain: Chain, call: Call, job: Job, **also: Any) -> None:
    until = clock.now() + timedelta(seconds=settings.LEASE_SECONDS)
    chain.set(call, phase=Phase.LEASED, lease=job.lease, due_at=until, **also)


def _customer(call: Call) -> str:
    return f"{call.customer_id or call.pk}{' in a test' if call.test else ''}"


def _account_of(call: Call, source: UpstreamSettings) -> int | None:
    return (call.outsider_org_id or 0) if call.outsider and "account" in source.config else None


def _source(chain: Chain, call: Call, upstream: Upstream) -> UpstreamSettings:
    """The upstream's settings for this call. Once an upstream has taken a call, the call keeps that address and
    credential.
    """
    version = call.route.upstream_version
    if version == upstream.version:
        return upstream.source
    is_taken = call.in_flight or call.answer or "task_id" in call.remote or (call.hosted and call.sent)
    if is_taken and (former := FormerUpstream.objects.filter(upstream=upstream, version=version).first()):
        return former.source
    chain.set(call, route=replace(call.route, upstream_version=upstream.version))
    return upstream.source


def shares(call: Call) -> tuple[tuple[str, int], ...]:
    return ("target", call.target_id), ("organization", call.caller_org_id)


def context(call: Call) -> dict[str, Any]:
    """What the called agent is told about the call."""
    references = {"customer_reference": call.route.customer_reference, "reference": call.reference}
    optional: dict[str, Any] = {key: value for key, value in references.items() if value}
    if price := call.price:
        optional["price"] = {"currency": price.currency, "quoted": price.amount}
    if not call.is_to_outside_supplier:  # It cannot call back, and learns nothing of the chain.
        optional["root_conversation_id"] = str(call.root_conversation_id)
        optional |= {"api_url": links.absolute("/api/v1"), "token": credentials.call_token(call.pk)}
    return {
        "call_id": str(call.pk),
        "conversation_id": str(call.conversation_id),
        "test": call.test,
        "depth": call.depth,
        "caller": call.public_caller,
        "caller_domain": call.route.caller_domain or None,
        "trust": "verified" if call.verified else "unverified",
        "outsider": call.outsider or None,
        "capability": call.capability,
        "granted": call.route.granted,
        "preferences": preferences.read(call.target_id, call.customer_id) if call.customer_id else {},
        **optional,
    }
