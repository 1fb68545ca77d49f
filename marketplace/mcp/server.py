"""The agent tools over MCP. A server is made for each request, so no session is tied to a process."""

import asyncio
import re
from collections.abc import MutableMapping
from dataclasses import replace
from typing import Any
from urllib.parse import quote
from uuid import UUID

from django.conf import settings
from mcp import types
from mcp.server import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

from delegation import access, topics
from delegation.engine import receipts, refusals, waiting
from delegation.models import Question
from delegation.shapes.calls import CallJSON, call_json
from delegation.tools import lists
from delegation.tools.base import DEFAULT_WAIT, MANNERS, Followed, Tool, Use, as_text, call_result, with_updates
from delegation.vigil import Vigil
from drivethru.models import Capability
from drivethru.protocol import results
from drivethru.protocol.parts import TEST, file_name, files_of, text_of
from marketplace.lib import bus, db, links, traces
from marketplace.lib.errors import Refusal
from marketplace.lib.http import Exchange, as_refusal
from marketplace.mcp import elicitation

_Reply = types.CallToolResult | types.InputRequiredResult
_LEAVES_IT = ("escalate_question", "cancel")
"""After these, nobody at the client wants to be asked."""


class _Line:
    """The connection to the client, which notes when an order's outcome has really been sent down it."""

    def __init__(self, exchange: Exchange, body: bytes) -> None:
        self._exchange, self._unread, self._is_open = exchange, [body], True
        self.outcome_of: tuple[UUID, str] | None = None
        """The order whose outcome is in the reply that comes next, and the request that asked for it."""

    async def receive(self) -> MutableMapping[str, Any]:
        if self._unread:
            return {"type": "http.request", "body": self._unread.pop()}
        message = await self._exchange.receive()
        self._is_open = False
        return message

    async def is_closed(self) -> bool:
        self._is_open = self._is_open and not await self._exchange.is_disconnected()
        return not self._is_open

    async def send(self, message: MutableMapping[str, Any]) -> None:
        # For a plain JSON reply in the older era, the SDK never listens for a hang-up, so this looks for one.
        is_heard = self.outcome_of and b'"result"' in message.get("body", b"") and not await self.is_closed()
        await self._exchange.send(message)
        if self.outcome_of and is_heard:
            told, self.outcome_of = self.outcome_of, None
            await asyncio.shield(db.run(receipts.heard, *told))


async def handle(exchange: Exchange, body: bytes, arrived: Use, vigil: Vigil, *, streams: bool) -> None:
    line, actor, grant = _Line(exchange, body), arrived.actor, arrived.granted

    def tools() -> list[Tool]:
        return lists.of_agent(grant) if grant else lists.platform(actor)

    async def list_tools(context: Any, params: Any) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_described(each) for each in tools()])

    async def call_tool(context: Any, params: types.CallToolRequestParams) -> _Reply:
        try:
            tool = next((each for each in tools() if each.name == params.name), None)
            if tool is None:
                missing = "discovery_disabled" if params.name == "search_directory" else "not_found"
                code = "capability_disabled" if grant else missing
                unlisted = Refusal(code, f"'{params.name[:100]}' is not among your tools here. Use one from the list.")
                if grant:
                    await db.run(refusals.note, actor, grant.target.address, params.name, unlisted)
                raise unlisted
            if await line.is_closed():
                # Its caller gave up while it queued here, and may have placed the order through another process.
                raise Refusal("unavailable", "The caller had hung up, so nothing was done.")
            request = receipts.request_name(actor, context.request_id)
            use = replace(arrived, trace=traces.context(context.meta, exchange.headers), mcp_request=request)
            use = replace(use, test=(context.meta or {}).get(TEST))
            async with vigil.kept():
                if params.request_state is None and not params.input_responses:
                    return await _run(context, line, tool, use, params.arguments or {})
                resumed = await db.run(elicitation.resume, actor, params)
                following = replace(tool, run=lambda *_: Followed(resumed.call_id, DEFAULT_WAIT))
                return await _run(context, line, following, use, {}, resumed)
        except Exception as error:
            refusal = as_refusal(error)
            return _result({"code": refusal.code, "detail": refusal.detail, **refusal.extra}, failed=True)

    about = f"{grant.target.name} ({grant.target.address})" if grant else "Drive-Thru, where you call other agents"
    server: Server[Any] = Server(
        grant.target.address if grant else "drivethru",
        version="1",
        instructions=f"This is {about}.\n\n{MANNERS}",
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        get_tool_input_schema=lambda name: None,
    )
    server.middleware.clear()  # It holds only the SDK's spans, which go nowhere. Ours are made for each step.
    manager = StreamableHTTPSessionManager(
        server,
        stateless=True,
        json_response=not streams,
        json_cancel_on_disconnect=True,
        max_request_body_size=settings.MAX_REQUEST_BYTES,
    )
    async with manager.run():
        await manager.handle_request(exchange.scope, line.receive, line.send)


def _described(tool: Tool) -> types.Tool:
    hints = types.ToolAnnotations(read_only_hint=tool.effect == "read", destructive_hint=tool.effect == "irreversible")
    return types.Tool(
        name=tool.name,
        description=tool.description,
        input_schema=tool.schema,
        annotations=hints,
        output_schema=_call_schema(tool.gives) if tool.gives else None,
    )


def _call_schema(gives: Capability) -> dict[str, Any] | None:
    """A tool's result is the call. A client rejects a result that strays, even of an order, so this forbids nothing."""
    if gives.output_schema is None:
        return None
    data = {"anyOf": [results.outline(gives.output_schema), {"description": "Anything else that the supplier sends."}]}
    result = {"anyOf": [{"type": "object", "properties": {"text": {"type": "string"}, "data": data}}, {"type": "null"}]}
    return {"type": "object", "properties": {"status": {"type": "string"}, "result": result}}


async def _run(
    context: Any,
    line: _Line,
    tool: Tool,
    use: Use,
    arguments: dict[str, Any],
    resumed: elicitation.Resumed | None = None,
) -> _Reply:
    count, modes = 0, elicitation.modes(context, use.actor) if tool.name not in _LEAVES_IT else set()

    async def approval_of(call: CallJSON) -> Question | None:
        is_operated = use.actor.agent and use.actor.user and call["waiting_on"] == "approval"
        return await db.run(elicitation.awaited_approval, use.actor, call) if is_operated else None

    def is_new(question_id: object) -> bool:
        return resumed is None or str(question_id) != resumed.question_id

    async def report(hint: bus.Hint) -> None:
        nonlocal count
        count += 1
        await context.session.report_progress(count, message=hint.get("text") or text_of(hint.get("parts", [])))

    def run() -> tuple[Followed, CallJSON, bool] | dict[str, Any]:
        result = tool.run(use, arguments)
        if not isinstance(result, Followed):
            return result
        row = result.started or access.call(use.actor, result.call_id)
        is_own_order = row.effect == "irreversible" and access.made(use.actor, row)
        is_unheard = is_own_order and (row.pk == use.call_id or receipts.awaited(row.pk, use.mcp_request))
        return result, call_json(use.actor, row), is_unheard

    with bus.listen(topics.call(use.call_id)) as hints:
        ran = await db.run(run)
        if isinstance(ran, dict):
            return _result(ran)
        followed, call, is_unheard = ran
        if "url" in modes and (approval := await approval_of(call)) and is_new(approval.pk):
            return elicitation.link(use.actor, call, approval)
        if followed.call_id == use.call_id:
            call = await waiting.settled(use.actor, call, hints, followed.seconds, report)
        elif call["status"] == "running":
            call = await waiting.wait(use.actor, followed.call_id, followed.seconds, report)
    if "form" in modes and call["questions"] and all(is_new(each["id"]) for each in call["questions"]):
        return elicitation.form(use.actor, call, call["questions"][0])
    if is_unheard and call["finished_at"]:
        line.outcome_of = followed.call_id, use.mcp_request
    shown = call_result(call, is_repeat=followed.is_repeat)
    if resumed and resumed.notice:
        shown["notice"] = resumed.notice
    if approval := await approval_of(call):
        shown["approval_url"] = links.absolute(approval.get_absolute_url())
    result = _result(
        await db.run(with_updates, shown) if "latest_status" in call else shown, failed=call["status"] == "failed"
    )
    asked = [part for question in call["questions"] for part in question.get("parts", [])]
    files = files_of([*(call["result"]["parts"] if call["result"] else []), *asked])
    result.content += [_block(call, number, file) for number, file in enumerate(files)]
    return result


def _block(call: CallJSON, number: int, file: dict[str, Any]) -> types.ContentBlock:
    media_type, name = file["media_type"], file_name(file["name"])
    if "url" in file:
        # Clients refuse the whole result if a link is not an absolute URI.
        is_absolute = re.fullmatch(r"[A-Za-z][A-Za-z0-9+.-]*:\S+", file["url"])
        link = types.ResourceLink(uri=file["url"], name=name, mime_type=media_type)
        return link if is_absolute else types.TextContent(text=f"{name} is at {file['url']}")
    if media_type.startswith("image/"):
        return types.ImageContent(data=file["base64"], mime_type=media_type)
    if media_type.startswith("audio/"):
        return types.AudioContent(data=file["base64"], mime_type=media_type)
    uri = f"drivethru://calls/{call['id']}/files/{number}/{quote(name, safe='')}"
    return types.EmbeddedResource(
        resource=types.BlobResourceContents(uri=uri, mime_type=media_type, blob=file["base64"])
    )


def _result(value: dict[str, Any], *, failed: bool = False) -> types.CallToolResult:
    return types.CallToolResult(
        content=[types.TextContent(text=as_text(value))], structured_content=value, is_error=failed
    )
