"""Updates and settlements, which either side adds to an order. They never change the call's own status."""

import json
from decimal import Decimal
from uuid import UUID

from django.utils import timezone

from accounts import audit
from accounts.principals import Principal
from delegation import access
from delegation.engine import claims, gone_through, hooks, housekeeping, order_updates, pricing
from delegation.engine.chain import Chain
from delegation.engine.locking import locked
from delegation.engine.requests import SettleRequest, UpdateRequest
from delegation.models import Basis, Call, Order, OrderUpdate, SendState, Side, Status
from delegation.serializers.questions import moment
from drivethru.protocol import money
from marketplace.lib.errors import Refusal, invalid
from marketplace.lib.text import jsonio

MAX_UPDATES = 1000
MAX_UPDATES_WITH_FILES = 10
"""Both limits hold for each side by itself, so that neither can use up the other's room."""
MAX_DATA_BYTES = 64_000
_PASS_IT_ON = "has a message for its supplier, who is not on this site. Pass it on, and record the reply"


def to_settle(actor: Principal, call_id: str | UUID) -> Call:
    actor.must_not_only_read()
    call = access.order(actor, call_id)
    is_settled = call.order and call.order.settlement  # A buyer that has settled it may send that again.
    if not (access.may_settle(actor, call) or (is_settled and access.side_of(actor, call))):
        raise Refusal("forbidden", "Only the serving agent, or an owner or admin of its organization, can do that.")
    return call


def call_and_side(actor: Principal, call_id: str | UUID) -> tuple[Call, Side]:
    """The call, and the side of it for which the actor may post updates."""
    actor.must_not_only_read()
    call = access.order(actor, call_id)
    if (side := access.side_of(actor, call)) is None:
        raise Refusal(
            "forbidden", "Only the calling or serving agent, or an owner or admin on either side, can do that."
        )
    return call, side


def post_update(
    actor: Principal, call_id: str | UUID, request: UpdateRequest, key: str | None, *, in_person: bool = False
) -> tuple[OrderUpdate, bool]:
    """Returns the update, and whether it is new. `key` is an idempotency key.

    With `in_person`, the supplier's agent passes on something that the buyer's people should read.
    """
    (found, side), scoped = call_and_side(actor, call_id), key and jsonio.digest([actor.key, key])
    with locked(found.root_id) as chain:
        call = chain.call(found.pk)
        update = _update_from(actor, call, side, request)
        for earlier in call.updates.filter(idempotency_key=scoped) if scoped else ():
            if earlier.request_digest != update.request_digest:
                raise Refusal("idempotency_conflict", "That key was used for a different update. Use a new key.")
            return earlier, False
        update.idempotency_key = scoped or None
        _check_room(call, update)
        if update.charged or update.cancel:
            _change_amount(chain, actor, call, update)
        if update.invoice:
            chain.set_order(call, invoice=update.invoice)
        order_updates.add(chain, call, update)
        is_news = in_person or (actor.agent is None and actor.organization.pk != call.caller_org_id)
        if side == Side.CALLING and not update.is_claim:
            news = _PASS_IT_ON if call.is_recorded_by_buyer else "has a new message from its buyer"
            order_updates.tell_people(call, Side.SERVING, "order_update", news)
        elif side == Side.SERVING and is_news and not (update.charged or update.cancel):
            # What a supplier's program posts, such as each step of a shipment, is no matter for the buyer's people.
            order_updates.clear_notices(call, Side.CALLING, "supplier_update")
            words = "has a new message from its supplier"
            order_updates.tell_people(call, Side.CALLING, "supplier_update", words, by_email=False)
    return update, True


def _update_from(actor: Principal, call: Call, side: Side, request: UpdateRequest) -> OrderUpdate:
    if not request.text.strip():
        raise invalid("Say in words what has happened.", "text")
    if len(json.dumps(request.data)) > MAX_DATA_BYTES:
        raise Refusal("too_large", f"An update's data is at most {MAX_DATA_BYTES:,} bytes.", field="data")
    if side == Side.CALLING and request.invoice:
        raise invalid("Only the supplier states its invoice's number.", "invoice")
    if side == Side.CALLING and not call.sent:
        words = "This call has not been sent, so its supplier has nothing that you could write about."
        raise invalid(f"{words} To withdraw it, cancel the call." if call.is_open else words)
    return order_updates.new(
        call,
        side,
        actor.address,
        request.text.strip(),
        status=(request.status or "").strip() or None,
        data=request.data,
        files=[each.model_dump(exclude_none=True) for each in request.files],
        charged=request.charged or None,
        cancel=bool(request.cancel),
        invoice=(request.invoice or "").strip() or None,
        request_digest=request.digest(),
    )


def _check_room(call: Call, update: OrderUpdate) -> None:
    earlier = call.updates.filter(side=update.side).exclude(request_digest="")  # The site's own updates have none.
    if earlier.count() >= MAX_UPDATES:
        raise invalid(f"Each side can post at most {MAX_UPDATES:,} updates to a call.")
    if update.files and earlier.exclude(files=[]).count() >= MAX_UPDATES_WITH_FILES:
        raise invalid(f"Each side can post at most {MAX_UPDATES_WITH_FILES} updates with files to a call.", "files")


def why_amount_cannot_change(call: Call, side: Side, *, cancels: bool) -> str:
    """Why that side can neither change nor claim another amount, or cancel the order. It is empty if it can."""
    order = call.order
    if call.is_open:
        return "This call has not ended, so nothing is charged yet. To stop it, cancel the call."
    if call.awaits_settling:
        return "Nobody knows yet whether this order was placed, so it has no charge. The supplier must settle it first."
    if call.status != Status.COMPLETED and not (order and order.settlement and order.settlement["placed"]):
        return "This order was not placed, so it has no charge and there is nothing to cancel."
    if order is None or order.price is None:
        if side == Side.SERVING and cancels:
            return ""
        advice = " Post an update in words, and the supplier can cancel it." if cancels else ""
        return f"This order has no price, so it has no charge to change.{advice}"
    if order.awaits_amount and side == Side.CALLING and not cancels:
        return "The supplier has yet to state the amount, so this order has no charge. You can ask to cancel it."
    return ""


def _change_amount(chain: Chain, actor: Principal, call: Call, update: OrderUpdate) -> None:
    side, before = Side(update.side), call.price
    is_present_amount = bool(before and update.charged and Decimal(update.charged) == Decimal(before.amount))
    withdraws = is_present_amount and call.order and call.order.claim_side == side
    if not withdraws and (why := why_amount_cannot_change(call, side, cancels=update.cancel)):
        raise invalid(why, "cancel" if update.cancel else "charged")
    if before:
        update.charged = money.written(update.charged or "0", before.currency)
    else:
        update.charged = None
    take = claims.take_from_seller if side == Side.SERVING else claims.take_from_buyer
    update.is_claim = take(chain, call, update)
    action = "claimed" if update.is_claim else "canceled" if update.cancel else "corrected"
    action = "claim_withdrawn" if withdraws and not update.cancel else action
    audit.record(actor, f"order.{action}", call, call=str(call.pk), was=before and before.amount, to=update.charged)


def settle(actor: Principal, call_id: str | UUID, request: SettleRequest, key: str | None = None) -> Call:
    """Says, once, whether an order with an unknown outcome was placed. `key` is an idempotency key."""
    found, note = to_settle(actor, call_id), (request.note or "").strip()
    scoped = key and jsonio.digest([actor.key, key, request.placed, note])
    with locked(found.root_id) as chain:
        call = chain.call(found.pk)
        if earlier := call.order and call.order.settlement:
            if scoped and earlier.get("key") == scoped:
                return call
            how = "placed" if earlier["placed"] else "not placed"
            raise Refusal("already_settled", f"This call was already settled as {how}, so nothing was changed.")
        if not call.awaits_settling:
            raise invalid("Only a call that ended as outcome_unknown can be settled.")
        settlement = {"placed": request.placed, "note": note or None, "at": moment(timezone.now()), "key": scoped}
        is_by_seller = actor.organization.pk == call.target_org_id
        chain.set_order(call, settlement=settlement, is_reserved=False)
        housekeeping.set_indexed([call.pk], False)
        if request.placed:
            chain.set(call, send_state=SendState.SENT, target_org_id=call.target.organization_id)
            hooks.queue_after_hooks(chain, call, Status.COMPLETED)
        if call.price and request.placed:
            pricing.charge_as_agreed(chain, call)
        audit.record(actor, "order.settled", call, call=str(call.pk), placed=request.placed)
        for side in Side:
            order_updates.clear_notices(call, side, "outcome_unknown")
        gone_through.note(chain, call)
        how = "was placed" if request.placed else "was not placed, so it is safe to send again"
        if is_by_seller:
            order_updates.tell_people(call, Side.CALLING, "settled", f"{how}. Their note: “{note}”" if note else how)
        elif request.placed:
            order_updates.tell_people(call, Side.SERVING, "settled", "was placed, as its buyer has found out")
    return call


def charge_overdue_quotes() -> bool:
    """Charges the quote of some orders whose seller never stated the amount. Returns whether there were any."""
    due = Order.objects.filter(charge_quote_at__lte=timezone.now()).values_list("call", "call__root_id")
    for call_id, root_id in (found := list(due[:100])):
        with locked(root_id) as chain:
            if chain.order(call := chain.call(call_id)).awaits_amount:
                pricing.charge_as_agreed(chain, call, Basis.OVERDUE)
    return bool(found)
