"""One organization's call beside each kind of heavy tenant, which works without a pause from a process of its own.

As a script, it is that tenant. Usage: NAME URL CREDENTIALS UPSTREAM.
"""

import asyncio
import json
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from statistics import median
from typing import Any

import httpx

from benchmarks import callers, gateways, pages
from benchmarks.callers import Caller
from benchmarks.gateways import Gateway
from benchmarks.processes import group

_ORGANIZATION = "/api/v1/organizations/seller"


def _call(capability: str, arguments: Any = None, **more: Any) -> dict[str, Any]:
    return {"target": "seller/heavy", "capability": capability, "arguments": arguments, "wait": 60, **more}


def _tenants(client: httpx.Client, upstream: str) -> dict[str, tuple[int, Callable[[], object]]]:
    """For each, how many requests it keeps going at once, and one such request."""
    many = {"agents": [{"slug": f"a{n}", "a2a": {"url": upstream}} for n in range(104)]}
    rows = json.dumps(_call("unique", {"rows": [{"n": n} for n in range(3000)]}))
    calling = partial(client.post, "/api/v1/calls")
    return {
        "3,000 objects under `uniqueItems`": (1, partial(calling, content=rows)),
        "260 calls at once": (1, lambda: asyncio.run(_flood(client))),
        "16 syncs of a slow upstream": (16, partial(client.post, f"{_ORGANIZATION}/agents/slow/sync")),
        "A sync with 1,000 bindings": (1, partial(client.post, f"{_ORGANIZATION}/agents/echo/sync")),
        "An unchanged manifest of 104 agents": (1, partial(client.patch, _ORGANIZATION, json=many)),
        "Listing those agents": (1, partial(client.get, f"{_ORGANIZATION}/agents")),
        "The playground of an agent with 10,000 calls": (1, partial(client.get, "/agents/seller/echo/playground")),
        "A 200 MB body": (1, lambda: calling(content=(bytes(2**20) for _ in range(200)))),
        "A 10 MB JSON reply": (1, partial(calling, json=_call("chat", message="big 10"))),
        "Listing such calls": (1, partial(client.get, "/api/v1/calls")),
        "A receiver that hangs, with 3,000 deliveries due": (1, partial(time.sleep, 1)),
    }


async def _flood(client: httpx.Client) -> None:
    async with callers.session() as http:
        caller = Caller(http, Gateway(str(client.base_url), client.headers["Authorization"].split()[1], ""))
        await callers.together([partial(caller.rest, "/calls", _call("chat", message="Hi"))] * 260, 10**6)


def _prepare(gateway: Gateway, upstream: str, owner: httpx.Client) -> None:
    heavy = {
        "slug": "heavy",
        "a2a": {"url": upstream},
        "mcp_servers": [{"name": "m", "url": f"{upstream}/mcp", "prefix": ""}],
    }
    many = [{"slug": f"a{n}", "a2a": {"url": upstream}} for n in range(104)]
    slow = {"slug": "slow", "a2a": {"url": f"{upstream}/slow"}}
    owner.patch(_ORGANIZATION, json={"agents": [heavy, slow, *many]}).raise_for_status()
    pages.fill(gateway, 10_000)
    gateways.execute(gateway, _BINDINGS)


_BINDINGS = """
from accounts.models import Agent
from drivethru.models import Binding
model = Binding.objects.get()
names = (f"buyer{n}" for n in range(1000))
buyers = [Agent(organization=model.agent.organization, slug=n, name=n, address=f"bench/{n}") for n in names]
Agent.objects.bulk_create(buyers)
same = {"target": model.target, "toggles": model.toggles, "listing_terms": model.listing_terms}
Binding.objects.bulk_create(Binding(agent=each, **same) for each in buyers)
"""
_DELIVERIES = """
from accounts.models import Webhook
from delegation.models import Delivery
hook = Webhook.objects.get()
Delivery.objects.bulk_create(Delivery(webhook=hook, body={"type": "call.updated"}) for _ in range(3000))
"""


async def _waits(caller: Caller, seconds: float = 2.5) -> list[float]:
    taken, end = [], time.monotonic() + seconds
    while time.monotonic() < end:
        taken += await callers.timed(caller.a2a, 1)
    return taken


async def measure(echo: Gateway, *, on_postgres: bool) -> str:
    lines = []
    async with callers.session() as http:
        with group() as site:
            gateway, theirs = gateways.ours(site, echo, on_postgres=on_postgres), gateways.upstream(site)
            await (light := Caller(http, gateway)).a2a()
            owner = pages.signed_in(gateway, "seller")
            _prepare(gateway, theirs.url, owner)
            credentials = json.dumps([owner.headers["Authorization"], dict(owner.cookies)])
            for name in _tenants(owner, theirs.url):
                alone = median(await _waits(light))
                if "deliveries" in name:
                    owner.patch(_ORGANIZATION, json={"webhook": {"url": f"{theirs.url}/hang"}}).raise_for_status()
                    gateways.execute(gateway, _DELIVERIES)
                with group() as tenant:
                    process = tenant.spawn(
                        [sys.executable, "-m", "benchmarks.neighbours", name, gateway.url, credentials, theirs.url]
                    )
                    await _waits(light)  # Meanwhile the tenant starts.
                    beside = await _waits(light, 15 if "10 MB" in name else 2.5)  # Each of those takes seconds.
                    if process.poll() is not None:
                        raise RuntimeError(f"The tenant '{name}' stopped. Its output is in .bench/log.")
                while owner.get("/api/v1/calls?status=running&limit=1").json()["results"]:
                    await asyncio.sleep(0.5)
                await asyncio.sleep(1)
                database = "PostgreSQL" if on_postgres else "SQLite"
                waits = f"{median(beside):.0f} / {max(beside):.0f} ms"
                lines.append(f"{name}, on {database} | waits {waits}, and {alone:.1f} ms alone")
    return " |\n| ".join(lines)


def _keep_going(request: Callable[[], object]) -> None:
    while True:
        with suppress(httpx.TransportError):
            reply = request()
            if isinstance(reply, httpx.Response) and reply.status_code == 429:
                time.sleep(float(reply.headers["Retry-After"]))
            elif isinstance(reply, httpx.Response) and reply.status_code != 413:
                reply.raise_for_status()


if __name__ == "__main__":
    chosen, url, given, upstream_url = sys.argv[1:]
    authorization, cookies = json.loads(given)
    own = httpx.Client(base_url=url, headers={"Authorization": authorization}, cookies=cookies, timeout=120)
    at_once, work = _tenants(own, upstream_url)[chosen]
    for _ in range(at_once - 1):
        threading.Thread(target=_keep_going, args=[work], daemon=True).start()
    _keep_going(work)
