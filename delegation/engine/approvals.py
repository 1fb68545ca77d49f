"""The two gates that a call passes before it is sent: the calling side's, then the serving side's."""

from datetime import timedelta
from typing import Any

from django.utils import timezone

from delegation import policy
from delegation.engine import covering, decisions, people, pricing, routes, transitions
from delegation.engine.chain import Chain
from delegation.engine.decisions import APPROVE
from delegation.models import Call, Hop, Question
from delegation.money import budgets, charges, ledger
from delegation.money.budgets import Objection
from delegation.rules import matching
from drivethru.models import Capability
from drivethru.protocol.money import Price
from drivethru.protocol.questions import Item, Option, QuestionSpec, answers_in_words
from marketplace.lib.errors import Refusal

_MAY_DO_MORE = (
    "This agent could use any of its skills in answer to this call, so it needs the approvals that they need."
)


def advance(
    chain: Chain, call: Call, granted: policy.Grant, capability: Capability, *, quote: Price | None = None
) -> None:
    """Takes the call through its gates as far as it can go now. `quote` is one that has just come back."""
    terms, before = pricing.terms(call, capability), pricing.quoted(call)
    route = routes.of(call, granted, capability)
    chain.set(
        call,
        route=route | ({"amount": terms["amount"]} if "amount" in terms else {}),
        effect=capability.effect,
        repeatable=capability.effect == "read" or capability.idempotent,
        hosted=routes.is_hosted(route, granted, capability),
        is_order=bool(call.is_order or call.reference or (capability.effect == "irreversible" and not call.verified)),
    )
    needs_quote = "quote" in terms and not (quote and quote.currency == terms["currency"])
    if needs_quote and before is None:
        _ask_for_quote(chain, call, granted, terms["quote"])
        return
    fixed = Price.of(terms["fixed"], terms["currency"]) if "fixed" in terms else None
    price = (before if needs_quote else quote) if "quote" in terms else fixed
    pricing.set_quote(chain, call, price)
    why, gates = _why_gated(capability), policy.gates(call, granted, capability)
    if price and pricing.is_dearer(price, before):
        _reopen(chain, call, "caller")
        why = f"The price has risen from {before}." if before else why
    if not _passes_calling_side(chain, call, price, why, is_gated="caller" in gates):
        if price:
            charges.release(call)
        return
    if price:
        charges.reserve(call)
    chain.set(call, target_org_id=granted.target.organization_id)
    if "callee" in gates and not _passes_serving_side(chain, call, granted, capability, price):
        return
    if needs_quote:  # It has waited for a person since its last one.
        _ask_for_quote(chain, call, granted, terms["quote"])
    else:
        transitions.make_ready(chain, call)


def _passes_calling_side(chain: Chain, call: Call, price: Price | None, why: str, *, is_gated: bool) -> bool:
    """An approval covers only those limits of a budget that its question named."""
    objection = budgets.objection(call, price)
    limits = objection.limits if objection else frozenset()
    if not (objection or is_gated) or {"caller", *limits} <= set(call.gates_passed):
        return True
    chain.set(call, gates_passed=[*(each for each in call.gates_passed if each == "callee"), *sorted(limits)])
    return not _ask(chain, call, "caller", price, objection, why).is_open


def _passes_serving_side(
    chain: Chain, call: Call, granted: policy.Grant, capability: Capability, price: Price | None
) -> bool:
    if "callee" in call.gates_passed:
        return True
    cover = covering.cover(call, chain.parent(call), granted, capability)
    if cover and cover != call.covered_by:
        decisions.record(chain, call, chain.question(cover))
    chain.set(call, covered_by=cover)
    return bool(cover) or not _ask(chain, call, "callee", price, None, _why_gated(capability)).is_open


def _reopen(chain: Chain, call: Call, gate: str) -> None:
    chain.set(call, gates_passed=[each for each in call.gates_passed if each != gate])


def _ask_for_quote(chain: Chain, call: Call, granted: policy.Grant, name: str) -> None:
    """Makes the quote the call's next step."""
    try:
        chain.set(call, route=call.route | {"quote": routes.of_quote(call, granted, name)}, attempts=0)
    except Refusal as refusal:
        quote_failed(chain, call, refusal.detail)
    else:
        transitions.make_ready(chain, call)


def quote_failed(chain: Chain, call: Call, why: str) -> None:
    transitions.fail(
        chain, call, "quote_failed", f"The order was not sent, because its price could not be quoted. {why}"
    )


def ask_about_rise(chain: Chain, order: Call, price: Price, question: Question) -> bool:
    """A dearer answer passes the buyer's budgets and gate. Returns whether it must wait for a person."""
    objection = budgets.objection(order, price)
    if objection or (order.caller_agent_id and "caller" in order.gates_passed):
        chosen = answers_in_words(question.spec, question.answers or {})
        text = f"Let {order.caller} answer “{chosen[:200]}” to {order.target_address}, for {price} in all?"
        words = (
            f"That changes the price from {pricing.quoted(order) or 'none'}. "
            "If you reject it, only this answer is declined, and the order may still go ahead as it was."
        )
        approval = _ask(chain, order, "caller", price, objection, words, text)
        if approval.is_open:
            chain.set_question(approval, withholds=question.pk)
            chain.set_question(question, withheld="waiting")
            return True
    accept_rise(chain, order, price)
    return False


def accept_rise(chain: Chain, order: Call, price: Price) -> None:
    pricing.set_quote(chain, order, price)
    charges.reserve(order)


def _ask(
    chain: Chain, call: Call, gate: str, price: Price | None, objection: Objection | None, why: str, text: str = ""
) -> Question:
    """Raises the approval. It comes back closed if a standing approval has given it already."""
    facts: dict[str, Any] = call.arguments or {}
    agent, asked_by = call.caller_agent, call.acting_for or call.caller
    if gate == "callee":
        agent, asked_by, facts = call.target, call.outsider or call.caller, call.route["filled"] or facts
    assert agent is not None
    who, cost = call.caller if gate == "caller" else asked_by, f" for {price}" if price else ""
    options = [Option(id="approve", label="Approve"), Option(id="reject", label="Reject")]
    text = text or f"Let {who} use {call.capability} at {call.target_address}{cost}?"
    item = Item(id="decision", text=text, options=options)
    spec = QuestionSpec(topic=call.capability, facts=facts, audience="contacts", items=[item])
    stated, is_over = price.model_dump() if price else None, bool(objection and objection.limits)
    ruling = (
        matching.Ruling()
        if is_over
        else matching.standing_approval(call, gate, asked_by, ledger.with_price(facts, stated))
    )
    reasons = () if ruling.rule else (why, objection.reason if objection else "", ruling.reason)
    question = Question(
        call=call,
        root_id=call.root_id,
        organization_id=agent.organization_id,
        asked_by=asked_by,
        gate=gate,
        asked=spec.model_dump(),
        reason=" ".join(filter(None, reasons)),
        over_limit=ruling.over_limit,
        price=stated,
        is_over_budget=is_over,
        expires_at=timezone.now() + timedelta(seconds=spec.expires_in),
    )
    transitions.open_question(chain, call, question)
    if (rule := ruling.rule) is None:
        people.to_contacts(chain, question, agent, call, asked_by)
        return question
    holder = {"kind": Hop.AGENT, "name": agent.address, "organization_id": agent.organization_id}
    chain.add_hop(question, **holder, via=call, asked_by=asked_by)
    transitions.close_question(chain, question, "answered", answers=APPROVE, answered_by=rule.as_answerer(0))
    chain.set(call, gates_passed=[*call.gates_passed, gate])
    return question


def _why_gated(capability: Capability) -> str:
    is_by_others = capability.least_effect and (capability.is_chat or capability.effect != capability.own_effect)
    return _MAY_DO_MORE if is_by_others else ""


def recheck(chain: Chain, call: Call) -> tuple[policy.Grant, Capability] | None:
    """Fails an unsent call that its caller may no longer make. Otherwise it returns what is granted now."""
    try:
        granted = policy.regrant(call, chain.parent(call))
        capability = granted.capability(call.capability)
        granted.pins.check(call.arguments)
        routes.check_sendable(call, granted, capability)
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
    chain.set(call, gates_passed=[*call.gates_passed, question.gate])
    go_on(chain, call)


def go_on(chain: Chain, call: Call, *, quote: Price | None = None) -> None:
    """After a wait, during which the caller's rights and the publisher's terms may have changed."""
    if (checked := recheck(chain, call)) is None:
        return
    granted, capability = checked
    route = routes.of(call, granted, capability)
    if any(route.get(key) != call.route.get(key) for key in ("pins", "sent")):
        # An approval covers exact arguments, and these are no longer the ones that the publisher saw.
        _reopen(chain, call, "callee")
        quote = None
    advance(chain, call, granted, capability, quote=quote)
