"""What the serving side adds to a call afterwards. The call's own status never changes."""

import json
from decimal import Decimal
from uuid import UUID

from django.utils import timezone

from accounts import audit, notices
from accounts.models import Agent
from accounts.principals import Principal
from delegation import access
from delegation.engine import pricing
from delegation.engine.locking import locked
from delegation.engine.requests import SettleRequest, UpdateRequest
from delegation.models import Call, OrderUpdate
from delegation.money import charges
from delegation.shapes.questions import moment
from drivethru.protocol import money
from marketplace.lib import jsonio
from marketplace.lib.errors import Refusal, invalid

MAX_UPDATES = 1000
MAX_DATA_BYTES = 64_000


def served(actor: Principal, call_id: str | UUID) -> Call:
    actor.must_not_only_read()
    call = access.order(actor, call_id)
    if not access.serves(actor, call):
        raise Refusal("forbidden", "Only the serving agent, or an owner or admin of its organization, can do that.")
    return call


def post_update(
    actor: Principal, call_id: str | UUID, request: UpdateRequest, key: str | None
) -> tuple[OrderUpdate, bool]:
    """Returns the update, and whether it is new. `key` is an idempotency key."""
    found, digest = served(actor, call_id), jsonio.digest(request.model_dump())
    text, status, scoped = request.text.strip(), (request.status or "").strip(), key and jsonio.digest([actor.key, key])
    if not text:
        raise invalid("Say in words what has happened.", "text")
    if len(json.dumps(request.data)) > MAX_DATA_BYTES:
        raise Refusal("too_large", f"An update's data is at most {MAX_DATA_BYTES:,} bytes.", field="data")
    with locked(found.root_id) as chain:
        call = chain.call(found.pk)
        for earlier in call.updates.filter(idempotency_key=scoped) if scoped else ():
            if earlier.request_digest != digest:
                raise Refusal("idempotency_conflict", "That key was used for a different update. Use a new key.")
            return earlier, False
        if call.updates.count() >= MAX_UPDATES:
            raise invalid(f"A call has at most {MAX_UPDATES:,} updates.")
        charged = None
        if request.charged:
            if not (call.price and call.price["charged"]):
                raise invalid("Only a priced call that completed, or was settled as placed, has a charge.", "charged")
            charged = money.written(request.charged, call.price["currency"])
            audit.record(actor, "order.corrected", call, call=str(call.pk), was=call.price["charged"], to=charged)
            pricing.charge(chain, call, Decimal(charged))
        update = call.updates.create(
            text=text,
            status=status or None,
            data=request.data,
            charged=charged,
            idempotency_key=scoped or None,
            request_digest=digest,
        )
        has_status = not status and call.updates.exclude(status=None).exists()
        chain.set(call, is_order=True, latest_status=call.latest_status if has_status else status or text[:80])
        chain.updates.append(update)
    return update, True


def settle(actor: Principal, call_id: str | UUID, request: SettleRequest, key: str | None = None) -> Call:
    """Says, once, whether an order with an unknown outcome was placed. `key` is an idempotency key."""
    found, note = served(actor, call_id), (request.note or "").strip()
    scoped = key and jsonio.digest([actor.key, key, request.placed, note])
    with locked(found.root_id) as chain:
        call = chain.call(found.pk)
        if call.settlement and scoped and call.settlement.get("key") == scoped:
            return call
        if call.settlement:
            how = "placed" if call.settlement["placed"] else "not placed"
            raise Refusal("already_settled", f"This call was already settled as {how}, so nothing was changed.")
        if not call.awaits_settling:
            raise invalid("Only a call that ended as outcome_unknown can be settled.")
        settlement = {"placed": request.placed, "note": note or None, "at": moment(timezone.now()), "key": scoped}
        chain.set(call, settlement=settlement, is_order=True)
        if call.price and request.placed:
            pricing.charge(chain, call, Decimal(call.price["quoted"]))
        elif call.price:
            charges.release(call)
        audit.record(actor, "order.settled", call, call=str(call.pk), placed=request.placed)
        _tell_buyer(call, note)
    return call


def _tell_buyer(call: Call, note: str) -> None:
    for agent in Agent.objects.filter(pk__in=[call.target_id, call.caller_agent_id or 0]):
        notices.clear(agent, "outcome_unknown", call.pk)
    if not (call.verified or call.test):
        how = "was placed" if call.settlement["placed"] else "was not placed, so it is safe to send again"
        text = f"{pricing.in_words(call)} {how}." + (f" Their note: {note}" if note else "")
        notices.raise_notice(call.caller_agent or call.caller_org, "settled", call.pk, text, call.get_absolute_url())
