"""`make bench`. Everything runs on loopback, is bounded in count, and checks each reply."""

import argparse
import asyncio
import resource
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

from benchmarks import apis, budgets, compare, every_route, gateways, growth, hooks, load, neighbours, pages, searching
from benchmarks.processes import ROOT, group

PARTS = [
    "compare",
    "slow",
    "questions",
    "parked",
    "shape",
    "rows",
    "pages",
    "growth",
    "routes",
    "neighbours",
    "apis",
    "budgets",
    "directory",
    "knowledge",
    "schedules",
    "hooks",
]


async def run(parts: list[str], *, tiny: bool, document: Path | None) -> None:
    with group() as processes:
        echo = gateways.upstream(processes)
        if "compare" in parts:
            starters = {compare.OURS: compare.STARTERS[compare.OURS]} if tiny else compare.STARTERS
            costs = await compare.measure(starters, echo, 1 if tiny else 5)
            print(compare.table(costs), flush=True)
            if not tiny:
                (ROOT / "docs/images/cpu.svg").write_text(compare.chart(costs))
        loads: dict[str, list[Callable[[], Awaitable[str]]]] = {
            "slow": [lambda: load.slow_calls(echo, 200, 5), lambda: load.slow_calls(echo, 1000, 10)],
            "questions": [lambda: load.questions(echo, 1000, 100)],
            "parked": [lambda: load.parked(echo, 10_000, 20)],
            "shape": [lambda: load.depth_and_size(echo, 15)],
            "rows": [
                lambda: load.rows(echo, 10**6, on_postgres=False),
                lambda: load.rows(echo, 10**6, on_postgres=True),
            ],
            "pages": [partial(asyncio.to_thread, pages.measure, echo, 10**5, on_postgres=on) for on in (False, True)],
            "growth": [partial(each, echo) for each in growth.MEASURES],
            "routes": [partial(asyncio.to_thread, every_route.measure, 9, 90)],
            "neighbours": [partial(neighbours.measure, echo, on_postgres=on) for on in (False, True)],
            "budgets": [partial(budgets.measure, echo, on_postgres=on) for on in (False, True)],
            "directory": [partial(searching.directory, echo)],
            "knowledge": [partial(asyncio.to_thread, searching.knowledge, echo)],
            "schedules": [partial(searching.schedules, echo)],
            "hooks": [partial(hooks.measure, echo)],
            "apis": [partial(apis.imports, echo, document), partial(apis.calls, echo)],
        }
        print("\n| Load | Result |\n| --- | --- |")
        if tiny:
            loads = {
                "slow": [partial(load.slow_calls, echo, 5, 1)],
                "rows": [partial(load.rows, echo, 200, on_postgres=False)],
            }
        for measure in (each for part in parts for each in loads.get(part, [])):
            print(f"| {await measure()} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--tiny", action="store_true", help="just check that our side of it works")
    parser.add_argument("--document", type=Path, help="a further OpenAPI document for `apis` to import")
    given = parser.parse_args()
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (8192 if hard == resource.RLIM_INFINITY else min(hard, 65_536), hard))
    asyncio.run(run(given.only, tiny=given.tiny, document=given.document))
