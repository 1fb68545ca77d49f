"""Speaking A2A 1.0 or 0.3 to one agent, over JSON-RPC or HTTP+JSON.

This works on the JSON itself. The official client passes data through protobuf, which rounds large
integers, and it does not say whether a failed request was sent, which decides if an order may be retried.
"""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any
from urllib.parse import quote, urlsplit

import httpx
from httpx_sse import EventSource

from drivethru.protocol import jsontext
from drivethru.protocol.a2a_tasks import PAUSED, SETTLED, TaskView, Update
from drivethru.protocol.cards import EXTENSION
from drivethru.protocol.parts import Part, to_a2a
from drivethru.protocol.verdicts import Ending, Trouble, ending_of, retry_after

_parsed = lru_cache(1024)(httpx.URL)
_METHODS = {
    "send": ("SendMessage", "message/send", "POST", "/message:send"),
    "stream": ("SendStreamingMessage", "message/stream", "POST", "/message:stream"),
    "get": ("GetTask", "tasks/get", "GET", "/tasks/{id}"),
    "cancel": ("CancelTask", "tasks/cancel", "POST", "/tasks/{id}:cancel"),
    "subscribe": ("SubscribeToTask", "tasks/resubscribe", "GET", "/tasks/{id}:subscribe"),
}
_RPC_CODES = {-32001: "task_not_found", -32004: "unsupported", -32601: "unsupported"}
_INTERNAL_ERROR = -32603
_FIRST_POLL_SECONDS, _SLOWEST_POLL_SECONDS = 0.25, 2
_NEXT_MESSAGE_SECONDS = 30
_LARGE_BYTES = 200_000
_END = object()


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
class A2AClient:
    """A client for one A2A agent. A request that brings no result raises `Trouble`, and `verdicts.judge` says what that
    means.
    """

    http: httpx.AsyncClient
    endpoint: str
    binding: str
    version: str
    streaming: bool
    headers: Callable[[], Awaitable[dict[str, str]]]
    tenant: str = ""
    _is_large: bool = False

    @property
    def _proto_03(self) -> bool:
        return self.version == "0.3" and self.binding == "HTTP+JSON"

    async def send(self, task: TaskView, message: Outgoing) -> AsyncGenerator[Update]:
        """Starts a task or answers one, and yields its updates until it settles."""
        before, answered = task.state, task.mark if task.state in PAUSED else None
        params = self._params(task, message, blocking=self.streaming or answered is not None)
        task.state, more_messages = "", False
        try:
            async with aclosing(self._events("stream" if self.streaming else "send", task, params)) as events:
                while (event := await _next(events, _NEXT_MESSAGE_SECONDS if more_messages else None)) is not _END:
                    update = await self._take(task, event)
                    if self.streaming and update.kind == "task" and task.mark == answered:
                        task.state = "working"  # The task as it stood before our answer.
                    yield update
                    more_messages = update.kind == "message" and task.state == "completed"
                    if task.state in SETTLED and not more_messages:
                        with suppress(Trouble):  # A stream that is read to its end leaves a connection to use again.
                            await _next(events, 0.02)
                        break
        except Trouble as trouble:
            if not (self.streaming and trouble.code == "unsupported" and not task.state):
                raise
            self.streaming, task.state = False, before  # The card promised more than the agent does.
            async for update in self.send(task, message):
                yield update
        if task.state in SETTLED:
            return
        if not task.id or not task.state:
            raise Trouble(Ending.LOST, "The agent closed its reply without a result.")
        await asyncio.sleep(_FIRST_POLL_SECONDS)
        async for update in self.follow(task):
            yield update

    async def follow(self, task: TaskView) -> AsyncGenerator[Update]:
        """Yields a known task's updates until it settles."""
        pause, subscribes = _FIRST_POLL_SECONDS, self.streaming
        task.missed_chunks = self.streaming
        while True:
            yield await self.get(task)
            if subscribes and task.state not in SETTLED:
                try:
                    async with aclosing(self._events("subscribe", task, {"id": task.id})) as events:
                        async for event in events:
                            yield await self._take(task, event)
                            if task.state in SETTLED:
                                break
                except Trouble as trouble:
                    subscribes = False
                    await asyncio.sleep(trouble.retry_after)
                if task.state in SETTLED:
                    yield await self.get(task)  # Chunks may have passed before we subscribed.
            if task.state in SETTLED:
                return
            pause = min(pause * 1.5, _SLOWEST_POLL_SECONDS)
            await asyncio.sleep(pause)

    async def post(self, task: TaskView, message: Outgoing) -> Update:
        """Sends a message, and waits for nothing."""
        return await self._about("send", task, self._params(task, message, blocking=False))

    async def get(self, task: TaskView) -> Update:
        return await self._about("get", task)

    async def cancel(self, task: TaskView) -> Update:
        return await self._about("cancel", task)

    async def call(self, method: str, params: dict[str, Any]) -> Any:
        """Calls any JSON-RPC method, such as one of an extension, and returns its result."""
        async with aclosing(self._events(method, TaskView(), params, seconds=20)) as events:
            return await anext(events, None)

    async def _about(self, operation: str, task: TaskView, params: dict[str, Any] | None = None) -> Update:
        async with aclosing(self._events(operation, task, params or {"id": task.id}, seconds=20)) as events:
            return await self._take(task, await anext(events, None))

    def _params(self, task: TaskView, outgoing: Outgoing, *, blocking: bool) -> dict[str, Any]:
        parts = [to_a2a(part, self.version, proto_03=self._proto_03) for part in outgoing.parts]
        message: dict[str, Any] = {"messageId": outgoing.id, "role": "ROLE_USER", **(outgoing.fields or {})}
        message["content" if self._proto_03 else "parts"] = parts
        if self.version == "0.3" and not self._proto_03:
            message |= {"kind": "message", "role": "user"}
        known = {"taskId": task.id, "contextId": task.context_id, "metadata": outgoing.skill}
        message |= {key: {"skillId": value} if key == "metadata" else value for key, value in known.items() if value}
        configuration = {"blocking": blocking} if self.version == "0.3" else {"returnImmediately": not blocking}
        return {"message": message, "configuration": configuration, "metadata": outgoing.metadata or {}}

    async def _request(
        self, operation: str, task: TaskView, params: dict[str, Any], seconds: float | None
    ) -> httpx.Request:
        new, old, verb, path = _METHODS.get(operation, (operation, operation, "POST", ""))
        streams = operation in ("stream", "subscribe")
        headers = {"Accept": "text/event-stream, application/json" if streams else "application/json"}
        if self.version == "1.0":
            headers |= {"A2A-Version": "1.0", "A2A-Extensions": EXTENSION}
        headers |= await self.headers()
        if task.cookies:
            own = [headers.pop(name) for name in list(headers) if name.lower() == "cookie"]
            headers["Cookie"] = "; ".join([*own, *(f"{name}={value}" for name, value in task.cookies.items())])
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
        self, operation: str, task: TaskView, params: dict[str, Any], seconds: float | None = None
    ) -> AsyncGenerator[Any]:
        try:
            response = await self.http.send(await self._request(operation, task, params, seconds), stream=True)
            try:
                if "set-cookie" in response.headers:
                    task.cookies |= {each.name: each.value or "" for each in response.cookies.jar}
                if response.is_success and "text/event-stream" in response.headers.get("content-type", ""):
                    async for event in EventSource(response).aiter_sse():
                        if event.data.strip():
                            yield await self._read(operation, task, response, event.data.encode())
                else:
                    yield await self._read(operation, task, response, await response.aread())
            finally:
                await response.aclose()
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.UnsupportedProtocol) as error:
            raise Trouble(Ending.UNSENT, f"The agent could not be reached: {error}.") from error
        except httpx.TransportError as error:
            raise Trouble(Ending.LOST, f"The agent's reply did not arrive: {error}.") from error
        except httpx.DecodingError as error:
            raise Trouble(Ending.UNREADABLE, f"The agent's reply was not read: {error}.") from error

    async def _read(self, operation: str, task: TaskView, response: httpx.Response, content: bytes) -> Any:
        """A large reply is read on a thread, so that the event loop goes on meanwhile."""
        self._is_large = len(content) > _LARGE_BYTES
        task.may_have_halves |= b"\\ud" in content or b"\\uD" in content
        result = partial(self._result, operation, response, content)
        return await asyncio.to_thread(result) if self._is_large else result()

    async def _take(self, task: TaskView, event: Any) -> Update:
        take = partial(task.take, event, proto_03=self._proto_03)
        return await asyncio.to_thread(take) if self._is_large else take()

    def _result(self, operation: str, response: httpx.Response, content: bytes) -> Any:
        body, status = {}, response.status_code
        with suppress(ValueError, RecursionError):
            body = parsed if isinstance(parsed := jsontext.loads(content), dict) else {}
        error = body.get("error") if isinstance(body.get("error"), dict) else None
        if body and not error and response.is_success and (self.binding != "JSONRPC" or "result" in body):
            return body["result"] if self.binding == "JSONRPC" else body
        ending, wait = ending_of(status), retry_after(response.headers.get("retry-after"))
        if ending is Ending.UNAUTHENTICATED:
            words = f"The agent wants a credential, or refused ours (HTTP {status})."
            raise Trouble(ending, words, code=f"http_{status}")
        if error and (response.is_success or ending is Ending.TURNED_AWAY):
            raise _refusal(error, status, is_poll=operation not in ("send", "stream", "cancel"))
        what = "a page of HTML" if content.lstrip().startswith(b"<") else "something that is not A2A"
        what = f"the error “{str(error['message'])[:500]}”" if error and error.get("message") else what
        words = "The agent is too busy" if ending is Ending.BUSY else f"The agent replied with {what}"
        raise Trouble(ending, f"{words} (HTTP {status}).", retry_after=wait)


async def _next(events: AsyncGenerator[Any], seconds: float | None) -> Any:
    """The next event, or `_END` if the stream ends or stays quiet for that long."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            return await anext(events, _END)
    return _END


def _refusal(error: dict[str, Any], status: int, *, is_poll: bool) -> Trouble:
    data = error.get("data")
    details = [each for each in (data if isinstance(data, list) else [data]) if isinstance(each, dict)]
    details += [each["metadata"] for each in details if isinstance(each.get("metadata"), dict)]
    ours = next((each["code"] for each in details if isinstance(each.get("code"), str)), None)
    number = error["code"] if isinstance(error.get("code"), int) else 0
    code = ours or _RPC_CODES.get(number) or ("task_not_found" if status == 404 else "")
    # An agent that fails while it looks a task up has said nothing about that task.
    is_passing = code == "unavailable" or (is_poll and number == _INTERNAL_ERROR)
    message = str(error.get("message") or "The agent gave an error with no message.")[:2000]
    return Trouble(Ending.GARBLED if is_passing else Ending.REFUSED, jsontext.whole_characters(message), code=code)
