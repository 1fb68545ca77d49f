"""An `Agent` as a plain A2A server, on the official SDK."""

import asyncio
import hmac
from typing import Any

from a2a.helpers import new_task_from_user_message
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCard, Message, TaskState
from a2a.types import Part as ProtoPart
from google.protobuf.json_format import MessageToDict, ParseDict
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from drivethru.protocol import card_writer
from drivethru.protocol.cards import Skill
from drivethru.protocol.parts import (
    ANSWER,
    CONTEXT,
    ERROR,
    QUESTION,
    TEST,
    Part,
    check_doubles,
    data_of,
    from_a2a,
    tagged,
    text_of,
    to_a2a,
    whole_numbers,
)
from drivethru.protocol.questions import check_answers, question_in_words, read_answer
from drivethru.sdk._runs import ENDED, Host, Run


def _proto(parts: list[Part]) -> list[ProtoPart]:
    check_doubles(parts)
    return [ParseDict(to_a2a(part, "1.0"), ProtoPart()) for part in parts]


class _Executor(AgentExecutor):
    def __init__(self, agent: Host, *, knows_callers: bool) -> None:
        self._agent, self._knows_callers = agent, knows_callers
        self._open: dict[str, tuple[Run, asyncio.Queue[dict[str, Any]]]] = {}

    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        assert context.message and context.task_id and context.context_id
        updater, id = TaskUpdater(event_queue, context.task_id, context.context_id), context.task_id
        parts = from_a2a(MessageToDict(context.message).get("parts", []))

        def say(*parts: Part) -> Message:
            return updater.new_agent_message(_proto(list(parts)))

        def failure(words: str, may_have_gone_through: bool, cause: str = "") -> Message:
            error = {"code": "outcome_unknown"} if may_have_gone_through else {}
            if cause and self._knows_callers and CONTEXT in context.metadata:  # The site shows it only to us.
                error["cause"] = cause
            return say({"text": words}, *([{"data": {ERROR: error | {"message": words}}}] if error else []))

        has_run = False
        try:
            if context.current_task is None:
                await event_queue.enqueue_event(new_task_from_user_message(context.message))
                if self._agent._is_draining:
                    await updater.reject(say({"text": "This agent is shutting down, so it did nothing. Try again."}))
                    return
                news: asyncio.Queue[dict[str, Any]] = asyncio.Queue()
                self._open[id] = Run(self._agent, id, self._request(context, parts), news.put_nowait), news
            run, news = self._open[id]
            if context.current_task is not None and not self._resume(run, parts):
                news.put_nowait(run.state)  # That was no answer, so it asks again.
            await updater.start_work()
            while "progress" in (state := await news.get()):
                await updater.update_status(TaskState.TASK_STATE_WORKING, say({"text": state["progress"]}))
            if state["state"] in ENDED:
                del self._open[id]
                has_run = run.effect != "read"
            match state["state"]:
                case "asking" if run.question:
                    asked = {"data": {QUESTION: state["question"]}}
                    await updater.requires_input(say({"text": question_in_words(run.question)}, asked))
                case "completed":
                    if state["parts"]:
                        await updater.add_artifact(_proto(state["parts"]))
                    await updater.complete()
                case "canceled":
                    await updater.cancel()
                case _:
                    is_unknown = state.get("code") == "outcome_unknown"
                    await updater.failed(failure(state["message"], is_unknown, state.get("cause", "")))
        except OverflowError as error:
            await updater.failed(failure(str(error), has_run))

    def _request(self, context: RequestContext, parts: list[Part]) -> dict[str, Any]:
        assert context.message
        check_doubles(parts)
        skill, data = MessageToDict(context.message.metadata).get("skillId"), data_of(parts)
        told = whole_numbers(context.metadata.get(CONTEXT)) if self._knows_callers else None
        known = {"conversation_id": context.context_id, "test": context.metadata.get(TEST) is True}
        return {
            "capability": skill or "chat",
            "message": text_of(parts),
            "arguments": data if isinstance(data, dict) else None,
            "files": [part["file"] for part in parts if "file" in part],
            "context": known | (told or {}),
            "is_anonymous": not self._knows_callers,
        }

    def _resume(self, run: Run, parts: list[Part]) -> bool:
        question, given = run.question, tagged(parts, ANSWER)
        if question is None:
            return False
        if not isinstance(given, dict):
            given = {"answers": read_answer(question, text_of(parts))}
        try:
            run.answer(None if given.get("declined") else check_answers(question, given.get("answers")))
        except ValueError:
            return False
        return True

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        if (opened := self._open.get(context.task_id or "")) is None:
            return
        run = opened[0]
        was_asking = run.state["state"] == "asking"
        run.cancel()
        await asyncio.wait([run.task])
        if was_asking:
            del self._open[run.id]
            await TaskUpdater(event_queue, run.id, context.context_id or "").cancel()
        else:
            await asyncio.sleep(0.1)  # `execute` is reporting how it really ended.


def application(agent: Host, token: str | None, public_url: str | None) -> Starlette:
    def card(url: str, version: str) -> dict[str, Any]:
        skills = [
            Skill(
                each.name,
                each.name,
                each.description,
                (),
                each.examples,
                each.input_schema,
                each.effect,
                each.output_schema,
            )
            for each in agent._handlers.values()
        ]
        return card_writer.card(agent.name, agent.description, url, skills, version=version, bearer=bool(token))

    async def serve_card(request: Request) -> Response:
        base = public_url or str(request.url.replace(query="")).rpartition("/.well-known/")[0]
        version = request.headers.get("a2a-version", "")
        return JSONResponse(card(base.rstrip("/") + "/", version), headers={"Vary": "A2A-Version"})

    described = ParseDict(card("/", "1.0"), AgentCard(), ignore_unknown_fields=True)
    handler = DefaultRequestHandler(_Executor(agent, knows_callers=bool(token)), InMemoryTaskStore(), described)
    rpc = create_jsonrpc_routes(handler, "/", enable_v0_3_compat=True)[0].endpoint

    async def serve_rpc(request: Request) -> Response:
        if token and not hmac.compare_digest(
            request.headers.get("authorization", "").encode(), f"Bearer {token}".encode()
        ):
            return JSONResponse({"detail": "Send this agent's bearer token."}, 401, {"WWW-Authenticate": "Bearer"})
        response: Response = await rpc(request)
        return response

    routes = [Route("/.well-known/agent-card.json", serve_card), Route("/", serve_rpc, methods=["POST"])]
    return Starlette(routes=routes)
