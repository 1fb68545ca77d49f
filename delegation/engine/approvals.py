"""The two gates that a call passes before it is sent: the calling side's, then the serving side's."""

from dataclasses import replace
from datetime import timedelta
from typing import Any

from django.utils import timezone

from delegation import policy
from delegation.engine import (
    amounts,
    buyer_objections,
    decision_records,
    hooks,
    inherited_approvals,
    pricing,
    routes,
    signatures,
    transitions,
)
from delegation.engine.amounts import Agreement
from delegation.engine.buyer_objections import Objections
from delegation.engine.chain import Chain
from delegation.engine.decision_records import APPROVE
from delegation.models import Automation, Call, Hop, Phase, Question, SendState, Side
from delegation.money import approval_ledger
from delegation.rules import matching
from drivethru.models import Capability
from drivethru.protocol.money import Price
from marketplace.lib.errors import Refusal

ASKED_FIRST = "Your organization has chosen to be asked before such calls."
_ASKED_AGAIN = "It was approved already, but that approval did not name every reason that holds now."
_MAY_DO_MORE = (
    "This agent could use any of its skills in answer to this call, so it needs the approvals that they need."
)


def advance(
    chain: Chain, call: Call, granted: policy.Grant, capability: Capability, *, quote: Price | None = None
) -> None:
    """Takes the call through its gates as far as it can go now. `quote` is one that has just come back."""
    terms, route = pricing.terms(call, capability), routes.of(call, granted, capability)
    is_quote_taken = quote is not None and call.route.quote_at_hook == quote.model_dump()
    own_hooks = hooks.about(chain, call, granted, capability)
    chain.set(
        call,
        route=replace(route, after_hooks=own_hooks.after) if own_hooks.after else route,
        send_state=SendState.UNSENT if call.send_state == SendState.QUOTING else call.send_state,
        effect=capability.effect,
        repeatable=capability.effect == "read" or capability.idempotent,
        hosted=routes.is_hosted(route, granted, capability),
    )
    if call.reference or (capability.effect == "irreversible" and not call.verified):
        chain.order(call)
    needs_quote = "quote" in terms and not (quote and quote.currency == terms["currency"])
    if needs_quote and call.price is None:
        ask_for_quote(chain, call, granted, terms["quote"])
        return
    fixed = Price.of(terms["fixed"], terms["currency"]) if "fixed" in terms else None
    price = (call.price if needs_quote else quote) if "quote" in terms else fixed
    if why := pricing.why_too_high(call, price):
        _fail_as_too_high(chain, call, price, why)
        return
    if not is_quote_taken:
        pricing.take_quote(chain, call, granted, price)
    gates = policy.gates(call, granted, capability, price)
    if (doubts := _run_hooks(chain, call, own_hooks.before_calling, price, quote)) is None:
        return
    has_passed = _passes_calling_side(chain, call, granted, capability, price, gates.get("caller"), doubts)
    if call.order:
        chain.set_order(call, is_reserved=has_passed and bool(price))
    if not has_passed:
        return
    chain.set(call, target_org_id=granted.target.organization_id)
    if (doubts := _run_hooks(chain, call, own_hooks.before_serving, price, quote)) is None:
        return
    if ("callee" in gates or doubts) and not _passes_serving_side(chain, call, granted, capability, doubts):
        return
    if needs_quote:  # It has waited for a person since its last one.
        ask_for_quote(chain, call, granted, terms["quote"])
    else:
        transitions.make_ready(chain, call)


def _run_hooks(
    chain: Chain, call: Call, before: list[Automation], price: Price | None, quote: Price | None
) -> hooks.Doubts | None:
    """Runs one side's `before` hooks. It returns None if the call waits for one, or was refused by one."""
    if not before:
        return {}
    verdict = hooks.verdict(chain, call, before, price)
    if verdict.refused_by:
        _fail_as_refused(chain, call, verdict.refused_by)
    elif verdict.is_pending:
        chain.set(call, route=replace(call.route, quote_at_hook=quote.model_dump() if quote else None))
    return None if verdict.refused_by or verdict.is_pending else verdict.doubts


def _fail_as_refused(chain: Chain, call: Call, hook_call: Call) -> None:
    reason, is_serving = hooks.reason_in(hook_call), hook_call.caller_agent_id == call.target_id
    private = f"The hook {hook_call.hook['name']} refused it. {reason}" if is_serving else ""
    transitions.fail(chain, call, "hook_refused", reason, private=private)


def resume_after_hook(chain: Chain, call: Call) -> None:
    """An unsent call that has neither a step to take nor an approval to wait for is waiting for its hooks."""
    if not call.is_open or call.send_state != SendState.UNSENT or call.phase != Phase.IDLE or call.open_questions:
        return
    verdict = hooks.verdict_so_far(call)
    if verdict.refused_by:
        _fail_as_refused(chain, call, verdict.refused_by)
    elif not verdict.is_pending:
        resume(chain, call, quote=Price(**held) if (held := call.route.quote_at_hook) else None)


def _fail_as_too_high(chain: Chain, call: Call, price: Price | None, why: str) -> None:
    if price:
        amounts.note_offer(call, price)
    transitions.fail(chain, call, "price_too_high", f"The call was not sent, because {why}.")


def _passes_calling_side(
    chain: Chain,
    call: Call,
    granted: policy.Grant,
    capability: Capability,
    price: Price | None,
    why_gated: str | None,
    doubts: hooks.Doubts,
) -> bool:
    """Whether the buyer's gate lets the call go on. If not, it has asked. `why_gated` is None if the policy has no gate
    here.

    An approval covers only the price, the limits of a budget and the wording that its question named.
    """
    if call.is_on_another_site(Side.CALLING):
        return True
    is_rise = bool(price and amounts.is_rise(call, price))
    objections = buyer_objections.find(call, price, buyer_objections.rewording_of(granted, capability))
    objections.names += doubts.keys()
    objections.reasons += doubts.values()
    if not (why_gated is not None or is_rise or objections.reasons or objections.tier):
        return True
    if "caller" in call.gates_passed and not is_rise and set(objections.all_names) <= _approved(call, "caller"):
        return True
    is_again = "caller" in call.gates_passed
    _reopen(chain, call, "caller")
    if why := buyer_objections.why_nobody_could_approve(call, price, objections, signatures.requester_ids(chain, call)):
        is_private = call.target_org_id is None and not call.acting_for  # Otherwise another organization may read it.
        words = f"The order was not sent, because too few people at {call.caller_org.slug} can approve it."
        transitions.fail(chain, call, "approval_denied", f"{words} {why}" if is_private else words)
        return False
    reasons = [f"The price has risen from {call.price}."] if is_rise else [_ASKED_AGAIN] if is_again else []
    if why_gated is not None:
        is_only_reason = not (reasons or objections.reasons or objections.tier)
        reasons.append(why_gated or why_asked_first(capability) or ("" if is_only_reason else ASKED_FIRST))
    return not ask_buyer(chain, call, price, reasons, objections).is_open


def _approved(call: Call, gate: str) -> set[str]:
    """The objections that the last approval at this gate overruled."""
    approvals = Question.objects.filter(call=call, gate=gate, status="answered").order_by("id")
    return set(approvals.values_list("objections", flat=True).last() or ())


def _passes_serving_side(
    chain: Chain, call: Call, granted: policy.Grant, capability: Capability, doubts: hooks.Doubts
) -> bool:
    if "callee" in call.gates_passed and (not doubts or doubts.keys() <= _approved(call, "callee")):
        return True
    _reopen(chain, call, "callee")
    cover = None if doubts else inherited_approvals.cover(call, chain.parent(call), granted, capability)
    if cover and cover != call.covered_by:
        decision_records.record(chain, call, chain.question(cover))
    chain.set(call, covered_by=cover)
    return bool(cover) or not _ask_seller(chain, call, why_asked_first(capability), doubts).is_open


def _reopen(chain: Chain, call: Call, gate: str) -> None:
    chain.set(call, gates_passed=[each for each in call.gates_passed if each != gate])


def ask_for_quote(chain: Chain, call: Call, granted: policy.Grant, name: str) -> None:
    """Makes the quote the call's next step."""
    try:
        route = replace(call.route, quote=routes.of_quote(chain, call, granted, name))
        chain.set(call, route=route, send_state=SendState.QUOTING, attempts=0)
    except Refusal as refusal:
        quote_failed(chain, call, refusal.detail)
    else:
        transitions.make_ready(chain, call)


def quote_failed(chain: Chain, call: Call, why: str) -> None:
    opening = "Its price" if call.route.quoted_capability else "The order was not sent, because its price"
    transitions.fail(chain, call, "quote_failed", f"{opening} could not be quoted. {why}")


def ask_buyer(
    chain: Chain, call: Call, price: Price | None, reasons: list[str], objections: Objections, *, text: str = ""
) -> Question:
    """Raises the calling side's approval. It comes back closed if a standing approval has given it already."""
    asked_by, facts = call.acting_for or call.caller, call.arguments or {}
    approval = _approval(call, "caller", asked_by, facts, price, text or _approval_text(call, call.caller, price))
    approval.objections, approval.wording_changes = objections.all_names, objections.wording_changes
    ruling = buyer_objections.standing_approval(call, price, objections)
    return _raise(chain, call, approval, ruling, [*reasons, *objections.reasons])


def _ask_seller(chain: Chain, call: Call, reason: str, doubts: hooks.Doubts) -> Question:
    asked_by, facts = call.outsider or call.caller, call.route.pinned_arguments or call.arguments or {}
    approval = _approval(call, "callee", asked_by, facts, call.price, _approval_text(call, asked_by, call.price))
    approval.objections, priced = list(doubts), approval_ledger.with_price(facts, approval.price)
    ruling = matching.Ruling() if doubts else matching.standing_approval(call, "callee", asked_by, priced)
    return _raise(chain, call, approval, ruling, [reason, *doubts.values()])


def _approval_text(call: Call, who: str, price: Price | None) -> str:
    cost = f" for {price}" if price else ""
    return f"Let {who} use {call.capability} at {call.target_address}{cost}?"


def _approval(call: Call, gate: str, asked_by: str, facts: dict[str, Any], price: Price | None, text: str) -> Question:
    spec = decision_records.approval_spec(call, text, facts)
    return Question(
        call=call,
        root_id=call.root_id,
        organization_id=call.caller_org_id if gate == "caller" else call.target.organization_id,
        asked_by=asked_by,
        gate=gate,
        asked=spec.model_dump(),
        price=price.model_dump() if price else None,
        expires_at=timezone.now() + timedelta(seconds=spec.expires_in),
    )


def _raise(chain: Chain, call: Call, approval: Question, ruling: matching.Ruling, reasons: list[str]) -> Question:
    approval.over_limit = ruling.over_limit
    approval.reason = "" if ruling.rule else "\n".join(filter(None, [*reasons, ruling.reason]))
    transitions.open_question(chain, call, approval)
    if (rule := ruling.rule) is None:
        signatures.bring_to_people(chain, approval)
        return approval
    holder = {"kind": Hop.AGENT, "name": rule.agent.address, "organization_id": approval.organization_id}
    chain.add_hop(approval, **holder, via=call, asked_by=approval.asked_by)
    transitions.close_question(chain, approval, "answered", answers=APPROVE, answered_by=rule.as_answerer(0))
    _pass_gate(chain, call, approval)
    return approval


def _pass_gate(chain: Chain, call: Call, approval: Question) -> None:
    chain.set(call, gates_passed=list(dict.fromkeys([*call.gates_passed, approval.gate])))
    if approval.gate == "caller" and approval.price and amounts.is_rise(call, price := Price(**approval.price)):
        amounts.change_amount(chain, call, price, Agreement.of_answer(approval.answered_by))


def why_asked_first(capability: Capability) -> str:
    is_by_others = capability.least_effect and (capability.is_chat or capability.effect != capability.own_effect)
    return _MAY_DO_MORE if is_by_others else ""


def recheck(chain: Chain, call: Call) -> tuple[policy.Grant, Capability] | None:
    """Fails an unsent call that its caller may no longer make. Otherwise it returns what is granted now."""
    try:
        granted = policy.regrant(call, chain.parent(call))
        capability = granted.capability(call.granted_capability)
        granted.pins.check(call.arguments)
        if not call.route.quoted_capability:
            routes.check_sendable(chain, call, granted, capability)
    except Refusal as refusal:
        gone = f"{call.target_address} is no longer available to this caller, so the call was not sent."
        transitions.fail(chain, call, refusal.code, gone if refusal.code == "not_found" else refusal.detail)
        return None
    return granted, capability


def decided(chain: Chain, call: Call, question: Question) -> None:
    if question.answers != APPROVE:
        side = call.caller if question.gate == "caller" else call.target_address
        how = "did not approve this call in time" if question.status == "expired" else "rejected this call"
        note = f" Their note: {question.note}" if question.note else ""
        transitions.fail(chain, call, "approval_denied", f"{side.partition('/')[0]} {how}.{note}")
        return
    _pass_gate(chain, call, question)
    resume(chain, call)


def resume(chain: Chain, call: Call, *, quote: Price | None = None) -> None:
    """Takes a call on after a wait, checking it again, since the caller's rights and the terms may have changed."""
    if (checked := recheck(chain, call)) is None:
        return
    granted, capability = checked
    route = routes.of(call, granted, capability)
    if (route.pins or None, route.template_arguments) != (call.route.pins or None, call.route.template_arguments):
        # An approval covers exact arguments, and these are no longer the ones that the publisher saw.
        _reopen(chain, call, "callee")
        quote = None
    advance(chain, call, granted, capability, quote=quote)
