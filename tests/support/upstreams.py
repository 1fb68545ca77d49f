"""The far side: agents and MCP servers on the official SDKs, served from a thread on loopback."""

import asyncio
import socket
import threading
from collections import namedtuple
from contextlib import suppress
from uuid import uuid4

import httpx
import uvicorn
from a2a.helpers import new_data_part, new_task_from_user_message, new_text_part
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_jsonrpc_routes, create_rest_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCard, TaskState
from google.protobuf.json_format import MessageToDict, ParseDict
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Mount, Route

from drivethru.protocol.parts import whole_numbers
from tests.support.services import until

SHORTAGE = {
    "topic": "stock-shortage",
    "facts": {"short_by": 40},
    "items": [
        {
            "id": "action",
            "text": "We are 40 short. How should we go on?",
            "options": [
                {"id": "backorder", "label": "Backorder the rest", "description": "Ships in 9 days"},
                {"id": "partial", "label": "Ship what is in stock"},
            ],
        }
    ],
}
CHAT_SCRIPTS = {"ask": {"ask": SHORTAGE}, "ask, then hold": {"ask": SHORTAGE, "hold": True}}
ORDER_SCHEMA = {
    "type": "object",
    "properties": {"quantity": {"type": "integer", "minimum": 1}},
    "required": ["quantity"],
}
Received = namedtuple("Received", "skill text data context message headers")


class Upstreams:
    def __init__(self):
        self.app = Starlette()
        listener = socket.create_server(("127.0.0.1", 0), backlog=2048)
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self.server = uvicorn.Server(uvicorn.Config(self.app, log_level="critical", timeout_graceful_shutdown=0.1))
        self.loop = asyncio.new_event_loop()
        self.loop.create_task(self.server.serve([listener]))
        threading.Thread(target=self.loop.run_forever, daemon=True).start()
        until(lambda: self.server.started)

    def run(self, work):
        """Runs a coroutine on the upstreams' loop."""
        return asyncio.run_coroutine_threadsafe(work, self.loop).result(60)

    def mount(self, app):
        """Serves any ASGI app. Returns its URL, with no trailing slash."""
        path = f"/{uuid4().hex[:8]}"
        self.app.router.routes.insert(0, Mount(path, app))
        return self.url + path

    def handler(self, respond):
        """Serves `async respond(request)` at every path under the URL that this returns."""
        return self.mount(
            Starlette(routes=[Route("/{path:path}", respond, methods=["GET", "POST", "PUT", "PATCH", "DELETE"])])
        )

    def mcp(self, server, wrap=lambda app: app, **options):
        """Serves an `MCPServer`. Returns its endpoint."""
        app, started = server.streamable_http_app(**options), threading.Event()

        async def keep_running():
            async with server.session_manager.run():
                started.set()
                await asyncio.Event().wait()

        server.kept = asyncio.run_coroutine_threadsafe(keep_running(), self.loop)
        started.wait(10)
        return self.mount(wrap(app)) + "/mcp"

    def shop(self, **options):
        return Shop(self, **options)


class Shop(AgentExecutor):
    """A stock A2A agent whose skills are `echo` and `order`. Whatever the skill, its arguments script it:

    `sleep` seconds, or `hold` until `release()`; `ask` a question, some text, or a list of them; `chunks` to
    stream; `fail` with that text; `relay` a POST /calls body with its call token, and wait for that call to end.
    In chat, the message "ask" asks `SHORTAGE`, and "ask, then hold" also holds. It replies "done", with the arguments
    and the answers as data.
    """

    def __init__(self, upstreams, version="1.0", binding="JSONRPC", streaming=True, cancels=True, **card):
        self.received, self.orders, self.canceled, self.cancels = [], [], [], cancels
        self._scripts, self._released = {}, threading.Event()
        app = Starlette()
        self.url = upstreams.mount(app)
        skills = [
            {"id": "echo", "name": "Echo", "description": "Says it back.", "tags": ["test"]},
            {
                "id": "order",
                "name": "Order",
                "description": "Places an order.",
                "tags": ["test"],
                "inputSchema": ORDER_SCHEMA,
            },
        ]
        endpoint = self.url + ("/rpc" if binding == "JSONRPC" else "/rest")
        interfaces = {
            "supportedInterfaces": [{"url": endpoint, "protocolBinding": binding, "protocolVersion": version}]
        }
        old = {"url": endpoint, "preferredTransport": binding, "protocolVersion": "0.3.0"}
        common = {"name": "Shop", "description": "A fictional shop.", "version": "1", "skills": skills}
        common |= {
            "capabilities": {"streaming": streaming},
            "defaultInputModes": ["*/*"],
            "defaultOutputModes": ["*/*"],
        }
        self.card = common | (interfaces if version == "1.0" else old) | card
        described = ParseDict(common | interfaces, AgentCard(), ignore_unknown_fields=True)
        handler = DefaultRequestHandler(self, InMemoryTaskStore(), described)
        app.router.routes += [
            Route("/.well-known/agent-card.json", lambda request: JSONResponse(self.card, 200 if self.card else 503)),
            *create_jsonrpc_routes(handler, "/rpc", enable_v0_3_compat=version != "1.0"),
            Mount("/rest", routes=create_rest_routes(handler, enable_v0_3_compat=version != "1.0")),
        ]

    closed = False

    def release(self):
        self._released.set()

    async def execute(self, context, event_queue):
        message = MessageToDict(context.message)
        data = whole_numbers(next((part["data"] for part in message["parts"] if "data" in part), None))
        text = next((part["text"] for part in message["parts"] if "text" in part), None)
        ours = whole_numbers(context.metadata.get("drivethru/context"))
        skill = message.get("metadata", {}).get("skillId")
        self.received.append(Received(skill, text, data, ours, message, context.call_context.state["headers"]))
        updater = TaskUpdater(event_queue, context.task_id, context.context_id)
        if context.current_task is None:
            await event_queue.enqueue_event(new_task_from_user_message(context.message))
            script = data or CHAT_SCRIPTS.get(text, {})
            asks = script.get("ask", [])
            self._scripts[context.task_id] = script, list(asks) if isinstance(asks, list) else [asks], []
            if skill == "order":
                self.orders.append(data)
        script, asks, answers = self._scripts[context.task_id]
        if context.current_task is not None:
            answers.append(data["drivethru/answer"].get("answers", "declined") if data else text)
        await updater.start_work()
        if asks:
            asked = asks.pop(0)
            part = new_text_part(asked) if isinstance(asked, str) else new_data_part({"drivethru/question": asked})
            await updater.requires_input(updater.new_agent_message([part]))
        else:
            await self._work(updater, script, answers, ours)

    async def _work(self, updater, script, answers, context):
        await asyncio.sleep(script.get("sleep", 0))
        for index, chunk in enumerate(script.get("chunks", [])):
            await updater.update_status(
                TaskState.TASK_STATE_WORKING, updater.new_agent_message([new_text_part("busy")])
            )
            await updater.add_artifact([new_text_part(chunk)], artifact_id="streamed", append=index > 0)
        while script.get("hold") and not self._released.is_set():
            await asyncio.sleep(0.02)
        if "fail" in script:
            await updater.failed(updater.new_agent_message([new_text_part(script["fail"])]))
            return
        result = {"arguments": script, "answers": answers}
        if "relay" in script:
            result = {"relayed": await self._relay(script["relay"], context)}
        if "fail_after_relay" in script:
            await updater.failed(updater.new_agent_message([new_text_part(script["fail_after_relay"])]))
            return
        if "chunks" not in script:
            await updater.add_artifact([new_text_part("done"), new_data_part(result)])
        await updater.complete()

    async def _relay(self, body, context):
        headers = {"Authorization": f"Bearer {context['token']}", "Idempotency-Key": context["call_id"]}
        call = {"status": "running"}
        async with httpx.AsyncClient(base_url=context["api_url"], headers=headers, timeout=30, verify=False) as api:
            while call["status"] in ("running", "input_required") and not self.closed:
                if "id" in call and body.get("wait") == 0:
                    break
                with suppress(httpx.TransportError):
                    sent = (
                        api.get(f"/calls/{call['id']}?wait=5")
                        if "id" in call
                        else api.post("/calls", json={"wait": 1} | body)
                    )
                    if (response := await sent).status_code != 503:
                        call = response.json()
                await asyncio.sleep(0 if call["status"] == "completed" else 0.1)
        return {key: call[key] for key in ("id", "status", "code", "connect_url", "result", "error") if key in call}

    async def cancel(self, context, event_queue):
        self.canceled.append(context.task_id)
        if not self.cancels:
            await asyncio.sleep(60)
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()
