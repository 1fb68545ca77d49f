"""The scaled-out mode, and what an operator relies on in either mode."""

import asyncio
import json
import re
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest
from mcp.server import MCPServer
from starlette.responses import Response

from drivethru.sdk import Agent
from tests.delegation.test_approval_tiers import APPROVE, Company
from tests.support import patient
from tests.support.services import until
from tests.support.site import ROOT, Client
from tests.support.upstreams import SHORTAGE
from tests.support.world import World


def next_of(socket, kind):
    while (frame := json.loads(socket.recv(30)))["type"] != kind:
        pass
    return frame


def test_the_main_story_across_two_web_processes_and_a_worker(cluster, shop, upstreams):
    scaled = cluster(CALLS_PER_MINUTE=6)
    world = World(scaled.site, shop)

    def elsewhere(client):
        return Client(type("Second", (), {"url": scaled.second_url}), client.key)

    for agent in (world.front, world.purchasing):
        world.change(agent, hold_seconds=0.1)
    order = {"target": world.desk, "capability": "order", "arguments": {"quantity": 100, "ask": SHORTAGE}}
    errand = {"relay": {"target": world.purchasing, "capability": "echo", "arguments": {"relay": order}}}
    with elsewhere(world.selling).socket() as seller, elsewhere(world.buying).socket() as buyer:
        assert next_of(seller, "snapshot") == next_of(buyer, "snapshot")
        root = world.buying.call(world.front, "echo", errand, wait=0)
        world.selling.answer(next_of(seller, "question.opened")["question"], "approve")
        question = next_of(buyer, "question.opened")["question"]
        assert [hop["outcome"] for hop in question["path"]] == ["timed_out", "timed_out", None]
        world.buying.answer(question, "backorder", remember=True)
        assert elsewhere(world.buying).ok("GET", f"/calls/{root['id']}?wait=60")["status"] == "completed"
        assert len(shop.orders) == 1

        # A connected agent's socket is on one process, its caller on the other, and its step on the worker.
        agent, address = Agent("laptop"), f"{world.buyer}/laptop"
        agent.chat(lambda call, message: message.upper())
        world.change(address, connected=True)
        upstreams.run(agent.connect(scaled.second_url, world.as_(address).key))
        assert world.buying.ended(world.buying.call(address, message="hi", wait=0))["result"]["text"] == "HI"
        upstreams.run(agent.close())

        limited, body = world.person(world.seller, "member"), {"target": world.desk, "message": "Hi"}
        statuses = [each.post("/calls", json=body).status_code for each in [limited, elsewhere(limited)] * 6]
        assert 6 <= statuses.count(201) <= 7  # The window may slide while they are sent.

        scaled.redis.stop()
        call = world.bot.call(world.desk, "order", {"quantity": 1}, wait=0)
        world.selling.answer(next_of(seller, "question.opened")["question"], "approve")
        assert world.bot.ended(call)["status"] == "completed"


def test_a_reply_given_while_the_database_is_away_is_kept(cluster, shop, upstreams):
    scaled, bank, paying, released = cluster(workers=2, LEASE_SECONDS=6), MCPServer("bank"), [], asyncio.Event()

    @bank.tool()
    async def pay() -> str:
        paying.append(1)
        await released.wait()
        return "paid"

    world = World(scaled.site, shop)
    world.change(world.desk, mcp_servers=[{"name": "bank", "url": upstreams.mcp(bank)}])
    call = world.selling.call(world.desk, "bank_pay", wait=0)
    until(lambda: paying)
    scaled.postgres.stop()
    upstreams.loop.call_soon_threadsafe(released.set)
    for path in ("/api/v1/calls", f"/api/v1/calls/{call['id']}", "/readyz", "/"):
        response = world.selling.get(scaled.site.url + path)
        assert (response.status_code, "retry-after" in response.headers) == (503, True), path
    assert patient.get(f"{scaled.site.url}/healthz").status_code == 200
    scaled.postgres.start()
    until(lambda: world.selling.get(f"/calls/{call['id']}").json().get("finished_at"), 60)
    assert (until(lambda: world.selling.get(f"/calls/{call['id']}").json().get("result"))["text"], paying) == (
        "paid",
        [1],
    )
    for worker in scaled.workers:
        worker.send_signal(signal.SIGTERM)
    assert [worker.wait(30) for worker in scaled.workers] == [0, 0]


def test_a_hanging_upstream_leaves_room_for_the_others(new_site, shop):
    world = World(new_site(MAX_STEPS=8).start(), shop)
    hanging = [world.bot.call(world.desk, "echo", {"hold": True}, wait=0) for _ in range(12)]
    other = world.stranger(a2a={"url": shop.url})
    assert world.person(other.partition("/")[0]).call(other, "echo")["status"] == "completed"
    assert sum(bool(each.data.get("hold")) for each in shop.received) == 4
    shop.release()
    assert {world.bot.ended(call)["status"] for call in hanging} == {"completed"}


@pytest.mark.slow
def test_many_waiting_calls_hold_no_thread_each(world):
    with ThreadPoolExecutor(60) as pool:
        bot = world.bot
        waiting = [pool.submit(bot.call, world.desk, "echo", {"hold": True}) for _ in range(60)]
        until(lambda: len(world.shop.received) == 60)
        assert psutil.Process(world.site.process.pid).num_threads() < 25
        world.shop.release()
        assert {each.result()["status"] for each in waiting} == {"completed"}


def test_logs_metrics_spans_and_retention(new_site, shop, upstreams):
    spans = []

    async def collect(request):
        spans.append(await request.body())
        return Response()

    site = new_site(LOG_FORMAT="json", LOG_LEVEL="info", METRICS_TOKEN="hush", RETENTION_DAYS=3 / 86_400)
    site.env |= {"OTEL_EXPORTER_OTLP_ENDPOINT": upstreams.handler(collect), "OTEL_BSP_SCHEDULE_DELAY": "100"}
    world = World(site.start(), shop)
    world.change(world.desk, a2a={"token": "s3cret-token"})
    parked, ended = world.bot.call(world.desk, message="ask"), world.bot.call(world.desk, message="Hi")

    assert patient.get(f"{site.url}/metrics").status_code == 404
    assert (
        "drivethru_open_questions 1.0"
        in patient.get(f"{site.url}/metrics", headers={"Authorization": "Bearer hush"}).text
    )
    span_id = bytes.fromhex(shop.received[1].headers["traceparent"].split("-")[2])
    until(lambda: any(span_id in each and ended["id"].encode() in each for each in spans))
    lines = [json.loads(line) for line in site.log().splitlines()[1:]]
    assert {"call_id": ended["id"], "root_id": ended["id"]}.items() <= lines[-1].items()
    assert "s3cret" not in site.log()
    until(lambda: [each["id"] for each in world.bot.all("/calls")] == [parked["id"]])


def test_behind_a_tls_proxy_urls_and_cookies_are_public(new_site, shop):
    public = "https://agents.example"
    site = new_site(PUBLIC_URL=public, ALLOW_NETWORKS="127.0.0.0/8").start()
    world, http = World(site, shop), httpx.Client(base_url=site.url, timeout=60, headers={"Host": "agents.example"})
    assert (
        http.get(f"/agents/{world.desk}/.well-known/agent-card.json").json()["url"]
        == f"{public}/agents/{world.desk}/a2a"
    )
    assert http.get("/.well-known/oauth-authorization-server").json()["issuer"] == public
    link = site.command("login-link", f"owner@{world.buyer}.example").strip()
    button = http.get(path := link.removeprefix(public))
    token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', button.text)[1]
    headers = {"Origin": public, "Cookie": button.headers["set-cookie"].partition(";")[0]}
    cookies = http.post(path, data={"csrfmiddlewaretoken": token}, headers=headers).headers.get_list("set-cookie")
    assert "Secure" in "".join(each for each in cookies if "sessionid" in each)
    world.bot.call(world.desk, "echo")
    assert shop.received[0].context["api_url"] == f"{public}/api/v1"
    assert http.get("/", headers={"Host": "evil.example"}).status_code == 400
    checked = subprocess.run(
        [sys.executable, "manage.py", "check", "--deploy", "--fail-level", "WARNING"],
        env=site.env,
        cwd=ROOT,
        capture_output=True,
    )
    assert checked.returncode == 0, checked.stderr.decode()


def test_approvers_who_sign_at_the_same_moment_through_two_processes_send_the_order_once(cluster, shop, upstreams):
    scaled = cluster()
    acme = Company(World(scaled.site, shop), upstreams)
    second = Client(type("Second", (), {"url": scaled.second_url}), acme["chief"].key)
    signers, barrier = [acme["finance"], second, acme["lead"]], threading.Barrier(3)

    def sign(client, question):
        barrier.wait()
        return client.post(f"/questions/{question['id']}/answer", json=APPROVE).json()

    for number in range(1, 6):
        call, question = acme.asked(f"{14000 + number}")
        with ThreadPoolExecutor(3) as pool:
            replies = list(pool.map(sign, signers, [question] * 3))
        assert sorted(each.get("code") or each["status"] for each in replies) == ["answered", "open", "question_closed"]
        assert (acme.world.bot.ended(call)["status"], len(acme.priced.orders)) == ("completed", number)
