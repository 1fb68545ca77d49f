"""The methods of our extension with which a buyer's own Drive-Thru site follows its orders here."""

from typing import Any

from delegation.engine import duplicate_orders, orders, orders_from_other_sites
from delegation.engine.requests import UpdateRequest
from delegation.models import Call
from drivethru.protocol import shared_orders as wire
from marketplace.a2a.errors import TASK_NOT_FOUND, ProtocolError
from marketplace.a2a.messages import idempotency_key
from marketplace.a2a.session import Session
from marketplace.lib.validation import parsing


def _call(session: Session, about: wire.AboutOrder) -> Call:
    if found := duplicate_orders.started_with(session.actor, idempotency_key(about.message_id)):
        return session.call(found.pk)
    raise ProtocolError(TASK_NOT_FOUND, "No message of yours with that id has placed an order here.", "not_found")


def list_changed(session: Session, given: dict[str, Any]) -> Any:
    cursor = parsing.parse(wire.ListRequest, given).cursor
    return orders_from_other_sites.changed(session.actor, session.grant.target, cursor).model_dump()


def get(session: Session, given: dict[str, Any]) -> Any:
    asked = parsing.parse(wire.GetRequest, given)
    return orders_from_other_sites.state_of(session.actor, _call(session, asked), asked.after).model_dump()


def post_update(session: Session, given: dict[str, Any]) -> Any:
    sent = parsing.parse(wire.UpdateToPost, given)
    orders.post_update(session.actor, _call(session, sent).pk, parsing.parse(UpdateRequest, sent.update), sent.id)
    return {}


def decide_claim(session: Session, given: dict[str, Any]) -> Any:
    decision = parsing.parse(wire.ClaimDecision, given)
    orders_from_other_sites.decide_claim(session.actor, _call(session, decision), decision)
    return {}
