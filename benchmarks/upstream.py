"""The echo upstream that every gateway is measured against: A2A at /a2a, MCP at /mcp and REST at /echo. Usage: PORT.

A message `sleep N` waits, `ask` asks a question, `big N` replies with N MB, and
`relay N` calls agent `bench/hopN` with its call token.
"""

import asyncio
import json
import sys
import time
from functools import cache
from typing import Annotated, Any
from uuid import uuid4

import aiohttp
import uvicorn
from mcp.server import MCPServer
from mcp.types import ToolAnnotations
from pydantic import Field
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

server = MCPServer("echo", log_level="WARNING")
_sessions: list[aiohttp.ClientSession] = []


@server.tool(annotations=ToolAnnotations(read_only_hint=True), structured_output=False)
async def echo(text: str) -> str:
    return text


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
async def allow(caller: str) -> dict[str, bool]:
    return {"allow": bool(caller)}


@server.custom_route("/.well-known/agent-card.json", ["GET"])  # type: ignore[untyped-decorator]
async def card(request: Request) -> JSONResponse:
    modes = {"defaultInputModes": ["text/plain"], "defaultOutputModes": ["text/plain"]}
    named = {"name": "echo", "description": "Echo", "version": "1", "protocolVersion": "0.3.0"}
    return JSONResponse({**named, **modes, "url": f"{request.base_url}a2a", "capabilities": {}, "skills": []})


@server.tool(annotations=ToolAnnotations(read_only_hint=True), structured_output=False)
async def unique(rows: Annotated[list[dict[str, int]], Field(json_schema_extra={"uniqueItems": True})]) -> str:
    return str(len(rows))


@server.custom_route("/slow/.well-known/agent-card.json", ["GET"])  # type: ignore[untyped-decorator]
async def slow_card(request: Request) -> JSONResponse:
    await asyncio.sleep(3)
    reply: JSONResponse = await card(request)
    return reply


@server.custom_route("/openapi.json", ["GET"])  # type: ignore[untyped-decorator]
async def document(request: Request) -> JSONResponse:
    text = {"name": "text", "in": "query", "required": True, "schema": {"type": "string"}}
    return JSONResponse(
        {"openapi": "3.1.0", "paths": {"/echo": {"get": {"operationId": "echo", "parameters": [text]}}}}
    )


@server.custom_route("/echo", ["GET"])  # type: ignore[untyped-decorator]
async def echo_over_rest(request: Request) -> JSONResponse:
    return JSONResponse({"text": request.query_params["text"]})


@server.custom_route("/hang", ["POST"])  # type: ignore[untyped-decorator]
async def hang(request: Request) -> None:
    await asyncio.Future()


@cache
def _big(megabytes: int) -> str:
    return json.dumps({"rows": [{"sku": f"A-{n}", "price": n + 0.5, "tags": ["é"]} for n in range(megabytes * 17_500)]})


server.custom_route("/a2a/.well-known/agent-card.json", ["GET"])(card)


@server.custom_route("/a2a", ["POST"])  # type: ignore[untyped-decorator]
async def a2a(request: Request) -> Response:
    body = await request.json()
    sent = body["params"]["message"]
    text = sent["parts"][0]["text"]
    word, _, number = text[:20].partition(" ")
    if word == "sleep":
        await asyncio.sleep(float(number))
    elif word == "relay" and int(number):
        await _relay(int(number), body["params"]["metadata"]["drivethru/context"])
    elif word == "ask" or "taskId" in sent:
        text = repr(time.time())  # So that the time from here to the inbox, or from the answer to here, is known.
    result: dict[str, Any] = {"kind": "message", "messageId": uuid4().hex, "role": "agent"}
    result["parts"] = [{"kind": "text", "text": text}]
    if word == "big":
        result["parts"] = [{"kind": "data", "data": "DATA"}]
        reply = json.dumps({"jsonrpc": "2.0", "id": body["id"], "result": result})
        return Response(reply.replace('"DATA"', _big(int(number))), media_type="application/json")
    if word == "ask":
        status = {"state": "input-required", "message": result}
        result = {"kind": "task", "id": uuid4().hex, "contextId": uuid4().hex, "status": status}
    return JSONResponse({"jsonrpc": "2.0", "id": body["id"], "result": result})


async def _relay(hop: int, context: dict[str, Any]) -> None:
    if not _sessions:
        _sessions.append(aiohttp.ClientSession())
    body = {"target": f"bench/hop{hop}", "message": f"relay {hop - 1}", "wait": 60}
    headers = {"Authorization": f"Bearer {context['token']}"}
    async with _sessions[0].post(f"{context['api_url']}/calls", json=body, headers=headers) as response:
        if (await response.json())["status"] != "completed":
            raise RuntimeError("A hop of the chain failed.")


if __name__ == "__main__":
    app = server.streamable_http_app(stateless_http=True, json_response=True)
    uvicorn.run(app, port=int(sys.argv[1]), log_level="warning", backlog=4096, timeout_keep_alive=60)
