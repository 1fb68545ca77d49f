"""How Drive-Thru itself behaves with many calls, sockets, rows and bytes. Each returns lines for the report."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from functools import partial
from statistics import median
from typing import Any

import psutil

from benchmarks import callers, gateways, pages
from benchmarks.callers import Caller, percentile, timed
from benchmarks.gateways import Gateway
from benchmarks.processes import group

_ASK = {"target": "seller/echo", "message": "ask", "wait": 60}


async def slow_calls(echo: Gateway, count: int, seconds: float) -> str:
    async with callers.session() as http:
        with group() as site:
            caller = Caller(http, gateways.ours(site, echo))
            await timed(caller.a2a, 10)
            alone, began = median(await timed(caller.a2a, 40)), time.monotonic()
            slow = asyncio.gather(*(caller.a2a(f"sleep {seconds}") for _ in range(count)))
            await asyncio.sleep(0.5)
            await caller.a2a()  # It queues behind their arrival, so after it they are all waiting.
            meanwhile, megabytes = median(await timed(caller.a2a, 20)), site.megabytes()
            await slow
            took, megabytes = time.monotonic() - began, max(megabytes, site.megabytes())
    return (
        f"{count:,} calls at once of {seconds:g} s each | all done in {took:.1f} s, {took / seconds:.2f} times one, "
        f"in {megabytes:.0f} MB; "
        f"a quick call took {meanwhile:.1f} ms meanwhile, and {alone:.1f} ms alone"
    )


async def questions(echo: Gateway, sockets: int, times: int) -> str:
    async with callers.session() as http:
        with group() as site:
            gateway = gateways.ours(site, echo)
            caller, up, down = Caller(http, gateway), [], []
            idle = Caller(http, gateway, gateways.command(gateway, "key", "create", "bench/idle").strip())
            await timed(caller.a2a, 10)
            async with AsyncExitStack() as stack:
                for each in [idle] * sockets + [caller]:
                    connecting = http.ws_connect(f"{gateway.url}/ws/v1/events", headers=each.headers)
                    await (inbox := await stack.enter_async_context(connecting)).receive_json()

                async def next_frame(kind: str, status: str) -> Any:
                    while True:
                        frame = await inbox.receive_json()
                        if frame["type"] == kind and (shown := frame[kind.partition(".")[0]])["status"] == status:
                            return shown

                for _ in range(times):
                    await caller.rest("/calls", _ASK | {"wait": 0})
                    question = await next_frame("question.opened", "open")
                    up.append((time.time() - float(question["items"][0]["text"])) * 1000)
                    await asyncio.sleep(0.02)
                    began, answers = time.time(), {"reply": {"other": "yes"}}
                    await inbox.send_json({"type": "question.answer", "id": question["id"], "answers": answers})
                    down.append(
                        (float((await next_frame("call.updated", "completed"))["result"]["text"]) - began) * 1000
                    )
                await inbox.close()
                plain = await timed(caller.a2a, times)
    p95 = [percentile(sorted(each), 0.95) for each in (up, down, plain)]
    words = "question to inbox {:.1f} ms, answer to upstream {:.1f} ms, plain call {:.1f} ms".format(*p95)
    return f"p95 with {sockets:,} idle sockets | {words}"


async def parked(echo: Gateway, count: int, idle_seconds: float) -> str:
    async with callers.session() as http:
        with group() as site:
            park = partial(Caller(http, gateways.ours(site, echo)).rest, "/calls", _ASK, status="input_required")
            await callers.together([park] * 8, 5)
            process = psutil.Process(site.pids[0])
            before = site.megabytes(), process.num_threads()
            await callers.together([park] * 8, count // 8)
            await asyncio.sleep(45)  # An open call's words are indexed once it is half a minute old.
            cpu = site.cpu_seconds()
            await asyncio.sleep(idle_seconds)
            share, grown = (site.cpu_seconds() - cpu) / idle_seconds, site.megabytes() - before[0]
            return (
                f"{count:,} calls parked on questions | {grown:.0f} MB more, threads {before[1]} to "
                f"{process.num_threads()}, open sockets {len(process.net_connections())}, idle CPU {share:.1%}"
            )


async def depth_and_size(echo: Gateway, times: int) -> str:
    async with callers.session() as http:
        with group() as site:
            gateway = gateways.ours(site, echo)
            owner, bot, depths, sizes = Caller(http, gateway, gateway.person_key), Caller(http, gateway), [], []
            for depth in (1, 2, 4, 8):
                body = {"target": f"bench/hop{depth}", "message": f"relay {depth - 1}", "wait": 60}
                depths.append(
                    f"{median(await timed(partial(owner.rest, '/calls', body, status='completed'), times)):.0f}"
                )
            for size in (300_000, 3_000_000):
                sizes.append(f"{median(await timed(partial(bot.a2a, 'x' * size), times)):.0f}")
    chains = f"Chains of depth 1, 2, 4 and 8 | {', '.join(depths)} ms"
    return f"{chains} |\n| Messages of 300 kB and 3 MB | {', '.join(sizes)} ms"


async def rows(echo: Gateway, calls: int, *, on_postgres: bool) -> str:
    async with callers.session() as http:
        with group() as site:
            gateway = gateways.ours(site, echo, on_postgres=on_postgres)
            owner, bot = Caller(http, gateway, gateway.person_key), Caller(http, gateway)
            await bot.a2a()
            chain = await owner.rest("/calls", {"target": "bench/hop4", "message": "relay 3", "wait": 60})
            await callers.together([partial(owner.rest, "/calls", _ASK)], 5)
            works: dict[str, Callable[[], Awaitable[Any]]] = {
                "call": bot.a2a,
                "inbox": partial(owner.rest, "/questions"),
                "search": partial(owner.rest, "/directory?q=word1007&limit=10"),
                "trace": partial(owner.rest, f"/calls/{chain['id']}/tree"),
            }
            taken: dict[str, list[str]] = {name: [] for name in works}
            for total in (calls // 10, calls):
                pages.fill(gateway, total, total // 100)
                for name, work in works.items():
                    taken[name].append(f"{median(await timed(work, 40)):.1f}")
    database, results = "PostgreSQL" if on_postgres else "SQLite", (f"{n} {' to '.join(ms)}" for n, ms in taken.items())
    return f"{calls // 10:,} to {calls:,} calls, and a listing per 100, on {database} | {', '.join(results)} ms"
