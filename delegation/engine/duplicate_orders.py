"""Decides whether a request only repeats an earlier call, so that no order is placed twice.

A request is a repeat, and gets the earlier call, in three cases:

1. It has the same idempotency key.
2. It is identical to one from the past 30 days, and has the same order number.
3. A model sent it, it is identical to that model's earlier call, and the model has not heard how that one ended.
   A model whose client timed out simply calls the tool again.

Nor does a model place an identical order while nobody knows whether the first one went through.
"""

from collections.abc import Iterator
from datetime import datetime, timedelta
from uuid import UUID

from django.db.models import Q, QuerySet
from django.utils import timezone

from accounts.principals import Principal
from delegation import access
from delegation.engine import gone_through
from delegation.models import OPEN, Call, Receipt
from drivethru.kinds.offers import CHAT
from drivethru.protocol.money import Price
from marketplace.lib.database import fast_queries
from marketplace.lib.errors import Refusal
from marketplace.lib.ids import made_at, parse_id
from marketplace.lib.text import jsonio, links

_ORDER_NUMBER_HOLDS_FOR = timedelta(days=30)
_UNHEARD_OUTCOME_HOLDS_FOR = timedelta(minutes=10)
_CANCEL_CROSSES_REPLY_WITHIN = timedelta(seconds=5)
"""A cancel that comes this soon after the reply has crossed it on the way, so the reply was thrown away."""
_SLOW_REPLY = timedelta(seconds=5)
"""Some clients give up on a request without hanging up or canceling it, so a slower reply may have reached nobody."""


def request_digest(call: Call, reference: str | None = None) -> str:
    """A digest that is the same for identical requests. A test and a live call never have the same one.

    `reference` stands in for the call's own.
    """
    asked = [call.target_address, call.capability, call.message, call.arguments or {}, call.files]
    return jsonio.digest([*asked, *filter(None, [reference or call.reference, call.test])])


def scoped_key(caller: Principal, key: str | None, *, test: bool) -> str | None:
    """An idempotency key as it is stored. Each caller has its own keys, and so have its tests."""
    return jsonio.digest([caller.key, caller.scope, key, *(["test"] if test else [])]) if key else None


def started_with(caller: Principal, key: str) -> Call | None:
    scoped = (scoped_key(caller, key, test=test) for test in (False, True))
    return next((call for each in scoped for call in fast_queries.every(Call, idempotency_key=each)), None)


def was_started_with(call: Call, caller: Principal, key: str | None) -> bool:
    return bool(key) and call.idempotency_key == scoped_key(caller, key, test=call.test)


def with_same_key(call: Call, conversation_id: str | None, max_price: Price | None) -> Call | None:
    if not (call.idempotency_key and fast_queries.exists(Call, idempotency_key=call.idempotency_key)):
        return None
    for earlier in fast_queries.every(Call, idempotency_key=call.idempotency_key):
        same_thread = not conversation_id or conversation_id == str(earlier.conversation_id)
        same_limit = (max_price and max_price.model_dump()) == (earlier.order and earlier.order.max_price)
        if earlier.request_digest == call.request_digest and same_thread and same_limit:
            return earlier
        raise Refusal("idempotency_conflict", "That key was used for a different request. Use a new key.")
    return None


def with_same_reference(caller: Principal, call: Call) -> Call | None:
    """The organization's earlier, identical order with this order number, unless nothing came of it."""
    spellings = _with_reference(call).values_list("reference", flat=True).distinct()
    digests = [request_digest(call, each) for each in spellings]
    for earlier in _standing_with_reference(call, Q(request_digest__in=digests)):
        if not access.sees(caller, earlier):
            raise already_placed()
        return earlier
    return None


def other_order_with_reference(caller: Principal, call: Call) -> Call | None:
    """The caller's earlier order under this number at the same supplier. One number may cover several orders."""
    mine = Q(caller_key=caller.key, target_address=call.target_address, test=call.test, acting_for=call.acting_for)
    return next(_standing_with_reference(call, mine & ~Q(effect="read") & ~Q(pk=call.pk)), None)


def _with_reference(call: Call) -> QuerySet[Call]:
    since = timezone.now() - _ORDER_NUMBER_HOLDS_FOR
    return Call.objects.filter(reference_key=call.reference_key, caller_org=call.caller_org_id, created_at__gt=since)


def _standing_with_reference(call: Call, among: Q) -> Iterator[Call]:
    for earlier in _with_reference(call).filter(among).select_related("order").order_by("-id").iterator(chunk_size=20):
        if gone_through.may_have(earlier) and not (earlier.order and earlier.order.is_canceled):
            yield earlier


def already_placed() -> Refusal:
    words = (
        "Your organization has already placed this very order under that reference, so nothing was sent. "
        "To place it a second time, give it another reference."
    )
    return Refusal("idempotency_conflict", words, field="reference")


def with_unheard_outcome(caller: Principal, call: Call, conversation_id: str | None) -> Call | None:
    """The model's identical call, if that is still open or its outcome has not reached the model.

    A request that names a conversation can only repeat the latest call there.
    """
    still_open = access.own_calls(caller).filter(OPEN, request_digest=call.request_digest, scope=call.scope)
    receipts = Receipt.objects.filter(digest=_receipt_digest(call)).select_related("call").order_by("-call")
    if conversation_id:
        thread = parse_id(conversation_id, "conversation")
        latest = Call.objects.filter(conversation=thread).order_by("-id").values("pk")[:1]
        still_open, receipts = still_open.filter(conversation=thread), receipts.filter(call=latest)
    if found := still_open.first():
        return found
    is_recent = Q(call__finished_at=None) | Q(call__finished_at__gte=timezone.now() - _UNHEARD_OUTCOME_HOLDS_FOR)
    # The request may have waited for the database while the outcome was sent.
    is_unheard = Q(heard_at=None) | Q(heard_at__gt=made_at(call.pk)) | Q(was_slow=True)
    receipt = receipts.filter(is_recent, is_unheard).first()
    if receipt is None:
        return None
    # Only the reply could have told it the session, so the reply did reach it, and this is the next turn of the chat.
    has_learned_session = conversation_id and not receipt.named_session and call.capability == CHAT
    return None if receipt.was_slow and has_learned_session else receipt.call


def with_unknown_outcome(call: Call) -> QuerySet[Call]:
    """The organization's identical orders of which nobody has yet said whether they went through."""
    same = Call.objects.filter(error_code="outcome_unknown", request_digest=call.request_digest)
    return same.filter(caller_org=call.caller_org_id, order__settlement=None).order_by("id")


def check_is_no_blind_retry(call: Call, parent: Call | None, conversation_id: str | None) -> UUID | None:
    """Refuses a model that has just seen an identical order end with an unknown outcome. For any other model it returns
    that order's id, so that a person is asked.
    """
    earlier = list(with_unknown_outcome(call).only("conversation", "root_conversation_id"))
    for each in earlier:
        is_same_chat = parent and each.root_conversation_id == parent.root_conversation_id
        if is_same_chat or str(each.conversation_id) == conversation_id:
            words = (
                "Nobody knows yet whether your identical order went through, so this one was not sent. Do not try "
                f"again until a person has settled that one ({links.absolute(each.get_absolute_url())})."
            )
            raise Refusal("idempotency_conflict", words)
    return earlier[-1].pk if earlier else None


def _receipt_digest(call: Call) -> str:
    return jsonio.digest([call.caller_key, call.scope, call.request_digest])


def request_name(caller: Principal, request_id: object) -> str:
    """Names one MCP request of one caller."""
    return jsonio.digest([caller.key, caller.scope, caller.user and caller.user.pk, request_id])


def expect_to_be_heard(call: Call, request: str, *, named_session: bool) -> None:
    """Notes that this MCP request has started the call, and waits for its outcome."""
    Receipt.objects.create(call_id=call.pk, digest=_receipt_digest(call), request=request, named_session=named_session)


def note_answer_in_words(call: Call, text: str, files: list[dict[str, str]], request: str) -> None:
    """Notes that a chat message answered the call's question, so that a retry of that message starts no new turn."""
    as_chat = {"target_address": call.target_address, "capability": CHAT, "message": text, "files": files}
    message = Call(**as_chat, caller_key=call.caller_key, scope=call.scope, test=call.test)
    message.request_digest = request_digest(message)
    values = {"digest": _receipt_digest(message), "request": request, "named_session": True}
    Receipt.objects.update_or_create(call_id=call.pk, defaults=values)


def note_waiting_request(call_id: UUID, request: str) -> bool:
    """Notes which request now waits for the outcome. Returns whether the outcome may not have been heard yet."""
    unheard = Receipt.objects.filter(Q(heard_at=None) | Q(was_slow=True), call=call_id)
    return bool(unheard.update(request=request, heard_at=None, was_slow=False))


def note_reply(call_id: UUID, request: str, asked_at: datetime, sent_at: datetime) -> None:
    """Notes that the outcome was sent in reply to that request, unless the request has been canceled."""
    was_slow = sent_at - asked_at > _SLOW_REPLY
    was_slow = was_slow and gone_through.is_or_made_irreversible_call(fast_queries.one(Call, pk=call_id))
    Receipt.objects.filter(call=call_id, request=request).update(heard_at=sent_at, was_slow=was_slow)


def note_canceled_request(request: str) -> None:
    fresh = Q(heard_at=None) | Q(heard_at__gte=timezone.now() - _CANCEL_CROSSES_REPLY_WITHIN)
    Receipt.objects.filter(fresh, request=request).update(request="", heard_at=None, was_slow=False)
