"""Changing an order's amount after its call has ended.

A change that costs the other side something is a claim. It changes nothing until that side accepts it.
"""

from datetime import datetime, timedelta
from typing import Any

from django.utils import timezone

from delegation.engine import amounts, decision_records, order_updates, signatures
from delegation.engine.amounts import Agreement
from delegation.engine.chain import Chain
from delegation.engine.decision_records import APPROVE
from delegation.models import Basis, Call, ClaimStatus, OrderUpdate, Question, Side
from delegation.money import budgets
from drivethru.protocol.money import Price, is_dearer
from drivethru.protocol.parts import Part
from marketplace.lib.errors import Refusal, invalid

_TIME_TO_ANSWER = timedelta(days=30)
_NO_CLAIM = {"claim_side": "", "claim_status": "", "claim_amount": None, "claim_cancels": False}


def take_from_seller(chain: Chain, call: Call, update: OrderUpdate) -> bool:
    """Applies the update's `charged` or `cancel` if the seller may do that alone. Returns whether it became a claim."""
    order, by = chain.order(call), update.by or call.target_address
    before = order.price
    price = before and Price.of(update.charged or "0", order.currency)
    agreement: Agreement | None = Agreement(Basis.SELLER, by)
    if price and amounts.is_rise(call, price):
        agreement = amounts.tolerance_for(call, price)
    order_updates.clear_notices(call, Side.SERVING, "amount_needed")
    if agreement is None:
        if order.claim_side == Side.CALLING:
            words = (
                "The buyer has a claim on this order, and an order has one claim at a time, so nothing was changed. "
                "You can ask for more once that claim is met or withdrawn."
            )
            raise Refusal("claim_conflict", words, field="charged")
        amounts.change_amount(chain, call, before, Agreement(Basis.AS_AGREED), charge=True)
        _open(chain, call, update)
        return True
    was_canceled, was_charged = order.is_canceled, bool(order.charged)
    _apply(chain, call, price, agreement, cancels=update.cancel)
    if order.claim_side == Side.SERVING:
        _withdraw(chain, call)
    if order.claim_side == Side.CALLING and _is_met(call):
        _note_as_met(chain, call, by)
    elif order.is_canceled and not was_canceled:
        order_updates.tell_people(call, Side.CALLING, "order_changed", "was canceled by the supplier")
    elif agreement.basis == Basis.TOLERANCE:
        words = f"rose from {before} to {price}, which is within your tolerance"
        order_updates.tell_people(call, Side.CALLING, "price_rose", words)
    elif was_charged and price != before:
        order_updates.tell_people(call, Side.CALLING, "order_changed", f"was lowered from {before} to {price}")
    return False


def take_from_buyer(chain: Chain, call: Call, update: OrderUpdate) -> bool:
    """Opens a claim for the update's `charged` or `cancel`, or withdraws one. Returns whether it opened one."""
    order = chain.order(call)
    if update.cancel:
        if order.is_canceled:
            raise invalid("This order is canceled already.", "cancel")
    elif is_dearer(price := Price.of(update.charged or "0", order.currency), order.price):
        words = f"It is charged {order.price}, and a buyer can only ask for less."
        if order.claim_side == Side.SERVING and order.claim_status == ClaimStatus.OPEN:
            words += " To agree to the supplier's claim, answer it in the inbox."
        raise invalid(words, "charged")
    elif price == order.price:
        if order.claim_side == Side.CALLING:
            _withdraw(chain, call)
        return False
    _open(chain, call, update)
    return True


def _apply(chain: Chain, call: Call, price: Price | None, agreement: Agreement, *, cancels: bool) -> None:
    amounts.change_amount(chain, call, price, agreement, charge=True)
    if cancels:
        chain.set_order(call, is_canceled=True, tolerance_base=None)
    order_updates.clear_notices(call, Side.SERVING, "amount_needed")


def _claimed_price(chain: Chain, call: Call) -> Price:
    order = chain.order(call)
    return Price.of(order.claim_amount or "0", order.currency)


def _is_met(call: Call) -> bool:
    """Whether the order now stands as the buyer's claim asks, or lower."""
    order = call.order
    assert order is not None
    if order.claim_cancels or order.price is None:
        return order.is_canceled
    return not is_dearer(order.price, Price.of(order.claim_amount or "0", order.currency))


def _open(chain: Chain, call: Call, update: OrderUpdate) -> None:
    """Opens the update's claim, in place of any earlier one."""
    _withdraw(chain, call)
    amount = Price.of(update.charged or "0", chain.order(call).currency).amount
    claim = {"claim_side": update.side, "claim_amount": amount, "claim_cancels": update.cancel}
    chain.set_order(call, **claim, claim_status=ClaimStatus.OPEN)
    parts: list[Part] = [{"text": update.text}, *({"file": each} for each in update.files)]
    if call.is_on_another_site(_other(Side(update.side))):
        chain.set_order(call, claim_question_id=None)  # It is asked there.
    else:
        _ask(chain, call, parts, timezone.now() + _TIME_TO_ANSWER)


def _other(side: Side) -> Side:
    return Side.SERVING if side == Side.CALLING else Side.CALLING


def _ask(chain: Chain, call: Call, parts: list[Part], expires_at: datetime) -> None:
    """Puts the order's claim in the other side's inbox."""
    order, price = chain.order(call), _claimed_price(chain, call)
    is_rise = order.claim_side == Side.SERVING
    organization_id = call.caller_org_id if is_rise else call.target.managing_organization_id
    seen, objection = call.seen_by(organization_id), budgets.objection(call, price) if is_rise else None
    name = order_updates.order_name(seen)
    if is_rise:
        text = f"Pay {price} in all for the {'canceled ' if order.is_canceled else ''}{name}?"
    else:
        text = (
            f"Cancel the {name}, and charge nothing?" if order.claim_cancels else f"Charge only {price} for the {name}?"
        )
    reason = objection.reason if objection and objection.limits else ""
    if call.is_recorded_by_buyer and not is_rise:
        reason = f"{call.target.name} is not on this site. Ask them, and record their answer here."
    spec = decision_records.approval_spec(seen, text, seen.arguments or {})
    question = Question(
        call=call,
        root_id=call.root_id,
        organization_id=organization_id,
        asked_by=call.target_address if is_rise else call.public_caller,
        gate="caller" if is_rise else "callee",
        is_claim=True,
        asked=spec.model_dump() | {"parts": parts, "expires_in": _TIME_TO_ANSWER.total_seconds()},
        reason=reason,
        objections=sorted(objection.limits) if objection else [],
        price=price.model_dump(),
        expires_at=expires_at,
    )
    chain.add_question(question)
    chain.set_order(call, claim_question_id=question.pk)
    signatures.bring_to_people(chain, question)


def _close_question(chain: Chain, call: Call, status: str, **values: Any) -> Question | None:
    question_id = chain.order(call).claim_question_id
    if question_id is None or not (question := chain.question(question_id)).is_open:
        return None
    chain.close_question(question, status, **values)
    return question


def _withdraw(chain: Chain, call: Call) -> None:
    if side := chain.order(call).claim_side:
        _close_question(chain, call, "canceled")
        chain.set_order(call, **_NO_CLAIM, claim_question_id=None)
        order_updates.clear_notices(call, Side(side), "claim_decided")
        chain.set(call, indexed=False)  # The listing's record counts disputes.


def _note_as_met(chain: Chain, call: Call, by: str) -> None:
    """Closes the buyer's claim as accepted, because the seller has posted the same change itself."""
    answerer = {"kind": "agent" if by == call.target_address else "person", "name": by}
    if question := _close_question(chain, call, "answered", answers=APPROVE, answered_by=answerer):
        decision_records.add_to_record(call, question)
    _withdraw(chain, call)
    _tell_of_acceptance(call, Side.CALLING)


def _tell_of_acceptance(call: Call, claimant: Side) -> None:
    outcome = "is canceled" if call.order and call.order.is_canceled and claimant == Side.CALLING else "is charged"
    amount = f" {call.price}" if outcome == "is charged" else ""
    order_updates.tell_people(call, claimant, "claim_decided", f"{outcome}{amount}, since your claim was accepted")


def decide(chain: Chain, call: Call, question: Question) -> None:
    """Acts on a claim whose question was answered, declined or left to expire, and tells the claimant in an update."""
    order, price = chain.order(call), _claimed_price(chain, call)
    claimant, is_accepted = Side(order.claim_side), question.answers == APPROVE
    if is_accepted and claimant == Side.SERVING and budgets.has_new_objection(call, price, question.objections):
        _ask(chain, call, question.asked["parts"], question.expires_at)
        return
    decision_records.add_to_record(call, question)
    by = (question.answered_by or {}).get("name", "")
    if is_accepted:
        is_by_seller = claimant == Side.CALLING
        agreement = Agreement(Basis.SELLER, by) if is_by_seller else Agreement.of_answer(question.answered_by)
        accept(chain, call, agreement, f"The claim is accepted. {question.note}")
    else:
        how = "was not answered in time" if question.status == "expired" else "is rejected"
        reject(chain, call, by, f"The claim {how}. {question.note}", how)


def accept(chain: Chain, call: Call, agreement: Agreement, text: str) -> None:
    """Applies the order's claim, which the other side has accepted. `text` is that side's update about it."""
    order, price = chain.order(call), _claimed_price(chain, call)
    claimant, changes = Side(order.claim_side), {"charged": price.amount, "cancel": order.claim_cancels}
    update = order_updates.new(call, _other(claimant), agreement.by, text.strip(), **changes)
    _apply(chain, call, price, agreement, cancels=order.claim_cancels)
    _withdraw(chain, call)
    _tell_of_acceptance(call, claimant)
    order_updates.add(chain, call, update)


def reject(chain: Chain, call: Call, by: str, text: str, how: str = "is rejected") -> None:
    claimant = Side(chain.order(call).claim_side)
    update = order_updates.new(call, _other(claimant), by, text.strip())
    chain.set_order(call, claim_status=ClaimStatus.REJECTED, claim_question_id=None)
    order_updates.tell_people(call, claimant, "claim_decided", f"is disputed, since your claim {how}")
    order_updates.add(chain, call, update)
