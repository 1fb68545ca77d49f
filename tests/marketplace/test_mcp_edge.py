"""The official MCP client against the real server, in both eras."""

import asyncio
import json
import re
import socket
from contextlib import asynccontextmanager

import httpx2
import pytest
from mcp import Client, MCPError, types
from mcp.client.streamable_http import streamable_http_client
from mcp.server import MCPServer

from tests.support import patient
from tests.support.services import until
from tests.support.upstreams import SHORTAGE

ERAS = pytest.mark.parametrize("era", ["auto", "legacy"])
FIXED = ["ask", "check", "answer_question", "escalate_question", "list_orders", "update_order"]


@asynccontextmanager
async def connected(client, path, era="auto"):
    http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {client.key}"}, timeout=60, verify=False)
    async with http, Client(streamable_http_client(client.site.url + path, http_client=http), mode=era) as mcp:
        yield mcp


async def use(mcp, tool, /, **arguments):
    result = await mcp.call_tool(tool, arguments)
    assert json.loads(result.content[0].text) == result.structured_content
    return result.structured_content | {"isError": result.is_error}


async def names(mcp):
    return [each.name for each in (await mcp.list_tools()).tools]


@ERAS
async def test_a_question_and_its_answer_in_one_session(world, era):
    async with connected(world.bot, f"/agents/{world.desk}/mcp", era) as mcp:
        assert "Never guess a target" in mcp.instructions
        asked = await use(mcp, "ask", message="ask")
        assert (asked["status"], asked["questions"][0]["topic"]) == ("input_required", "stock-shortage")
        unclear = await use(mcp, "ask", message="What?", sessionId=asked["sessionId"])
        assert (unclear["isError"], unclear["code"]) == (True, "invalid_answer")
        done = await use(mcp, "ask", message=" backorder the REST. ", sessionId=asked["sessionId"])
        assert (done["id"], done["status"]) == (asked["id"], "completed")

        asked = await use(mcp, "ask", message="ask", sessionId=asked["sessionId"])
        answers = json.dumps({"action": {"selected": ["partial"]}})
        done = await use(mcp, "answer_question", question_id=asked["questions"][0]["id"], answers=answers)
        assert done["result"]["data"]["answers"] == [json.loads(answers)]
    assert len({each.message["contextId"] for each in world.shop.received}) == 1


@ERAS
async def test_a_bounded_wait_progress_and_check(world, era):
    progress = []

    async def note(count, total, message):
        progress.append(message)

    async with connected(world.bot, f"/agents/{world.desk}/mcp/", era) as mcp:
        arguments = {"name": "echo", "arguments": {"chunks": ["Hel", "lo"], "hold": True}, "wait": 2}
        running = (await mcp.call_tool("call_tool", arguments, progress_callback=note)).structured_content
        assert (running["status"], progress) == ("running", ["busy", "Hel", "busy", "lo"])
        world.shop.release()
        assert (await use(mcp, "check", sessionId=running["sessionId"]))["result"]["text"] == "Hello"
        failed = await use(mcp, "echo", fail="Out of stock")
        assert (failed["isError"], failed["error"]["code"]) == (True, "upstream_error")


async def test_each_caller_has_only_what_it_was_granted(world):
    path = f"/agents/{world.desk}/mcp"
    async with connected(world.bot, path) as mcp:
        assert await names(mcp) == [*FIXED, "call_tool", "echo", "order"]
        assert (await use(mcp, "order", quantity="many"))["code"] == "invalid_arguments"
        world.change(world.purchasing, bindings=[{"drive_thru": world.desk, "capabilities": ["chat"]}])
        assert await names(mcp) == FIXED
        for tool, arguments in (("echo", {}), ("call_tool", {"name": "echo"})):
            assert (await use(mcp, tool, **arguments))["code"] == "capability_disabled"
    assert world.shop.received == []


async def test_a_skill_with_a_fixed_name_is_renamed(world):
    world.shop.card["skills"].append({"id": "check"})
    world.change(world.desk, a2a={})
    async with connected(world.selling, f"/agents/{world.desk}/mcp") as mcp:
        renamed = (await names(mcp))[-1]
        assert world.selling.read(await use(mcp, renamed))["capability"] == "check" != renamed


async def test_a_suppliers_own_tool_for_orders_keeps_its_name(world):
    world.shop.card["skills"].append({"id": "list_orders"})
    world.change(world.desk, a2a={})
    async with connected(world.selling, f"/agents/{world.desk}/mcp") as mcp:
        assert ((await names(mcp)).count("list_orders"), "list_orders" in mcp.instructions) == (1, False)
        assert world.selling.read(await use(mcp, "list_orders"))["capability"] == "list_orders"


@ERAS
async def test_the_platform_server_starts_escalates_and_cancels(world, era):
    trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
    async with connected(world.as_(world.front), "/mcp", era) as mcp:
        assert not {"search_directory", "record_preference"} & set(await names(mcp))
        [target] = (await use(mcp, "list_targets"))["results"]
        assert (target["target"], target["guidance"]) == (world.purchasing, "When buying.")
        start = {"target": world.purchasing, "capability": "echo", "arguments": {"ask": SHORTAGE}}
        forged = {"traceparent": trace, "drivethru/context": {"depth": 0, "caller": "forged"}}
        task = (await mcp.call_tool("start_task", start, meta=forged)).structured_content
        [question] = (await use(mcp, "check", sessionId=task["sessionId"]))["questions"]
        assert (await use(mcp, "escalate_question", question_id=question["id"], note="Unsure."))["status"] == "running"
        assert world.buying.question()["path"][0]["note"] == "Unsure."
        assert (await use(mcp, "cancel", call_id=task["id"]))["status"] == "canceled"
        world.change(world.front, open_discovery=True)
        assert (await use(mcp, "search_directory", query=world.tag))["results"][0]["target"] == world.desk
    [received] = world.shop.received
    assert (received.context["caller"], received.headers["traceparent"][:36]) == (world.front, trace[:36])


async def test_repeating_an_open_order_returns_it_and_no_model_can_approve_it(world):
    order = {"target": world.desk, "name": "order", "arguments": {"quantity": 1}, "wait": 0}
    async with connected(world.bot, "/mcp") as mcp:
        assert (await use(mcp, "call_tool", **order))["id"] == (await use(mcp, "call_tool", **order))["id"]
    [approval] = world.selling.all("/questions")
    async with connected(world.selling, "/mcp") as mcp:
        answers = {"decision": {"selected": ["approve"]}}
        assert (await use(mcp, "answer_question", question_id=approval["id"], answers=answers))["code"] == "forbidden"


@pytest.mark.parametrize("edge", ["mcp", "a2a"])
def test_a_bad_request_gets_a_protocol_error_with_our_code(world, edge):
    def error(path=f"/agents/{world.desk}/{edge}", content=b"{}", **headers):
        headers = {"Authorization": f"Bearer {world.bot.key}", "Content-Type": "application/json"} | headers
        response = patient.post(world.site.url + path, content=content, headers=headers)
        return response.status_code, response.json()["error"]["data"]["code"]

    assert error(Authorization="Bearer wrong") == (401, "unauthenticated")
    assert error(f"/agents/{world.front}/{edge}") == error(f"/agents/no/one/{edge}") == (404, "not_found")
    assert error(Origin="https://evil.example") == (403, "forbidden")
    assert error(Host="evil.example") == (400, "invalid_request")
    assert error(content=b" " * (2**22 + 1)) == (413, "too_large")
    assert error(content=b"{")[1] == error(content=b"[" * 70 + b"]" * 70)[1] == "invalid_request"


def test_a_plain_call_is_answered_as_the_sdk_would_answer_it(world):
    def post(id, params, **headers):
        headers = {"Authorization": f"Bearer {world.bot.key}", "MCP-Protocol-Version": "2025-06-18"} | headers
        request = {"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params}
        return patient.post(f"{world.site.url}/agents/{world.desk}/mcp", json=request, headers=headers)

    params = {"name": "ask", "arguments": {"message": "Hé", "idempotency_key": "same"}}
    plain = post('a "1"', params).json()
    streamed = post('a "1"', params | {"_meta": {"progressToken": 1}}).text  # Only the SDK streams.
    assert plain == json.loads(streamed.rpartition("\ndata: ")[2])
    assert plain["result"]["structuredContent"]["status"] == "completed"
    assert post(2, {"name": 5}).json()["error"]["code"] == -32602
    assert post(3, params, Accept="text/html").status_code == 406


@ERAS
@pytest.mark.parametrize("missed", ["timed out", "last heard running"])
async def test_an_order_is_the_same_order_until_its_outcome_has_been_heard(world, era, missed):
    world.change(world.desk, standing_approvals=[{"capability": "order", "caller": world.buyer}])
    order = {"name": "order", "arguments": {"quantity": 1, "hold": True}}
    async with connected(world.bot, f"/agents/{world.desk}/mcp", era) as mcp:
        if missed == "timed out":
            with pytest.raises(MCPError):
                await mcp.call_tool("call_tool", order, read_timeout_seconds=2)
        else:
            await use(mcp, "call_tool", **order, wait=0)
        await asyncio.sleep(0.5)
        world.shop.release()
        first = world.bot.ended(world.bot.all("/calls")[0])
        again = await use(mcp, "call_tool", **order)
        assert (again["id"], "earlier, identical order" in again["notice"]) == (first["id"], True)
        new = await use(mcp, "call_tool", **order)
        assert (new["status"], "notice" in new, len(world.shop.orders)) == ("completed", False, 2)


async def test_slips_are_refused_nulls_are_left_out_and_files_are_content(world, upstreams):
    server = MCPServer("files")

    @server.tool(structured_output=False)
    def invoice(month: str = "May") -> list[types.ContentBlock]:
        pdf = types.BlobResourceContents(uri=f"file:///{month}.pdf", mime_type="application/pdf", blob="JVBERg==")
        return [types.EmbeddedResource(resource=pdf), types.ResourceLink(uri="gs://bucket/a.txt", name="a.txt")]

    world.change(world.desk, mcp_servers=[{"name": "f", "url": upstreams.mcp(server)}])
    async with connected(world.selling, f"/agents/{world.desk}/mcp") as mcp:
        slip = await use(mcp, "call_tool", name="order", arguments={"quantity": 1}, idempotencyKey="k")
        assert ("Did you mean 'idempotency_key'?" in slip["detail"], world.shop.orders) == (True, [])
        _, pdf, link = (await mcp.call_tool("f_invoice", {"month": None})).content
    assert (pdf.resource.blob, pdf.resource.uri[-7:], link.uri) == ("JVBERg==", "May.pdf", "gs://bucket/a.txt")


@pytest.mark.parametrize("meta", [{}, {"progressToken": 1}], ids=["as JSON", "as a stream"])
def test_an_order_that_ends_after_its_caller_hung_up_is_not_placed_again(world, meta):
    world.change(world.desk, standing_approvals=[{"capability": "order", "caller": world.buyer}])
    params = {"name": "order", "arguments": {"quantity": 1, "hold": True}, "_meta": meta}
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    url, accept = f"{world.site.url}/agents/{world.desk}/mcp", {"Accept": "application/json, text/event-stream"}
    content = json.dumps(body)
    head = {"Host": f"127.0.0.1:{world.site.port}", "Authorization": f"Bearer {world.bot.key}", **accept}
    head |= {"Content-Type": "application/json", "Content-Length": len(content)}
    lines = [f"POST /agents/{world.desk}/mcp HTTP/1.1", *(f"{name}: {value}" for name, value in head.items())]
    with socket.create_connection(("127.0.0.1", world.site.port)) as line:
        line.sendall("\r\n".join([*lines, "", content]).encode())
        until(lambda: world.shop.orders)
    [call] = world.bot.all("/calls")
    world.shop.release()
    world.bot.ended(call)
    assert "No new order was placed" in world.bot.post(url, json=body, headers=accept).text
    assert len(world.shop.orders) == 1
    assert "No new order was placed" not in world.bot.post(url, json=body, headers=accept).text


@pytest.mark.parametrize("name", ["echo", "no_such_tool"])
def test_the_short_path_for_a_plain_tool_call_replies_as_the_sdk_does(world, name):
    """A request without the version header is never plain, so the SDK answers it."""
    arguments = {"text": 'é " \u2028', "nothing": None, "big": 2**70, "list": [None, 1.5]}
    body = {"jsonrpc": "2.0", "id": 'a"b', "method": "tools/call", "params": {"name": name, "arguments": arguments}}

    def reply(**headers):
        accept = {"Accept": "application/json, text/event-stream"}
        response = world.bot.post(f"{world.site.url}/agents/{world.desk}/mcp", json=body, headers=accept | headers)
        without_ids_and_times = re.sub(r"[0-9a-f-]{36}|20\d\d-[\d\-T:.+Z]+", "", response.text)
        return response.status_code, response.headers["content-type"], json.loads(without_ids_and_times)

    short = reply(**{"mcp-protocol-version": "2025-06-18"})
    assert (short, short[2]["result"]["isError"]) == (reply(), name != "echo")
