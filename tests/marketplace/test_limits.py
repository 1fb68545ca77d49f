"""Each stated limit, just past it and far past it, on a server whose memory and CPU time are capped."""

import json
import resource
import socket
from contextlib import suppress

import psutil
import pytest
from starlette.responses import StreamingResponse

from tests.support.old_mcp import OldServer, tool
from tests.support.world import World

MIB = 2**20
pytestmark = pytest.mark.once


def post_raw(site, path, size, *, chunked):
    """The status, without ever holding the body."""
    with socket.create_connection(("127.0.0.1", site.port)) as line:
        framing = "Transfer-Encoding: chunked" if chunked else f"Content-Length: {size}"
        line.sendall(f"POST {path} HTTP/1.1\r\nHost: localhost\r\n{framing}\r\n\r\n".encode())
        with suppress(OSError):
            for _ in range(size // MIB if chunked else 0):
                line.sendall(b"100000\r\n" + bytes(MIB) + b"\r\n")
        return int(line.recv(100).split()[1])


def nested(depth):
    return '{"a":' * depth + "1" + "}" * depth


def test_what_is_past_a_limit_is_refused_with_flat_memory(new_site, shop, upstreams):
    site = new_site(MAX_RUNNING_CALLS=5, CALLS_PER_MINUTE=60, MAX_DEPTH=2, MAX_CHAIN_CALLS=2).start()
    world, process = World(site, shop), psutil.Process(site.process.pid)
    bomb = {
        "$defs": {f"d{n}": {"anyOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(40)}
        | {"d40": {"type": "null"}}
    }
    schemas = {
        "unique": {"properties": {"rows": {"uniqueItems": True}}},
        "bomb": bomb | {"properties": {"x": {"$ref": "#/$defs/d0"}}},
        "names": {"patternProperties": {"^(a|aa)+$": {}}, "additionalProperties": False},
    }
    server = OldServer(upstreams, [tool(name, {"type": "object"} | each) for name, each in schemas.items()])
    world.change(world.desk, mcp_servers=[{"name": "m", "url": server.url, "prefix": ""}])
    owner, bot = world.selling, world.bot
    assert owner.call(world.desk, "unique", {"rows": [1, True, 1.5]})["status"] == "completed"
    assert site.signed_in(f"owner@{world.seller}.example").get("/").is_success
    before = process.memory_info()
    process.rlimit(resource.RLIMIT_DATA, (before.data + 400 * MIB,) * 2)
    process.rlimit(resource.RLIMIT_CPU, (int(sum(process.cpu_times()[:2])) + 60,) * 2)

    def refusal(client=owner, path="/calls", content=None, **body):
        reply = client.post(path, content=content or json.dumps({"target": world.desk, "capability": "echo"} | body))
        return reply.json().get("code")

    for path in ("/api/v1/calls", "/api/v1/questions", "/mcp", f"/agents/{world.desk}/a2a", "/accounts/login/", "/x"):
        assert [post_raw(site, path, 200 * MIB, chunked=each) for each in (False, True)] == [413, 413], path
    assert process.memory_info().rss < before.rss + 40 * MIB
    assert {refusal(message="x" * size) for size in (4 * MIB, 30 * MIB)} == {"too_large"}
    assert {refusal(content=nested(depth)) for depth in (65, 500_000)} == {"invalid_request"}
    file = {"name": "a", "media_type": "text/plain", "base64": ""}
    assert {refusal(files=[file] * count) for count in (21, 50_000)} == {"invalid_request"}
    for size in (2001, 3 * MIB):
        assert (
            world.buying.refused("PUT", f"/targets/{world.desk}/preferences/k", {"value": "x" * size})
            == "invalid_request"
        )

    rows = [{"n": n} for n in range(30_000)]
    assert owner.call(world.desk, "unique", {"rows": rows})["status"] == "completed"
    assert refusal(capability="unique", arguments={"rows": [*rows, {"n": 7.0}]}) == "invalid_arguments"
    assert refusal(capability="bomb", arguments={"x": 1}) == "invalid_arguments"
    assert refusal(capability="names", arguments={"a" * 60 + "!": 1}) == "invalid_arguments"
    assert process.memory_info().rss < before.rss + 80 * MIB

    for size in (17, 10_000):
        server.result = StreamingResponse((b" " * MIB for _ in range(size)), media_type="application/json")
        assert owner.call(world.desk, "unique", {})["error"]["code"] == "upstream_error"
    for count in (1001, 20_000):
        server.pages[0][:] = [tool(f"t{n}") for n in range(count)]
        assert "1,000" in owner.post(f"/organizations/{world.seller}/agents/desk/sync").text

    deep = {"relay": {"target": world.desk, "capability": "echo", "arguments": {}}}
    deep = {"relay": {"target": world.purchasing, "capability": "echo", "arguments": deep}}
    inner = world.buying.call(world.front, "echo", deep)["result"]["data"]["relayed"]["result"]["data"]["relayed"]
    assert inner["code"] == "depth_exceeded"
    held = [refusal(bot, arguments={"hold": True}) for _ in range(100)]
    assert held == [None] * 5 + ["rate_limited"] * 95
    shop.release()
    assert process.memory_info().rss < before.rss + 200 * MIB


def test_a_page_of_calls_ends_at_a_size_in_bytes(world):
    made = [world.bot.call(world.desk, "echo", {"text": "x" * MIB})["id"] for _ in range(4)]
    first = world.bot.ok("GET", "/calls")
    rest = world.bot.get(first["next"]).json()
    assert [[call["id"] for call in each["results"]] for each in (first, rest)] == [made[:1:-1], made[1::-1]]
    assert rest["next"] is None
