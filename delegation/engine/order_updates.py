"""Adding an update to an order, and telling the people on one of its sides."""

from typing import Any

from accounts import notices
from accounts.models import Agent, Organization
from delegation.engine.chain import Chain
from delegation.models import Call, OrderUpdate, Side

_REPLACE_EACH_OTHER = ("price_rose", "order_changed", "order_update", "claim_decided")
"""Of these kinds of notice, a side has only the newest for each order, so that none states an outdated amount."""
_FOR_WHOEVER_RECORDS = ("order_update", "amount_needed")
"""Only these ask something of an outside supplier, so only these go to the buyer's people who speak for it."""


def new(call: Call, side: Side, by: str, text: str, **values: Any) -> OrderUpdate:
    """An update that is not saved yet. Its time comes before that of any change of amount that it causes."""
    return OrderUpdate(call=call, side=side, by=by, text=text, **values)


def add(chain: Chain, call: Call, update: OrderUpdate) -> None:
    """Saves the update. It reaches the other side's socket and webhook when the transaction commits."""
    update.save(force_insert=True)
    if update.status or not call.updates.exclude(status=None).exists():
        chain.set_order(call, latest_status=update.status or update.text[:80])
    chain.updates.append(update)


def as_request(update: OrderUpdate) -> dict[str, Any]:
    """The update as the body that would post it, for the other site that has this order."""
    given = {
        name: getattr(update, name) for name in ("text", "status", "data", "files", "charged", "cancel", "invoice")
    }
    return {name: each for name, each in given.items() if each or (name == "data" and each is not None)}


def order_name(call: Call) -> str:
    """Such as "order PO-1 at northwind/orders (place_order)"."""
    name = "test order" if call.test else "order"
    number = f" {call.reference}" if call.reference else ""
    return f"{name}{number} at {call.target_address} ({call.capability})"


def party(call: Call, side: Side) -> Agent | Organization:
    """The agent on that side of the call, or its organization if a person called or the agent was deleted."""
    agent = call.caller_agent if side == Side.CALLING else call.target
    if agent and not agent.deleted:
        return agent
    return call.caller_org if side == Side.CALLING or call.is_to_outside_supplier else call.target.organization


def tell_people(call: Call, side: Side, kind: str, words: str, *, by_email: bool = True) -> None:
    """Raises a notice on that side, in which `words` follow the order's name. A test raises none."""
    if call.verified or call.test or call.is_on_another_site(side):
        return
    if side == Side.SERVING and call.is_recorded_by_buyer and kind not in _FOR_WHOEVER_RECORDS:
        return
    if kind in _REPLACE_EACH_OTHER:
        clear_notices(call, side, *_REPLACE_EACH_OTHER)
    told = party(call, side)
    organization_id = told.managing_organization_id if isinstance(told, Agent) else told.pk
    text = f"The {order_name(call.seen_by(organization_id))} {words}."
    notices.raise_notice(told, kind, call.pk, text, call.get_absolute_url(), by_email=by_email)


def clear_notices(call: Call, side: Side, *kinds: str) -> None:
    for kind in kinds:
        notices.clear(party(call, side), kind, call.pk)
