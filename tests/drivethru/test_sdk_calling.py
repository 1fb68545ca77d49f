"""`Discovery` and `RemoteAgent`, against our server and against plain official A2A servers."""

import asyncio
import subprocess
import sys

import httpx
import pytest
from a2a.helpers import new_text_message
from a2a.types import Role
from opentelemetry import trace
from starlette.responses import HTMLResponse, JSONResponse, Response, StreamingResponse

from drivethru.sdk import (
    CallFailed,
    CardError,
    ConnectionLost,
    Discovery,
    File,
    Refused,
    RemoteAgent,
    Unauthenticated,
    Unreachable,
)
from tests.support.services import free_port
from tests.support.upstreams import ORDER_SCHEMA, SHORTAGE

pytestmark = pytest.mark.once


@pytest.fixture(params=["ours", "1.0", "0.3"])
async def remote(request, upstreams, world):
    shop = world.shop if request.param == "ours" else upstreams.shop(version=request.param)
    url = f"{world.site.url}/agents/{world.desk}" if request.param == "ours" else shop.url
    async with await RemoteAgent.connect(url, token=world.bot.key) as agent:
        agent.shop = shop
        yield agent


async def test_sending_asking_streaming_failing_and_cancelling(remote):
    assert {skill.id: skill.input_schema for skill in remote.card.skills}["order"] == ORDER_SCHEMA
    first = await remote.send("Hello", files=[File("a.bin", b"\0\xff")])
    assert (first.status, first.text, remote.shop.received[0].message["parts"][1]["raw"]) == (
        "completed",
        "done",
        "AP8=",
    )

    asked = await remote.invoke_capability(
        "echo", {"n": 3, "ask": [SHORTAGE, "Which size?"]}, session_id=first.session_id
    )
    assert (asked.status, asked.session_id) == ("input_required", first.session_id)
    with pytest.raises(Refused, match="not an option"):
        await remote.answer(asked.questions[0], {"action": {"selected": ["steal"]}})
    asked = await remote.answer(asked.questions[0], {"action": {"selected": ["partial"]}})
    done = await remote.answer(asked.questions[0], "Large")
    assert (repr(done.data["arguments"]["n"]), done.data["answers"]) == (
        "3",
        [{"action": {"selected": ["partial"]}}, "Large"],
    )

    events = [event async for event in remote.send_stream_message(new_text_message("Hi", role=Role.ROLE_USER))]
    assert [(each.kind, each.text) for each in events[-2:]] == [("chunk", "done"), ("reply", "done")]
    with pytest.raises(CallFailed, match="Out of stock") as failed:
        await remote.invoke_capability("echo", {"fail": "Out of stock"})
    assert failed.value.code == "upstream_error"
    assert (await remote.cancel(await remote.send("ask"))).status == "canceled"


async def test_escalating_refusals_and_tracing_through_us(world):
    url = f"{world.site.url}/agents/{world.desk}/"
    async with await RemoteAgent.connect(url, token=world.bot.key) as desk:
        with trace.use_span(trace.NonRecordingSpan(trace.SpanContext(0xABC, 0xDEF, is_remote=False))):
            asked = await desk.send("ask")
        assert world.shop.received[0].headers["traceparent"].startswith(f"00-{0xABC:032x}-")
        running = await desk.escalate(asked.questions[0], note="Unsure.")
        world.buying.answer(world.buying.question(), "partial")
        assert (running.status, (await desk.wait(running)).status) == ("running", "completed")
        with pytest.raises(Refused) as refused:
            await desk.invoke_capability("order", {"quantity": 0})
        assert refused.value.code == "invalid_arguments"
    async with await RemoteAgent.connect(url, token="wrong") as desk:
        with pytest.raises(Unauthenticated):
            await desk.send("Hi")


async def test_a_retry_after_a_lost_reply_orders_once(world, upstreams):
    world.change(world.desk, standing_approvals=[{"capability": "order", "caller": world.buyer}])
    url, attempts = f"{world.site.url}/agents/{world.desk}/", []

    async def cut():
        yield b": "
        raise ConnectionResetError

    async def lossy_proxy(request):
        async with httpx.AsyncClient(headers=world.bot.headers, timeout=30) as http:
            attempts.append(await http.post(f"{url}a2a", json=await request.json(), headers={"A2A-Version": "1.0"}))
        kind = "text/event-stream"
        return (
            StreamingResponse(cut(), media_type=kind)
            if len(attempts) == 1
            else Response(attempts[-1].content, media_type=kind)
        )

    async with await RemoteAgent.connect(
        url, token=world.bot.key, endpoint=upstreams.handler(lossy_proxy) + "/"
    ) as desk:
        assert (await desk.invoke_capability("order", {"quantity": 1})).status == "completed"
    assert (len(attempts), len(world.shop.orders)) == (2, 1)


async def test_discovery_caches_joins_and_skips(upstreams, caplog):
    fetched = []

    async def serve(request):
        fetched.append(request.url)
        await asyncio.sleep(0.05)
        return JSONResponse({"name": f"Card {len(fetched)}", "skills": []})

    async def page(request):
        return HTMLResponse("<html>")

    url, discovery = upstreams.handler(serve), Discovery()
    assert {card.name for card in await asyncio.gather(*(discovery.discover(url) for _ in range(5)))} == {"Card 1"}
    assert (await discovery.discover(f"{url}/")).name == "Card 1"
    assert (await discovery.discover(url, force=True)).name == "Card 2"
    discovery.invalidate(url)
    assert (await discovery.discover(url)).name == "Card 3"
    discovery.invalidate_all()
    down = f"http://127.0.0.1:{free_port()}"
    assert [card.name for card in await discovery.discover_all([down, url, "nonsense"])] == ["Card 4"]
    assert down in caplog.text
    uncached = Discovery(ttl=0)
    assert [(await uncached.discover(url)).name for _ in range(2)] == ["Card 5", "Card 6"]
    with pytest.raises(CardError, match="page of HTML"):
        await discovery.discover(upstreams.handler(page))
    with pytest.raises(Unreachable):
        await RemoteAgent.connect(down)


def test_it_imports_nothing_of_django():
    code = "import sys, drivethru.sdk as s; s.Agent('a').asgi(); print('django' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "False\n"


async def test_a_finished_call_that_is_repeated_gives_its_whole_reply(world):
    async with await RemoteAgent.connect(f"{world.site.url}/agents/{world.desk}/", token=world.selling.key) as desk:
        first, again = [await desk.invoke_capability("order", {"quantity": 1}, message_id="once") for _ in range(2)]
    assert (again, first.data["arguments"], len(world.shop.orders)) == (first, {"quantity": 1}, 1)


@pytest.mark.parametrize("status", [500, 503, 524])
async def test_a_plain_agent_is_not_sent_an_order_again_after_a_proxys_error(upstreams, status):
    posts = []

    async def serve(request):
        posts.extend([request] * (request.method == "POST"))
        return (
            JSONResponse({"error": {"message": "x"}}, status) if posts else JSONResponse({"name": "A", "url": "./rpc"})
        )

    async with await RemoteAgent.connect(upstreams.handler(serve) + "/card.json") as agent:
        with pytest.raises(ConnectionLost, match="may have gone through"):
            await agent.send("Order one.")
    assert len(posts) == 1
