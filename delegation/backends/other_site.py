"""Calls to an MCP server that is really an agent on another Drive-Thru site.

Its tools return a call, which may still be running or waiting for somebody. So this follows that call to its end.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import httpx

from delegation.backends import auth
from delegation.backends.base import (
    GRACE_SECONDS,
    Asked,
    Canceled,
    Done,
    Failed,
    Job,
    Link,
    Outcome,
    failure,
    taken_as_test,
    unconfirmed,
)
from drivethru.protocol.parts import data_of
from drivethru.protocol.questions import QuestionSpec
from drivethru.protocol.verdicts import Ending, Trouble
from marketplace.lib.http import outbound

UseTool = Callable[[str, dict[str, Any]], Awaitable[Outcome]]

_STARTING = ("ask", "call_tool", "start_task")
_FOLLOWING = ("check", "answer_question", "escalate_question")
_FIRST_WAIT_SECONDS = 1
"""It is short, so that the other site's id for the call is soon saved here."""


def starts_a_call(job: Job) -> bool:
    """Whether this tool starts a call at the other site. Every tool does, apart from those that follow a call."""
    return job.tool in _STARTING or ("/agents/" in job.source.config.get("url", "") and job.tool not in _FOLLOWING)


async def run(job: Job, link: Link, use_tool: UseTool) -> Outcome:
    if "task_id" not in link.remote:
        reply = await use_tool(*_request(job))
        if (call := _call_in(reply)) is None:
            return reply
        link.learned(task_id=call["id"], session_id=call["sessionId"])
        if call["status"] != "running":
            return _outcome(job, link, reply, call)
    elif job.answer:
        given = {"answers": job.answer["answers"]} if "answers" in job.answer else {"decline": True}
        reply = await use_tool("answer_question", {"question_id": link.remote["question_id"], "wait": 0, **given})
        # After a refusal, such as that it is answered already, the call itself says more.
        if isinstance(reply, Trouble):
            return reply
    return await _follow(job, link, use_tool)


async def _follow(job: Job, link: Link, use_tool: UseTool) -> Outcome:
    while True:
        reply = await use_tool("check", {"sessionId": link.remote["session_id"], "call_id": link.remote["task_id"]})
        if isinstance(reply, Trouble):
            return reply
        if (call := _call_in(reply)) is None:
            return Trouble(Ending.TURNED_AWAY, "The other site would not say how the call stands.")
        if call["status"] != "running":
            return _outcome(job, link, reply, call)


async def cancel_remote(job: Job, link: Link, use_tool: UseTool) -> Outcome:
    """One agent's endpoint has no tool that cancels, so this uses the site's REST route with the same key."""
    url = job.source.config["url"]
    site = url.partition("/agents/")[0] if "/agents/" in url else url.rpartition("/mcp")[0]
    with suppress(TimeoutError, httpx.HTTPError):
        async with asyncio.timeout(GRACE_SECONDS):
            route = f"{site}/api/v1/calls/{link.remote['task_id']}/cancel"
            await outbound.client().post(route, headers=await auth.headers(job.source, url))
            if isinstance(ended := await _follow(job, link, use_tool), Done | Failed | Canceled):
                return ended
    return unconfirmed()


def _request(job: Job) -> tuple[str, dict[str, Any]]:
    """The tool and arguments to send.

    Our call's id is its idempotency key, so that the other site takes no second order here for a repeat.
    """
    given = job.arguments or {}
    tool, arguments = (
        (job.tool, given) if job.tool in _STARTING else ("call_tool", {"name": job.tool, "arguments": given})
    )
    usual = {"idempotency_key": job.request_id, "reference": job.context.get("reference")}
    stated = {name: value for name, value in arguments.items() if value is not None}
    return tool, usual | stated | {"wait": _FIRST_WAIT_SECONDS} | ({"test": True} if job.context["test"] else {})


def _call_in(reply: Outcome) -> dict[str, Any] | None:
    data = data_of(reply.parts) if isinstance(reply, Done | Failed) else None
    return data if isinstance(data, dict) and {"id", "sessionId", "status"} <= data.keys() else None


def _outcome(job: Job, link: Link, reply: Outcome, call: dict[str, Any]) -> Outcome:
    match call["status"]:
        case "completed":
            return taken_as_test(job, is_test=call.get("test") is True) or reply
        case "canceled":
            return Canceled()
        case "input_required":
            question = call["questions"][0]
            link.remote["question_id"] = question["id"]
            asked = {key: question[key] for key in ("topic", "facts", "items") if key in question}
            return Asked(QuestionSpec.model_validate(asked))
    return failure(call["error"]["message"], call["error"]["code"])
