"""Claiming a call's next step under a lease, and deciding what a lapsed lease means."""

from datetime import timedelta
from typing import Any
from uuid import uuid4

from django.conf import settings
from django.utils import timezone

from delegation import credentials, topics
from delegation.backends.base import Job
from delegation.engine import transitions
from delegation.engine.chain import Chain
from delegation.models import Call, Phase
from drivethru.actions import preferences
from drivethru.models import Upstream
from marketplace.lib import links, rows


def claim(chain: Chain, call: Call) -> Job | None:
    """Leases the call and marks it as sent, before anything is. None if it has no step to take."""
    now = timezone.now()
    upstream = rows.first(Upstream, pk=call.route["upstream"])
    attached = bool(call.remote.get("task_id"))
    if upstream is None or not (attached or call.is_open):
        transitions.release(chain, call)
        if call.is_open:
            doubt = call.in_flight and not call.repeatable
            transitions.fail(
                chain, call, "outcome_unknown" if doubt else "upstream_unreachable", "The agent was removed."
            )
        return None
    if call.phase == Phase.LEASED and not call.hosted:
        transitions.cancel_questions(chain, call)  # One that was asked over the connection that is now lost.
    if not attached and not call.hosted and (call.stop or (call.in_flight and not call.repeatable)):
        transitions.release(chain, call)
        if call.in_flight:
            transitions.fail(chain, call, "outcome_unknown", "The call was cut off after it was sent.")
        else:
            transitions.confirm_stop(chain, call, call.stop)
        return None
    if call.send_by and call.send_by <= now:
        transitions.release(chain, call)
        transitions.stop(chain, call, "timeout")
        return None
    remote = call.remote if call.hosted else {"context_id": call.conversation.remote_context} | call.remote
    job = Job(
        call_id=call.pk,
        root_id=call.root_id,
        lease=uuid4(),
        source=upstream.source,
        tool=call.route["tool"],
        irreversible=call.effect == "irreversible",
        message=call.message,
        arguments=(call.arguments or {}) | call.route["pins"] if call.route["pins"] else call.arguments,
        files=call.files,
        context=context(call),
        trace=call.trace,
        customer=str(call.customer_id or call.pk),
        remote=remote,
        answer=call.answer,
        repeatable=call.repeatable,
        recovering=call.in_flight,
        stopping=bool(call.stop),
        topics=(topics.call(call.pk), topics.principal(call.caller_key)),
        shares=shares(call),
    )
    until = now + timedelta(seconds=settings.LEASE_SECONDS)
    chain.set(call, phase=Phase.LEASED, lease=job.lease, due_at=until, sent=True, in_flight=True, send_by=None)
    return job


def shares(call: Call) -> tuple[tuple[str, int], ...]:
    return ("target", call.target_id), ("organization", call.caller_org_id)


def context(call: Call) -> dict[str, Any]:
    """What the called agent is told about the call."""
    reference = {"customer_reference": call.route["reference"]} if call.route["reference"] else {}
    return {
        "call_id": str(call.pk),
        "root_conversation_id": str(call.root_conversation_id),
        "depth": call.depth,
        "caller": call.public_caller,
        "trust": "verified" if call.verified else "unverified",
        "outsider": call.outsider or None,
        "capability": call.capability,
        "granted": call.route["granted"],
        "preferences": preferences.read(call.target_id, call.customer_id) if call.customer_id else {},
        **reference,
        "api_url": links.absolute("/api/v1"),
        "token": credentials.call_token(call.pk),
    }
