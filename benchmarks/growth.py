"""What a large customer's work costs at two sizes, and how long another organization's calls wait meanwhile."""

import asyncio
import itertools
import json
import sqlite3
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from statistics import median
from typing import Any

import httpx

from benchmarks import callers, gateways, pages, searching
from benchmarks.callers import Caller
from benchmarks.gateways import Gateway
from benchmarks.processes import Group, group
from tests.support import documents as files

_SELLER = "/api/v1/organizations/seller"
_CUSTOMERS = """
from accounts.models import Agent, Organization
from drivethru.models import Binding, Customer
model = Binding.objects.filter(target__slug="large").first()
new = [Organization(slug=f"c{n}", name=f"c{n}") for n in range(Customer.objects.count(), %d)]
made = Organization.objects.bulk_create(new)
bots = Agent.objects.bulk_create(Agent(organization=o, slug="bot", name="bot", address=f"{o.slug}/bot") for o in made)
same = {"target": model.target, "toggles": model.toggles, "listing_terms": model.listing_terms}
Binding.objects.bulk_create(Binding(agent=each, **same) for each in bots)
Customer.objects.bulk_create(Customer(listing_id=model.target_id, organization=o, standing="accepted") for o in made)
"""
_SCHEDULES = """
from datetime import timedelta
from django.utils import timezone
from accounts.models import Agent
from delegation.models import Automation
Automation.objects.all().delete()
due, same = timezone.now() + timedelta(seconds=2), {"kind": "schedule", "cron": "0 0 1 1 *", "timezone": "UTC"}
for address, count, at in (("seller/echo", %d, due), ("bench/hop1", 1, due + timedelta(seconds=0.5))):
    agent = Agent.objects.get(address=address)
    names = (f"s{count}-{n}-{at:%%M%%S}" for n in range(count))
    Automation.objects.bulk_create(Automation(agent=agent, name=n, message="Hi", next_at=at, **same) for n in names)
"""


@dataclass
class _Site:
    processes: Group
    gateway: Gateway
    neighbour: Caller
    seller: httpx.Client

    def apply(self, *organizations: dict[str, Any]) -> None:
        (manifest := self.processes.folder / "more.yaml").write_text(json.dumps({"organizations": organizations}))
        gateways.command(self.gateway, "apply", str(manifest), "--accept-changes")

    def query(self, sql: str) -> list[Any]:
        with closing(sqlite3.connect(self.processes.folder / "data/db.sqlite3")) as database:
            return database.execute(sql).fetchall()

    async def cost(self, request: Callable[[], httpx.Response], status: int = 0) -> str:
        """The request's CPU and size, and the median and worst of the neighbour's calls, made five times a second."""
        await asyncio.sleep(1)
        before, waits = self.processes.cpu_seconds(), list[float]()
        work = asyncio.create_task(asyncio.to_thread(request))
        while not (waits and work.done()):
            await asyncio.wait([work], timeout=0.2 if waits else 0.02)
            waits += await callers.timed(self.neighbour.a2a, 1)
        reply, cpu = work.result(), self.processes.cpu_seconds() - before
        if reply.status_code != status and (status or not reply.is_success):
            raise RuntimeError(f"A wrong reply: {reply.status_code} {reply.text[:300]}")
        return f"{cpu:.2f} s, {len(reply.content) / 1000:,.0f} kB, waits {median(waits):.0f} / {max(waits):.0f} ms"


@asynccontextmanager
async def _site(echo: Gateway) -> AsyncIterator[_Site]:
    async with callers.session() as http:
        with group() as processes:
            gateway = gateways.ours(processes, echo)
            site = _Site(processes, gateway, Caller(http, gateway), pages.signed_in(gateway, "seller"))
            site.seller.timeout = httpx.Timeout(900)
            await callers.timed(site.neighbour.a2a, 10)
            yield site


def _agent(echo: Gateway, slug: str, tools: int) -> tuple[dict[str, Any], dict[str, Any]]:
    """A drive-thru with `echo` and other tools of twenty arguments each, and a binding to all of them."""
    fields = [{"name": f"field_{n}", "in": "query", "description": f"The field numbered {n}."} for n in range(20)]
    others = [each | {"schema": {"type": "string"}} for each in fields]
    paths = {f"/t{n}": {"get": {"operationId": f"tool_{n}", "parameters": others}} for n in range(tools - 1)}
    paths |= httpx.get(f"{echo.url}/openapi.json").json()["paths"]
    names = [each["get"]["operationId"] for each in paths.values()]
    api = {"name": "a", "prefix": "", "server": echo.url, "document": json.dumps({"openapi": "3.1.0", "paths": paths})}
    agent = {"slug": slug, "apis": [api], "drive_thru": {"capabilities": names}}
    return agent, {"drive_thru": f"seller/{slug}", "capabilities": names}


def _publish(site: _Site, pairs: list[tuple[dict[str, Any], dict[str, Any]]]) -> None:
    bot = {"slug": "bot", "bindings": [binding for _, binding in pairs]}
    site.apply({"slug": "seller", "agents": [agent for agent, _ in pairs]}, {"slug": "bench", "agents": [bot]})


def _lines(costs: dict[str, list[str]], sizes: str) -> str:
    return " |\n| ".join(f"{name}, at {sizes} | {' → '.join(each)}" for name, each in costs.items())


async def _cpu_of(site: _Site, work: Callable[[], Any]) -> float:
    """Milliseconds for each of 160 calls."""
    before = site.processes.cpu_seconds()
    await callers.together([work] * 16, 10)
    return (site.processes.cpu_seconds() - before) * 1000 / 160


async def capabilities(echo: Gateway) -> str:
    async with _site(echo) as site, callers.session() as http:
        _publish(site, [_agent(echo, f"tools{count}", count) for count in (10, 100, 1000)])
        works: dict[tuple[str, int], Callable[[], Any]] = {}
        for count in (10, 1000):
            caller = Caller(http, Gateway(site.gateway.url, site.gateway.key, "", f"/agents/seller/tools{count}/mcp"))
            body = {"target": f"seller/tools{count}", "capability": "echo", "arguments": {"text": "a"}, "wait": 30}
            works["REST", count] = partial(caller.rest, "/calls", body, status="completed")
            works["MCP", count] = partial(caller.mcp, result="data")
        rounds = [{key: await _cpu_of(site, work) for key, work in works.items()} for _ in range(8)]
        cpu = {key: median(each[key] for each in rounds[1:]) for key in works}
        costs = {
            f"A call's CPU over {way}": [f"{cpu[way, count]:.2f} ms" for count in (10, 1000)] for way in ("REST", "MCP")
        }
        buyer = pages.signed_in(site.gateway, "bench")
        buyer.get("/agents/seller/tools10/")
        listing = [await site.cost(partial(buyer.get, f"/agents/seller/tools{count}/")) for count in (100, 1000)]
    page = _lines({"A listing's page": listing}, "100 and 1,000 capabilities")
    return f"{_lines(costs, '10 and 1,000 capabilities')} |\n| {page}"


async def limits(echo: Gateway) -> str:
    """Two agents have the same limit. One has used it 2,000 times, and they take turns."""
    async with _site(echo) as site:
        rule = {"capability": "echo", "caller": "bench", "limit": {"per": "day", "calls": 10**6}}
        pairs = [_agent(echo, slug, 1) for slug in ("new", "used")]
        _publish(site, [(agent | {"standing_approvals": [rule]}, binding) for agent, binding in pairs])
        body = {"capability": "echo", "arguments": {"text": "a"}, "wait": 30}
        new, used = (
            partial(site.neighbour.rest, "/calls", body | {"target": f"seller/{slug}"}, status="completed")
            for slug in ("new", "used")
        )
        await callers.together([used] * 16, 125)
        await asyncio.sleep(6)  # Those calls are indexed meanwhile.
        rounds = [[median(await callers.timed(work, 10)) for work in (new, used)] for _ in range(5)]
    taken = [f"{median(each):.1f} ms" for each in zip(*rounds, strict=True)]
    return _lines({"An order under a limit": taken}, "0 and 2,000 earlier orders")


async def customers(echo: Gateway) -> str:
    costs: dict[str, list[str]] = {}
    async with _site(echo) as site:
        _publish(site, [_agent(echo, "large", 10)])
        agent = f"{_SELLER}/agents/large"
        for count in (100, 1000):
            gateways.execute(site.gateway, _CUSTOMERS % count)
            site.seller.get(agent)
            entries = [{"organization": f"c{n}", "reference": f"R{count}-{n}"} for n in range(count // 10)]
            requests = {
                "Changing one customer": partial(site.seller.put, f"{agent}/customers/c1", json={"reference": "A"}),
                "Changing a tenth of them": partial(
                    site.seller.patch, agent, json={"drive_thru": {"customers": entries}}
                ),
                "Changing the description": partial(site.seller.patch, agent, json={"description": f"For {count}."}),
            }
            for name, request in requests.items():
                costs.setdefault(name, []).append(await site.cost(request))
    return _lines(costs, "100 and 1,000 customers")


async def manifests(echo: Gateway) -> str:
    costs: dict[str, list[str]] = {}
    async with _site(echo) as site:
        for count in (30, 300):
            more = [
                {"slug": f"a{n}", "a2a": {"url": echo.url}, "drive_thru": {"capabilities": ["chat"]}}
                for n in range(count)
            ]
            site.apply({"slug": "seller", "agents": more})
            same = site.seller.get(_SELLER).json()
            edited = [each | {"description": f"One of {count}."} for each in same["agents"]]
            one, every = (same | {"agents": [*same["agents"][:at], *edited[at:]]} for at in (-1, 1))
            previewing = partial(site.seller.post, f"{_SELLER}/preview?prune=true")
            applying = partial(site.seller.patch, f"{_SELLER}?prune=true")
            requests = {
                "An unchanged apply with prune": partial(applying, json=same),
                "A preview of one change": partial(previewing, json=one),
                "A preview that changes every agent": partial(previewing, json=every),
                "An apply that changes every agent": partial(applying, json=every),
            }
            for name, request in requests.items():
                costs.setdefault(name, []).append(await site.cost(request))
    return _lines(costs, "30 and 300 agents")


async def erasure(echo: Gateway) -> str:
    costs = []
    for count in (2000, 20_000):
        async with _site(echo) as site:
            pages.fill(site.gateway, count)
            await asyncio.to_thread(site.apply, {"slug": "other", "agents": [_NEIGHBOUR]})
            site.neighbour.headers["Authorization"] = (
                f"Bearer {gateways.command(site.gateway, 'key', 'create', 'other/bot').strip()}"
            )
            costs.append(await site.cost(partial(site.seller.post, f"{_SELLER}/customers/bench/erase")))
    return _lines({"An erasure": costs}, "2,000 and 20,000 calls")


_NEIGHBOUR = {"slug": "bot", "bindings": [{"drive_thru": "seller/echo", "capabilities": ["chat"]}]}


async def refusals(echo: Gateway) -> str:
    schedules = [{"name": f"s{n}", "cron": "0 6 * * *", "message": "Hi"} for n in range(20_000)]
    bodies = {
        "20,000 schedules": {"schedules": schedules},
        "200,000 unknown fields": {f"k{n}": 1 for n in range(200_000)},
    }
    async with _site(echo) as site:
        site.seller.patch(f"{_SELLER}/agents/echo", json={})
        sending = {
            name: partial(site.seller.patch, f"{_SELLER}/agents/echo", content=json.dumps(body))
            for name, body in bodies.items()
        }
        return " |\n| ".join([f"Refusing {name} | {await site.cost(send, 400)}" for name, send in sending.items()])


async def schedules(echo: Gateway) -> str:
    late = []
    async with _site(echo) as site:
        for count in (200, 2000):
            gateways.execute(site.gateway, _SCHEDULES % count)
            [(name, due)] = site.query("SELECT name, next_at FROM delegation_automation WHERE name LIKE 's1-%'")
            while not (fired := site.query(f"SELECT at FROM delegation_firing WHERE name = '{name}'")):
                await asyncio.sleep(0.2)
            late.append(
                f"{(datetime.fromisoformat(fired[0][0]) - datetime.fromisoformat(due)).total_seconds():.1f} s late"
            )
    return _lines({"Another organization's schedule": late}, "200 and 2,000 schedules due just before")


async def lists(echo: Gateway) -> str:
    costs: dict[str, list[str]] = {}
    async with _site(echo) as site:
        headers = {"Authorization": f"Bearer {site.gateway.key}", "Accept": "application/json, text/event-stream"}
        bot = httpx.Client(base_url=site.gateway.url, headers=headers, timeout=120)
        listing = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "list_targets"}}
        bot.post("/mcp", json=listing)
        for first, count in itertools.pairwise((0, 10, 100)):
            _publish(site, [_agent(echo, f"t{n}", 50) for n in range(first, count)])
            requests = {
                "`list_targets`": partial(bot.post, "/mcp", json=listing),
                "`GET /targets`": partial(bot.get, "/api/v1/targets"),
                "`GET /directory`": partial(site.seller.get, "/api/v1/directory"),
            }
            for name, request in requests.items():
                costs.setdefault(name, []).append(await site.cost(request))
    return _lines(costs, "10 and 100 bindings of 50 tools")


async def disk(echo: Gateway) -> str:
    async with _site(echo) as site:
        sizes = []
        for _ in range(2):
            await callers.together([site.neighbour.a2a] * 16, 250)
            while site.query("SELECT 1 FROM delegation_call WHERE NOT indexed LIMIT 1"):
                time.sleep(0.5)
            [(used,)] = site.query("SELECT page_count - freelist_count FROM pragma_page_count, pragma_freelist_count")
            sizes.append(used * site.query("PRAGMA page_size")[0][0])
    return f"Disk for one small call | {(sizes[1] - sizes[0]) / 4000 / 1000:.2f} kB"


def _price_list(count: int) -> list[tuple[str, ...]]:
    rows = [(f"SKU-{n}", searching.words(n, 3), f"{n % 997}.50", f"{n % 89}.90") for n in range(count)]
    return [("Code", "Item", "List", "Trade"), *rows]


def _prose(count: int) -> bytes:
    pages = ("\n".join(searching.words(page * 50 + line, 10) for line in range(50)) for page in range(count))
    return bytes(files.pdf(*pages))


async def documents(echo: Gateway) -> str:
    kinds: dict[str, tuple[str, Callable[[int], bytes]]] = {
        "a workbook of 5,000 and 50,000 rows": ("xlsx", lambda times: files.workbook(A=_price_list(5000 * times))),
        "a CSV file of as many": ("csv", lambda times: "\n".join(map(",".join, _price_list(5000 * times))).encode()),
        "a PDF of 100 and 1,000 pages, each of 500 words": ("pdf", lambda times: _prose(100 * times)),
        "a PDF table of as many pages": ("pdf", lambda times: files.pdf_table(_price_list(4000 * times))),
    }
    lines = []
    async with _site(echo) as site:
        model = {"name": "openai:m", "base_url": echo.url}
        site.apply({"slug": "seller", "agents": [{"slug": f"reader{n}", "model": model} for n in range(len(kinds))]})
        for number, (name, (ending, make)) in enumerate(kinds.items()):
            site.seller.get(path := f"/agents/seller/reader{number}/editor/knowledge/upload/")
            form = {"audience": "organization", "csrfmiddlewaretoken": site.seller.cookies["csrftoken"]}
            sent = [{"uploads": (f"d{number}-{times}.{ending}", make(times))} for times in (1, 10)]
            costs = [await site.cost(partial(site.seller.post, path, data=form, files=each), 302) for each in sent]
            lines.append(f"Uploading {name} | {' → '.join(costs)}")
    return " |\n| ".join(lines)


MEASURES = (capabilities, limits, customers, manifests, refusals, schedules, lists, documents, disk, erasure)
