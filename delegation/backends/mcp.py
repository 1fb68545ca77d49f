"""MCP servers' tools, in either era."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, cast

import httpx
import httpx2
from django.conf import settings
from mcp import MCPError, types
from mcp.client.auth.utils import extract_field_from_www_auth

from delegation.backends import auth, elicitation, mcp_sessions, other_site
from delegation.backends.base import Done, Failed, Job, Link, Outcome
from delegation.backends.mcp_sessions import Session
from drivethru.kinds.base import UpstreamSettings
from drivethru.kinds.offers import Found, ImportedCapability
from drivethru.protocol import mcp_client
from drivethru.protocol.errors import DriveThruError, Unreachable
from drivethru.protocol.parts import CONTEXT, MESSAGE, in_words
from drivethru.protocol.verdicts import Ending, MissingScope, Trouble, ending_of, retry_after
from marketplace.lib.http import outbound

HAS_TASKS = False
_ROUNDS = 20


async def inspect(source: UpstreamSettings) -> Found:
    headers = await auth.headers(source, source.config.get("url", ""))
    session = Session(source, (0, "", ""))
    session.headers = headers
    try:
        await session.opened()
        tools = await mcp_client.all_tools(session.client)
        server, description = session.client.server_info, session.client.instructions
    except Exception as error:
        await _refuse_old_transport(session)
        raise _trouble(session, error) from error
    finally:
        await asyncio.wait([session.close()], timeout=5)
    offers = tuple(
        ImportedCapability(
            tool.name,
            tool.description or "",
            mcp_client.effect(tool),
            mcp_client.input_schema(tool),
            idempotent=bool(tool.annotations and tool.annotations.idempotent_hint),
            title=tool.title or "",
            output_schema=mcp_client.output_schema(tool),
        )
        for tool in tools
        if not mcp_client.is_task_only(tool)
    )
    notes = tuple(
        f"The tool '{tool.name}' was left out: it runs only as an MCP task, which this site does not support."
        for tool in filter(mcp_client.is_task_only, tools)
    )
    return Found(offers, (server and (server.title or server.name)) or "", description or "", notes=notes)


async def _refuse_old_transport(session: Session) -> None:
    """Refuses a server that speaks only the old SSE transport.

    A server of the old transport refuses a POST, and answers a GET with an `endpoint` event.
    """
    if session.response is None or session.response.status_code not in (400, 404, 405):
        return
    headers = session.headers | {"Accept": "text/event-stream"}
    with suppress(httpx.HTTPError, TimeoutError):
        async with (
            asyncio.timeout(3),
            outbound.client().stream("GET", session.source.config["url"], headers=headers) as reply,
        ):
            async for line in reply.aiter_lines():
                if line.replace(" ", "") == "event:endpoint":
                    words = "It speaks the old HTTP+SSE transport, which MCP has deprecated and this site does not use."
                    raise Trouble(Ending.REFUSED, f"{words} Give its streamable HTTP URL, which often ends in /mcp.")


async def run(job: Job, link: Link) -> Outcome:
    if "forms" in link.remote:
        answer = elicitation.joined(link.remote.get("answers", {}), job.answer) or {}
        following = elicitation.questions(job.context["capability"], link.remote["forms"])[
            link.remote.get("page", 0) + 1 :
        ]
        if following and "answers" in answer:
            link.remote |= {"answers": answer["answers"], "page": link.remote.get("page", 0) + 1}
            return following[0]
        if link.remote.get("is_prerequisite") and "answers" not in answer:
            return Failed("The tool needs a visit to its link first, which was declined.")
    if job.is_at_another_site and other_site.starts_a_call(job):
        return await other_site.run(job, link, partial(_use_tool, job, link))
    return await _in_session(job, link)


async def cancel_remote(job: Job, link: Link) -> Outcome:
    """Cancels a call at another Drive-Thru site. No other MCP call has an id by which it could be canceled."""
    return await other_site.cancel_remote(job, link, partial(_use_tool, job, link))


async def _use_tool(job: Job, link: Link, tool: str, arguments: dict[str, Any]) -> Outcome:
    return await _in_session(replace(job, tool=tool, arguments=arguments), link)


async def _in_session(job: Job, link: Link, *, retried: bool = False) -> Outcome:
    session = await mcp_sessions.take(job.source, job.customer)
    was_used, opened = session.calls > 0, False
    try:
        await session.opened()
        if session.is_program and await _has_died(session):
            raise Unreachable("The MCP server has exited.")
        opened = True
        outcome = await _call(session, job, link)
    except asyncio.CancelledError:
        if not session.is_program:
            session.close()
        mcp_sessions.give_back(session)
        raise
    except Exception as error:
        outcome = trouble = _trouble(session, error)
        # These refusals come before the tool runs, so sending the call once more is safe.
        forgotten = was_used and (not opened or (_has_lost_session(session) and trouble is not error))
        stale = trouble.ending is Ending.UNAUTHENTICATED and auth.refused(
            job.source, session.headers, job.source.config.get("url", "")
        )
        if forgotten or not opened or trouble.ending is Ending.LOST:
            mcp_sessions.drop(session)
        if (forgotten or stale) and not retried:
            outcome = await _in_session(job, link, retried=True)
        elif not opened and trouble.ending is not Ending.UNAUTHENTICATED:
            outcome = Trouble(Ending.UNSENT, trouble.message, retry_after=trouble.retry_after)
    mcp_sessions.give_back(session)
    return outcome


def _has_lost_session(session: Session) -> bool:
    """Whether the server no longer knows our session. The specification says 404 for that, and many servers say 400."""
    response = session.response
    return response is not None and response.status_code in (400, 404) and "mcp-session-id" in response.request.headers


async def _has_died(session: Session) -> bool:
    """Whether the server's process died while idle.

    Finding that out before sending keeps the call's outcome certain.
    """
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
        answer: dict[str, Any] | None = {"answers": {}}
        session.askers.remove(ask)
        try:
            for asked in elicitation.questions(topic, forms):
                if answer and "answers" in answer:
                    answer = elicitation.joined(answer["answers"], await link.ask(asked))
            return types.ElicitResult(**elicitation.responses(forms, answer)["form"])
        finally:
            if in_flight:
                session.askers.append(ask)

    session.askers.append(ask)
    try:
        return await _rounds(session, job, link)
    finally:
        in_flight = False
        with suppress(ValueError):
            session.askers.remove(ask)


async def _rounds(session: Session, job: Job, link: Link) -> Outcome:
    """Calls the tool, and again for as long as it asks to be called again."""
    notes, given = link.remote, {}
    if "forms" in notes and not notes.get("is_prerequisite"):
        given = elicitation.responses(notes["forms"], elicitation.joined(notes.get("answers", {}), job.answer))
    state = notes.get("state")
    for round in range(_ROUNDS):
        try:
            result = await _send(session, job, link, given, state)
        except MCPError as error:
            if error.code == types.URL_ELICITATION_REQUIRED and (visits := (error.data or {}).get("elicitations")):
                forms = {str(number): each for number, each in enumerate(visits, 1)}
                return _end_with_question(job, link, forms=forms, state=None, is_prerequisite=True)
            trouble = _trouble(session, error)
            if round and trouble.ending is not Ending.REFUSED:  # The tool is part-way through its work.
                raise Trouble(Ending.LOST, trouble.message) from error
            raise
        if isinstance(result, types.CallToolResult):
            parts = mcp_client.parts(result)
            return Failed(in_words(parts) or "The tool failed.", parts=parts) if result.is_error else Done(parts)
        given, state = {}, result.request_state
        if requests := result.model_dump(by_alias=True, mode="json").get("inputRequests"):
            forms = {key: each.get("params") for key, each in requests.items()}
            return _end_with_question(job, link, forms=forms, state=state, is_prerequisite=False)
        await asyncio.sleep(0.25)
    raise Trouble(Ending.UNREADABLE, "The tool kept asking to be called again.")


def _end_with_question(job: Job, link: Link, **notes: Any) -> Outcome:
    """Ends the step with the first question. The tool is called again once all of them are answered."""
    try:
        first = elicitation.questions(job.context["capability"], notes["forms"])[0]
    except ValueError as error:
        return Failed(str(error))
    link.remote |= notes | {"answers": {}, "page": 0}
    return first


async def _send(
    session: Session, job: Job, link: Link, given: dict[str, Any], state: str | None, *, retried: bool = False
) -> types.CallToolResult | types.InputRequiredResult:
    async def progress(progress: float, total: float | None, message: str | None) -> None:
        link.progress(message or (f"{progress:g} of {total:g}" if total else f"{progress:g}"))

    # The server may be a third party's, so it gets the call token only if its publisher says so.
    context = {k: v for k, v in job.context.items() if k != "token" or job.source.config.get("callbacks")}
    meta = {CONTEXT: context, **job.trace} | ({MESSAGE: job.message} if job.message else {})
    session.calls, session.response = session.calls + 1, None
    try:
        return await session.client.session.call_tool(
            job.tool,
            job.arguments or {},
            progress_callback=progress,
            input_responses={key: types.ElicitResult(**each) for key, each in given.items()} or None,
            request_state=state,
            meta=cast(Any, meta),
            allow_input_required=True,
        )
    except MCPError as error:
        if error.code != types.HEADER_MISMATCH or retried:
            raise
    await mcp_client.all_tools(session.client)  # The tool wants arguments as headers, which the SDK learns here.
    return await _send(session, job, link, given, state, retried=True)


def _trouble(session: Session, error: Exception) -> Trouble:
    response = session.response
    if session.said_too_much:
        mcp_sessions.drop(session)
        return Trouble(Ending.UNREADABLE, f"The MCP server's reply is over {settings.MAX_REPLY_BYTES:,} bytes.")
    for cause in mcp_client.causes(error):
        match cause:
            case Trouble():
                return cause
            case DriveThruError():
                return Trouble(Ending.UNSENT if isinstance(cause, Unreachable) else Ending.UNREADABLE, cause.message)
            # After a reply has begun, this is the SDK failing to resume it, and the call was certainly sent.
            case httpx2.ConnectError() | httpx2.ConnectTimeout() if response is None:
                return Trouble(Ending.UNSENT, f"The MCP server could not be reached: {cause}.")
            case httpx2.DecodingError():
                return Trouble(Ending.UNREADABLE, f"The MCP server's reply was not read: {cause}.")
    trouble = mcp_client.trouble_of(error)
    is_page = response is not None and "html" in response.headers.get("content-type", "")
    if response is None or (response.is_success and not is_page):
        return trouble
    status, ending = response.status_code, ending_of(response.status_code)
    if status == 403 and extract_field_from_www_auth(response, "error") == "insufficient_scope" and session.calls:
        return MissingScope((extract_field_from_www_auth(response, "scope") or "")[:500])
    if ending is Ending.UNAUTHENTICATED:
        return Trouble(ending, f"The MCP server wants a credential, or refused ours (HTTP {status}).")
    words = "The MCP server replied with a page of HTML" if is_page else trouble.message.rstrip(".")
    return Trouble(ending, f"{words} (HTTP {status}).", retry_after=retry_after(response.headers.get("retry-after")))
