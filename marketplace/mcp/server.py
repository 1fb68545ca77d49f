"""Speaking MCP. Each request is served by itself, so no session is tied to a process."""

from typing import Any

from django.conf import settings
from mcp import types
from mcp.server import Server
from mcp.server.streamable_http import check_accept_headers
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp_types import methods
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS
from pydantic import ValidationError
from pydantic_core import to_json
from starlette.responses import Response

from delegation.revocation_watch import RevocationWatch
from delegation.tools import instructions, lists
from delegation.tools.base import Use
from marketplace.lib.http.asgi_routes import Exchange
from marketplace.mcp import elicitation
from marketplace.mcp.reply_tracking import ReplyTracker
from marketplace.mcp.tools import RequestOptions, Tools


async def handle(exchange: Exchange, body: bytes, arrived: Use, revocation: RevocationWatch, *, streams: bool) -> None:
    line = ReplyTracker(exchange, body)
    tools = Tools(line, arrived, revocation)
    if not streams and (plain := _plain_call(exchange, body)):
        result = await tools.call(*plain)
        response = {"jsonrpc": "2.0", "id": plain[0].request_id, "result": result}
        reply = to_json(response, by_alias=True, exclude_none=True, exclude={"result": {"result_type"}})
        await Response(reply, media_type="application/json")(exchange.scope, line.receive, line.send)
        return
    manager = StreamableHTTPSessionManager(
        _server(tools),
        stateless=True,
        json_response=not streams,
        json_cancel_on_disconnect=True,
        max_request_body_size=settings.MAX_REQUEST_BYTES,
    )
    async with manager.run():
        await manager.handle_request(exchange.scope, line.receive, line.send)


def _plain_call(exchange: Exchange, body: bytes) -> tuple[RequestOptions, types.CallToolRequestParams] | None:
    """Recognizes a valid tool call in the protocol's older versions, so that it can be answered without the SDK.

    This exists only for speed. The SDK would start a whole session for it, which costs about a tenth more CPU.
    """
    version, media_type = (exchange.headers.get(name, "") for name in ("mcp-protocol-version", "content-type"))
    speaks_json = media_type.partition(";")[0] == "application/json" and check_accept_headers(exchange)[0]
    if version not in HANDSHAKE_PROTOCOL_VERSIONS or not speaks_json:
        return None
    try:
        request = types.JSONRPCRequest.model_validate_json(body, by_name=False)
        if request.method != "tools/call":
            return None
        methods.validate_client_request(request.method, version, request.params)
        return RequestOptions(request.id), types.CallToolRequestParams.model_validate(request.params, by_name=False)
    except ValidationError:
        return None  # The SDK words the error.


def _instructions(use: Use) -> str:
    """A client puts these in its model's system prompt, so they hold none of another organization's words."""
    if use.granted:
        lines = instructions.for_tools({each.name for each in lists.untyped(use.granted)})
        return f"This is {use.granted.target.address}, an agent on Drive-Thru.\n\n{lines}"
    lines = instructions.for_tools({each.name for each in lists.platform(use.actor)})
    return f"This is Drive-Thru, where you call other agents and buy.\n\n{instructions.BEGIN_WITH_WHOAMI}\n{lines}"


def _server(tools: Tools) -> Server[Any]:
    grant = tools.arrived.granted

    async def list_tools(context: Any, params: Any) -> types.ListToolsResult:
        return tools.listed()

    async def call_tool(context: Any, params: types.CallToolRequestParams) -> Any:
        async def report(number: int, text: str) -> None:
            await context.session.report_progress(number, message=text)

        modes = elicitation.modes(context, tools.arrived.actor)
        return await tools.call(RequestOptions(context.request_id, modes, report), params)

    server: Server[Any] = Server(
        grant.target.address if grant else "drivethru",
        version="1",
        instructions=_instructions(tools.arrived),
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        get_tool_input_schema=lambda name: None,
    )
    server.middleware.clear()  # It holds only the SDK's spans, which go nowhere. Ours are made for each step.
    return server
