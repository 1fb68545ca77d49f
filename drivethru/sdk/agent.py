"""`Agent`, which turns Python functions into an agent."""

import asyncio
import inspect
import logging
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Literal, TypeVar, overload

import httpx

from drivethru.protocol.errors import CallFailed, DriveThruError, Unreachable
from drivethru.protocol.names import aliases, default_prefix
from drivethru.protocol.parts import Part, in_words
from drivethru.protocol.verdicts import Sent, judge
from drivethru.sdk import _signals
from drivethru.sdk.context import CallContext

if TYPE_CHECKING:
    from starlette.applications import Starlette

    from drivethru.sdk._handlers import Handler
    from drivethru.sdk._runs import Run
    from drivethru.sdk._socket import Dialer

log = logging.getLogger("drivethru.sdk")

F = TypeVar("F", bound=Callable[..., Any])
Effect = Literal["read", "write", "irreversible"]


def _require_extra(extra: str, *packages: str) -> None:
    """The distribution `drivethru-client` leaves out what only some agents need."""
    if not all(map(find_spec, packages)):
        raise ImportError(f"This needs more packages. Install drivethru-client with its extra [{extra}].")


class Agent:
    """An agent made of Python functions. Serve it with `asgi`, or dial out to a site with `connect`."""

    def __init__(self, name: str, description: str = "", *, examples: Iterable[str] = ()) -> None:
        """`examples` are messages that a newcomer might send to its chat."""
        self.name, self.description = name, description
        self.address = ""
        """Its address on the site, once `connect` has returned."""
        self._examples = tuple(examples)
        self._handlers: dict[str, Handler] = {}
        self._on_question: Callable[..., Any] | None = None
        self._runs: set[Run] = set()
        self._closers: list[Callable[[], Any]] = []
        self._client: httpx.AsyncClient | None = None
        self._connection: asyncio.Task[None] | None = None
        self._dialer: Dialer | None = None
        self._is_draining = False
        self._serves_api = False
        """`drivethru connect` sets this for a REST API, which cannot be told that a call is a test."""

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
        effect: Effect | None = None,
        idempotent: bool = False,
        input_schema: dict[str, Any] | None = None,
        output_schema: dict[str, Any] | None = None,
    ) -> Callable[[F], F]: ...

    def capability(
        self,
        function: F | None = None,
        /,
        *,
        name: str | None = None,
        description: str | None = None,
        effect: Effect | None = None,
        idempotent: bool = False,
        input_schema: dict[str, Any] | None = None,
        output_schema: dict[str, Any] | None = None,
    ) -> Any:
        """Makes a function a capability. Its name, docstring and annotations are the defaults.

        A function with no `effect` counts as irreversible.
        """
        from drivethru.sdk._handlers import Handler, bind, result_schema

        if effect not in (None, "read", "write", "irreversible"):
            raise ValueError("The effect is read, write or irreversible.")

        def add(function: F) -> F:
            schema, run = bind(function, input_schema)
            words, is_async = description or inspect.getdoc(function) or "", inspect.iscoroutinefunction(function)
            stoppable = is_async and effect == "read"
            result = output_schema or result_schema(function)
            self._add(Handler(name or function.__name__, words, effect, schema, run, idempotent, (), stoppable, result))
            return function

        return add(function) if function else add

    def chat(self, function: F) -> F:
        """Makes `function(call, message)` the handler of free text."""
        from drivethru.sdk._handlers import Handler, check_takes, invoke, parts_of

        check_takes(function, "call", "message")

        async def run(call: CallContext, arguments: dict[str, Any]) -> list[Part]:
            return parts_of(await invoke(function, call, call.message))

        words, is_async = inspect.getdoc(function) or "Send it a message.", inspect.iscoroutinefunction(function)
        self._add(Handler("chat", words, "write", None, run, examples=self._examples, interruptible=is_async))
        return function

    def on_question(self, function: F) -> F:
        """`function(call, question)` gets each question from a delegate. It returns answers, or None to pass it up."""
        from drivethru.sdk._handlers import check_takes

        check_takes(function, "call", "question")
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
        _require_extra("mcp", "mcp")
        from mcp import Client, MCPError

        from drivethru.protocol import mcp_client
        from drivethru.sdk._handlers import Handler

        arguments = list(args)

        def client(era: Any) -> Client:
            program = mcp_client.program(command, arguments, dict(env or {}))
            return Client(program, mode=era, middleware=[mcp_client.forgiving], validate_tool_results=False)

        held = mcp_client.OpenClient(*(partial(client, era) for era in mcp_client.STDIO_ERAS))

        def runner(tool: str, effect: str) -> Any:
            async def run(call: CallContext, arguments: dict[str, Any]) -> list[Part]:
                try:
                    result = await held.client.call_tool(tool, arguments)
                except MCPError as error:
                    trouble = mcp_client.trouble_of(error)
                    verdict = judge(trouble.ending, Sent(effect), patient=False)
                    raise CallFailed(trouble.message, code=verdict.value) from error
                if result.is_error:
                    raise CallFailed(in_words(mcp_client.parts(result)) or "The tool failed.")
                return mcp_client.parts(result)

            return run

        try:
            await held.opened()
            tools = await mcp_client.all_tools(held.client)
            for each in filter(mcp_client.is_task_only, tools):
                log.warning("The tool '%s' was left out: it runs only as an MCP task.", each.name)
            tools = [each for each in tools if not mcp_client.is_task_only(each)]
            prefix = default_prefix(name) if tool_prefix is None else tool_prefix
            full = {tool.name: f"{prefix}_{tool.name}" if prefix else tool.name for tool in tools}
            names = aliases(list(full.values()), set(), source=name)
            self._add(
                *(
                    Handler(
                        names[full[t.name]],
                        t.description or "",
                        mcp_client.effect(t),
                        mcp_client.input_schema(t),
                        runner(t.name, mcp_client.effect(t)),
                        output_schema=mcp_client.output_schema(t),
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
        """A plain A2A agent, for 1.0 and 0.3. With `token`, calls must bear it; the card stays public.

        Without one, anybody could be calling, so it believes no context and refuses irreversible functions.
        """
        _require_extra("asgi", "a2a", "starlette")
        from drivethru.sdk._server import application

        return application(self, token, public_url)

    async def connect(self, site_url: str, key: str) -> None:
        """Dials out to a site with the agent's key, and returns once registered. It reconnects until closed."""
        from drivethru.sdk._socket import Dialer

        if self._connection and not self._connection.done():
            raise RuntimeError(f"{self.name} is connected already.")
        self._is_draining = False
        dialer = self._dialer = Dialer(self, site_url, key)
        self._connection = asyncio.create_task(dialer.run())
        either: list[asyncio.Future[Any]] = [self._connection, dialer.registered]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if self._connection.done():
            await self._connection
        self.address = dialer.registered.result()

    async def serve_forever(self) -> None:
        """After `connect`: waits until the agent is closed. Raises `Unauthenticated` if its key is revoked.

        On SIGTERM it drains, closes the agent and returns. A second SIGTERM ends the process at once.
        """
        if self._connection is None:
            raise RuntimeError("Call connect first.")
        with _signals.termination() as terminated:
            either: list[asyncio.Future[Any]] = [self._connection, terminated]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if not self._connection.done():
            log.warning("Stopping once %s open call(s) have ended. Another SIGTERM stops it now.", len(self._runs))
            await self.drain()
            await self.close()
        if not self._connection.cancelled():
            await self._connection

    async def drain(self) -> None:
        """Takes no new calls, and returns when its own have ended. One that waits for an answer is waited for."""
        self._is_draining = True
        if self._dialer and self._connection and not self._connection.done():
            draining = asyncio.create_task(self._dialer.drain())
            try:
                await asyncio.wait([draining, self._connection], return_when=asyncio.FIRST_COMPLETED)
            finally:
                draining.cancel()
            return
        while self._runs:
            await asyncio.wait([run.task for run in self._runs])
            await asyncio.sleep(0.1)  # For the last reply to leave.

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
