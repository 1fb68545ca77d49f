"""Other people's clients and servers, from their makers' packages and at their default settings. Models are scripted.

`make peers` installs those whose dependencies could clash with ours, each in an environment of its own.
"""

import json
import os
import re
import shutil
import subprocess
from uuid import uuid4

import httpx
import httpx2
import pytest
from a2a.client import ClientConfig, create_client
from a2a.helpers import new_data_part, new_text_part
from a2a.types import Message, Role, SendMessageRequest, TaskState
from mcp import Client
from mcp.client.auth import AuthorizationCodeResult, OAuthClientProvider
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.auth import OAuthClientMetadata

from tests.support.models import ScriptedModel, obedient, plan, use
from tests.support.oauth import Storage, allow
from tests.support.services import free_port, listens, need, until
from tests.support.site import ROOT
from tests.support.upstreams import SHORTAGE

pytestmark = [pytest.mark.once, pytest.mark.slow]
SCRIPTS, INSTALLED = ROOT / "tests/peers", ROOT / ".venv/peers"
ORDER, PARTIAL = {"quantity": 1, "ask": SHORTAGE}, {"action": {"selected": ["partial"]}}
NO_TELEMETRY = {"OTEL_SDK_DISABLED": "true", "OPENAI_AGENTS_DISABLE_TRACING": "1", "FASTMCP_CHECK_FOR_UPDATES": "off"}


def installed(path):
    return need((INSTALLED / path).exists() and str(INSTALLED / path), "Run: make peers")


def node():
    return need(shutil.which("node"), "Install Node.js (on Debian: apt-get install nodejs npm).")


@pytest.fixture
def start():
    """Starts a program that is ended with the test."""
    started = []

    def run(*command, **env):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen(list(map(str, command)), env=os.environ | NO_TELEMETRY | env, **pipes))
        return started[-1]

    yield run
    for each in started:
        each.kill()
        each.communicate()


@pytest.fixture
def url(world):
    """The desk's MCP endpoint, where the buyer's orders need no approval."""
    world.change(world.desk, standing_approvals=[{"capability": "order", "caller": world.buyer}])
    return f"{world.site.url}/agents/{world.desk}/mcp"


@pytest.mark.parametrize("like_typescript", [False, True])
async def test_the_official_python_client_signs_in_and_orders(world, url, like_typescript):
    returned = []

    async def open_browser(asked):
        asked = httpx.URL(asked)
        asked = asked.copy_set_param("scope", "mcp offline_access") if like_typescript else asked
        returned.append(AuthorizationCodeResult(**allow(world, str(asked))))

    async def callback():
        return returned.pop()

    habits = (
        {"token_endpoint_auth_method": "client_secret_post", "scope": "mcp offline_access"} if like_typescript else {}
    )
    metadata = OAuthClientMetadata(redirect_uris=["http://localhost:8447/back"], **habits)
    auth = OAuthClientProvider(url, metadata, Storage(), open_browser, callback)
    async with Client(streamable_http_client(url, http_client=httpx2.AsyncClient(auth=auth))) as mcp:
        [question] = (await mcp.call_tool("order", ORDER)).structured_content["questions"]
        done = await mcp.call_tool("answer_question", {"question_id": question["id"], "answers": PARTIAL})
    assert (done.structured_content["result"]["data"]["answers"], len(world.shop.orders)) == ([PARTIAL], 1)


def test_the_official_typescript_client_signs_in_and_orders(world, url, start):
    client = start(node(), SCRIPTS / "typescript_buyer.cjs", url, NODE_PATH=installed("node/node_modules"))
    code = allow(world, client.stdout.readline().strip())["code"]
    assert client.communicate(f"{code}\n{json.dumps(ORDER)}\n", 60)[0].strip() == "completed"
    assert len(world.shop.orders) == 1


@pytest.mark.parametrize("script", ["openai_agents_buyer.py", "pydantic_ai_buyer.py"])
def test_a_framework_orders_once_although_the_order_outlasts_its_time_out(world, url, upstreams, start, script):
    order, told = ORDER | {"sleep": 7}, []

    def buyer(seen):
        told.append(last := str(seen.last).replace("\\", ""))
        if re.search(r'"status": ?"completed"', last):
            return "Ordered."
        if question := re.search(r'"questions": ?\[\{[^{]*?"id": ?"([^"]+)"', last):
            return use("answer_question", question_id=question[1], answers=PARTIAL)
        return use("order", **order)  # At first, and again after a time-out.

    model = ScriptedModel(upstreams, buyer)
    program = start(installed("clients/bin/python"), SCRIPTS / script, url, world.bot.key, model.manifest()["base_url"])
    assert program.communicate(timeout=120)[0].strip() == "Ordered."
    assert len(world.shop.orders) == 1
    assert ("your earlier, identical order" in told[-1]) == script.startswith("openai")


@pytest.mark.parametrize("client", ["mcp1", "clients", "openai-agents", "typescript"])
def test_a_client_that_retries_after_a_short_time_out_sends_each_call_once(world, url, upstreams, start, client):
    """`mcp1` and `clients` have the official Python client, at 1.x and at 2.x."""
    clerk, slow = f"{world.buyer}/clerk", {"sleep": 3}
    bindings = [{"drive_thru": world.desk, "capabilities": ["order"]}]
    world.change(clerk, model=ScriptedModel(upstreams, obedient).manifest(), bindings=bindings)
    world.buying.call(clerk, message=plan())  # The first hosted call loads the model library.
    order = {"target": world.desk, "name": "order", "arguments": {"quantity": 1} | slow}
    requests = [
        {"target": clerk, "name": "chat", "message": plan(("call_tool", order))},
        {"target": world.front, "name": "echo", "arguments": slow},
        order | {"arguments": {"quantity": 2} | slow},
    ]
    given = (f"{world.site.url}/mcp", world.buying.key, json.dumps(requests))
    if client == "typescript":
        program = start(node(), SCRIPTS / "typescript_retrying.cjs", *given, NODE_PATH=installed("node/node_modules"))
    elif client == "openai-agents":
        program = start(installed("clients/bin/python"), SCRIPTS / "openai_agents_retrying.py", *given)
    else:
        program = start(installed(f"{client}/bin/python"), SCRIPTS / "python_retrying.py", *given)
    assert min(json.loads(program.communicate(timeout=120)[0])) > 1
    assert sorted(each.data.get("quantity", 0) for each in world.shop.received) == [0, 1, 2]


async def test_the_official_a2a_client_orders(world, url):
    async def state_after(**message):
        request = SendMessageRequest(message=Message(message_id=str(uuid4()), role=Role.ROLE_USER, **message))
        events = [getattr(event, event.WhichOneof("payload")) async for event in client.send_message(request)]
        return events[0].id, events[-1].status.state

    async with httpx.AsyncClient(timeout=60, headers={"Authorization": f"Bearer {world.bot.key}"}) as http:
        client = await create_client(url.removesuffix("mcp"), ClientConfig(httpx_client=http))
        task, state = await state_after(parts=[new_data_part(ORDER)], metadata={"skillId": "order"})
        assert state == TaskState.TASK_STATE_INPUT_REQUIRED
        assert (await state_after(parts=[new_text_part("partial")], task_id=task))[1] == TaskState.TASK_STATE_COMPLETED
    assert len(world.shop.orders) == 1


def node_example(name, folder):
    """A copy beside the packages that it imports, where Node.js looks for them."""
    if not (folder / "node_modules").exists():
        (folder / "node_modules").symlink_to(installed("node/node_modules"))
    return shutil.copy(ROOT / "examples/node" / name, folder)


def test_the_node_examples_ask_for_the_versions_that_are_tested():
    asked, tested = (json.loads((each / "package.json").read_text()) for each in (ROOT / "examples/node", SCRIPTS))
    assert asked["dependencies"].items() <= tested["dependencies"].items()


def test_the_node_buyer_answers_a_question_and_orders_once(world, url, start, tmp_path):
    command = (
        node(),
        node_example("buyer.mjs", tmp_path),
        url.removesuffix("/mcp"),
        "order",
        json.dumps(ORDER),
        "PO-1",
    )
    for _ in range(2):
        said = start(*command, DRIVETHRU_KEY=world.bot.key).communicate("partal\npartial\n", 60)[0]
        assert "TASK_STATE_COMPLETED" in said and '"selected":["partial"]' in said
    assert len(world.shop.orders) == 1


def test_the_node_supplier_asks_a_question_and_learns_who_orders(world, start, tmp_path):
    port, address = free_port(), f"{world.buyer}.suppliers/bolts"
    start(node(), node_example("supplier.mjs", tmp_path), port, SHOP_TOKEN="hush")
    until(lambda: listens(port), 60)
    api = {"name": "shop", "url": f"http://127.0.0.1:{port}/openapi.json", "token": "hush"}
    world.buying.ok("POST", f"/organizations/{world.buyer}/suppliers", {"slug": "bolts", "apis": [api]})
    world.change(world.purchasing, bindings=[{"drive_thru": address, "capabilities": ["shop_order"]}])
    call = world.bot.call(address, "shop_order", {"quantity": 100}, reference="Büro 7")
    world.bot.answer(call["questions"][0], "backorder")
    assert world.bot.ended(call)["result"]["data"] == {
        "customer": world.purchasing,
        "orderNumber": "Büro 7",
        "shipped": 60,
        "shippedLater": 40,
    }
    command = (
        node_example("buyer.mjs", tmp_path),
        f"{world.site.url}/agents/{address}/",
        "shop_order",
        '{"quantity": 1}',
    )
    assert "COMPLETED" in start(node(), *command, "PO-2", DRIVETHRU_KEY=world.bot.key).communicate("partial\n", 60)[0]


def test_a_google_adk_agent_asks_has_its_order_confirmed_and_keeps_its_thoughts(world, start, tmp_path):
    port, ledger, address = free_port(), tmp_path / "ledger", f"{world.seller}/adk"
    agent = start(installed("adk/bin/python"), "-W", "ignore", SCRIPTS / "adk_supplier.py", port, ledger)
    until(lambda: listens(port) or agent.poll() is not None, 180)
    world.change(address, a2a={"url": f"http://127.0.0.1:{port}"})
    seller = world.selling
    for choice, said in (("no", "Order not placed."), ("yes", "Order 7 placed.")):
        call = seller.call(address, message="Order a vest.", wait=60)
        [size] = call["questions"]
        assert (size["topic"], size["items"][0]["text"]) == ("ask_size", "One thing first.\nWhich size?")
        seller.ok("POST", f"/questions/{size['id']}/answer", {"answers": {"reply": {"other": "XL"}}})
        confirmation = seller.question()
        assert (confirmation["items"][0]["text"], confirmation["facts"]) == (
            "Go ahead with place_order?",
            {"size": "XL"},
        )
        seller.answer(confirmation, choice)
        assert seller.ended(call)["result"]["parts"] == [{"text": said}]
    assert ledger.read_text() == "XL\n"


def everything(start, transport):
    port, program = free_port(), installed("node/node_modules/@modelcontextprotocol/server-everything/dist/index.js")
    if transport == "stdio":
        return {"command": node(), "args": [program, "stdio"]}
    start(node(), "--require", SCRIPTS / "loopback.cjs", program, transport, PORT=str(port))
    until(lambda: listens(port), 60)
    return {"url": f"http://127.0.0.1:{port}/{'sse' if transport == 'sse' else 'mcp'}"}


def apply(world, server):
    desk = {"slug": "desk", "mcp_servers": [{"name": "all", "prefix": "", **server}]}
    return world.site.run("apply", world.site.manifest({"slug": world.seller, "agents": [desk]}))


@pytest.mark.parametrize("transport", ["streamableHttp", "stdio"])
def test_the_reference_mcp_server_serves_forms_links_and_files(world, start, transport):
    seller = world.selling
    assert "'simulate-research-query' was left out" in apply(world, everything(start, transport)).err

    call = seller.call(world.desk, "trigger-elicitation-request")
    first = call["questions"][0]
    answers = {"name": {"other": "Fictional Buyer"}, "integer": {"other": "7"}, "birthdate": {"other": "tomorrow"}}
    assert seller.refused("POST", f"/questions/{first['id']}/answer", {"answers": answers}) == "invalid_answer"
    seller.ok("POST", f"/questions/{first['id']}/answer", {"answers": answers | {"birthdate": {"other": "2000-01-31"}}})
    second = seller.question()
    assert (len(first["items"]), len(second["items"])) == (10, 3)
    seller.answer(second, "hero-2")
    content = json.loads(seller.ended(call)["result"]["text"].partition("Raw result:")[2])["content"]
    assert content == {
        "name": "Fictional Buyer",
        "integer": 7,
        "birthdate": "2000-01-31",
        "titledSingleSelectEnum": "hero-2",
    }

    call = seller.call(world.desk, "trigger-url-elicitation", {"url": "https://pay.example/7", "errorPath": True})
    seller.answer(call["questions"][0], "done")
    visit = seller.question()
    assert visit["link"] == "https://pay.example/7"
    seller.answer(visit, "done")
    assert "completed the URL elicitation" in seller.ended(call)["result"]["text"]

    links = seller.call(world.desk, "get-resource-links", {"count": 2})["result"]["parts"][1:]
    assert [each["file"]["url"].partition(":")[0] for each in links] == ["demo", "demo"]


def test_the_reference_server_on_the_old_transport_is_refused_by_name(world, start):
    ran = apply(world, everything(start, "sse"))
    assert (ran.code, "old HTTP+SSE transport" in ran.err) == (1, True)


@pytest.mark.parametrize("framework", ["fastify", "express"])
def test_an_api_is_called_as_its_own_generated_document_says(world, start, framework):
    port, erp = free_port(), f"{world.seller}/erp"
    start(node(), SCRIPTS / "order_api.cjs", framework, port, NODE_PATH=installed("node/node_modules"))
    until(lambda: listens(port), 60)
    world.change(erp, apis=[{"name": "erp", "url": f"http://127.0.0.1:{port}/openapi.json"}])
    for name, arguments, arrives in (
        ("order", {"sku": "é 1", "quantity": 2}, {"query": {}, "body": {"sku": "é 1", "quantity": 2}}),
        ("cancel", {"id": "PO 7/a"}, {"id": "PO 7/a", "query": {}}),
        ("find", {"tags": ["a,b", "c&d"]}, {"query": {"tags": ["a,b", "c&d"]}}),
    ):
        call = world.selling.call(erp, f"erp_{name}", arguments)
        assert (call["error"], call["result"]["data"]) == (None, arrives)
