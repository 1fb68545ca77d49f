"""Where a trigger's deliveries arrive. It is plain ASGI, so that a bad signature costs no thread."""

import time
from dataclasses import dataclass
from functools import lru_cache

from delegation.automation import triggers
from delegation.models import Automation
from marketplace.lib.concurrency import fair_scheduler
from marketplace.lib.database import async_db
from marketplace.lib.http.asgi_routes import Exchange

_READS_A_SECOND = 10


@dataclass
class _Known:
    """A trigger as it was last read. In a flood, signatures are checked against this, and the database is spared."""

    trigger: Automation | None = None
    second: int = 0
    reads: int = 0


@lru_cache(maxsize=1000)
def _known(address: str, name: str) -> _Known:
    return _Known()


async def receive(exchange: Exchange, address: str, name: str) -> None:
    exchange.check_host()
    delivery = triggers.Delivery(exchange.headers, await exchange.body(triggers.MAX_BODY_BYTES))
    known, second = _known(address.lower()[:200], name.lower()[:100]), int(time.monotonic())
    known.second, known.reads = second, known.reads + 1 if known.second == second else 1
    if known.reads <= _READS_A_SECOND or known.trigger is None:
        known.trigger = await async_db.run(triggers.find, address, name)
    trigger = triggers.check_signature(known.trigger, delivery)
    fair_scheduler.work_for(trigger.agent.organization_id)
    call_id = await async_db.run(triggers.deliver, trigger, delivery)
    await exchange.reply({"call_id": call_id and str(call_id)}, 202 if call_id else 200)
