"""Speaking A2A 1.0 or 0.3 to one agent, over JSON-RPC or HTTP+JSON.

This works on the JSON itself. The official client passes data through protobuf, which rounds large
integers, and it does not say whether a failed request was sent, which decides if an order may be retried.
"""

import asyncio
import json
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from urllib.parse import quote, urlsplit

import httpx
from httpx_sse import EventSource

from drivethru.sdk import _parts
from drivethru.sdk._parts import Part
from drivethru.sdk._tasks import SETTLED, TaskView, Update
from drivethru.sdk.cards import EXTENSION
from drivethru.sdk.errors import BadReply, ConnectionLost, Refused, Unauthenticated, Unreachable

_parsed = lru_cache(1024)(httpx.URL)
_METHODS = {
    "send": ("SendMessage", "message/send", "POST", "/message:send"),
    "stream": ("SendStreamingMessage", "message/stream", "POST", "/message:stream"),
    "get": ("GetTask", "tasks/get", "GET", "/tasks/{id}"),
    "cancel": ("CancelTask", "tasks/cancel", "POST", "/tasks/{id}:cancel"),
    "subscribe": ("SubscribeToTask", "tasks/resubscribe", "GET", "/tasks/{id}:subscribe"),
}
_RPC_CODES = {-32001: "task_not_found", -32004: "unsupported", -32601: "unsupported"}
_PATIENCE_SECONDS = 6


@dataclass(frozen=True)
class Outgoing:
    id: str
    parts: list[Part]
    skill: str = ""
    metadata: dict[str, Any] | None = None
    """The request's metadata, as opposed to the message's."""
    fields: dict[str, Any] | None = None
    """Further fields of the message, which both versions spell alike."""


@dataclass
class Peer:
    http: httpx.AsyncClient
    endpoint: str
    binding: str
    version: str
    streaming: bool
    headers: Callable[[], Awaitable[dict[str, str]]]
    tenant: str = ""

    @property
    def _proto_03(self) -> bool:
        return self.version == "0.3" and self.binding == "HTTP+JSON"

    async def send(self, task: TaskView, message: Outgoing) -> AsyncGenerator[Update]:
        """Starts a task or answers one, and yields its updates until it settles."""
        answered = task.mark if task.state == "input-required" else None
        params = self._params(task, message, blocking=self.streaming or answered is not None)
        task.state = ""
        try:
            async with aclosing(self._events("stream" if self.streaming else "send", params)) as events:
                async for event in events:
                    update = task.take(event, proto_03=self._proto_03)
                    if self.streaming and update.kind == "task" and task.mark == answered:
                        task.state = "working"  # The task as it stood before our answer.
                    yield update
                    if task.state in SETTLED:
                        await _drain(events)
                        return
        except Refused as error:
            if not (self.streaming and error.code == "unsupported" and not task.state):
                raise
            self.streaming = False  # The card promised more than the agent does.
            task.state = "input-required" if answered else ""
            async for update in self.send(task, message):
                yield update
            return
        except ConnectionLost:
            if not task.id or not task.state:
                raise
        if not task.id:
            raise ConnectionLost("The agent closed its reply without a result.")
        async for update in self.follow(task):
            yield update

    async def follow(self, task: TaskView) -> AsyncGenerator[Update]:
        """Yields a known task's updates until it settles, through short outages."""
        clock = asyncio.get_running_loop().time
        silent_since, pause, subscribes = None, 0.01, self.streaming
        task.missed_chunks = self.streaming
        while True:
            try:
                yield await self.get(task)
                silent_since = None
                if subscribes and task.state not in SETTLED:
                    try:
                        async with aclosing(self._events("subscribe", {"id": task.id})) as events:
                            async for event in events:
                                yield task.take(event, proto_03=self._proto_03)
                                if task.state in SETTLED:
                                    break
                    except (Refused, BadReply):
                        subscribes = False
                    if task.state in SETTLED:
                        yield await self.get(task)  # Chunks may have passed before we subscribed.
                if task.state in SETTLED:
                    return
            except (Unreachable, ConnectionLost) as error:
                silent_since = silent_since or clock()
                if clock() - silent_since > _PATIENCE_SECONDS:
                    raise ConnectionLost(error.message) from error
            await asyncio.sleep(pause)
            pause = min(pause * 1.6, 1)

    async def post(self, task: TaskView, message: Outgoing) -> Update:
        """Sends a message, and waits for nothing."""
        return await self._about("send", task, self._params(task, message, blocking=False))

    async def get(self, task: TaskView) -> Update:
        return await self._about("get", task)

    async def cancel(self, task: TaskView) -> Update:
        return await self._about("cancel", task)

    async def _about(self, operation: str, task: TaskView, params: dict[str, Any] | None = None) -> Update:
        async with aclosing(self._events(operation, params or {"id": task.id}, seconds=20)) as events:
            return task.take(await anext(events, None), proto_03=self._proto_03)

    def _params(self, task: TaskView, outgoing: Outgoing, *, blocking: bool) -> dict[str, Any]:
        parts = [_parts.to_a2a(part, self.version, proto_03=self._proto_03) for part in outgoing.parts]
        message: dict[str, Any] = {"messageId": outgoing.id, "role": "ROLE_USER", **(outgoing.fields or {})}
        message["content" if self._proto_03 else "parts"] = parts
        if self.version == "0.3" and not self._proto_03:
            message |= {"kind": "message", "role": "user"}
        known = {"taskId": task.id, "contextId": task.context_id, "metadata": outgoing.skill}
        message |= {key: {"skillId": value} if key == "metadata" else value for key, value in known.items() if value}
        configuration = {"blocking": blocking} if self.version == "0.3" else {"returnImmediately": not blocking}
        return {"message": message, "configuration": configuration, "metadata": outgoing.metadata or {}}

    async def _request(self, operation: str, params: dict[str, Any], seconds: float | None) -> httpx.Request:
        new, old, verb, path = _METHODS[operation]
        streams = operation in ("stream", "subscribe")
        headers = {"Accept": "text/event-stream, application/json" if streams else "application/json"}
        if self.version == "1.0":
            headers |= {"A2A-Version": "1.0", "A2A-Extensions": EXTENSION}
        headers |= await self.headers()
        tenant = self.tenant if self.version == "1.0" else ""
        body: dict[str, Any] | None
        if self.binding == "JSONRPC":
            verb, url = "POST", self.endpoint
            params = params | {"tenant": tenant} if tenant else params
            body = {"jsonrpc": "2.0", "id": 1, "method": new if self.version == "1.0" else old, "params": params}
        else:
            base = urlsplit(self.endpoint)
            prefix = base.path.rstrip("/").removesuffix("/message:send")
            prefix += "/v1" if self.version == "0.3" else tenant and f"/{quote(tenant, safe='')}"
            url = base._replace(path=prefix + path.format(id=quote(params.get("id", ""), safe=""))).geturl()
            body = None if verb == "GET" else {key: value for key, value in params.items() if key != "id"}
        return self.http.build_request(verb, _parsed(url), json=body, headers=headers, timeout=httpx.Timeout(seconds))

    async def _events(
        self, operation: str, params: dict[str, Any], seconds: float | None = None
    ) -> AsyncGenerator[Any]:
        try:
            response = await self.http.send(await self._request(operation, params, seconds), stream=True)
            try:
                if response.is_success and "text/event-stream" in response.headers.get("content-type", ""):
                    async for event in EventSource(response).aiter_sse():
                        if event.data.strip():
                            yield self._result(event.data.encode(), 200)
                else:
                    yield self._result(await response.aread(), response.status_code)
            finally:
                await response.aclose()
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.UnsupportedProtocol) as error:
            raise Unreachable(f"The agent could not be reached: {error}.") from error
        except httpx.TransportError as error:
            raise ConnectionLost(f"The agent's reply did not arrive: {error}.") from error
        except httpx.DecodingError as error:
            raise BadReply(f"The agent's reply was not read: {error}.") from error

    def _result(self, content: bytes, status: int) -> Any:
        body = None
        with suppress(ValueError, RecursionError):
            body = json.loads(content)
        if status in (401, 403):
            raise Unauthenticated(f"The agent wants a credential, or refused ours (HTTP {status}).")
        what = "a page of HTML" if content.lstrip().startswith(b"<") else "something that is not A2A"
        if isinstance(body, dict) and isinstance(body.get("error"), dict):
            raise _refusal(body["error"], status)
        if status in (502, 504):
            raise ConnectionLost(f"The agent's proxy replied with {what} (HTTP {status}).", code="upstream_error")
        if not isinstance(body, dict) or status >= 300 or (self.binding == "JSONRPC" and "result" not in body):
            code = "unavailable" if status == 503 else None
            raise BadReply(f"The agent replied with {what} (HTTP {status}).", code=code)
        return body["result"] if self.binding == "JSONRPC" else body


async def _drain(events: AsyncGenerator[Any]) -> None:
    """Reads to the end of a stream that is about to end, so that its connection can be used again."""
    with suppress(Exception):
        async with asyncio.timeout(0.02):
            await anext(events, None)


def _refusal(error: dict[str, Any], status: int) -> Refused:
    data = error.get("data")
    details = [each for each in (data if isinstance(data, list) else [data]) if isinstance(each, dict)]
    details += [each["metadata"] for each in details if isinstance(each.get("metadata"), dict)]
    ours = next((each["code"] for each in details if isinstance(each.get("code"), str)), None)
    number = error.get("code") if isinstance(error.get("code"), int) else 0
    code = ours or _RPC_CODES.get(number or 0) or ("task_not_found" if status == 404 else None)
    return Refused(str(error.get("message") or "The agent gave an error with no message.")[:2000], code=code)
