"""A deploy, a stall or a silent Redis may delay an order, and never costs one. `make chaos` runs this at full size."""

import asyncio
import itertools
import os
import random
import signal
import subprocess
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import psycopg
from mcp.server import MCPServer

from drivethru.sdk import Agent
from tests.support import services
from tests.support.services import until
from tests.support.site import ROOT
from tests.support.upstreams import Upstreams
from tests.support.world import World

# The orders, the most seconds that one takes, the lease, and how long a fault lasts.
ORDERS, LONGEST, LEASE, FAULT = (1000, 30, 15, 20) if os.environ.get("PLANNED_IN_FULL") else (70, 6, 9, 11)

OPEN = "SELECT 1 FROM delegation_call WHERE finished_at IS NULL"
UNDER_WAY = "SELECT capability, target_address, remote, is_task, created_at FROM delegation_call WHERE phase = 'leased'"


def faults_of(scaled):
    site = scaled.site

    def stop(process):
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(LONGEST + 60)
        assert process.poll() == 0, f"{site.log()} {site.execute(UNDER_WAY)}"

    def roll():
        stop(site.process)
        site.start()
        stop(scaled.second)
        scaled.start_second()
        scaled.wait_for_second()
        for _ in range(len(scaled.workers)):
            scaled.workers.append(site.spawn("worker", "--beat"))
            stop(scaled.workers.pop(0))
            scaled.wait_for_workers()

    def stall():
        with psycopg.connect(site.env["DATABASE_URL"]) as database:
            database.execute("LOCK TABLE delegation_call")
            time.sleep(FAULT)

    def freeze(process):
        process.send_signal(signal.SIGSTOP)
        time.sleep(FAULT)
        process.send_signal(signal.SIGCONT)

    def kill_redis():
        scaled.redis.stop()
        time.sleep(FAULT)
        scaled.redis.start()

    return {
        "restart each process": roll,
        "stall the database": stall,
        "kill Redis": kill_redis,
        "silence Redis": lambda: freeze(scaled.redis.process),
        "freeze a web process": lambda: freeze(scaled.second),
    }


def test_planned_and_passing_faults_cost_no_order(cluster, tmp_path):
    upstreams, bank, laptop, placed = Upstreams(), MCPServer("bank", log_level="CRITICAL"), Agent("laptop"), []

    async def order(n: int, sleep: float) -> str:
        placed.append(n)
        await asyncio.sleep(sleep)
        return "placed"

    bank.tool()(order)
    laptop.capability(effect="irreversible")(order)
    public = f"http://127.0.0.1:{services.free_port()}"
    settings = {"PUBLIC_URL": f"{public}/", "ALLOW_NETWORKS": "127.0.0.0/8", "EMAIL_URL": "dummymail://"}
    scaled = cluster(workers=2, LEASE_SECONDS=LEASE, **settings)
    site, world = scaled.site, World(scaled.site, upstreams.shop())
    site.others.append(services.Caddy(ROOT, tmp_path, f"{public}/", [site.port, scaled.second_port]).process)
    world.change(world.desk, mcp_servers=[{"name": "bank", "url": upstreams.mcp(bank)}])
    world.change(f"{world.seller}/laptop", connected=True)
    upstreams.run(laptop.connect(site.url, world.as_(f"{world.seller}/laptop").key))
    kinds = [(world.desk, "order"), (world.desk, "bank_order"), (f"{world.seller}/laptop", "order")]
    scaled.wait_for_workers()
    caller, chance, numbers, accepted, sent_by_frozen = world.selling, random.Random(1), itertools.count(), {}, set()
    waited = set()

    def send(number, seconds, url):
        target, capability = kinds[number % 3]
        arguments = {"n": number, "sleep": seconds} | ({"quantity": 1} if number % 3 == 0 else {})
        body = {"target": target, "capability": capability, "arguments": arguments, "wait": number % 2 * 30}

        def attempt():
            with suppress(httpx.TransportError):
                reply = caller.post(f"{url}/api/v1/calls", json=body, headers={"Idempotency-Key": str(number)})
                assert reply.status_code in (200, 201, 429, 503), reply.text
                return reply.is_success and reply.json()["id"]

        accepted[number] = until(attempt, 300, every=0.5)

    def send_during(fault, count, is_over):
        """A third are under way as the fault begins, and the rest arrive during it."""
        for index in range(count):
            number, url = next(numbers), public
            if fault.startswith("freeze"):
                url = (site.url, scaled.second_url)[number // 2 % 2]
                sent_by_frozen.update([number] * (url == scaled.second_url and number % 2))
            waited.add(pool.submit(send, number, chance.uniform(LONGEST / 3, LONGEST), url))
            if index >= count // 3:
                is_over.wait(FAULT * 1.5 / count)

    faults = faults_of(scaled)
    with ThreadPoolExecutor(400) as pool:
        for fault, cause in faults.items():
            is_over = threading.Event()
            sending = pool.submit(send_during, fault, ORDERS // len(faults), is_over)
            time.sleep(LONGEST / 6)
            cause()
            is_over.set()
            sending.result()
            if fault == "silence Redis":  # The frozen process is then known to hold only the orders marked as its own.
                [each.result() for each in list(waited)]
                until(lambda: not site.execute(OPEN), 180, every=1)
        [each.result() for each in waited]
    until(lambda: not site.execute(OPEN), 180, every=1)
    upstreams.run(laptop.close())

    ended = {
        str(id): rest for id, *rest in site.execute("SELECT id, status, error_code, error_message FROM delegation_call")
    }
    lost = {number: ended[id] for number, id in accepted.items() if ended[id][0] != "completed"}
    assert {number: why for number, why in lost.items() if number not in sent_by_frozen} == {}
    assert {code for _, code, _ in lost.values()} <= {"outcome_unknown"}
    ledger = Counter([*placed, *(each["n"] for each in world.shop.orders)])
    assert len(ended) == len(accepted) == ORDERS and set(ledger.values()) == {1}
    assert accepted.keys() - lost.keys() <= ledger.keys()
    print(f"\n{ORDERS} orders of up to {LONGEST} s: {len(lost)} outcome_unknown, all sent by the frozen process")
