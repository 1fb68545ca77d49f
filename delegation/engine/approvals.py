"""The two gates that a call passes before it is sent: the calling side's, then the serving side's."""

from datetime import timedelta
from typing import Any

from django.utils import timezone

from delegation import policy
from delegation.engine import people, rules, transitions
from delegation.engine.chain import Chain
from delegation.models import Call, Hop, Question, StandingApproval
from drivethru.models import Capability
from drivethru.sdk.questions import Answers, Item, Option, QuestionSpec
from marketplace.lib.errors import Refusal

APPROVE: Answers = {"decision": {"selected": ["approve"]}}


def advance(chain: Chain, call: Call, granted: policy.Grant, capability: Capability) -> None:
    """Takes the call through its gates as far as it can go now."""
    customer = granted.menu.customer if granted.menu else None
    route = {
        "upstream": capability.upstream_id,
        "tool": capability.source_name,
        "granted": list(granted.capabilities),
        "pins": granted.pins(capability),
        "reference": customer.reference if customer else "",
    }
    chain.set(
        call,
        route=route,
        effect=capability.effect,
        repeatable=capability.effect == "read" or capability.idempotent,
        hosted=capability.is_chat and granted.target.runtime == "model",
    )
    gates = policy.gates(call, granted, capability)
    if call.rehearsal and (gates or capability.effect == "irreversible"):
        transitions.fail(chain, call, "forbidden", "An eval sends nothing that is irreversible or needs approval.")
        return
    for gate in gates:
        if gate == "callee":
            chain.set(call, target_org_id=granted.target.organization_id)
        if gate not in call.gates_passed and not _ask(chain, call, gate):
            return
    chain.set(call, target_org_id=granted.target.organization_id)
    transitions.make_ready(chain, call)


def _ask(chain: Chain, call: Call, gate: str) -> bool:
    """Raises the approval. Returns whether a standing approval has given it already."""
    facts: dict[str, Any] = call.arguments or {}
    if gate == "caller":
        agent, asked_by = call.caller_agent, call.acting_for or call.caller
        text = f"Let {call.caller} use {call.capability} at {call.target_address}?"
    else:
        agent, asked_by, facts = call.target, call.outsider or call.caller, facts | call.route["pins"]
        text = f"Let {asked_by} use {call.capability} at {call.target_address}?"
    assert agent is not None
    options = [Option(id="approve", label="Approve"), Option(id="reject", label="Reject")]
    item = Item(id="decision", text=text, options=options)
    spec = QuestionSpec(topic=call.capability, facts=facts, audience="contacts", items=[item])
    rule = rules.standing_approval(call, gate, asked_by, facts)
    question = Question(
        call=call,
        root_id=call.root_id,
        organization_id=agent.organization_id,
        asked_by=asked_by,
        gate=gate,
        asked=spec.model_dump(),
        reason=rule if isinstance(rule, str) else "",
        expires_at=timezone.now() + timedelta(seconds=spec.expires_in),
    )
    transitions.open_question(chain, call, question)
    if not isinstance(rule, StandingApproval):
        people.to_contacts(chain, question, agent, call, asked_by)
        return False
    who = {"kind": Hop.AGENT, "name": agent.address, "organization_id": agent.organization_id}
    chain.add_hop(question, **who, via=call, asked_by=asked_by)
    by = {"kind": "standing_answer", "name": agent.address, "hop": 0, "rule": rule.pk, "words": str(rule)}
    transitions.close_question(chain, question, "answered", answers=APPROVE, answered_by=by)
    chain.set(call, gates_passed=[*call.gates_passed, gate])
    return True


def decided(chain: Chain, call: Call, question: Question) -> None:
    if question.answers != APPROVE:
        side = call.caller if question.gate == "caller" else call.target_address
        how = "did not approve this call in time" if question.status == "expired" else "rejected this call"
        note = f" Their note: {question.note}" if question.note else ""
        transitions.fail(chain, call, "approval_denied", f"{side.partition('/')[0]} {how}.{note}")
        return
    chain.set(call, gates_passed=[*call.gates_passed, question.gate])
    try:
        parent = chain.parent(call)
        if parent and call.uses_own_tool:
            granted = policy.own_tools(parent)
        else:
            granted = policy.grant(policy.caller_of(call), call.target_address)
        capability = granted.capability(call.capability)
        granted.check_pins(call.arguments)
    except Refusal as refusal:
        transitions.fail(chain, call, refusal.code, refusal.detail)
        return
    if granted.pins(capability) != call.route["pins"]:
        # An approval covers exact arguments, and these are no longer the ones that the publisher saw.
        chain.set(call, gates_passed=[gate for gate in call.gates_passed if gate != "callee"])
    advance(chain, call, granted, capability)
