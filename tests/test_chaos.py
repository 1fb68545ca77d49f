"""Mixed calls through seeded faults. The upstream's own ledger is the judge. `make chaos` runs it at full size."""

import asyncio
import itertools
import os
import random
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime

import httpx
import pytest
import redis
from mcp.server import MCPServer

from tests.support.faults import fail_each_loop, forget_injected_errors, full_disk, migrate_column, step_clock
from tests.support.proxies import Cutter, Flaky
from tests.support.services import until
from tests.support.upstreams import SHORTAGE, Upstreams
from tests.support.world import World

CALLS, FAULTS = int(os.environ.get("CHAOS_CALLS", 160)), int(os.environ.get("CHAOS_FAULTS", 0))
SEED = int(os.environ.get("CHAOS_SEED", 1))
LEASE = 2 if FAULTS else 4
"""The short run shares its machine with other tests, which can stall a process for as long as a fault would."""
KINDS = ["read", "order", "pay", "approval", "question", "chain", "polled", "hung up"]

ORDERS = ["order", "pay", "polled", "hung up"]

pytestmark = pytest.mark.once


def faults_of(site, cutter, scaled):
    def freeze(process):
        process.send_signal(signal.SIGSTOP)
        time.sleep(LEASE * 2.5)
        process.send_signal(signal.SIGCONT)

    def fill_disk():
        with full_disk(site):
            time.sleep(LEASE * 1.5)

    def set_clock_back():
        step_clock(site, -600)
        time.sleep(1)
        step_clock(site, 0)

    shared = {
        "cut": cutter.cut,
        "fill the disk": fill_disk,
        "step the clock": set_clock_back,
        "fail each background loop": lambda: fail_each_loop(site),
    }
    if scaled is None:
        return shared | {"kill the server": site.restart, "freeze the server": lambda: freeze(site.process)}

    def kill_worker_and_beat():
        scaled.workers.pop(0).kill()
        scaled.workers.append(site.spawn("worker", "--beat"))

    def restart(service):
        service.stop()
        time.sleep(LEASE * 1.5)
        service.start()

    return shared | {
        "kill a web process": site.restart,
        "kill a worker and its beat": kill_worker_and_beat,
        "freeze a worker": lambda: freeze(scaled.workers[0]),
        "flush Redis": lambda: redis.Redis.from_url(scaled.redis.url).flushall(),
        "restart Redis": lambda: restart(scaled.redis),
        "restart PostgreSQL": lambda: restart(scaled.postgres),
        "migrate a column": lambda: migrate_column(site),
    }


class Run:
    def __init__(self, world, urls):
        self.world, self.urls, self.done = world, itertools.cycle(urls), threading.Event()
        self.accepted, self.answers, self.approved, self.windows = {}, {}, set(), []

    def insist(self, client, method, path, body=None, **headers):
        """As a careful client does: the same request again, until the site says something final."""

        def attempt():
            with suppress(httpx.TransportError):
                response = client.request(method, f"{next(self.urls)}/api/v1{path}", json=body, headers=headers)
                assert response.status_code != 500, response.text
                return response.status_code not in (429, 503) and response

        return until(attempt, 180, every=0.2)

    def hang_up(self, client, path, body, **headers):
        with suppress(httpx.TransportError):
            return client.post(next(self.urls) + path, json=body, headers=headers, timeout=0.2)

    def order_over_mcp(self, arguments):
        """As a model does, with no key: it hangs up, and then repeats the order until it hears how that ended."""
        body = {
            "jsonrpc": "2.0",
            "id": arguments["n"],
            "method": "tools/call",
            "params": {"name": "order", "arguments": arguments},
        }
        path, accept = f"/agents/{self.world.desk}/mcp", {"Accept": "application/json, text/event-stream"}

        def ended(reply):
            call = reply.json().get("result", {}).get("structuredContent", {})
            return call.get("status") in ("completed", "failed", "canceled") and call["id"]

        def outcome():
            with suppress(httpx.TransportError):
                return ended(self.world.bot.post(next(self.urls) + path, json=body, headers=accept))

        in_time = self.hang_up(self.world.bot, path, body, **accept)  # An order that fails at once is heard of.
        return (in_time and ended(in_time)) or until(outcome, 180, every=0.2)

    def send(self, number):
        world, kind = self.world, KINDS[number % len(KINDS)]
        order = {"target": world.desk, "capability": "order", "arguments": {"n": number, "quantity": 1, "sleep": 0.3}}
        if kind == "hung up":
            self.accepted[number] = self.order_over_mcp({"n": number, "quantity": 1, "sleep": 2})
            return
        echo = {"target": world.desk, "capability": "echo"}
        body = {
            "read": echo | {"arguments": {"n": number, "sleep": 0.3}},
            "order": order,
            "polled": order | {"target": f"{world.seller}/polled"},
            "pay": {"target": world.desk, "capability": "bank_pay", "arguments": {"n": number}},
            "approval": order | {"arguments": {"n": number, "quantity": 2}},
            "question": echo | {"arguments": {"n": number, "ask": SHORTAGE}},
            "chain": echo | {"target": world.purchasing, "arguments": {"n": number, "relay": order}},
        }[kind] | {"wait": number // len(KINDS) % 2}
        caller = world.buying if kind == "chain" else world.bot
        if number % 7 == 0:
            self.hang_up(caller, "/api/v1/calls", body | {"wait": 30}, **{"Idempotency-Key": str(number)})
        replies = [
            self.insist(caller, "POST", "/calls", body, **{"Idempotency-Key": str(number)})
            for _ in range(1 + (number % 5 == 0))
        ]
        [self.accepted[number]] = {reply.json()["id"] for reply in replies}

    def attend(self):
        while not self.done.wait(0.2):
            for client in (self.world.bot, self.world.selling):
                for question in self.insist(client, "GET", "/questions").json()["results"]:
                    number, item = question["facts"].get("n"), question["items"][0]["id"]
                    choice = "partial" if number is None else "approve" if number // len(KINDS) % 3 else "reject"
                    self.approved |= {number} if choice == "approve" else set()
                    answers = {item: {"selected": [choice]}}
                    reply = self.insist(client, "POST", f"/questions/{question['id']}/answer", {"answers": answers})
                    assert reply.status_code in (200, 409)
                    self.answers[question["call_id"]] = answers

    def every_call(self):
        calls, path = {}, "/calls?limit=500"
        while path:
            page = self.insist(self.world.buying, "GET", path).json()
            calls |= {each["id"]: each for each in page["results"]}
            path = page["next"] and page["next"].partition("/api/v1")[2]
        return calls


@pytest.mark.parametrize("mode", ["one process", "scaled out"])
def test_no_call_is_lost_no_order_goes_twice_and_no_status_is_false(new_site, cluster, mode):
    upstreams, settings = (
        Upstreams(),
        {"LEASE_SECONDS": LEASE, "EMAIL_URL": "dummymail://", "module": "tests.support.faults"},
    )
    cutter, bank, paid = Cutter(upstreams), MCPServer("bank", log_level="CRITICAL"), []

    @bank.tool()
    async def pay(n: int) -> str:
        paid.append(n)
        await asyncio.sleep(0.5)
        return "paid"

    scaled = cluster(workers=2, **settings) if mode == "scaled out" else None
    site = scaled.site if scaled else new_site(**settings).start()
    world, granted = World(site, upstreams.shop()), ["echo", "order", "bank_pay"]
    rules = [
        {"capability": "order", "caller": world.buyer, "when": {"quantity": {"max": 1}}},
        {"capability": "bank_pay", "caller": world.buyer},
    ]
    servers = [{"name": "bank", "url": upstreams.mcp(bank)}]
    world.change(world.desk, mcp_servers=servers, drive_thru={"capabilities": granted}, standing_approvals=rules)
    polled, listed = upstreams.shop(streaming=False), {"capabilities": ["order"]}
    world.change(
        f"{world.seller}/polled",
        a2a={"url": polled.url, "enforces_grants": True},
        capabilities={"order": {"effect": "irreversible"}},
        drive_thru=listed,
        standing_approvals=rules[:1],
    )
    world.change(
        world.purchasing,
        bindings=[
            {"drive_thru": world.desk, "capabilities": granted},
            {"drive_thru": f"{world.seller}/polled", **listed},
        ],
        hold_seconds=3600,
        capabilities={"echo": {"idempotent": True}},
    )
    (scaled or site).restart()  # A process warms up for the kinds of upstream that are stored when it starts.
    flaky = Flaky(upstreams, every=8)
    assert world.bot and world.buying and world.selling
    run, faults = Run(world, [site.url, *([scaled.second_url] if scaled else [])]), faults_of(site, cutter, scaled)
    plan = (list(faults) * FAULTS)[:FAULTS] or list(faults)
    (chance := random.Random(SEED)).shuffle(plan)

    with ThreadPoolExecutor(13) as pool:
        attending = pool.submit(run.attend)
        try:
            for index, fault in enumerate(plan):
                batch = [pool.submit(run.send, number) for number in range(index, CALLS, len(plan))]
                chance.choice(batch[: len(batch) // 2 + 1]).result()
                began = time.time()
                faults[fault]()
                run.windows.append((began, time.time() + 1))
                [each.result() for each in batch]
            until(
                lambda: attending.done() or all(each["finished_at"] for each in run.every_call().values()), 180, every=1
            )
        finally:
            run.done.set()
        attending.result()
    world.shop.closed = True

    calls, ledger = run.every_call(), Counter([*paid, *(each["n"] for each in (*world.shop.orders, *polled.orders))])
    assert len(run.accepted) == CALLS
    roots = {id: call for id, call in calls.items() if call["depth"] == 1}
    twice = {call["arguments"]["n"] for id, call in roots.items() if id not in run.accepted.values()}
    assert not twice, (
        f"Made twice: {[call for call in roots.values() if call['arguments']['n'] in twice]} {run.windows}"
    )
    assert set(run.accepted.values()) == roots.keys()
    assert [number for number, times in ledger.items() if times > 1] == [], "An order was placed twice."
    assert {number for number in ledger if KINDS[number % len(KINDS)] == "approval"} <= run.approved

    def met_a_fault(call):
        began, ended = (datetime.fromisoformat(call[key]).timestamp() for key in ("created_at", "finished_at"))
        is_spoiled = call["arguments"]["n"] in flaky.numbers
        return is_spoiled or any(began <= end and start <= ended for start, end in run.windows)

    endings = Counter()
    for call in calls.values():
        number, code = call["arguments"]["n"], call["error"] and call["error"]["code"]
        endings[code or call["status"]] += 1
        if code == "outcome_unknown":
            assert call["capability"] != "echo"
            assert met_a_fault(call), f"{call} {run.windows} {site.log()}"
        elif code == "approval_denied":
            assert number not in run.approved
        elif call["capability"] == "echo":
            assert call["status"] == "completed", call
            assert "ask" not in call["arguments"] or call["result"]["data"]["answers"] == [run.answers[call["id"]]]
        else:
            assert ledger[number] == (call["status"] == "completed"), call
            assert call["status"] == "completed" or met_a_fault(call), f"{call} {run.windows}"
    assert flaky.injected.keys() == {*Flaky.FAULTS, 429}
    for kind in ORDERS:
        made = [calls[id]["status"] for number, id in run.accepted.items() if KINDS[number % len(KINDS)] == kind]
        assert made.count("completed") >= len(made) / 3, f"Few orders of the kind '{kind}' completed: {made}"
    forget_injected_errors(site)
    faults = f"{len(plan)} faults and {flaky.injected.total()} proxy errors"
    print(f"\n{mode}: {CALLS} root calls, {len(calls)} in all, {faults}, seed {SEED}: {dict(endings)}")
