"""Encrypting and signing a web push, as RFC 8291 and RFC 8292 describe."""

import base64
import json
import threading
import time
from typing import Any
from urllib.parse import urlsplit

from cachetools import TTLCache, cached
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from django.conf import settings

from accounts import access
from delegation.engine import push_notifications
from delegation.models import Device, PushKey, Question, QuestionStatus
from marketplace.lib.database import async_db

_KEPT_SECONDS = 86_400
_SIGNATURE_SECONDS = 12 * 3600
_REUSE_SECONDS = 6 * 3600
"""Apple asks that a signature is not made afresh more often than once an hour."""


def _key() -> Any:
    from py_vapid import Vapid

    if not PushKey.objects.exists():
        (made := Vapid()).generate_keys()
        PushKey.objects.get_or_create(pk=1, defaults={"private": made.private_pem().decode()})
    return Vapid.from_pem(PushKey.objects.get().private.encode())


def public_key() -> str:
    point = _key().public_key.public_bytes(Encoding.X962, PublicFormat.UncompressedPoint)
    return base64.urlsafe_b64encode(point).decode().rstrip("=")


@cached(TTLCache(100, _REUSE_SECONDS), lock=threading.Lock())
def _signature(audience: str) -> dict[str, str]:
    contact = settings.PUBLIC_URL if settings.PUBLIC_URL.startswith("https://") else "mailto:no-reply@localhost"
    key = _key()
    key.conf["no-strict"] = True  # Its check of the contact knows no ports.
    return dict(key.sign({"aud": audience, "sub": contact, "exp": int(time.time()) + _SIGNATURE_SECONDS}))


def _is_still_due(device: Device, frame: dict[str, Any]) -> bool:
    """Whether the push should still go, since the question may have closed or the person left while it waited."""
    if frame["type"] == "question.closed":
        return True
    members = access.memberships(device.user).filter(organization__slug=frame["organization"])
    return (
        device in push_notifications.of(list(members))
        and Question.objects.filter(pk=frame["id"], status=QuestionStatus.OPEN).exists()
    )


def addressed(device: Device, frame: dict[str, Any]) -> tuple[str, dict[str, str], bytes] | None:
    """The URL, the headers and the body. None if it is no longer to be sent."""
    if not _is_still_due(device, frame):
        return None
    with async_db.outside_the_pool():
        from pywebpush import WebPusher
    url = device.subscription["endpoint"]
    headers = _signature(f"{urlsplit(url).scheme}://{urlsplit(url).netloc}".removesuffix(":443")) | {
        "Content-Type": "application/octet-stream",
        "Content-Encoding": "aes128gcm",
        "TTL": str(_KEPT_SECONDS),
        "Urgency": "high" if frame["type"] == "question.opened" else "normal",
        "Topic": frame["id"].replace("-", ""),  # A withdrawal takes the place of a push that has not arrived.
    }
    return url, headers, WebPusher(device.subscription).encode(json.dumps(frame, ensure_ascii=False).encode())["body"]
