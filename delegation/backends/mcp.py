"""MCP servers' tools, in either era."""

import asyncio
import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, cast

import httpx2
from django.conf import settings
from mcp import MCPError, types
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from delegation.backends import auth, elicitation, mcp_sessions
from delegation.backends.base import Done, Failed, Job, Link, Lost, Outcome, Unsent
from delegation.backends.mcp_sessions import Session
from drivethru.sdk import _mcp, _parts
from drivethru.sdk.errors import BadReply, DriveThruError, Unreachable
from drivethru.sources import Found, Offer, Source

HAS_TASKS = False
_ROUNDS = 20


async def inspect(source: Source) -> Found:
    headers = await auth.headers(source)
    session = Session(source, (0, "", ""))
    session.headers = headers
    try:
        await session.opened()
        tools = await _mcp.all_tools(session.client)
        server, description = session.client.server_info, session.client.instructions
    except Exception as error:
        raise BadReply(_failure(session, error).message) from error
    finally:
        await asyncio.wait([session.close()], timeout=5)
    offers = tuple(
        Offer(
            tool.name,
            tool.description or "",
            _mcp.effect(tool),
            _mcp.input_schema(tool),
            idempotent=bool(tool.annotations and tool.annotations.idempotent_hint),
            title=tool.title or "",
        )
        for tool in tools
    )
    return Found(offers, (server and (server.title or server.name)) or "", description or "")


async def run(job: Job, link: Link, *, retried: bool = False) -> Outcome:
    try:
        session = await mcp_sessions.take(job.source, job.customer)
    except DriveThruError as error:
        return Unsent(error.message) if isinstance(error, Unreachable) else Failed(error.message, outage=True)
    opened = False
    try:
        await session.opened()
        if session.is_shared and await _has_died(session):
            raise SessionNotFoundError(types.CONNECTION_CLOSED, "The MCP server has exited.")
        opened = True
        try:
            outcome = await _call(session, job, link)
        except MCPError as error:
            if error.code != types.HEADER_MISMATCH:
                raise
            await _mcp.all_tools(session.client)  # The tool wants arguments as headers, which the SDK learns here.
            outcome = await _call(session, job, link)
    except asyncio.CancelledError:
        if not session.is_shared:
            session.close()
        raise
    except Exception as error:
        outcome = _failure(session, error)
        # These two refusals come before the tool runs, so sending it once more is safe.
        forgotten = any(isinstance(each, SessionNotFoundError) for each in _causes(error))
        stale = session.status == 401 and auth.refused(job.source, session.headers)
        if forgotten or not opened or not isinstance(outcome, Failed):
            mcp_sessions.drop(session)
        if (forgotten or stale) and not retried:
            outcome = await run(job, link, retried=True)
        elif isinstance(outcome, Lost) and not opened:
            outcome = Unsent(outcome.message)
        elif opened and job.irreversible and session.status in (502, 504):
            outcome = Lost(outcome.message)
    mcp_sessions.give_back(session)
    return outcome


async def _has_died(session: Session) -> bool:
    """A process that died while idle must be found out before the call is sent, or the call would be in doubt."""
    try:
        async with asyncio.timeout(0.25):
            await session.client.session.send_request(types.PingRequest(), types.EmptyResult)
    except MCPError as error:
        return error.code == types.CONNECTION_CLOSED
    except TimeoutError:
        pass
    return False


async def _call(session: Session, job: Job, link: Link) -> Outcome:
    topic, in_flight = job.context["capability"], True

    async def ask(params: types.ElicitRequestParams) -> types.ElicitResult:
        forms = {"form": params.model_dump(by_alias=True, mode="json")}
        asked = elicitation.question(topic, forms)
        session.askers.remove(ask)
        try:
            return types.ElicitResult(**elicitation.responses(forms, await link.ask(asked))["form"])
        finally:
            if in_flight:
                session.askers.append(ask)

    async def progress(progress: float, total: float | None, message: str | None) -> None:
        link.progress(message or (f"{progress:g} of {total:g}" if total else f"{progress:g}"))

    # The server may be a third party's, so it gets the call token only if its publisher says so.
    context = {k: v for k, v in job.context.items() if k != "token" or job.source.config.get("callbacks")}
    given = elicitation.responses(link.remote["forms"], job.answer) if "forms" in link.remote else {}
    state = link.remote.get("state")
    session.askers.append(ask)
    try:
        for _ in range(_ROUNDS):
            result = await session.client.session.call_tool(
                job.tool,
                job.arguments or {},
                progress_callback=progress,
                input_responses={key: types.ElicitResult(**each) for key, each in given.items()} or None,
                request_state=state,
                meta=cast(Any, {_parts.CONTEXT: context, **job.trace}),
                allow_input_required=True,
            )
            if isinstance(result, types.CallToolResult):
                parts = _mcp.parts(result)
                if session.is_shared and len(json.dumps(parts, ensure_ascii=False)) > settings.MAX_REPLY_BYTES:
                    return Failed(f"The MCP server's reply is over {settings.MAX_REPLY_BYTES:,} bytes.")
                return Failed(_parts.in_words(parts) or "The tool failed.") if result.is_error else Done(parts)
            given, state = {}, result.request_state
            if requests := result.model_dump(by_alias=True, mode="json").get("inputRequests"):
                link.remote |= {
                    "forms": {key: each.get("params") for key, each in requests.items()},
                    "state": state,
                }
                return elicitation.question(topic, link.remote["forms"])
            await asyncio.sleep(0.25)
        return Failed("The tool kept asking to be called again.")
    finally:
        in_flight = False
        with suppress(ValueError):
            session.askers.remove(ask)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        for each in error.exceptions:
            yield from _causes(each)
    elif error:
        yield error
        yield from _causes(error.__cause__)


def _failure(session: Session, error: Exception) -> Failed | Lost | Unsent:
    causes = list(_causes(error))
    for cause in causes:
        match cause:
            case Unreachable():
                return Unsent(cause.message)
            case DriveThruError():
                return Failed(cause.message)
            case httpx2.ConnectError() | httpx2.ConnectTimeout():
                return Unsent(f"The MCP server could not be reached: {cause}.")
            case httpx2.DecodingError():
                return Failed(f"The MCP server's reply was not read: {cause}.")
    if session.status in (401, 403):
        return Failed(f"The MCP server wants a credential, or refused ours (HTTP {session.status}).", outage=True)
    if "html" in session.content_type:
        return Failed(f"The MCP server replied with a page of HTML (HTTP {session.status}).")
    if any(isinstance(each, ConnectionClosedError | httpx2.TransportError) for each in causes):
        return Lost("The connection to the MCP server was lost before it replied.")
    status = f" (HTTP {session.status})" if session.status >= 400 else ""
    if isinstance(causes[0], MCPError) and causes[0].code != types.PARSE_ERROR:
        return Failed(f"The MCP server gave an error{status}: {causes[0].message}")
    return Failed(f"The MCP server replied with something that is not MCP{status}.")
