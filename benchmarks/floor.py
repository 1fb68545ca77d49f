"""The least that a gateway which stores its calls can do on our stack: a key look-up, and a write on each side."""

import os
from typing import Any

import django

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "marketplace.settings")
django.setup()

from django.db import transaction

from accounts import principals
from accounts.models import AuditEntry
from marketplace.lib.database import async_db
from marketplace.lib.http import outbound
from marketplace.lib.http.asgi_routes import Exchange


@transaction.atomic
def _accept(key: str, body: bytes) -> int:
    return AuditEntry.objects.create(organization=principals.from_key(key).organization, subject=body.decode()).pk


async def application(scope: Any, receive: Any, send: Any) -> None:
    exchange = Exchange(scope, receive, send)
    body = await exchange.body()
    row = await async_db.run(_accept, exchange.headers["authorization"].removeprefix("Bearer "), body)
    reply = await outbound.client().post(os.environ["UPSTREAM"] + "/a2a", content=body)
    await async_db.run(AuditEntry.objects.filter(pk=row).update, actor=reply.text)
    await exchange.reply_with(reply.content, 200, None)
