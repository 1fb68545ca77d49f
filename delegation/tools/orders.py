"""The tools for quotes, and for orders that were placed. A function's docstring is what a model reads about it."""

import json
from datetime import timedelta
from typing import Any

from django.db.models import Q
from django.utils import timezone
from pydantic import Field

from delegation import access, outside_words
from delegation.engine import orders, quote_lists
from delegation.engine.calls import Arrival
from delegation.engine.requests import MAX_QUOTES, QuotedOrder, Request, UpdateRequest, Words
from delegation.models import Call, Side
from delegation.reports import order_list
from delegation.tools import results
from delegation.tools.base import Followed, Quoting, Use
from marketplace.lib.errors import one
from marketplace.lib.ids import parse_id
from marketplace.lib.validation import parsing
from marketplace.lib.validation.specs import Amount

_PAGE = 20
_LONGEST_TEXT = 500
_RETRY_WITHIN = timedelta(minutes=10)
_NO_MATCH = "No order has exactly these words. That does not mean that none was placed: try again with no filter."
_SENT_ALREADY = "This is already the latest update to the order, so it was not sent again."
_IS_CLAIM = "Your update is sent. Its change is a claim, which counts once the supplier accepts it. Use check later."


class _OrderAtOneTarget(Request):
    name: Words = Field(description="The capability that would place the order.")
    arguments: dict[str, Any] = Field(default_factory=dict)


class _Order(_OrderAtOneTarget):
    target: Words


class GetQuotes(Request):
    orders: list[_Order] = Field(min_length=1, max_length=MAX_QUOTES)


class GetQuotesAtOneTarget(Request):
    orders: list[_OrderAtOneTarget] = Field(min_length=1, max_length=MAX_QUOTES)
    target: Words


class ListOrders(order_list.Filters):
    offset: str | None = Field(default=None, description="The `next` of the page before.")


class UpdateOrder(Request):
    call_id: str
    text: Words
    status: Words | None = Field(default=None, description="Your own word, such as received.")
    charged: Amount | None = Field(default=None, description="The lower total that you ask for, in its currency.")
    cancel: bool | None = None
    target: str = ""


def get_quotes(use: Use, given: GetQuotes | GetQuotesAtOneTarget) -> Quoting:
    """What each of these orders would cost, and why your own people would have to approve it, if they would. Nothing
    is ordered or reserved."""
    address = given.target if isinstance(given, GetQuotesAtOneTarget) else ""
    stated = (
        {"target": getattr(each, "target", address), "capability": each.name, "arguments": each.arguments}
        for each in given.orders
    )
    wanted = [parsing.parse(QuotedOrder, each | {"test": use.test}, "invalid_arguments") for each in stated]
    return Quoting(quote_lists.start(use.actor, wanted, Arrival(use.channel, trace=use.trace, from_model=True)))


def _within_reach(use: Use) -> Q:
    """While an agent works for an outsider, it has only the orders that it placed for that outsider."""
    if use.serving is None:
        use.must_have_no_outsider("The list of your orders")
    return Q(acting_for=use.outsider) if use.outsider else Q()


def list_orders(use: Use, given: ListOrders) -> dict[str, Any]:
    """Your orders and open calls from any conversation, newest first, with the latest update to each."""
    before = parse_id(given.offset, "page") if given.offset else None
    ids = order_list.newest(use.reader, given, before, _PAGE + 1, _within_reach(use))
    calls = order_list.load(ids[:_PAGE])
    shown = [_brief(use, *pair) for pair in zip(calls, order_list.orders_json(use.reader, calls), strict=True)]
    is_filtered = given.query or given.target or given.reference
    notice = {"notice": _NO_MATCH} if is_filtered and not shown else {}
    return {"results": shown, "next": str(ids[_PAGE - 1]) if ids[_PAGE:] else None, **notice}


def _brief(use: Use, call: Call, order: order_list.OrderJSON) -> dict[str, Any]:
    update, arguments = order["latest_update"], json.dumps(order["arguments"], ensure_ascii=False)
    shown: dict[str, Any] = {**order, "created_at": results.to_the_minute(order["created_at"])}
    shown["message"] = results.clipped(order["message"] or "", _LONGEST_TEXT)
    shown["arguments"] = results.clipped(arguments, _LONGEST_TEXT) if arguments[_LONGEST_TEXT:] else order["arguments"]
    shown["questions"] = [results.of_question(use.actor, each) for each in order["questions"]]
    if update:
        text, at = results.clipped(update["text"], _LONGEST_TEXT), results.to_the_minute(update["at"])
        shown["latest_update"] = results.if_set({**update, "text": text, "at": at})
        is_repeated = order["latest_status"] in (update["status"], update["text"][:80])
        shown["latest_status"] = None if is_repeated else order["latest_status"]
    has_reply = update or order["questions"]
    if use.serving:
        of_reply = outside_words.in_reply_to(call) if has_reply else ""
        use.note_outside_words(call.acting_for or call.outside_source or of_reply)
    source = (has_reply and results.source_of(call)) or call.acting_for
    return outside_words.mark(source) | results.if_set(shown)


def update_order(use: Use, given: UpdateOrder) -> Followed:
    """Write to the supplier about an order that you placed. With `charged` or `cancel`, as for a short delivery or a
    return, it is a claim that the supplier must accept."""
    mine = access.own_calls(use.reader).filter(_within_reach(use), pk=parse_id(given.call_id, "call"))
    call = one(mine.filter(target_address=given.target) if given.target else mine, "call")
    request = parsing.parse(UpdateRequest, given.model_dump(exclude={"call_id", "target"}), "invalid_arguments")
    latest = call.updates.filter(at__gt=timezone.now() - _RETRY_WITHIN).order_by("id").last()
    if latest and (latest.side, latest.request_digest) == (Side.CALLING, request.digest()):
        return use.follow(call, 0, notice=_SENT_ALREADY)
    update, _ = orders.post_update(use.reader, call.pk, request, None)
    return use.follow(
        access.call(use.reader, call.pk), 0, notice=_IS_CLAIM if update.is_claim else "Your update is sent."
    )
