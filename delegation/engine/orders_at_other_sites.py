"""The buyer's side of an order at a supplier's own Drive-Thru site: making our copy follow what that site says.

That site is a stranger. Whatever it says is posted as that supplier's own update, so it can do no more than a seller on
this site could. In particular, a higher amount is only ever a claim.
"""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from accounts.principals import Principal
from delegation.engine import claims, order_updates, orders, transitions
from delegation.engine.chain import Chain
from delegation.engine.locking import locked
from delegation.engine.requests import MAX_NOTE_LENGTH, MAX_UPDATE_LENGTH, SettleRequest, UpdateRequest
from delegation.models import Call, ClaimStatus, Order, OrderUpdate, Phase, SharedOrder, Side
from drivethru.protocol import shared_orders as wire
from drivethru.protocol.money import Price
from marketplace.lib.errors import Refusal
from marketplace.lib.text import jsonio
from marketplace.lib.validation import parsing


@dataclass
class ToSend:
    """What the supplier's site has yet to hear, now that the two copies have been compared."""

    cancel: bool = False
    accepted: Price | None = None


def next_unsent(call_id: UUID) -> tuple[UUID, wire.UpdateToPost | wire.ClaimDecision] | None:
    """The buyer's oldest update that the supplier's site has not had."""
    unsent = OrderUpdate.objects.filter(call=call_id, side=Side.CALLING, was_shared=False).select_related("call")
    if (update := unsent.order_by("id").first()) is None:
        return None
    if update.request_digest:
        request = order_updates.as_request(update)
        return update.pk, wire.UpdateToPost(message_id=str(call_id), id=str(update.pk), update=request)
    accepted = Price.of(update.charged, update.call.stored_order.currency) if update.charged else None
    return update.pk, wire.ClaimDecision(message_id=str(call_id), accepted=accepted, text=update.text)


def note_sent(shared: SharedOrder, update_id: UUID, refusal: str) -> None:
    """`refusal` has the other site's words if it did not take the update."""
    with locked(shared.call.root_id) as chain:
        OrderUpdate.objects.filter(pk=update_id).update(was_shared=True)
        if refusal:
            text = f"The supplier's site did not take your last message. {refusal}"
            _post(chain.call(shared.pk), {"text": text[:MAX_UPDATE_LENGTH]}, f"refused {update_id}", in_person=True)


def follow(shared: SharedOrder, there: wire.OrderState) -> ToSend:
    """Brings our copy up to date. `shared` is the row as it was before `there` was asked for."""
    with locked(shared.call.root_id) as chain:
        call, row = chain.call(shared.pk), SharedOrder.objects.filter(pk=shared.pk)
        # If our copy has changed meanwhile, the two are compared again, and what we have of theirs may be out of date.
        is_current = row.filter(change_id=shared.change_id).exists()
        row.update(task_id=there.task_id, version=there.version)
        if not is_current or there.test != call.test:
            row.filter(change_id=shared.change_id).update(change_id=None)
            return ToSend()
        if call.is_open:
            _wake_if_it_has_moved(chain, call, there)
        elif call.awaits_settling and there.was_placed is not None:
            note = there.settlement.note if there.settlement else f"At the supplier's site it is {there.status}."
            request = SettleRequest(placed=there.was_placed, note=(note or "")[:MAX_NOTE_LENGTH])
            orders.settle(Principal.of_agent(call.target), call.pk, request)
        if call.is_open and not there.is_open:
            row.update(change_id=None)  # Its ending is a change, and only then can it have an amount.
            return ToSend()
        for each in there.updates:
            _post(call, each.update, each.id, in_person=each.by_person)
            row.update(last_update_id=each.id)
        if there.more and there.updates:
            return ToSend()
        row.update(change_id=None)
        if there.is_open:  # Nobody here would answer its questions any more.
            return ToSend(cancel=not call.is_open and (bool(call.stop) or there.status == "input_required"))
        return _compare_amounts(chain, call, there) if there.was_placed else ToSend()


def _wake_if_it_has_moved(chain: Chain, call: Call, there: wire.OrderState) -> None:
    """A call that waits holds no connection, so only this tells it that the other site has gone on."""
    if call.phase == Phase.IDLE and call.remote.get("question_id") not in there.question_ids:
        transitions.cancel_questions(chain, call)
        transitions.make_ready(chain, call)
    elif call.phase != Phase.IDLE and call.waiting_on and there.status != "waiting":
        chain.set(call, waiting_on="")
        if call.phase == Phase.READY:
            transitions.make_ready(chain, call)


def _post(call: Call, given: dict[str, Any], key: str, *, in_person: bool = False) -> None:
    """Posts the supplier's update. If its amount cannot apply here, its words still arrive."""
    words = {name: each for name, each in given.items() if name not in ("charged", "cancel")}
    unreadable = {"text": "The supplier's site sent an update that could not be read."}
    for attempt in (given, words, unreadable):
        with suppress(Refusal):
            request = parsing.parse(UpdateRequest, attempt)
            jsonio.check(request.data)
            orders.post_update(Principal.of_agent(call.target), call.pk, request, key, in_person=in_person)
            return


def _compare_amounts(chain: Chain, call: Call, there: wire.OrderState) -> ToSend:
    """Updates do not carry everything, and two can cross on the way. So the outcomes are compared too."""
    order, claim = call.order or Order(), there.claim
    theirs = claim.charged if claim and claim.side == "serving" else None
    if theirs and order.charged and theirs == order.price:
        return ToSend(accepted=theirs)
    is_same = there.charged is None or (there.charged == order.price and order.charged)
    ours = Price.of(order.claim_amount or "0", order.currency) if order.claim_side == Side.SERVING else None
    if there.canceled and not order.is_canceled:
        _post(call, {"text": "The supplier's site has this order as canceled.", "cancel": True}, "canceled")
    elif there.charged and ((not is_same and ours != there.charged) or (is_same and ours and not theirs)):
        _post_amount(call, there.charged, there.version)
    if order.claim_side == Side.CALLING and order.claim_status == ClaimStatus.OPEN:
        if claim is None or claim.side != "calling":
            claims.reject(chain, call, call.target_address, "The supplier's site does not have this claim.")
        elif claim.status == "rejected":
            claims.reject(chain, call, call.target_address, claim.rejection or "The claim is rejected.")
    return ToSend()


def _post_amount(call: Call, charged: Price, version: str) -> None:
    text = f"The supplier's site charges {charged} for this order."
    can_apply = call.price and not orders.why_amount_cannot_change(call, Side.SERVING, cancels=False)
    if call.price and can_apply and call.price.currency == charged.currency:
        _post(call, {"text": text, "charged": charged.amount}, f"{charged} at {version}")
    else:
        _post(call, {"text": f"{text} You have not agreed to that, so it is not counted here."}, text, in_person=True)
