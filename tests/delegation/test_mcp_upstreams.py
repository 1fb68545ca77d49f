"""Importing and calling other people's MCP servers."""

import json
import re
import signal
import sys
from typing import Literal

import psutil
import pytest
from mcp import types
from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from pydantic import BaseModel, Field
from starlette.responses import HTMLResponse, JSONResponse, Response

from tests.support.old_mcp import OldServer, tool
from tests.support.services import until
from tests.support.world import World

pytestmark = pytest.mark.once


def attach(world, *urls, **keys):
    servers = [{"name": f"s{n or ''}", "url": url, **keys} for n, url in enumerate(urls)]
    world.change(world.desk, mcp_servers=servers)
    return {
        each["name"]: each for each in world.selling.all(f"/organizations/{world.seller}/agents/desk/capabilities")[3:]
    }


def test_pages_are_followed_and_awkward_names_get_stable_aliases(world, upstreams):
    names = ["a.b", "a_b", "with-hyphen", "x" * 80, "x" * 81]
    first = OldServer(upstreams, [tool(each) for each in names[:2]], [tool(each) for each in names[2:]], loops=True)
    second = OldServer(upstreams, [tool("a_b")])
    imported = attach(world, first.url, second.url, prefix="p")
    assert len(imported) == 6
    assert all(re.fullmatch(r"[\w-]{1,64}", name) for name in imported)
    routed = {name: world.selling.call(world.desk, name)["result"]["text"] for name in imported}
    assert (sorted(routed.values()), routed["p_a_b"], len(second.calls)) == (sorted([*names, "a_b"]), "a_b", 1)
    first.pages = [[tool(each) for each in reversed(names)]]
    assert attach(world, first.url, second.url, prefix="p") == imported


def test_effects_come_from_the_hints(world, upstreams):
    server = OldServer(upstreams, [tool("r"), tool("w", destructiveHint=False), tool("i", title="No hints")])
    assert [(each["effect"], each["approval"]) for each in attach(world, server.url).values()] == [
        ("read", "never"),
        ("write", "never"),
        ("irreversible", "outsiders"),
    ]


def test_schemas_are_kept_whole_and_checked_by_their_own_draft(world, upstreams):
    fetched = []

    async def remote(request):
        fetched.append(request.url)
        return JSONResponse({})

    schemas = {
        "defs": {"type": "object", "properties": {"a": {"$ref": "#/$defs/n"}}, "$defs": {"n": {"type": "integer"}}},
        "old": {
            "$schema": "http://json-schema.org/draft-07/schema#",
            "type": "object",
            "properties": {"a": {"items": [{"$ref": "#/definitions/n"}]}},
            "definitions": {"n": {"type": "integer"}},
        },
        "rootless": {"properties": {"a": {"type": "integer"}}},
        "remote": {
            "type": "object",
            "properties": {"b": {"$ref": upstreams.handler(remote) + "/s.json"}, "a": {"type": "integer"}},
        },
        "slow": {"type": "object", "properties": {"a": {"pattern": "^(a|aa)+$"}}},
    }
    imported = attach(world, OldServer(upstreams, [tool(*each) for each in schemas.items()]).url)
    assert {name: imported[f"s_{name}"]["input_schema"] for name in schemas} == schemas
    for name, bad in {"defs": "x", "old": ["x"], "rootless": "x", "remote": "x", "slow": "a" * 90 + "!"}.items():
        body = {"target": world.desk, "capability": f"s_{name}", "arguments": {"b": 1, "a": bad}}
        assert world.selling.refused("POST", "/calls", body) == "invalid_arguments", name
        assert world.selling.call(world.desk, f"s_{name}", {"b": 1})["status"] == "completed"
    assert fetched == []


def test_results_errors_and_nonsense(world, upstreams):
    server = OldServer(upstreams, [tool("t")])
    attach(world, server.url)

    def result_of(result):
        server.result = result
        call = world.selling.call(world.desk, "s_t")
        return call["error"] or call["result"]

    assert result_of({"content": [], "structuredContent": {"n": 3}})["data"] == {"n": 3}
    failed = result_of({"content": [{"type": "text", "text": "No such item"}], "isError": True})
    assert failed == {"code": "upstream_error", "message": "No such item"}
    assert "a page of HTML" in result_of(HTMLResponse("<html>"))["message"]
    assert "wants a credential" in result_of(Response(status_code=401))["message"]
    assert "not MCP" in result_of(Response("{nonsense", media_type="application/json"))["message"]


@pytest.mark.parametrize("unknown_session", [404, 400])
def test_customers_never_share_a_session_and_a_restart_costs_one_resend(world, upstreams, unknown_session):
    server = OldServer(upstreams, [tool("t", destructiveHint=False)])
    server.unknown_session = unknown_session
    attach(world, server.url)
    world.change(world.desk, drive_thru={"capabilities": ["s_t"]})
    for caller in (world.buying, world.selling, world.buying):
        caller.call(world.desk, "s_t")
    (first, params), (second, _), (again, _) = server.calls
    assert first == again != second
    assert server.cookies == [f"replica={each}" for each in (first, second, first)]
    assert params["_meta"]["drivethru/context"]["outsider"] == world.buyer
    assert "token" not in params["_meta"]["drivethru/context"]
    server.sessions.clear()
    assert (world.buying.call(world.desk, "s_t")["status"], len(server.calls)) == ("completed", 4)
    attach(world, server.url, callbacks=True)
    world.buying.call(world.desk, "s_t")
    assert "token" in server.calls[-1][1]["_meta"]["drivethru/context"]


class Delivery(BaseModel):
    speed: Literal["slow", "fast"]
    insured: bool
    boxes: int = Field(ge=1)
    note: str = ""


def old_era_only(app):
    async def refuse_discovery(scope, receive, send):
        modern = dict(scope["headers"]).get(b"mcp-method") == b"server/discover"
        await (Response(status_code=400) if modern else app)(scope, receive, send)

    return refuse_discovery


@pytest.mark.parametrize("era", ["new", "old"])
def test_an_elicitation_becomes_a_question(world, upstreams, era):
    server = MCPServer("shipping")

    @server.tool(structured_output=False)
    async def ship(ctx: Context) -> str | types.InputRequiredResult:
        if era == "old":
            return (await ctx.elicit("How?", Delivery)).data.model_dump_json(exclude_defaults=True)
        if ctx.input_responses:
            return json.dumps(ctx.input_responses["how"].content)
        form = types.ElicitRequestFormParams(message="How?", requested_schema=Delivery.model_json_schema())
        return types.InputRequiredResult(
            input_requests={"how": types.ElicitRequest(params=form)}, request_state="asked"
        )

    attach(world, upstreams.mcp(server, old_era_only) if era == "old" else upstreams.mcp(server))
    call = world.selling.call(world.desk, "s_ship")
    [question] = call["questions"]
    offered = {item["id"]: [each["id"] for each in item["options"]] for item in question["items"]}
    assert (question["topic"], offered) == (
        "s_ship",
        {"speed": ["slow", "fast"], "insured": ["true", "false"], "boxes": [], "note": []},
    )
    path, answers = (
        f"/questions/{question['id']}/answer",
        {"speed": {"selected": ["fast"]}, "insured": {"selected": ["true"]}},
    )
    assert world.selling.refused("POST", path, {"answers": answers | {"boxes": {"other": "0"}}}) == "invalid_answer"
    world.selling.ok("POST", path, {"answers": answers | {"boxes": {"other": " 2 "}}})
    assert json.loads(world.selling.ended(call)["result"]["text"]) == {"speed": "fast", "insured": True, "boxes": 2}


CHILD = """
import os, subprocess, sys
from mcp.server import MCPServer
server = MCPServer("child")
grandchild = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(120)"], stdout=subprocess.DEVNULL)
server.add_tool(lambda: f"{os.getpid()} {grandchild.pid} {os.environ['WORD']}", name="pids")
server.run()
"""


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_a_stdio_server_starts_once_restarts_and_leaves_no_child(new_site, shop, stop):
    world = World(new_site().start(), shop)
    world.change(
        world.desk, mcp_servers=[{"name": "c", "command": sys.executable, "args": ["-c", CHILD], "env": {"WORD": "hi"}}]
    )

    def processes():
        *pids, word = world.selling.call(world.desk, "c_pids")["result"]["text"].split()
        assert word == "hi"
        return [psutil.Process(int(pid)) for pid in pids]

    def are_gone(them):
        return not any(each.is_running() and each.status() != psutil.STATUS_ZOMBIE for each in them)

    assert psutil.Process(world.site.process.pid).children() == []
    first = processes()
    assert processes() == first
    first[0].kill()
    until(lambda: are_gone(first))
    second = processes()
    world.site.process.send_signal(stop)
    until(lambda: are_gone(second))


def test_the_official_time_server_over_stdio(world):
    world.change(world.desk, mcp_servers=[{"name": "clock", "command": "mcp-server-time", "prefix": "time"}])
    arguments = {"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"}
    assert "T21:00:00+09:00" in world.selling.call(world.desk, "time_convert_time", arguments)["result"]["text"]


def test_every_sample_tool_list_imports_whole(world, upstreams, samples):
    files = sorted(samples.glob("toolsets/*.json"))
    for file in files:
        listed = json.loads(file.read_bytes())
        tools = listed["tools"] if isinstance(listed, dict) else listed
        world.change(f"{world.seller}/{file.stem}", mcp_servers=[{"name": "s", "url": OldServer(upstreams, tools).url}])
        usable = [each for each in tools if each.get("execution", {}).get("taskSupport") != "required"]
        imported = world.selling.all(f"/organizations/{world.seller}/agents/{file.stem}/capabilities")
        assert [each["input_schema"] for each in imported] == [each["inputSchema"] for each in usable], file.name
    assert files


@pytest.mark.parametrize(
    ("result", "parts"),
    [
        ({"structuredContent": {"order": 1}}, [{"data": {"order": 1}}]),
        ({"content": [{"type": "hologram", "x": 1}]}, [{"data": {"type": "hologram", "x": 1}}]),
        ({"content": [{"type": "text", "text": "Order 7 placed \ud83d"}]}, [{"text": "Order 7 placed \ufffd"}]),
    ],
    ids=["no content", "an unknown block", "half an emoji"],
)
def test_an_order_whose_odd_result_can_be_read_completes(world, upstreams, result, parts):
    attach(world, OldServer(upstreams, [tool("t", title="Order")], result=result).url)
    assert world.selling.call(world.desk, "s_t")["result"]["parts"] == parts


def test_a_handshake_that_is_unavailable_is_redialled_and_sends_nothing(world, upstreams):
    server = OldServer(upstreams, [tool("t", title="Order")])
    attach(world, server.url)
    server.outages = 7
    assert (world.selling.call(world.desk, "s_t")["error"]["code"], server.calls) == ("upstream_unreachable", [])
    assert (world.selling.call(world.desk, "s_t")["status"], len(server.calls)) == ("completed", 1)


def test_a_token_is_asked_for_the_servers_url_unless_its_endpoint_refuses_that(world, upstreams):
    forms, server = [], OldServer(upstreams, [tool("t")])

    async def issue(request):
        forms.append(dict(await request.form()))
        refused = "resource" in forms[-1]
        return JSONResponse({"error": "invalid_target"} if refused else {"access_token": "t"}, 400 if refused else 200)

    attach(world, server.url, oauth={"token_url": upstreams.handler(issue) + "/t", "client_id": "us"})
    assert [each.get("resource") for each in forms] == [server.url, None]


STRICT = r"""
import json, sys
for number, line in enumerate(sys.stdin):
    request = json.loads(line)
    if not number and request["method"] != "initialize":
        sys.exit(1)
    result = {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": {"name": "s", "version": "1"}}
    result |= {"tools": [{"name": "t", "inputSchema": {}}], "content": [{"type": "text", "text": "Placed \ud83d"}]}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""


def test_a_program_that_exits_unless_it_is_greeted_in_the_old_way_is_started_again(world):
    world.change(world.desk, mcp_servers=[{"name": "s", "command": sys.executable, "args": ["-IS", "-c", STRICT]}])
    assert world.selling.call(world.desk, "s_t")["result"]["text"] == "Placed \ufffd"


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"minimum": 0, "exclusiveMinimum": True}, [1, 0.5], [0, -1]),
        ({"maximum": 5, "exclusiveMaximum": False}, [5], [6]),
        ({"multipleOf": 0.01}, [19.99, 0.07, 4.35, 3], [0.001]),
    ],
)
def test_numbers_are_checked_as_the_decimals_that_were_typed(world, upstreams, schema, good, bad):
    server = OldServer(upstreams, [tool("t", {"properties": {"n": schema}})])
    attach(world, server.url)
    for number in (*good, *bad):
        world.selling.post(
            "/calls", json={"target": world.desk, "capability": "s_t", "arguments": {"n": number}, "wait": 30}
        )
    assert [params["arguments"]["n"] for _, params in server.calls] == good


def test_a_long_form_is_asked_as_several_questions(world, upstreams):
    server, names = MCPServer("forms"), [f"f{n}" for n in range(13)]

    @server.tool(structured_output=False)
    async def fill(ctx: Context) -> str | types.InputRequiredResult:
        if ctx.input_responses:
            return json.dumps(ctx.input_responses["form"].content)
        schema = {"type": "object", "properties": dict.fromkeys(names, {"type": "string"})}  # noqa: RUF024
        form = types.ElicitRequestFormParams(message="Fill it in.", requested_schema=schema)
        return types.InputRequiredResult(input_requests={"form": types.ElicitRequest(params=form)})

    attach(world, upstreams.mcp(server))
    call = world.selling.call(world.desk, "s_fill")
    for _ in range(2):
        question = world.selling.question()
        answers = {item["id"]: {"other": item["id"]} for item in question["items"]}
        world.selling.ok("POST", f"/questions/{question['id']}/answer", {"answers": answers})
    assert json.loads(world.selling.ended(call)["result"]["text"]) == {name: name for name in names}
