"""What a load balancer or a monitor asks. These answer under any host name."""

from accounts.models import Canary
from marketplace.lib import db
from marketplace.lib.http import Exchange


async def alive(exchange: Exchange) -> None:
    await exchange.reply({"status": "alive"})


async def ready(exchange: Exchange) -> None:
    await db.run(Canary.objects.exists)
    await exchange.reply({"status": "ready"})


PROBES = {"/healthz": alive, "/readyz": ready}
