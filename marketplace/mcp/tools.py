"""The agent tools as MCP lists them, and what each gives back."""

import re
from collections.abc import Awaitable, Callable, Set
from dataclasses import dataclass, replace
from typing import Any, NoReturn
from urllib.parse import quote

from mcp import types

from delegation import access, bus_topics
from delegation.engine import duplicate_orders, quote_lists, refusal_log, waiting
from delegation.models import Question
from delegation.revocation_watch import RevocationWatch
from delegation.serializers.calls import CallJSON, call_json
from delegation.tools import lists, results
from delegation.tools.base import DEFAULT_WAIT, Followed, Quoting, Tool, Use
from drivethru.models import Capability
from drivethru.protocol import result_schemas
from drivethru.protocol.parts import TEST, file_name, files_of, text_of
from marketplace.lib.concurrency import bus
from marketplace.lib.database import async_db
from marketplace.lib.errors import Refusal
from marketplace.lib.http import tracing
from marketplace.lib.http.asgi_routes import as_refusal
from marketplace.lib.ids import made_at
from marketplace.lib.text import links
from marketplace.mcp import elicitation
from marketplace.mcp.reply_tracking import ReplyTracker

_Reply = types.CallToolResult | types.InputRequiredResult
_LEAVES_IT = ("escalate_question", "cancel")
"""After these, nobody at the client wants to be asked."""


@dataclass(frozen=True)
class RequestOptions:
    """What a request says beside its params."""

    request_id: Any
    modes: Set[str] = frozenset()
    """The ways in which the client's person can be asked."""
    report: Callable[[int, str], Awaitable[None]] | None = None
    """Sends the client a numbered line of progress."""


@dataclass(frozen=True)
class Tools:
    """The tools of whoever made one request."""

    line: ReplyTracker
    arrived: Use
    revocation: RevocationWatch

    def listed(self) -> types.ListToolsResult:
        actor, grant = self.arrived.actor, self.arrived.granted
        tools = lists.of_agent(grant, actor) if grant else lists.platform(actor)
        return types.ListToolsResult(tools=[_described(each) for each in tools])

    async def _named(self, name: str) -> Tool:
        if grant := self.arrived.granted:
            tool = lists.one_of_agent(grant, name)
        else:
            tool = next((each for each in lists.platform(self.arrived.actor) if each.name == name), None)
        if tool:
            return tool
        missing = "discovery_disabled" if name == "search_directory" else "not_found"
        code = "capability_disabled" if grant else missing
        unlisted = Refusal(code, f"'{name[:100]}' is not among your tools here. Use one from the list.")
        if grant is None:
            raise unlisted

        def refuse() -> NoReturn:
            with refusal_log.noted(self.arrived.actor, grant.target.address, name):
                grant.check_not_paused(name)
                raise unlisted

        return await async_db.run(refuse)

    async def call(self, asking: RequestOptions, params: types.CallToolRequestParams) -> _Reply:
        line, actor = self.line, self.arrived.actor
        try:
            tool = await self._named(params.name)
            if await line.is_closed():
                # Its caller gave up while it queued here, and may have placed the order through another process.
                raise Refusal("unavailable", "The caller had hung up, so nothing was done.")
            use = replace(
                self.arrived,
                trace=tracing.context(params.meta, line.exchange.headers),
                mcp_request=duplicate_orders.request_name(actor, asking.request_id),
                test=(params.meta or {}).get(TEST),
            )
            async with self.revocation.kept():
                if params.request_state is None and not params.input_responses:
                    return await _run(asking, line, tool, use, params.arguments or {})
                resumed = await async_db.run(elicitation.resume, actor, params)
                following = replace(tool, run=lambda *_: Followed(resumed.call_id, DEFAULT_WAIT))
                return await _run(asking, line, following, use, {}, resumed)
        except Exception as error:
            return _result(results.of_refusal(as_refusal(error)), failed=True)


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
    """The output schema of a tool.

    It forbids nothing, since a client would reject even an order's result that strayed.
    """
    if gives.output_schema is None:
        return None
    data = {
        "anyOf": [
            result_schemas.outline(gives.output_schema),
            {"description": "Anything else that the supplier sends."},
        ]
    }
    result = {"anyOf": [{"type": "object", "properties": {"text": {"type": "string"}, "data": data}}, {"type": "null"}]}
    return {"type": "object", "properties": {"status": {"type": "string"}, "result": result}}


async def _run(
    asking: RequestOptions,
    line: ReplyTracker,
    tool: Tool,
    use: Use,
    arguments: dict[str, Any],
    resumed: elicitation.Resumed | None = None,
) -> _Reply:
    count, modes = 0, asking.modes if tool.name not in _LEAVES_IT else set()

    async def approval_of(call: CallJSON) -> Question | None:
        is_operated = use.actor.agent and use.actor.user and call["waiting_on"] == "approval"
        return await async_db.run(elicitation.awaited_approval, use.actor, call) if is_operated else None

    def is_new(question_id: object) -> bool:
        return resumed is None or str(question_id) != resumed.question_id

    async def report(hint: bus.Hint) -> None:
        nonlocal count
        count += 1
        if asking.report:
            await asking.report(count, hint.get("text") or text_of(hint.get("parts", [])))

    def run() -> tuple[Followed, CallJSON, str, bool] | Quoting | dict[str, Any]:
        result = tool.run(use, arguments)
        if not isinstance(result, Followed):
            return result
        reader = result.reader or use.actor
        row = result.started or access.call(reader, result.call_id)
        is_own_order = row.effect != "read" and access.made(reader, row)
        is_new = row.pk == use.call_id
        is_unheard = is_own_order and (is_new or duplicate_orders.note_waiting_request(row.pk, use.mcp_request))
        return result, call_json(reader, row), results.source_of(row), is_unheard

    with bus.listen(bus_topics.call(use.call_id)) as hints:
        ran = await async_db.run(run)
        if isinstance(ran, Quoting):
            return _result(results.of_quotes(ran.started, await quote_lists.wait(use.actor, ran.started)))
        if isinstance(ran, dict):
            return _result(ran)
        followed, call, source, is_unheard = ran
        if "url" in modes and (approval := await approval_of(call)) and is_new(approval.pk):
            return elicitation.link(use.actor, call, approval)
        if followed.call_id == use.call_id:
            call = await waiting.settled(use.actor, call, hints, followed.seconds, report)
        elif call["status"] == "running":
            call = await waiting.wait(followed.reader or use.actor, followed.call_id, followed.seconds, report)
    if "form" in modes and call["questions"] and all(is_new(each["id"]) for each in call["questions"]):
        return elicitation.form(use.actor, call, call["questions"][0])
    if is_unheard and call["finished_at"]:
        line.outcome_of = followed.call_id, use.mcp_request, made_at(use.call_id)
    shown = results.of_call(use.actor, call, source, (resumed and resumed.notice) or followed.notice)
    if approval := await approval_of(call):
        shown["approval_url"] = links.absolute(approval.get_absolute_url())
    if "latest_status" in call:
        shown = await async_db.run(results.with_updates, use.actor, call, shown)
    result = _result(shown, failed=call["status"] == "failed")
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
        content=[types.TextContent(text=results.as_text(value))], structured_content=value, is_error=failed
    )
