"""A supplier changes what is live: new versions, result schemas, one approval for one order, and support."""

import asyncio
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count

import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.server import MCPServer
from mcp.shared._httpx_utils import create_mcp_http_client
from pydantic import BaseModel, create_model

from drivethru.protocol import result_schemas
from drivethru.sdk import Agent, CallContext, CallFailed, File, RemoteAgent
from tests.support.apis import Api, erp_paths
from tests.support.services import until
from tests.support.site import ROOT
from tests.support.upstreams import SHORTAGE

VERSION = """
import asyncio, os, sys
from drivethru.sdk import Agent, CallContext

agent = Agent("desk")

@agent.capability(effect="irreversible")
async def order(call: CallContext, quantity: int, ask: dict) -> str:
    await call.ask("Go on?", options={"partial": "Yes"})
    with open(sys.argv[2], "a") as book:
        print(quantity, sys.argv[3], file=book)
    return "Done."

async def main():
    await agent.connect(sys.argv[1], os.environ["DRIVETHRU_KEY"])
    print("connected", flush=True)
    await agent.serve_forever()

asyncio.run(main())
"""


def page(world, organization, path):
    return world.site.signed_in(f"owner@{organization}.example").get(path).text


def place(world, number):
    return world.bot.call(world.desk, "order", {"quantity": number, "ask": SHORTAGE})


def finish(world, call):
    for question in call["questions"]:
        world.bot.answer(question, "partial")
    return world.bot.ended(call)


@contextmanager
def steady_orders(world):
    """Four buyers order and answer until the block ends. Gives each order's number with its ended call."""
    ended, numbers, stop = {}, count(2), threading.Event()

    def keep_ordering():
        while not stop.is_set() and (number := next(numbers)) < 2000:
            ended[number] = finish(world, place(world, number))

    with ThreadPoolExecutor() as pool:
        buyers = [pool.submit(keep_ordering) for _ in range(4)]
        try:
            until(lambda: len(ended) > 5)
            yield ended
            so_far = len(ended)
            until(lambda: len(ended) > so_far + 8)
        finally:
            stop.set()
    assert [each.result() for each in buyers] == [None] * 4
    assert [each["error"] for each in ended.values() if each["status"] != "completed"] == []


@pytest.mark.slow
def test_a_connected_agent_is_replaced_under_steady_orders(world, tmp_path):
    world.change(world.desk, connected=True, standing_approvals=[{"capability": "order", "caller": world.buyer}])
    env, started = os.environ | {"DRIVETHRU_KEY": world.as_(world.desk).key}, []

    def start(version):
        command = [sys.executable, "-c", VERSION, world.site.url, tmp_path / "book", version]
        started.append(process := subprocess.Popen(command, env=env, cwd=ROOT, stdout=subprocess.PIPE, text=True))
        assert process.stdout.readline() == "connected\n"
        return process

    try:
        old = start("old")
        world.accept_changes()
        slow = place(world, 1)
        with steady_orders(world) as ended:
            start("new")
            old.terminate()
            so_far = len(ended)
            until(lambda: len(ended) > so_far + 12)
            assert (old.poll(), finish(world, slow)["status"], old.wait(40)) == (None, "completed", 0)
    finally:
        for process in started:
            process.kill()
            process.communicate()
    book = [line.split() for line in (tmp_path / "book").read_text().splitlines()]
    assert sorted(int(number) for number, _ in book) == [1, *sorted(ended)]
    assert (dict(book)["1"], dict(book)[str(max(ended))]) == ("old", "new")


@pytest.mark.slow
def test_a_remote_agent_moves_under_steady_orders(world, upstreams):
    world.change(world.desk, standing_approvals=[{"capability": "order", "caller": world.buyer}])
    slow, new, settings = place(world, 1), upstreams.shop(), f"/agents/{world.desk}/settings/"
    with steady_orders(world) as ended:
        world.change(world.desk, a2a={"url": new.url, "enforces_grants": True})
    assert "1 call is still open at its former address" in page(world, world.seller, settings)
    assert (finish(world, slow)["status"], "former address" in page(world, world.seller, settings)) == (
        "completed",
        False,
    )
    assert new.orders and sorted(each["quantity"] for each in world.shop.orders + new.orders) == [1, *sorted(ended)]


async def test_a_served_agent_drains(upstreams):
    agent = Agent("desk")

    @agent.chat
    async def talk(call: CallContext, message: str) -> str:
        return f"{call.conversation_id} {await call.ask('Go on?')}"

    async with await RemoteAgent.connect(upstreams.mount(agent.asgi())) as desk:
        asking = await desk.send("Hello")
        draining = asyncio.wrap_future(asyncio.run_coroutine_threadsafe(agent.drain(), upstreams.loop))
        with pytest.raises(CallFailed, match="shutting down"):
            await desk.send("Hello")
        assert not draining.done()
        assert (await desk.answer(asking.questions[0], "Yes")).text == f"{asking.session_id} Yes"
        await asyncio.wait_for(draining, 30)


def desk_that_returns(upstreams, *fields, needs_site=False):
    agent, result = Agent("desk"), create_model("Placed", **dict.fromkeys(fields, (int, ...)))

    async def order(quantity: int) -> tuple[str, result, File]:
        return "Done.", {"number": "not what was promised"}

    async def order_for(quantity: int, site: str) -> result: ...

    agent.capability(name="order", effect="irreversible")(order_for if needs_site else order)
    return {"url": upstreams.mount(agent.asgi(token="hush-hush")) + "/", "token": "hush-hush"}


async def test_a_result_is_described_everywhere_and_a_change_names_whom_it_hits(world, upstreams):
    rule = {"capability": "order", "caller": world.buyer}
    world.change(world.desk, a2a=desk_that_returns(upstreams, "number", "arrives_in"), standing_approvals=[rule])
    world.accept_changes()
    order = next(each for each in world.bot.all("/targets")[0]["capabilities"] if each["name"] == "order")
    assert list(order["output_schema"]["properties"]) == ["number", "arrives_in"]
    assert "<code>arrives_in</code>" in page(world, world.buyer, f"/agents/{world.desk}/")
    http = create_mcp_http_client({"Authorization": f"Bearer {world.bot.key}"})
    async with Client(streamable_http_client(f"{world.site.url}/agents/{world.desk}/mcp", http_client=http)) as client:
        [tool] = [each for each in (await client.list_tools()).tools if each.name == "order"]
        assert "arrives_in" in str(tool.output_schema)
        assert (await client.call_tool("order", {"quantity": 1})).structured_content["status"] == "completed"

    def preview(a2a):
        manifest = world.site.manifest({"slug": world.seller, "agents": [{"slug": "desk", "a2a": a2a}]})
        return world.site.command("apply", manifest, "--dry-run")

    thinner = desk_that_returns(upstreams, "number")
    assert f"paused for {world.purchasing}" in preview(desk_that_returns(upstreams, "number", needs_site=True))
    assert f"loses arrives_in. It is used by {world.purchasing}" in preview(thinner)
    told = f"/organizations/{world.buyer}/notices"
    assert "arrives_in" not in str(world.buying.all(told))
    world.change(f"{world.seller}/behind", a2a=desk_that_returns(upstreams, "number", "arrives_in"))
    world.change(world.desk, a2a=thinner, sandbox="behind")
    assert "describes other results for order" in page(world, world.seller, f"/agents/{world.desk}/settings/")
    assert "no longer has arrives_in" in str(world.buying.all(told))


def test_result_schemas_come_from_mcp_and_from_an_api(world, upstreams):
    class Stock(BaseModel):
        left: int

    server, paths = MCPServer("stock"), erp_paths()

    @server.tool()
    def level() -> Stock: ...

    fields = {"id": {"type": "integer", "readOnly": True}, "pin": {"type": "string", "writeOnly": True}}
    made = {"content": {"application/json": {"schema": {"type": "object", "properties": fields}}}}
    paths["/orders"]["post"]["responses"] = {"400": {"$ref": "#/nowhere"}, "201": made}
    paths["/orders"]["get"]["responses"] = {"200": {"$ref": "#/nowhere"}}
    narrow = {"reorder": {"from": "erp_place_order", "arguments": {"customer_id": "c", "sku": "s"}}}
    sources = {
        "mcp_servers": [{"name": "stock", "url": upstreams.mcp(server)}],
        "apis": [{"name": "erp", "url": Api(upstreams, paths).url}],
    }
    world.change(world.desk, **sources, capabilities=narrow)
    found = {
        each["name"]: each["output_schema"]
        for each in world.selling.all(f"/organizations/{world.seller}/agents/desk/capabilities")
    }
    assert [list(found[name]["properties"]) for name in ("stock_level", "erp_place_order", "reorder")] == [
        ["left"],
        ["id"],
        ["id"],
    ]
    assert found["erp_get_orders"] is None


def test_lost_fields_are_found_through_lists_choices_and_circles():
    def tree(*names):
        kids = {"anyOf": [{"type": "array", "items": {"$ref": "#/$defs/node"}}, {"type": "null"}]}
        node = {"type": "object", "properties": {"kids": kids} | {name: {"type": "string"} for name in names}}
        return {"type": "array", "items": {"$ref": "#/$defs/node"}, "$defs": {"node": node}}

    assert result_schemas.lost_fields(tree("a"), tree("a", "b")) == result_schemas.lost_fields(None, tree("a")) == []
    assert result_schemas.lost_fields(tree("a", "b"), tree("a")) == ["b", "kids.b"]
    assert result_schemas.lost_fields(tree("a"), None) == ["kids", "a"]
    assert "$ref" not in str(result_schemas.outline(tree("a")))


def test_one_approval_covers_one_order(world):
    erp, pages = f"{world.seller}/erp", world.site.signed_in(f"owner@{world.seller}.example")
    world.change(erp, a2a=world.runtime["a2a"], capabilities={"order": {"effect": "irreversible"}})
    world.change(world.desk, connections=[{"agent": "erp"}])
    relay = {"quantity": 1, "relay": {"target": erp, "capability": "order", "arguments": {"quantity": 2}}}

    def start(capability="order"):
        call = world.bot.call(world.desk, capability, relay, wait=0)
        return call, capability == "order" and world.selling.answer(world.selling.question(), "approve")

    def is_asked_again(call, *, is_offered):
        second = world.selling.question()
        assert ("Ask only once" in pages.get(f"/inbox/{second['id']}/").text) == is_offered
        pages.post(
            f"/inbox/{second['id']}/answer/",
            data=pages.hidden(f"/inbox/{second['id']}/") | {"do": "approve", "cover": "on"},
        )
        return world.bot.ended(call)["status"] == "completed"

    assert is_asked_again(start()[0], is_offered=True)
    assert "covered_by:" in world.site.command("export", world.seller)
    call, approval = start()
    assert world.bot.ended(call)["result"]["data"]["relayed"]["status"] == "completed"
    assert [each.get("covered_by") for each in world.selling.all(f"/calls/{call['id']}/tree")] == [None, approval["id"]]
    assert f"The approval of order at {world.desk}</a> covers it" in pages.get(f"/calls/{call['id']}/").text

    assert is_asked_again(start("echo")[0], is_offered=False)
    world.change(
        erp,
        standing_approvals=[
            {"capability": "order", "caller": world.buyer, "limit": {"per": "day", "sum": {"quantity": 1}}}
        ],
    )
    assert is_asked_again(start()[0], is_offered=False)
    world.change(
        always := f"{world.seller}/strict", a2a=world.runtime["a2a"], capabilities={"order": {"approval": "always"}}
    )
    world.change(world.desk, connections=[{"agent": "strict", "covered_by": ["order"]}])
    relay["relay"]["target"] = always
    assert is_asked_again(start()[0], is_offered=False)


@pytest.mark.parametrize("is_connected", [True, False])
async def test_an_exception_reaches_only_its_own_organization(world, upstreams, is_connected):
    agent = Agent("desk")
    agent.capability(name="echo", effect="read")(lambda: {}["the-private-row"])
    url = upstreams.mount(agent.asgi(token="hush-hush")) + "/"
    world.change(world.desk, **({"connected": True} if is_connected else {"a2a": {"url": url, "token": "hush-hush"}}))
    if is_connected:
        upstreams.run(agent.connect(world.site.url, world.as_(world.desk).key))
    call = world.bot.call(world.desk, "echo")
    assert "KeyError: &#x27;the-private-row" in page(world, world.seller, f"/calls/{call['id']}/")
    async with await RemoteAgent.connect(url, token="hush-hush") as direct:
        with pytest.raises(CallFailed) as raised:
            await direct.invoke_capability("echo")
    seen = [call, world.buying.read(call), page(world, world.buyer, f"/calls/{call['id']}/"), raised.value]
    assert (call["status"], "private-row" in str(seen)) == ("failed", False)
    upstreams.run(agent.close())


def test_a_publisher_sees_the_last_hundred_refusals(world):
    activity, stranger = f"/agents/{world.desk}/activity/", world.stranger()
    for number in (*range(101), 100):
        world.bot.refused("POST", "/calls", {"target": world.desk, "capability": f"<b>{number}"})
    world.buying.refused("POST", "/calls", {"target": world.desk, "capability": "order"})
    world.as_(stranger).post(f"{world.site.url}/agents/{world.desk}/a2a", json={})
    world.site.client().post("/calls", json={"target": world.desk, "capability": "anonymous"})
    text = page(world, world.seller, activity)
    assert text.count("capability_disabled") == 98 and "2 times, the last" in text and "<b>100" not in text
    assert all(
        each in text for each in (stranger, "It is not bound", f">{world.buyer}: order", "The arguments do not fit")
    )
    assert not any(each in text for each in ("anonymous", f"owner@{world.buyer}", "&lt;b&gt;2<"))


def test_a_wrong_signature_fails_at_once():
    agent, schema = Agent("desk"), {"type": "object", "properties": {"sku": {}}}

    def streams(call, message):
        yield message

    for register, function, words in (
        (agent.chat, lambda message: "", "must take .call, message."),
        (agent.chat, streams, "not yield"),
        (agent.on_question, lambda call, question, more: None, "must take .call, question."),
        (agent.capability, lambda *items: "", "by name"),
        (agent.capability(input_schema=schema), lambda item: "", "does not fit its input_schema"),
    ):
        with pytest.raises(TypeError, match=words):
            register(function)


def test_a_colleague_with_no_sandbox_is_named_to_its_publisher_alone(world, upstreams):
    agent, erp = Agent("desk"), f"{world.seller}/erp"

    @agent.capability(effect="write")
    async def take(call: CallContext) -> object:
        return await call.delegate(erp, capability="order", arguments={"quantity": 1})

    world.change(erp, **world.runtime)
    keys = {"connected": True, "sandbox": "self", "honours_tests": True, "connections": [{"agent": "erp"}]}
    world.change(front := f"{world.seller}/front", **keys, drive_thru={"capabilities": ["take"]})
    upstreams.run(agent.connect(world.site.url, world.as_(front).key))
    call = world.buying.call(front, "take", test=True)
    upstreams.run(agent.close())
    assert (call["status"], erp in str(call), erp in str(world.selling.read(call))) == ("failed", False, True)
    assert f"its calls to {erp} can only read" in page(world, world.seller, f"/agents/{front}/settings/")
    assert world.selling.all(f"/organizations/{world.seller}/notices") == []
