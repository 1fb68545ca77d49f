"""Talking to suppliers' own Drive-Thru sites about the orders that were placed there.

The buyer's site starts every request, so it needs no public address. It sends its own updates, asks which orders have
changed, and reads each of those. A push from the other site only makes that happen sooner.
"""

import asyncio
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import Any
from uuid import UUID

from django.conf import settings
from django.core import signing
from django.db import transaction
from django.db.models import Exists, OuterRef, Q
from django.utils import timezone
from pydantic import BaseModel, ValidationError

from delegation.backends import a2a, auth
from delegation.engine import orders_at_other_sites
from delegation.models import OrderFeed, SharedOrder
from delegation.supervision import supervised
from drivethru.kinds.base import UpstreamSettings
from drivethru.protocol import shared_orders as wire
from drivethru.protocol.a2a_client import A2AClient
from drivethru.protocol.a2a_tasks import TaskView
from drivethru.protocol.verdicts import Ending, Trouble
from marketplace.lib.database import async_db
from marketplace.lib.errors import not_found
from marketplace.lib.ids import new_id
from marketplace.lib.text import links

SECONDS_FOR_ONE_SITE = 25
_SITES_AT_ONCE, _ORDERS_AT_ONCE = 50, 200
_SALT = "drivethru.order-hint"


def hint_token(call_id: UUID) -> str:
    return signing.Signer(salt=_SALT, sep=".").sign(call_id.hex)


def take_hint(token: str) -> None:
    """The supplier's site says that this order has changed. Nothing else of what it sent is read."""
    try:
        call_id = UUID(signing.Signer(salt=_SALT, sep=".").unsign(token))
    except signing.BadSignature:
        raise not_found("order") from None
    SharedOrder.objects.filter(pk=call_id).update(change_id=new_id())


def _claim_feeds() -> list[OrderFeed]:
    now, has_changes = timezone.now(), Exists(SharedOrder.objects.filter(feed=OuterRef("pk"), change_id__isnull=False))
    due = OrderFeed.objects.filter(Q(list_at__lte=now) | has_changes, busy_until__lte=now).select_related("upstream")
    until = now + timedelta(seconds=SECONDS_FOR_ONE_SITE + 5)
    return [
        each
        for each in due.order_by("busy_until")[:_SITES_AT_ONCE]
        if OrderFeed.objects.filter(pk=each.pk, busy_until=each.busy_until).update(busy_until=until)
    ]


def _release(feed: OrderFeed, seconds: float) -> None:
    OrderFeed.objects.filter(pk=feed.pk).update(busy_until=timezone.now() + timedelta(seconds=seconds))


@transaction.atomic
def _note_changes(feed: OrderFeed, listed: wire.ChangedOrders) -> None:
    versions = {each.task_id: each.version for each in listed.orders}
    known = feed.orders.filter(task_id__in=versions).values_list("pk", "task_id", "version")
    feed.orders.filter(pk__in=[pk for pk, task, version in known if version != versions[task]]).update(
        change_id=new_id()
    )
    wait = timedelta(seconds=0 if listed.more else settings.ORDER_POLL_SECONDS)
    OrderFeed.objects.filter(pk=feed.pk).update(cursor=listed.cursor, list_at=timezone.now() + wait)


def _changed_orders(feed: OrderFeed) -> list[SharedOrder]:
    changed = feed.orders.filter(change_id__isnull=False).select_related("call").order_by("change_id")
    return list(changed.defer("call__arguments", "call__files", "call__result")[:_ORDERS_AT_ONCE])


def _put_aside(shared: SharedOrder, *, tries_again: bool) -> None:
    """Moves an order behind the others or, if asking again would not help, leaves it until its next change."""
    unchanged = SharedOrder.objects.filter(pk=shared.pk, change_id=shared.change_id)
    unchanged.update(change_id=new_id() if tries_again else None)


def _is_final(trouble: Trouble) -> bool:
    return trouble.ending in (Ending.REFUSED, Ending.UNREADABLE) and trouble.code != "rate_limited"


class _OtherSite:
    def __init__(self, feed: OrderFeed, source: UpstreamSettings, client: A2AClient) -> None:
        self.feed, self.source, self.client = feed, source, client

    async def _ask(self, method: str, request: BaseModel) -> Any:
        return await self.client.call(method, request.model_dump())

    async def catch_up(self) -> None:
        if self.feed.list_at <= timezone.now():
            listed = await self._ask(wire.LIST_CHANGED_ORDERS, wire.ListRequest(cursor=self.feed.cursor))
            await async_db.run(_note_changes, self.feed, wire.ChangedOrders.model_validate(listed))
        for shared in await async_db.run(_changed_orders, self.feed):
            try:
                await self._send_updates(shared)
                await self._compare(shared)
            except (Trouble, ValidationError) as error:
                tries_again = isinstance(error, Trouble) and not _is_final(error)
                await async_db.run(_put_aside, shared, tries_again=tries_again)
                if tries_again:
                    raise

    async def _send_updates(self, shared: SharedOrder) -> None:
        while unsent := await async_db.run(orders_at_other_sites.next_unsent, shared.pk):
            (update_id, request), refusal = unsent, ""
            try:
                if isinstance(request, wire.UpdateToPost):
                    await self._ask(wire.POST_ORDER_UPDATE, request)
                else:
                    await self._decide(request)
            except Trouble as trouble:
                if not (_is_final(trouble) or trouble.code == "too_large"):
                    raise
                refusal = self.source.redact(trouble.message)
            await async_db.run(orders_at_other_sites.note_sent, shared, update_id, refusal)

    async def _decide(self, decision: wire.ClaimDecision) -> None:
        if self.source.facts.get("has_site_key"):  # With any other key, the buyer's people decide there as well.
            await self._ask(wire.DECIDE_CLAIM, decision)

    async def _compare(self, shared: SharedOrder) -> None:
        message_id = str(shared.pk)
        found = await self._ask(wire.GET_ORDER, wire.GetRequest(message_id=message_id, after=shared.last_update_id))
        there = wire.OrderState.model_validate(found)
        if settings.PUBLIC_URL and not shared.task_id:
            await self._ask_for_hints(shared, there.task_id)
        to_send = await async_db.run(orders_at_other_sites.follow, shared, there)
        try:
            if to_send.accepted:
                text = "The claim is accepted."
                await self._decide(wire.ClaimDecision(message_id=message_id, accepted=to_send.accepted, text=text))
            if to_send.cancel:
                await self.client.cancel(TaskView(there.task_id))
        except Trouble as trouble:
            if not _is_final(trouble):
                await async_db.run(SharedOrder.objects.filter(pk=shared.pk).update, change_id=new_id())
            raise

    async def _ask_for_hints(self, shared: SharedOrder, task_id: str) -> None:
        url = links.absolute(f"/order-hints/{hint_token(shared.pk)}")
        with suppress(Trouble):
            await self.client.call("CreateTaskPushNotificationConfig", {"taskId": task_id, "id": "hint", "url": url})


async def _catch_up(feed: OrderFeed) -> None:
    pause, source = settings.ORDER_POLL_SECONDS, feed.upstream.source
    async with supervised("orders at other sites"):
        try:
            async with asyncio.timeout(SECONDS_FOR_ONE_SITE):
                if source.shares_orders and not source.is_lost:
                    await _OtherSite(feed, source, a2a.client_for(source, partial(auth.headers, source))).catch_up()
                    pause = 0
        except (Trouble, ValidationError, TimeoutError):
            pass  # The supplier's own sync reports an outage.
        finally:
            await async_db.run(_release, feed, pause)


async def catch_up_with_other_sites() -> None:
    await asyncio.gather(*map(_catch_up, await async_db.run(_claim_feeds)))
