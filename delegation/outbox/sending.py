"""Sending the outbox: webhooks, A2A push notifications and web pushes, retried with back-off."""

import asyncio
import json
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

import httpx
from django.conf import settings
from django.db import transaction
from django.db.models import BigIntegerField, F, Q, QuerySet
from django.db.models.functions import Coalesce
from django.utils import timezone

from accounts.actions.webhooks import note_health, stop_webhook
from accounts.models import Webhook
from delegation import bus_topics
from delegation.models import Delivery, Device, PushConfig
from delegation.outbox import a2a_push, web_push, webhooks
from delegation.supervision import supervised
from drivethru.protocol.verdicts import retry_after
from marketplace.lib.concurrency import bus, fair_scheduler
from marketplace.lib.database import async_db
from marketplace.lib.http import outbound
from marketplace.lib.ids import first_id_at, made_at

Receiver = tuple[int | None, ...]
"""The id of a webhook, of a push config or of a device."""
_RECEIVERS = ("webhook", "push_config", "device")
_SECONDS = 15
_BATCH = 20
_RECEIVERS_EACH = 16
_LONGEST_QUIET = timedelta(minutes=10)
_BACK_OFF = (1, 5, 30, 120, 600, 3600, 4 * 3600, 12 * 3600)


@dataclass(frozen=True)
class _Result:
    error: str = ""
    retry_after: float = 0
    is_gone: bool = False
    is_down: bool = False
    """The receiver would take no other delivery either."""


def _ready() -> QuerySet[Delivery]:
    now = timezone.now()
    return Delivery.objects.filter(due_at__lte=now).exclude(webhook__quiet_until__gt=now)


def _next_receivers(busy: dict[Receiver, int]) -> dict[Receiver, int]:
    """Those with something due, each with its organization. No organization has more than a few at a time."""
    person = -F("device__user")  # A person's devices have a share of their own.
    owner = Coalesce("webhook__organization", "push_config__call__caller_org", person, output_field=BigIntegerField())
    load, found = Counter(busy.values()), {}
    for *receiver, organization in _ready().values_list(*_RECEIVERS, owner).distinct():
        if tuple(receiver) not in busy and load[organization] < _RECEIVERS_EACH:
            load[organization] += 1
            found[tuple(receiver)] = organization
    return found


def _claim(receiver: Receiver) -> list[Delivery]:
    due = _ready().filter(**dict(zip(_RECEIVERS, receiver, strict=True))).select_related(*_RECEIVERS)
    held = timezone.now() + timedelta(seconds=max(_SECONDS * 2, settings.LEASE_SECONDS))
    batch = due.order_by("id")[:_BATCH]
    return [each for each in batch if Delivery.objects.filter(pk=each.pk, due_at=each.due_at).update(due_at=held)]


@transaction.atomic
def _record(delivery: Delivery, result: _Result, claimed: list[Delivery]) -> None:
    """Stores how a delivery went. `claimed` is what this process still holds for the same receiver."""
    row, now = Delivery.objects.filter(pk=delivery.pk), timezone.now()
    if result.is_gone and delivery.webhook:
        Delivery.objects.filter(webhook=delivery.webhook).delete()
        stop_webhook(delivery.webhook, result.error)
        return
    if result.is_gone:
        PushConfig.objects.filter(pk=delivery.push_config_id or 0).delete()
        Device.objects.filter(pk=delivery.device_id or 0).delete()
        return
    if result.retry_after:
        until = now + timedelta(seconds=result.retry_after)
        Delivery.objects.filter(pk__in=[each.pk for each in claimed]).update(due_at=until)
        Webhook.objects.filter(pk=delivery.webhook_id or 0).update(quiet_until=until)
        row.filter(pk__lt=first_id_at(now - timedelta(seconds=sum(_BACK_OFF)))).delete()
    elif result.error and delivery.attempts < len(_BACK_OFF):
        wait = timedelta(seconds=_BACK_OFF[delivery.attempts])
        if result.is_down:
            # The longer that this has waited, the longer the whole receiver is left alone.
            until = now + min(max((now - made_at(delivery.pk)) / 2, timedelta(seconds=1)), _LONGEST_QUIET)
            Delivery.objects.filter(pk__in=[each.pk for each in claimed]).update(due_at=until)
            Webhook.objects.filter(pk=delivery.webhook_id or 0).update(quiet_until=until)
            stale = Q(pk__lt=first_id_at(now - timedelta(seconds=sum(_BACK_OFF) + 3600)))
            Delivery.objects.filter(stale, webhook=delivery.webhook_id or 0).delete()
        row.update(attempts=delivery.attempts + 1, due_at=now + wait)
    else:
        row.delete()
    stored = Webhook.objects.filter(pk=delivery.webhook_id or 0)
    has_changed = stored.exclude(last_error=result.error).update(last_error=result.error)
    # One failure is no outage, and nor is a request to slow down.
    is_news = delivery.attempts and not result.retry_after if result.error else has_changed
    for webhook in stored if is_news else ():
        note_health(webhook, result.error)


async def _send(delivery: Delivery) -> _Result:
    frame = webhooks.in_format(delivery.webhook, delivery.body) if delivery.webhook else delivery.body
    if frame is None:
        return _Result()
    body: str | bytes = json.dumps(frame)
    if delivery.device:
        if (sealed := await async_db.run(web_push.addressed, delivery.device, frame)) is None:
            return _Result()
        url, headers, body = sealed
    elif delivery.push_config:
        url, headers = a2a_push.addressed(delivery.push_config)
    else:
        assert delivery.webhook is not None
        url, headers = webhooks.addressed(delivery.webhook, delivery.pk, str(body))
    headers.setdefault("Content-Type", "application/json")
    try:
        async with (
            asyncio.timeout(_SECONDS),
            outbound.client().stream("POST", url, content=body, headers=headers) as reply,
        ):
            if reply.is_success:
                return _Result()
            is_page = "html" in reply.headers.get("content-type", "")
            said = " ".join((await anext(reply.aiter_text(), ""))[:300].split())
            reason = f" It said: {said}" if said and not (is_page and said.startswith("<")) else ""
            wait = retry_after(reply.headers.get("retry-after")) if reply.status_code in (429, 503) else 0
            status = reply.status_code
            is_gone = status == 410 or (status == 404 and delivery.device is not None)
            return _Result(f"It replied with HTTP {status}.{reason}", wait, is_gone, status in (502, 503, 504))
    except TimeoutError:
        return _Result(f"It did not reply within {_SECONDS} seconds.", is_down=True)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        return _Result(f"It could not be reached: {error}.", is_down=True)


async def _serve(receiver: Receiver, organization_id: int) -> None:
    """Sends one receiver what is due, in order, until it fails."""
    fair_scheduler.work_for(organization_id)
    async with supervised("deliveries"):
        while claimed := await async_db.run(_claim, receiver):
            # None is begun so late that its claim could lapse.
            end = time.monotonic() + _SECONDS
            while claimed and time.monotonic() < end:
                result = await _send(claimed[0])
                await async_db.run_until_it_succeeds(_record, claimed[0], result, claimed)
                if result.retry_after or result.is_gone or result.is_down:
                    return
                del claimed[0]


async def keep_sending() -> None:
    """Sends the outbox for as long as the process runs. A slow receiver holds up no other."""
    serving: dict[Receiver, tuple[int, asyncio.Task[None]]] = {}
    with bus.listen(bus_topics.DELIVERIES) as hints:
        try:
            while True:
                serving = {receiver: each for receiver, each in serving.items() if not each[1].done()}
                with suppress(*async_db.CONNECTION_ERRORS):
                    found = await async_db.run(
                        _next_receivers, {receiver: each[0] for receiver, each in serving.items()}
                    )
                    serving |= {to: (owner, asyncio.create_task(_serve(to, owner))) for to, owner in found.items()}
                await asyncio.sleep(0.05)
                await hints.next(1)
                hints.clear()
        finally:
            for _, task in serving.values():
                task.cancel()
