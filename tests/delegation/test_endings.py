"""Every way that a send can end, with each kind of upstream and each effect.

Each cell of the table is an agent of its own, written by hand, that counts the requests that reach it.
"""

import asyncio
import json
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from starlette.responses import HTMLResponse, JSONResponse, Response, StreamingResponse
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed

from tests.support.models import streamed
from tests.support.services import until
from tests.support.upstreams import Upstreams

LIMIT = 20_000
EFFECTS = {
    "read": {"effect": "read"},
    "idempotent": {"effect": "write", "idempotent": True},
    "write": {"effect": "write"},
    "irreversible": {"effect": "irreversible"},
}
UNKNOWN, ERROR, UNREACHABLE = "outcome_unknown", "upstream_error", "upstream_unreachable"
# How the call ends and how many requests the upstream saw: for a read, an idempotent write, and any other change.
REFUSED = [(ERROR, 1)] * 3
GARBLED = [(ERROR, 3), (UNKNOWN, 3), (UNKNOWN, 1)]
UNREADABLE = [(ERROR, 1), (UNKNOWN, 1), (UNKNOWN, 1)]
TABLE = {
    "done": [("completed", 1)] * 3,
    "refused-connection": [(UNREACHABLE, 0)] * 3,
    "own-error": REFUSED,
    **dict.fromkeys(["307", "400", "401", "403", "404", "413"], REFUSED),
    "429": [(ERROR, 3), (ERROR, 3), (ERROR, 1)],
    **dict.fromkeys(["303", "408", "500", "502", "503", "504", "520", "524", "html"], GARBLED),
    "cut": [(UNREACHABLE, 3), (UNKNOWN, 3), (UNKNOWN, 1)],
    "malformed": UNREADABLE,
    "oversized": UNREADABLE,
    "cancel": [("canceled", 1), (UNKNOWN, 1), (UNKNOWN, 1)],
    "crash": [("completed", 2), ("completed", 2), (UNKNOWN, 1)],
}
WITHOUT_HTTP = [name for name in TABLE if not name.isdigit() and name != "html"]
# A connected process outlives a crash of the site, and still has the call.
CONNECTED = {"crash": [("completed", 1)] * 3}
# A REST API's status says how an order ended, whatever its body holds.
API = {
    **{name: [("completed", 1)] * 3 for name in ("303", "html", "malformed")},
    "cut": [(UNREACHABLE, 3), ("completed", 1), ("completed", 1)],
    "oversized": [(ERROR, 1), ("completed", 1), ("completed", 1)],
}
# Asking a model changes nothing, whatever the effect of its chat. It is tried four times.
MODEL = {
    "done": ("completed", 1),
    "refused-connection": (UNREACHABLE, 0),
    **dict.fromkeys(["401", "403", "404", "413"], (ERROR, 1)),
    "400": (ERROR, 2),  # The second time without tools.
    **dict.fromkeys(["408", "429", "500", "502", "503", "504", "520", "524", "html"], (ERROR, 4)),
    "cut": (UNREACHABLE, 4),
    "cancel": ("canceled", 1),
    "crash": ("completed", 2),
}
HANDSHAKE = {
    "protocolVersion": "2025-06-18",
    "capabilities": {"tools": {}},
    "serverInfo": {"name": "s", "version": "1"},
}
TOOLS = {"tools": [{"name": "work", "inputSchema": {"type": "object"}}]}

STDIO = f"""
import json, pathlib, sys
ending, ledger = sys.argv[1], pathlib.Path(sys.argv[2])
for line in sys.stdin if ending != "refused-connection" or not ledger.exists() else []:
    request = json.loads(line)
    result = {{"initialize": {HANDSHAKE}, "tools/list": {TOOLS}, "ping": {{}}}}.get(request["method"])
    reply = {{"error": {{"code": -32601, "message": "No."}}}} if result is None else {{"result": result}}
    if request["method"] == "tools/call":
        ledger.write_text(ledger.read_text() + "x")
        if ending == "cut":
            break
        if ending == "cancel" or (ending == "crash" and ledger.read_text() == "x"):
            continue
        text = "x" * {LIMIT} if ending == "oversized" else "ok"
        result = {{"resultType": 5}} if ending == "malformed" else {{"content": [{{"type": "text", "text": text}}]}}
        reply = reply if ending == "own-error" else {{"result": result}}
    if "id" in request:
        print(json.dumps({{"jsonrpc": "2.0", "id": request["id"], **reply}}), flush=True)
"""


async def _dying():
    yield b": about to go\n\n"
    raise ConnectionResetError


class Cells:
    def __init__(self, site, upstreams, kind):
        self.site, self.upstreams, self.kind, self.seen = site, upstreams, kind, Counter()
        self.closing = Upstreams()
        self.urls = {each: each.handler(self.serve) for each in (upstreams, self.closing)}
        self.has_crashed, self.processes = False, []

    def agent(self, slug):
        ending, effect = slug.split("_")
        url = f"{self.urls[self.closing if ending == 'refused-connection' else self.upstreams]}/{slug}"
        if self.kind == "model":
            return {
                "slug": slug,
                "model": {"name": "openai:m", "base_url": url},
                "capabilities": {"chat": EFFECTS[effect]},
            }
        program = {"command": sys.executable, "args": ["-IS", "-c", STDIO, ending, str(self.site.folder / slug)]}
        source = {
            "mcp": {"mcp_servers": [{"name": "s", "prefix": "", "url": url}]},
            "stdio": {"mcp_servers": [{"name": "s", "prefix": "", **program}]},
            "api": {"apis": [{"name": "s", "prefix": "", "url": f"{url}/openapi.json"}]},
            "connected": {"connected": True},
        }.get(self.kind, {"a2a": {"url": f"{url}/card.json"}})
        return {"slug": slug, **source, "capabilities": {"work": EFFECTS[effect]}}

    def prepare(self, slugs):
        self.closing.server.should_exit = True
        for slug in slugs if self.kind == "stdio" else ():
            (self.site.folder / slug).touch()
        keys = self.site.command("key", "create", *(f"table/{slug}" for slug in slugs)).split()
        for slug, key in zip(slugs, keys, strict=True) if self.kind == "connected" else ():
            self.processes.append(asyncio.run_coroutine_threadsafe(self.process(slug, key), self.upstreams.loop))
        until(lambda: not self.closing.server.servers[0].is_serving())
        until(lambda: self.kind != "connected" or all(self.seen[slug, "registered"] for slug in slugs))

    def count(self, slug):
        return len((self.site.folder / slug).read_text()) if self.kind == "stdio" else self.seen[slug]

    async def serve(self, request):
        slug = request.path_params["path"].split("/")[0]
        if request.url.path.endswith("card.json"):
            binding = "HTTP+JSON" if self.kind == "a2a rest" else "JSONRPC"
            interface = {"url": "./rpc", "protocolBinding": binding, "protocolVersion": "1.0"}
            card = {"name": "A", "supportedInterfaces": [interface], "skills": [{"id": "work"}]}
            return JSONResponse(card | {"capabilities": {"streaming": self.kind == "a2a streaming"}})
        if request.url.path.endswith("openapi.json"):
            work = {"operationId": "work"}
            return JSONResponse({"openapi": "3.1.0", "servers": [{"url": "."}], "paths": {"/work": {"put": work}}})
        body = await request.json() if request.method == "POST" else {}
        if self.kind == "mcp" and body.get("method") != "tools/call":
            result = {"initialize": HANDSHAKE, "tools/list": TOOLS}.get(body.get("method"))
            return (
                JSONResponse({"jsonrpc": "2.0", "id": body["id"], "result": result})
                if result
                else Response(status_code=400 if "id" in body else 202)
            )
        if "test of the connection" in str(body):
            return streamed([{"content": "ok"}], "stop")
        self.seen[slug] += 1
        return await self.reply(slug.split("_")[0], body.get("id"), self.seen[slug])

    async def reply(self, ending, id, number):
        if ending.isdigit():
            return JSONResponse({"error": {"message": "x"}}, int(ending), {"Location": "http://elsewhere.invalid/"})
        if ending in ("html", "cut"):
            return (
                HTMLResponse("<html>")
                if ending == "html"
                else StreamingResponse(_dying(), media_type="text/event-stream")
            )
        if ending == "cancel" or (ending, number) == ("crash", 1):
            await asyncio.sleep(40)
        if self.kind == "model":
            return streamed([{"content": "ok"}], "stop")
        if ending == "own-error":
            error = {"jsonrpc": "2.0", "id": id, "error": {"code": -32602, "message": "No."}}
            return JSONResponse(error, 400 if self.kind in ("a2a rest", "api") else 200)
        part = {"type": "text", "text": "x" * LIMIT if ending == "oversized" else "ok"}
        result = {"content": [part]} if self.kind == "mcp" else {"message": {"parts": [part]}}
        result = {"resultType": 5} if ending == "malformed" else result
        return JSONResponse(result if self.kind == "a2a rest" else {"jsonrpc": "2.0", "id": id, "result": result})

    async def process(self, slug, key):
        ending, url = slug.split("_")[0], self.site.url.replace("http", "ws") + "/ws/v1/agent"
        state = {
            "own-error": {"state": "failed", "message": "No."},
            "cut": {"state": "unknown"},
            "malformed": {"state": "completed", "parts": [{}]},
            "oversized": {"state": "completed", "parts": [{"text": "x" * LIMIT}]},
            "cancel": {"state": "working"},
        }.get(ending, {"state": "completed", "parts": [{"text": "ok"}]})
        while not (ending == "refused-connection" and self.seen[slug, "registered"]):
            try:
                async with connect(url, additional_headers={"Authorization": f"Bearer {key}"}) as socket:
                    await socket.send(
                        json.dumps({"type": "register", "instance": "instance", "capabilities": [{"name": "work"}]})
                    )
                    async for frame in socket:
                        frame = json.loads(frame)
                        # The site may repeat any frame, and a process starts only a call that it does not have.
                        is_new = ending == "cut" or not self.seen[slug, "call.start"]
                        self.seen[slug] += frame["type"] == "call.start" and is_new
                        self.seen[slug, frame["type"]] += 1
                        if ending == "refused-connection":
                            break
                        now = {"state": "working"} if ending == "crash" and not self.has_crashed else state
                        if "call_id" in frame:
                            await socket.send(json.dumps({"type": "call.state", "call_id": frame["call_id"], **now}))
            except (OSError, ConnectionClosed):
                await asyncio.sleep(0.3)


@pytest.mark.parametrize("kind", ["a2a", "a2a streaming", "a2a rest", "mcp", "api", "stdio", "connected", "model"])
def test_each_ending_gives_a_true_status_and_repeats_only_what_is_safe(new_site, upstreams, kind):
    rows = {name: TABLE[name] for name in (WITHOUT_HTTP if kind in ("stdio", "connected") else TABLE)}
    rows = {name: [each] * 3 for name, each in MODEL.items()} if kind == "model" else rows
    rows |= {"connected": CONNECTED, "api": API}.get(kind, {})
    expected = {f"{name}_{effect}": row[min(n, 2)] for name, row in rows.items() for n, effect in enumerate(EFFECTS)}
    site = new_site(MAX_REPLY_BYTES=LIMIT, LEASE_SECONDS=4, OFFLINE_SECONDS=6).start()
    cells, members = Cells(site, upstreams, kind), [{"email": "owner@table.example", "role": "owner"}]
    site.apply({"slug": "table", "members": members, "agents": [cells.agent(slug) for slug in expected]})
    cells.prepare(list(expected))
    owner = site.client("table/owner@table.example")

    def send(slug):
        message = None if kind == "api" else "Go."
        call = owner.call(f"table/{slug}", None if kind == "model" else "work", message=message, wait=0)
        if slug.startswith(("cancel", "crash")):
            until(lambda: cells.count(slug), 60)
        return owner.ok("POST", f"/calls/{call['id']}/cancel") if slug.startswith("cancel") else call

    def ending_of(call):
        call = owner.ok("GET", f"/calls/{call['id']}?wait=60")
        return call["error"] or {"code": call["status"], "message": ""}

    endings = {}
    for crashes in (False, True):
        slugs = [slug for slug in expected if slug.startswith("crash") == crashes]
        with ThreadPoolExecutor(8) as pool:
            calls = list(pool.map(send, slugs))
        if crashes:
            until(lambda: kind != "connected" or all(cells.seen[slug, "call.check"] for slug in slugs))  # noqa: B023
            site.kill()
            cells.has_crashed = True
            site.start()
        endings |= dict(zip(slugs, map(ending_of, calls), strict=True))
    for process in cells.processes:
        process.cancel()
    assert {slug: (error["code"], cells.count(slug)) for slug, error in endings.items()} == expected
    for error in endings.values():
        assert ("may have gone through" in error["message"]) == (error["code"] == UNKNOWN), error
