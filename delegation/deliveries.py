"""Sending the outbox: webhooks and A2A push notifications, retried with back-off."""

import asyncio
import json
from datetime import timedelta

import httpx
from django.conf import settings
from django.utils import timezone
from standardwebhooks.webhooks import Webhook as Signer

from accounts.models import Webhook
from delegation.models import Delivery
from marketplace.lib import db, outbound

_SECONDS = 15
_BACK_OFF = (1, 5, 30, 120, 600, 3600, 4 * 3600, 12 * 3600)


def _claim() -> list[Delivery]:
    now = timezone.now()
    due = Delivery.objects.filter(due_at__lte=now).select_related("webhook", "push_config").order_by("id")[:100]
    held = now + timedelta(seconds=max(_SECONDS * 2, settings.LEASE_SECONDS))
    return [each for each in due if Delivery.objects.filter(pk=each.pk, due_at=each.due_at).update(due_at=held)]


def _record(delivery: Delivery, error: str) -> None:
    row = Delivery.objects.filter(pk=delivery.pk)
    if error and delivery.attempts < len(_BACK_OFF):
        due_at = timezone.now() + timedelta(seconds=_BACK_OFF[delivery.attempts])
        row.update(attempts=delivery.attempts + 1, due_at=due_at)
    else:
        row.delete()
    if delivery.webhook and delivery.webhook.last_error != error:
        Webhook.objects.filter(pk=delivery.webhook.pk).update(last_error=error)


def _addressed(delivery: Delivery, body: str) -> tuple[str, dict[str, str]]:
    if webhook := delivery.webhook:
        now, id = timezone.now(), f"msg_{delivery.pk.hex}"
        signature = Signer(webhook.secret).sign(id, now, body)
        stamp = str(int(now.timestamp()))
        return webhook.url, {"webhook-id": id, "webhook-timestamp": stamp, "webhook-signature": signature}
    assert delivery.push_config is not None
    config = json.loads(delivery.push_config.config)
    headers = {"X-A2A-Notification-Token": config["token"]} if config.get("token") else {}
    if config.get("credentials"):
        headers["Authorization"] = f"{config.get('scheme') or 'Bearer'} {config['credentials']}"
    return config["url"], headers


async def _send(delivery: Delivery) -> str:
    """Returns what went wrong, if anything did."""
    body = json.dumps(delivery.body)
    url, headers = _addressed(delivery, body)
    headers["Content-Type"] = "application/json"
    try:
        async with (
            asyncio.timeout(_SECONDS),
            outbound.client().stream("POST", url, content=body, headers=headers) as reply,
        ):
            return "" if reply.is_success else f"It replied with HTTP {reply.status_code}."
    except TimeoutError:
        return f"It did not reply within {_SECONDS} seconds."
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        return f"It could not be reached: {error}."


async def send_due() -> None:
    async def in_order(group: list[Delivery]) -> None:
        started = timezone.now()
        for delivery in group:
            # None is begun so late that its claim could lapse.
            if timezone.now() - started > timedelta(seconds=_SECONDS):
                return
            error = await _send(delivery)
            await db.insist(_record, delivery, error)

    groups: dict[tuple[int | None, int | None], list[Delivery]] = {}
    for delivery in await db.run(_claim):
        groups.setdefault((delivery.webhook_id, delivery.push_config_id), []).append(delivery)
    await asyncio.gather(*map(in_order, groups.values()))
