"""The seller's side of an order that a buyer has placed from its own Drive-Thru site."""

from datetime import UTC, datetime, timedelta
from typing import Any

from django.db.models import Q
from django.utils import timezone

from accounts import audit
from accounts.models import Agent
from accounts.principals import Principal
from delegation import access
from delegation.engine import claims
from delegation.engine.amounts import Agreement
from delegation.engine.locking import locked
from delegation.engine.order_updates import as_request
from delegation.models import Basis, Call, ClaimStatus, Order, OrderUpdate, Side
from drivethru.protocol import shared_orders as wire
from drivethru.protocol.money import Price
from marketplace.lib.errors import Refusal, invalid
from marketplace.lib.ids import parse_id

_LISTED_AGAIN_FOR = timedelta(seconds=60)
"""A change is timed before its commit, so a list also has those that are a little older than the last list."""
_REJECTIONS = Q(request_digest="", charged=None, is_claim=False)


def changed(reader: Principal, target: Agent, cursor: str) -> wire.ChangedOrders:
    """The reader's orders at that agent which have changed since the list that gave this cursor."""
    try:
        since = datetime.fromisoformat(cursor).astimezone(UTC) if cursor else datetime.fromtimestamp(0, UTC)
    except (ValueError, OverflowError):
        raise invalid("Give the cursor of an earlier list, or none.") from None
    now, found = timezone.now(), access.own_calls(reader).filter(target=target, order_changed_at__gte=since)
    rows = list(found.order_by("order_changed_at").values_list("pk", "order_changed_at")[: wire.MOST_CHANGED_ORDERS])
    has_more = len(rows) == wire.MOST_CHANGED_ORDERS
    orders = [wire.ChangedOrder(task_id=str(pk), version=at.isoformat()) for pk, at in rows if at]
    following = orders[-1].version if has_more else (now - _LISTED_AGAIN_FOR).isoformat()
    return wire.ChangedOrders(orders=orders, cursor=following, more=has_more)


def state_of(reader: Principal, found: Call, after: str) -> wire.OrderState:
    """How the order stands, with the seller's updates that follow the one with that id."""
    with locked(found.root_id) as chain:  # So that the updates and the amounts are of the same moment.
        call = chain.call(found.pk)
        order = (call.order or Order()).seen_by(reader.organization.pk)
        updates, has_more = _updates(reader, call, after)
        asked = access.hops_shown_on_calls().filter(via=call).values_list("question", flat=True)
        settlement = order.settlement and wire.Settlement(**order.settlement)
        return wire.OrderState(
            task_id=str(call.pk),
            version=(call.order_changed_at or call.created_at).isoformat(),
            status=_status(call),
            question_ids=[str(each) for each in asked] if call.is_open else [],
            test=call.test,
            charged=order.price if order.charged else None,
            canceled=order.is_canceled,
            gone_through=bool(call.gone_through) and call.status != "completed",
            claim=_claim(reader, call, order),
            settlement=settlement or None,
            updates=updates,
            more=has_more,
        )


def _status(call: Call) -> Any:
    if call.error_code == "outcome_unknown":
        return "unknown"
    return "waiting" if call.status == "running" and call.waiting_on else str(call.status)


def _claim(reader: Principal, call: Call, order: Order) -> wire.Claim | None:
    if not order.claim_status:
        return None
    rejection = call.updates.filter(_REJECTIONS).exclude(side=order.claim_side).order_by("id").last()
    is_rejected = rejection and order.claim_status == ClaimStatus.REJECTED
    return wire.Claim.model_validate(
        {
            "side": order.claim_side,
            "status": order.claim_status,
            "charged": Price.of(order.claim_amount or "0", order.currency),
            "cancel": order.claim_cancels,
            "rejection": rejection.seen_by(reader.organization.pk).text if rejection and is_rejected else "",
        }
    )


def _updates(reader: Principal, call: Call, after: str) -> tuple[list[wire.SellersUpdate], bool]:
    """One page, which also ends after an update with files."""
    rows = call.updates.filter(side=Side.SERVING).exclude(_REJECTIONS).order_by("id")
    ids = list((rows.filter(pk__gt=parse_id(after, "update")) if after else rows).values_list("pk", flat=True))
    page: list[wire.SellersUpdate] = []
    for pk in ids[: wire.MOST_UPDATES]:
        update = OrderUpdate.objects.get(pk=pk).seen_by(reader.organization.pk)
        is_by_person = "@" in update.by and bool(update.request_digest)
        page.append(wire.SellersUpdate(id=str(pk), by_person=is_by_person, update=as_request(update)))
        if update.files:
            break
    return page, len(page) < len(ids)


def decide_claim(actor: Principal, found: Call, decision: wire.ClaimDecision) -> None:
    """Takes what the buyer has decided at home about the seller's claim. If there is no such claim, nothing changes."""
    actor.must_not_only_read()
    if not (actor.is_another_site and found.from_another_site):
        raise Refusal("forbidden", "Only a key that was made with “Use from another site” can decide a claim.")
    with locked(found.root_id) as chain:
        call = chain.call(found.pk)
        if (order := call.order) is None or order.claim_side != Side.SERVING:
            return
        if decision.accepted == Price.of(order.claim_amount or "0", order.currency):
            claims.accept(chain, call, Agreement(Basis.BUYERS_SITE, actor.address), decision.text)
            audit.record(actor, "claim.accepted", call, call=str(call.pk))
        elif decision.accepted is None and order.claim_status == ClaimStatus.OPEN:
            claims.reject(chain, call, actor.address, decision.text)
            audit.record(actor, "claim.rejected", call, call=str(call.pk))
