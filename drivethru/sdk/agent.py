import asyncio
import inspect
import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Literal, TypeVar, overload

import httpx

from drivethru.sdk import _names, _parts
from drivethru.sdk._parts import Part
from drivethru.sdk.context import CallContext
from drivethru.sdk.errors import CallFailed, DriveThruError, Unreachable

if TYPE_CHECKING:
    from starlette.applications import Starlette

    from drivethru.sdk._handlers import Handler
    from drivethru.sdk._runs import Run

F = TypeVar("F", bound=Callable[..., Any])
Effect = Literal["read", "write", "irreversible"]


class Agent:
    """An agent made of Python functions. Serve it with `asgi`, or dial out to a site with `connect`."""

    def __init__(self, name: str, description: str = "", *, examples: Iterable[str] = ()) -> None:
        """`examples` are messages that a newcomer might send to its chat."""
        self.name, self.description = name, description
        self._examples = tuple(examples)
        self._handlers: dict[str, Handler] = {}
        self._on_question: Callable[..., Any] | None = None
        self._runs: set[Run] = set()
        self._closers: list[Callable[[], Any]] = []
        self._client: httpx.AsyncClient | None = None
        self._connection: asyncio.Task[None] | None = None

    def _http(self) -> httpx.AsyncClient:
        self._client = self._client or httpx.AsyncClient(limits=httpx.Limits(max_connections=None))
        return self._client

    def _add(self, *handlers: "Handler") -> None:
        for handler in handlers:
            if handler.name in self._handlers:
                raise ValueError(f"{self.name} already has a capability named '{handler.name}'.")
        self._handlers |= {handler.name: handler for handler in handlers}

    @overload
    def capability(self, function: F, /) -> F: ...

    @overload
    def capability(
        self,
        /,
        *,
        name: str | None = None,
        description: str | None = None,
        effect: Effect = "write",
        idempotent: bool = False,
        input_schema: dict[str, Any] | None = None,
    ) -> Callable[[F], F]: ...

    def capability(
        self,
        function: F | None = None,
        /,
        *,
        name: str | None = None,
        description: str | None = None,
        effect: Effect = "write",
        idempotent: bool = False,
        input_schema: dict[str, Any] | None = None,
    ) -> Any:
        """Makes a function a capability. Its name, docstring and annotations are the defaults."""
        from drivethru.sdk._handlers import Handler, bind

        if effect not in ("read", "write", "irreversible"):
            raise ValueError("The effect is read, write or irreversible.")

        def add(function: F) -> F:
            schema, run = bind(function, input_schema)
            words, is_async = description or inspect.getdoc(function) or "", inspect.iscoroutinefunction(function)
            self._add(
                Handler(name or function.__name__, words, effect, schema, run, idempotent, interruptible=is_async)
            )
            return function

        return add(function) if function else add

    def chat(self, function: F) -> F:
        """Makes `function(call, message)` the handler of free text."""
        from drivethru.sdk._handlers import Handler, invoke, parts_of

        async def run(call: CallContext, arguments: dict[str, Any]) -> list[Part]:
            return parts_of(await invoke(function, call, call.message))

        words, is_async = inspect.getdoc(function) or "Send it a message.", inspect.iscoroutinefunction(function)
        self._add(Handler("chat", words, "write", None, run, examples=self._examples, interruptible=is_async))
        return function

    def on_question(self, function: F) -> F:
        """`function(call, question)` gets each question from a delegate. It returns answers, or None to pass it up."""
        self._on_question = function
        return function

    async def register_mcp(
        self,
        name: str,
        *,
        command: str,
        args: Iterable[str] = (),
        env: Mapping[str, str] | None = None,
        tool_prefix: str | None = None,
    ) -> list[str]:
        """Starts an MCP server and makes each tool a capability named `{prefix}_{tool}`. Returns those names."""
        from mcp import Client, MCPError

        from drivethru.sdk import _mcp
        from drivethru.sdk._handlers import Handler

        program = _mcp.program(command, list(args), {**os.environ, **(env or {})})
        held = _mcp.Held(lambda: Client(program, middleware=[_mcp.forgiving]))

        def runner(tool: str) -> Any:
            async def run(call: CallContext, arguments: dict[str, Any]) -> list[Part]:
                try:
                    result = await held.client.call_tool(tool, arguments)
                except MCPError as error:
                    raise CallFailed(f"The MCP server gave an error: {error.message}") from error
                if result.is_error:
                    raise CallFailed(_parts.in_words(_mcp.parts(result)) or "The tool failed.")
                return _mcp.parts(result)

            return run

        try:
            await held.opened()
            tools = await _mcp.all_tools(held.client)
            prefix = _names.default_prefix(name) if tool_prefix is None else tool_prefix
            full = {tool.name: f"{prefix}_{tool.name}" if prefix else tool.name for tool in tools}
            names = _names.aliases(list(full.values()), set(), source=name)
            self._add(
                *(
                    Handler(
                        names[full[t.name]], t.description or "", _mcp.effect(t), _mcp.input_schema(t), runner(t.name)
                    )
                    for t in tools
                )
            )
        except Exception as error:
            await held.close()
            if isinstance(error, DriveThruError | ValueError):
                raise
            raise Unreachable(f"The MCP server '{name}' did not start. Its own output may say why.") from error
        self._closers.append(held.close)
        return list(names.values())

    def asgi(self, *, token: str | None = None, public_url: str | None = None) -> "Starlette":
        """A plain A2A agent, for 1.0 and 0.3. With `token`, calls must bear it; the card stays public."""
        from drivethru.sdk._server import application

        return application(self, token, public_url)

    async def connect(self, site_url: str, key: str) -> None:
        """Dials out to a site with the agent's key, and returns once registered. It reconnects until closed."""
        from drivethru.sdk._dialer import Dialer

        if self._connection and not self._connection.done():
            raise RuntimeError(f"{self.name} is connected already.")
        dialer = Dialer(self, site_url, key)
        self._connection = asyncio.create_task(dialer.run())
        await asyncio.wait([self._connection, dialer.registered], return_when=asyncio.FIRST_COMPLETED)
        if self._connection.done():
            await self._connection

    async def serve_forever(self) -> None:
        """After `connect`: waits until the agent is closed. Raises `Unauthenticated` if its key is revoked."""
        if self._connection is None:
            raise RuntimeError("Call connect first.")
        await asyncio.wait([self._connection])
        if not self._connection.cancelled():
            await self._connection

    async def close(self) -> None:
        """Ends its connection, its open calls and its MCP servers' processes."""
        for task in [*filter(None, [self._connection]), *(run.task for run in self._runs)]:
            task.cancel()
            with suppress(asyncio.CancelledError, Exception):
                await task
        while self._closers:
            await self._closers.pop()()
        if self._client:
            await self._client.aclose()
            self._client = None
