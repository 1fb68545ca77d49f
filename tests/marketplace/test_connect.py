"""`drivethru connect`, as a real process."""

import os
import signal
import subprocess
import sys
import threading
from asyncio import to_thread

import pytest
from mcp import types
from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from starlette.responses import JSONResponse

from tests.support.apis import Api
from tests.support.services import until
from tests.support.site import ROOT
from tests.support.world import World

pytestmark = [pytest.mark.slow, pytest.mark.once]
PROGRAM = """
import os
from mcp.server import MCPServer

server = MCPServer("warehouse")

@server.tool()
def who(call: str = "") -> str:
    return f"{os.getpid()} {call} {os.environ.get('DRIVETHRU_KEY')} {os.environ['DEPOT']}"

@server.tool()
def die() -> str:
    os._exit(1)

server.run()
"""


@pytest.fixture
def connect(tmp_path):
    started = []

    def start(world, *options, key=None):
        address, log = f"{world.seller}/depot", tmp_path / f"{len(started)}.log"
        world.change(address, connected=True)
        given = {
            "DRIVETHRU_KEY": world.as_(address).key if key is None else key,
            "DRIVETHRU_DATA_DIR": str(tmp_path / "data"),
        }
        command = [sys.executable, "-m", "marketplace", "connect", "--site", world.site.url, *options]
        with log.open("w") as output:
            process = subprocess.Popen(
                command, env=os.environ | given | {"DEPOT": "north"}, cwd=ROOT, stdout=output, stderr=output
            )
        started.append(process)
        process.address, process.said = address, log.read_text
        until(lambda: "Other organizations" in log.read_text() or process.poll() is not None, 90)
        assert "Traceback" not in log.read_text(), log.read_text()
        return process

    yield start
    for process in started:
        process.kill()
        process.wait()
    assert not (tmp_path / "data").exists()


def test_a_rest_api_is_served_through_a_restart_of_the_site_and_a_stop(new_site, shop, upstreams, connect):
    world, api = World(new_site().start(), shop), Api(upstreams)
    process = connect(world, "--openapi", api.url, "--header", "X-Key: stays-here")
    assert f"Serving the REST API at {upstreams.url} as {process.address}" in process.said()
    assert "place_order  (irreversible)  POST /orders" in process.said()
    assert world.selling.call(process.address, "get_stock", {"sku": "a/b"})["result"]["data"] == {"ok": True}
    assert (api.seen[0].target, api.seen[0].headers["x-key"]) == ("/v1/stock/a%2Fb", "stays-here")

    order = {"customer_id": "c", "sku": "a"}
    world.change(process.address, sandbox="self", honours_tests=True)
    test = {"target": process.address, "capability": "place_order", "arguments": order, "test": True}
    assert world.selling.refused("POST", "/calls", test) == "no_sandbox"
    api.reply = lambda seen: JSONResponse(f"Broken, {seen.headers['x-key']}", 502)
    call = world.selling.call(process.address, "place_order", order)
    assert (call["error"]["code"], "stays-here" in str(call), len(api.seen)) == ("outcome_unknown", False, 2)
    assert api.seen[1].headers["idempotency-key"] == call["id"]

    world.site.kill()
    world.site.start()
    until(lambda: "again" in process.said())
    released = threading.Event()

    async def slowly(seen):
        await to_thread(released.wait, 30)
        return JSONResponse("placed")

    api.reply = slowly
    call = world.selling.call(process.address, "place_order", order, wait=0)
    until(lambda: len(api.seen) == 3)
    process.send_signal(signal.SIGTERM)
    until(lambda: "Waiting up to" in process.said())
    released.set()
    assert (world.selling.ended(call)["result"]["data"], process.wait(20)) == ("placed", 0)


def test_a_program_has_a_process_for_each_customer_and_is_started_again(world, connect):
    process = connect(world, "--prefix", "wh", "--", sys.executable, "-c", PROGRAM)
    world.change(process.address, capabilities={"wh_who": {"effect": "read"}}, drive_thru={"capabilities": ["wh_who"]})

    def who(client):
        return client.call(process.address, "wh_who", {"call": "x"})["result"]["text"].split()

    first = who(world.selling)
    assert first == who(world.selling) == [first[0], "x", "None", "north"]
    assert who(world.buying) != first
    assert world.selling.call(process.address, "wh_die")["error"]["code"] == "outcome_unknown"
    assert who(world.selling)[0] != first[0]


def test_an_mcp_servers_question_reaches_the_caller(world, upstreams, connect):
    server = MCPServer("warehouse")
    schema = {
        "type": "object",
        "properties": {"depot": {"type": "string", "enum": ["north", "south"]}},
        "required": ["depot"],
    }

    @server.tool()
    def count(ctx: Context) -> str | types.InputRequiredResult:
        if ctx.input_responses:
            return f"There are 7 in the {ctx.input_responses['where'].content['depot']}."
        form = types.ElicitRequestFormParams(message="Which depot?", requested_schema=schema)
        return types.InputRequiredResult(input_requests={"where": types.ElicitRequest(params=form)})

    call = world.selling.call(connect(world, "--mcp", upstreams.mcp(server)).address, "count")
    world.selling.answer(world.selling.question(), "south")
    assert world.selling.ended(call)["result"]["text"] == "There are 7 in the south."


def test_slips_get_one_line(world, upstreams, connect):
    api = Api(upstreams)
    for options, key, words in (
        ([], None, "Give one of"),
        (["--openapi", api.url], "", "Set DRIVETHRU_KEY"),
        (["--openapi", api.url], "wrong", "refused the key"),
        (["--openapi", api.url, "--operation", "get_stok"], None, "Did you mean 'get_stock'?"),
        (["--mcp", "localhost:1"], None, "Give a full URL"),
        (["--mcp", api.url, "--header", "nonsense"], None, "Name: value"),
        (["--", "no-such-program"], None, "was not found"),
    ):
        process = connect(world, *options, key=key)
        assert (process.wait(20) > 0, words in process.said()) == (True, True), process.said()
