"""Signing a webhook's delivery, as Standard Webhooks describes."""

from typing import Any
from uuid import UUID

from django.utils import timezone
from standardwebhooks.webhooks import Webhook as Signer

from accounts.models import Webhook
from delegation.serializers import slack


def addressed(webhook: Webhook, delivery_id: UUID, body: str) -> tuple[str, dict[str, str]]:
    now, id = timezone.now(), f"msg_{delivery_id.hex}"
    signature, stamp = Signer(webhook.secret).sign(id, now, body), str(int(now.timestamp()))
    return webhook.url, {"webhook-id": id, "webhook-timestamp": stamp, "webhook-signature": signature}


def in_format(webhook: Webhook, frame: dict[str, Any]) -> dict[str, Any] | None:
    """The frame in the format that the webhook has now, or None if that format has nothing to say about it."""
    if webhook.format != "slack":
        return frame if "type" in frame else None
    if "blocks" in frame:
        return frame
    question = frame.get("question")
    is_with_people = question and question["status"] == "open" and question["holder"]["kind"] in ("person", "contacts")
    return slack.message(frame["question"]) if is_with_people else None
