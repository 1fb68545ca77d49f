"""What a load balancer or a monitor asks. These answer under any host name."""

import hmac

from django.conf import settings

from delegation.models import BackgroundFailure
from marketplace.lib import outages
from marketplace.lib.database import async_db
from marketplace.lib.errors import Refusal, not_found
from marketplace.lib.http.asgi_routes import Exchange


async def alive(exchange: Exchange) -> None:
    await exchange.reply({"status": "alive"})


async def ready(exchange: Exchange) -> None:
    """Failing background work is named, but it fails no probe, since a load balancer would then drop every process."""
    failing = [each.name for each in await async_db.run_at_once(BackgroundFailure.recent)]
    if cause := outages.unwritable():
        raise Refusal("unavailable", f"The database cannot be written: {cause}. Is its disk full?", retry_after=5)
    await exchange.reply({"status": "degraded", "failing": failing} if failing else {"status": "ready"})


async def metrics(exchange: Exchange) -> None:
    given = exchange.headers.get("authorization", "").encode()
    if not settings.METRICS_TOKEN or not hmac.compare_digest(given, f"Bearer {settings.METRICS_TOKEN}".encode()):
        raise not_found("page")
    from delegation.reports import metrics

    await exchange.reply_with(
        await async_db.run_at_once(metrics.exposition), 200, {"Content-Type": metrics.CONTENT_TYPE}
    )


PROBES = {"/healthz": alive, "/readyz": ready, "/metrics": metrics}
