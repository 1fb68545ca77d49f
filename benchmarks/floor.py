"""The least that a gateway which stores its calls can do on our stack: a key look-up, and a write on each side."""

import os
from typing import Any

import django

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "marketplace.settings")
django.setup()

from django.db import transaction  # noqa: E402

from accounts import principals  # noqa: E402
from accounts.models import AuditEntry  # noqa: E402
from marketplace.lib import db, outbound  # noqa: E402
from marketplace.lib.http import Exchange  # noqa: E402


@transaction.atomic
def _accept(key: str, body: bytes) -> int:
    return AuditEntry.objects.create(organization=principals.from_key(key).organization, subject=body.decode()).pk


async def application(scope: Any, receive: Any, send: Any) -> None:
    exchange = Exchange(scope, receive, send)
    body = await exchange.body()
    row = await db.run(_accept, exchange.headers["authorization"].removeprefix("Bearer "), body)
    reply = await outbound.client().post(os.environ["UPSTREAM"] + "/a2a", content=body)
    await db.run(AuditEntry.objects.filter(pk=row).update, actor=reply.text)
    await exchange.reply_with(reply.content, 200, None)
