"""What a priced call costs as its buyer's ledger grows."""

import json
from functools import partial
from statistics import median

from benchmarks import callers, gateways
from benchmarks.callers import Caller, timed
from benchmarks.gateways import Gateway
from benchmarks.processes import group

_FILL = """
from datetime import timedelta
from uuid import uuid4
from delegation.models import Charge, PeriodTotal
from delegation.money import periods
line = Charge.objects.first()
same = {name: getattr(line, name) for name in ("buyer_id", "seller_id", "agent_id", "currency", "target")}
days = periods.around(line.day, "%s").days
count, about = %d - Charge.objects.count(), {"amount": "0.01", "is_charged": True, "at": line.at}
lines = (Charge(**same, **about, call_id=uuid4(), day=days[n %% len(days)]) for n in range(count))
Charge.objects.bulk_create(lines, 2000)
for per, span in {(per, periods.around(day, per)) for per in PeriodTotal.PERS for day in days}:
    calls = Charge.objects.filter(buyer=line.buyer_id, day__range=(span.first, span.last)).count()
    sums = {"calls": calls, "charged": f"{calls}e-2"}
    PeriodTotal.objects.update_or_create(**same, per=per, day=span.first, defaults=sums)
"""


async def measure(echo: Gateway, *, on_postgres: bool) -> str:
    monthly, yearly = [await _measure(echo, per, on_postgres=on_postgres) for per in ("month", "year")]
    what = "A priced call under a budget, at 10,000 and 100,000 ledger lines"
    return f"{what}, on {'PostgreSQL' if on_postgres else 'SQLite'} | Monthly: {monthly} ms. Yearly: {yearly} ms."


async def _measure(echo: Gateway, per: str, *, on_postgres: bool) -> str:
    """All the lines are one agent's, spread over the budget's period, so that it covers each of them."""
    price = {"slug": "echo", "capabilities": {"echo": {"price": {"fixed": "0.01", "currency": "EUR"}}}}
    budget = {"name": "all", "amount": "1000000", "currency": "EUR", "per": per}
    bot = {"slug": "bot", "bindings": [{"drive_thru": "seller/echo"}]}
    both = [{"slug": "seller", "agents": [price]}, {"slug": "bench", "agents": [bot], "budgets": [budget]}]
    async with callers.session() as http:
        with group() as site:
            gateway, manifest = gateways.ours(site, echo, on_postgres=on_postgres), site.folder / "budgets.yaml"
            manifest.write_text(json.dumps({"organizations": both}))
            gateways.command(gateway, "apply", str(manifest), "--accept-changes")
            body = {"target": "seller/echo", "capability": "echo", "arguments": {"text": "a"}, "wait": 30}
            call, taken = partial(Caller(http, gateway).rest, "/calls", body, status="completed"), []
            await timed(call, 10)
            for lines in (10_000, 100_000):
                gateways.execute(gateway, _FILL % (per, lines))
                taken.append(f"{median(await timed(call, 100)):.1f}")
    return " and ".join(taken)
