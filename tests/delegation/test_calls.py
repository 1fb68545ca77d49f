"""Chains, conversations, cancelling, limits and recovery."""

import asyncio
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from mcp.server import MCPServer
from mcp.types import ToolAnnotations

from tests.support.services import until
from tests.support.upstreams import SHORTAGE
from tests.support.world import World


def relay(target, arguments=None, **more):
    return {"relay": {"target": target, "capability": "echo", "arguments": arguments or {}, **more}}


def approve_orders(world):
    world.change(world.desk, standing_approvals=[{"capability": "order", "caller": world.buyer}])


def test_a_conversation_keeps_one_context_and_takes_one_call_at_a_time(world):
    first = world.bot.call(world.desk, message="One")
    body = {"target": world.desk, "message": "ask", "conversation_id": first["conversation_id"], "wait": 30}
    assert world.bot.ok("POST", "/calls", body)["status"] == "input_required"
    assert world.bot.refused("POST", "/calls", body) == "conversation_busy"
    assert world.buying.refused("POST", "/calls", body) == "not_found"
    world.bot.call(world.desk, message="Elsewhere")
    one, two, elsewhere = (each.message["contextId"] for each in world.shop.received)
    assert one == two != elsewhere
    thread = world.selling.all(f"/conversations/{first['conversation_id']}/messages")
    assert [(each["role"], each["text"]) for each in thread] == [
        ("caller", "One"),
        ("agent", "done"),
        ("caller", "ask"),
    ]


def test_a_task_outlives_its_parent_and_its_result_stays_in_the_serving_organization(world):
    world.change(f"{world.seller}/warehouse", **world.runtime)
    world.change(world.desk, connections=[{"agent": "warehouse"}])
    call = world.bot.call(world.desk, "echo", relay(f"{world.seller}/warehouse", {"hold": True}, wait=0))
    world.shop.release()
    task = world.selling.ended(call["result"]["data"]["relayed"])
    assert (task["depth"], task["parent_id"], task["root_conversation_id"]) == (2, call["id"], call["conversation_id"])
    thread = f"/conversations/{call['conversation_id']}/messages"
    assert [[each["role"] for each in reader.all(thread)] for reader in (world.selling, world.buying)] == [
        ["caller", "agent", "task_result"],
        ["caller", "agent"],
    ]


def test_a_loop_is_refused_at_once(world):
    world.change(world.purchasing, connections=[{"agent": "front"}])
    call = world.as_(world.front).call(world.purchasing, "echo", relay(world.front))
    assert call["result"]["data"]["relayed"] == {"status": 409, "code": "cycle"}


def test_ten_racing_retries_place_an_order_once(world):
    approve_orders(world)
    bot, headers = world.bot, {"Idempotency-Key": "po-1"}
    body = {"target": world.desk, "capability": "order", "arguments": {"quantity": 3}}
    with ThreadPoolExecutor(10) as pool:
        replies = list(
            pool.map(lambda n: bot.post("/calls/", json=body | {"wait": 20 + n}, headers=headers), range(10))
        )
    assert sorted(reply.status_code for reply in replies) == [200] * 9 + [201]
    assert len({(reply.json()["id"], reply.json()["status"]) for reply in replies}) == len(world.shop.orders) == 1
    assert (
        bot.refused("POST", "/calls", body | {"arguments": {"quantity": 4}}, headers=headers) == "idempotency_conflict"
    )
    assert world.buying.post("/calls", json=body, headers=headers).status_code == 201


def test_cancelling_ends_everything_below_and_tells_the_upstreams(world):
    root = world.buying.call(world.front, "echo", relay(world.purchasing, relay(world.desk, {"ask": SHORTAGE})), wait=0)
    question = world.bot.question()
    assert world.person(world.buyer, "member").refused("POST", f"/calls/{root['id']}/cancel") == "forbidden"
    world.buying.ok("POST", f"/calls/{root['id']}/cancel")
    world.buying.ended(root)
    assert [each["status"] for each in world.buying.all(f"/calls/{root['id']}/tree")] == ["canceled"] * 3
    assert world.bot.refused("POST", f"/questions/{question['id']}/answer", {"decline": True}) == "question_closed"
    until(lambda: world.shop.received[2].message["taskId"] in world.shop.canceled)


@pytest.mark.parametrize(("cancels", "ending"), [(True, ("canceled", None)), (False, ("failed", "outcome_unknown"))])
def test_a_sent_order_ends_as_its_upstream_confirms(site, upstreams, cancels, ending):
    world = World(site, upstreams.shop(cancels=cancels))
    approve_orders(world)
    call = world.bot.call(world.desk, "order", {"quantity": 1, "hold": True}, wait=0)
    until(lambda: world.shop.orders)
    assert world.bot.ok("POST", f"/calls/{call['id']}/cancel")["status"] == "running"
    ended = world.bot.ended(call)
    world.shop.release()
    assert (ended["status"], (ended["error"] or {}).get("code")) == ending
    if not cancels:
        until(lambda: site.mail(f"owner@{world.buyer}.example") and site.mail(f"owner@{world.seller}.example"))


@pytest.mark.parametrize(
    ("content", "code"),
    [
        (b"{", "invalid_request"),
        (b"[]", "invalid_request"),
        (b"\xff\xfe\xfd", "invalid_request"),
        (b'{"target": "DESK"}', "invalid_request"),
        (b'{"target": "DESK", "message": "x", "wait": 61}', "invalid_request"),
        (b'{"target": "DESK", "message": "x", "wait": NaN}', "invalid_request"),
        (b'{"target": "DESK", "message": "\\ud800"}', "invalid_request"),
        (b'{"target": "DESK", "message": "\\u0000"}', "invalid_request"),
        (b'{"target": "DESK", "message": "x", "conversation_id": "x"}', "not_found"),
        (b'{"target": "DESK", "arguments": {"a": ' + b"[" * 64 + b"]" * 64 + b"}}", "invalid_request"),
        (b"[" * 100_000, "invalid_request"),
        (b'{"target": "DESK", "capability": "order", "arguments": {"quantity": "3"}}', "invalid_arguments"),
        (b'{"target": "DESK", "message": "' + b"x" * 2**22 + b'"}', "too_large"),
    ],
    ids=range(13),
)
def test_a_bad_request_gets_its_code_and_creates_nothing(world, content, code):
    assert world.bot.refused("POST", "/calls", content=content.replace(b"DESK", world.desk.encode())) == code
    assert world.bot.all("/calls") == []


def test_lists_filter_and_page(world):
    calls = [world.bot.call(world.desk, message=text) for text in ("One", "ask", "Three")]
    page = world.bot.ok("GET", "/calls/?limit=2")
    assert [each["id"] for each in page["results"] + world.bot.all(page["next"])] == [
        each["id"] for each in calls[::-1]
    ]
    assert world.bot.all("/calls?status=input_required") == [calls[1]]
    assert world.bot.all(f"/calls?since={calls[2]['created_at']}") == [calls[2]]
    assert {world.bot.refused("GET", f"/calls?{bad}") for bad in ("status=x", "since=x", "limit=0")} == {
        "invalid_request"
    }


def test_each_limit_holds(new_site, shop):
    limits = {"MAX_DEPTH": 2, "MAX_CHAIN_CALLS": 2, "MAX_RUNNING_CALLS": 1, "MAX_OPEN_CALLS": 2, "CALLS_PER_MINUTE": 8}
    world = World(new_site(**limits, CALL_TIMEOUT_SECONDS=3, MAX_REPLY_BYTES=20_000).start(), shop)
    body = {"target": world.desk, "message": "Hi", "wait": 30}
    deep = world.buying.call(world.front, "echo", relay(world.purchasing, relay(world.desk)))
    assert deep["result"]["data"]["relayed"]["result"]["data"]["relayed"]["code"] == "depth_exceeded"
    assert (
        "over 20,000 bytes" in world.buying.call(world.desk, "echo", {"chunks": ["x" * 9000] * 3})["error"]["message"]
    )

    parked = world.bot.call(world.desk, message="ask")
    running = world.bot.call(world.desk, "echo", {"hold": True}, wait=0)
    refused = world.bot.post("/calls", json=body)
    assert (refused.status_code, refused.headers["retry-after"], "1 running" in refused.text) == (429, "1", True)
    assert world.bot.ended(running)["error"]["code"] == "timeout"
    assert world.bot.read(parked)["status"] == "input_required"  # Older, but its clock is stopped.
    world.bot.call(world.desk, message="ask")
    assert "2 open calls" in world.bot.post("/calls", json=body).text
    assert "8 new calls a minute" in str([world.selling.post("/calls", json=body).text for _ in range(12)])

    world.buying.call(world.front, "echo", {"hold": True}, wait=0)
    token = type(world.bot)(world.site, until(lambda: shop.received[-1].data and shop.received[-1]).context["token"])
    token.call(world.purchasing, "echo")
    assert token.refused("POST", "/calls", body | {"target": world.purchasing}) == "chain_budget_exceeded"


def test_after_a_kill_each_call_goes_on_as_far_as_is_safe(new_site, shop, upstreams):
    server, ran = MCPServer("slow"), []

    async def slow(name: str) -> str:
        ran.append(name)
        await asyncio.sleep(60 if ran.count(name) == 1 else 0)
        return name

    server.add_tool(slow, name="look", annotations=ToolAnnotations(read_only_hint=True))
    server.add_tool(slow, name="pay")
    site = new_site(LEASE_SECONDS=1).start()
    world = World(site, shop)
    world.change(world.desk, mcp_servers=[{"name": "s", "url": upstreams.mcp(server)}])
    asked = world.bot.call(world.desk, "echo", {"ask": SHORTAGE})
    attached = world.selling.call(world.desk, "order", {"quantity": 1, "chunks": ["Hel", "lo"], "hold": True}, wait=0)
    read, paid = (world.selling.call(world.desk, f"s_{name}", {"name": name}, wait=0) for name in ("look", "pay"))
    until(lambda: len(ran) == 2 and shop.orders)
    time.sleep(0.5)  # For the remote task's id to be written down.
    site.kill()
    site.start()

    shop.release()
    world.bot.answer(world.bot.question(), "backorder")
    assert world.bot.ended(asked)["status"] == "completed"
    assert world.selling.ended(attached)["result"]["text"] == "Hello"
    assert world.selling.ended(read)["result"]["text"] == "look"
    assert world.selling.ended(paid)["error"]["code"] == "outcome_unknown"
    assert (sorted(ran), len(shop.orders)) == (["look", "look", "pay"], 1)


def test_a_clean_stop_hands_its_work_over_without_waiting_out_a_lease(new_site, shop):
    site = new_site(LEASE_SECONDS=3600, DRAIN_SECONDS=0.5).start()
    world = World(site, shop)
    call = world.bot.call(world.desk, "echo", {"hold": True}, wait=0)
    until(lambda: shop.received)
    site.process.send_signal(signal.SIGTERM)
    assert site.process.wait(30) == 0
    site.start()
    shop.release()
    assert (world.bot.ended(call)["status"], len(shop.received)) == ("completed", 1)
