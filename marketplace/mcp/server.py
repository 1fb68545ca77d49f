"""The agent tools over MCP. A server is made for each request, so no session is tied to a process."""

from collections.abc import MutableMapping
from typing import Any

from django.conf import settings
from mcp import types
from mcp.server import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

from accounts.principals import Principal
from delegation import access, topics, waiting
from delegation.policy import Grant
from delegation.shapes.calls import CallJSON, call_json
from delegation.tools import lists
from delegation.tools.base import MANNERS, Followed, Tool, Use, as_text, call_result
from drivethru.sdk import _parts
from marketplace.lib import bus, db, traces
from marketplace.lib.errors import Refusal
from marketplace.lib.http import Exchange, as_refusal


async def handle(exchange: Exchange, body: bytes, actor: Principal, grant: Grant | None, *, streams: bool) -> None:
    def tools() -> list[Tool]:
        return lists.of_agent(grant) if grant else lists.platform(actor)

    async def list_tools(context: Any, params: Any) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_described(each) for each in tools()])

    async def call_tool(context: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            tool = next((each for each in tools() if each.name == params.name), None)
            if tool is None:
                code = (
                    "capability_disabled"
                    if grant
                    else "discovery_disabled"
                    if params.name == "search_directory"
                    else "not_found"
                )
                raise Refusal(code, f"'{params.name[:100]}' is not among your tools here. Use one from the list.")
            use = Use(actor, "mcp", traces.context(context.meta, exchange.headers), grant)
            return await _run(context, tool, use, params.arguments or {})
        except Exception as error:
            refusal = as_refusal(error)
            return _result({"code": refusal.code, "detail": refusal.detail}, failed=True)

    about = f"{grant.target.name} ({grant.target.address})" if grant else "Drive-Thru, where you call other agents"
    server: Server[Any] = Server(
        grant.target.address if grant else "drivethru",
        version="1",
        instructions=f"This is {about}.\n\n{MANNERS}",
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        get_tool_input_schema=lambda name: None,
    )
    unread = [{"type": "http.request", "body": body}]

    async def receive() -> MutableMapping[str, Any]:
        return unread.pop() if unread else await exchange.receive()

    server.middleware.clear()  # It holds only the SDK's spans, which go nowhere. Ours are made for each step.
    manager = StreamableHTTPSessionManager(
        server,
        stateless=True,
        json_response=not streams,
        json_cancel_on_disconnect=True,
        max_request_body_size=settings.MAX_REQUEST_BYTES,
    )
    async with manager.run():
        await manager.handle_request(exchange.scope, receive, exchange.send)


def _described(tool: Tool) -> types.Tool:
    hints = types.ToolAnnotations(read_only_hint=tool.effect == "read", destructive_hint=tool.effect == "irreversible")
    return types.Tool(name=tool.name, description=tool.description, input_schema=tool.schema, annotations=hints)


async def _run(context: Any, tool: Tool, use: Use, arguments: dict[str, Any]) -> types.CallToolResult:
    count = 0

    async def report(hint: bus.Hint) -> None:
        nonlocal count
        count += 1
        await context.session.report_progress(count, message=hint.get("text") or _parts.text_of(hint.get("parts", [])))

    def run() -> tuple[Followed, CallJSON] | dict[str, Any]:
        result = tool.run(use, arguments)
        if not isinstance(result, Followed):
            return result
        return result, call_json(use.actor, result.started or access.call(use.actor, result.call_id))

    with bus.listen(topics.call(use.call_id)) as hints:
        ran = await db.run(run)
        if isinstance(ran, dict):
            return _result(ran)
        followed, call = ran
        if followed.call_id == use.call_id:
            call = await waiting.settled(use.actor, call, hints, followed.seconds, report)
        elif call["status"] == "running":
            call = await waiting.wait(use.actor, followed.call_id, followed.seconds, report)
    result = _result(call_result(call), failed=call["status"] == "failed")
    for file in (part["file"] for part in (call["result"]["parts"] if call["result"] else []) if "file" in part):
        if "base64" in file and file["media_type"].startswith("image/"):
            result.content.append(types.ImageContent(data=file["base64"], mime_type=file["media_type"]))
    return result


def _result(value: dict[str, Any], *, failed: bool = False) -> types.CallToolResult:
    return types.CallToolResult(
        content=[types.TextContent(text=as_text(value))], structured_content=value, is_error=failed
    )
