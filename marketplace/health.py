"""What a load balancer or a monitor asks. These answer under any host name."""

import hmac

from django.conf import settings

from accounts.models import Canary
from marketplace.lib import db
from marketplace.lib.errors import not_found
from marketplace.lib.http import Exchange


async def alive(exchange: Exchange) -> None:
    await exchange.reply({"status": "alive"})


async def ready(exchange: Exchange) -> None:
    await db.run(Canary.objects.exists)
    await exchange.reply({"status": "ready"})


async def metrics(exchange: Exchange) -> None:
    given = exchange.headers.get("authorization", "").encode()
    if not settings.METRICS_TOKEN or not hmac.compare_digest(given, f"Bearer {settings.METRICS_TOKEN}".encode()):
        raise not_found("page")
    from delegation import metrics

    await exchange.reply_with(await db.run(metrics.exposition), 200, {"Content-Type": metrics.CONTENT_TYPE})


PROBES = {"/healthz": alive, "/readyz": ready, "/metrics": metrics}
