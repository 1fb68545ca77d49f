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
from delegation.models import Charge, DayTotal
line = Charge.objects.first()
same = {name: getattr(line, name) for name in ("buyer_id", "seller_id", "agent_id", "currency")}
days = [line.day.replace(day=1) + timedelta(days=n) for n in range(28)]
count, about = %d - Charge.objects.count(), {"amount": "0.01", "is_charged": True, "at": line.at}
Charge.objects.bulk_create((Charge(**same, **about, call_id=uuid4(), day=days[n %% 28]) for n in range(count)), 2000)
for day in days:
    calls = Charge.objects.filter(day=day).count()
    DayTotal.objects.update_or_create(**same, day=day, defaults={"calls": calls, "charged": f"{calls}e-2"})
"""


async def measure(echo: Gateway, *, on_postgres: bool) -> str:
    """All the lines are one agent's, in this month, so that the budget covers each of them."""
    price = {"slug": "echo", "capabilities": {"echo": {"price": {"fixed": "0.01", "currency": "EUR"}}}}
    budget = {"name": "all", "amount": "1000000", "currency": "EUR", "per": "month"}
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
                gateways.execute(gateway, _FILL % lines)
                taken.append(f"{median(await timed(call, 100)):.1f}")
    database = "PostgreSQL" if on_postgres else "SQLite"
    return f"A priced call under a budget, at 10,000 and 100,000 ledger lines, on {database} | {' and '.join(taken)} ms"
