"""Using MCP servers: starting one, listing its tools and reading their results."""

import asyncio
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from mcp import Client, MCPError, StdioServerParameters, stdio_client, types
from mcp.shared.exceptions import ConnectionClosedError

from drivethru.protocol.errors import BadReply, Unreachable
from drivethru.protocol.parts import Part, file_part
from drivethru.protocol.verdicts import Ending, Trouble

_MAX_PAGES = 200
_AS_GIVEN = "x-as-given"
_CLOSED = (types.CONNECTION_CLOSED, "Connection closed")
_SDK_WORDS = ("Unexpected content type", "SSE stream failed", "server answered a request with 202")
"""The SDK reports these as if they were the server's own errors."""


def program(command: str, args: list[str], env: dict[str, str], most_bytes: int = 16 * 2**20) -> Any:
    """A transport to a new process. The command may also be beside this Python, in the same environment."""
    path = os.pathsep.join([env.get("PATH", os.environ.get("PATH", "")), str(Path(sys.executable).parent)])
    found = shutil.which(command, path=path)
    if found is None:
        raise Unreachable(f"The command '{command}' was not found. Install it, or give its full path.")
    supervisor = [sys.executable, "-I", "-S", str(Path(__file__).with_name("stdio_supervisor.py")), str(most_bytes)]
    line = [*(supervisor if os.name == "posix" else []), found, *args]
    server = StdioServerParameters(command=line[0], args=line[1:], env=env)
    return stdio_client(server, errlog=sys.__stderr__ or sys.stderr)


async def forgiving(message: Any, call_next: Any) -> Any:
    """Client middleware that sets aside what the SDK would refuse, although real servers send it.

    That is a tool's schema with no root type, and a result with no `content` or with a block of a new type.
    """
    result = await call_next(message)
    for tool in result.get("tools") or [] if message.method == "tools/list" else []:
        if isinstance(described := tool.pop("outputSchema", None), dict):
            tool["_meta"] = {_AS_GIVEN: described}
        if (given := tool.get("inputSchema") or {}).get("type") != "object":
            tool["inputSchema"] = {"type": "object", _AS_GIVEN: given}
    if message.method == "tools/call" and result.get("resultType", "complete") == "complete":
        given = {key: result.get(key) for key in ("content", "structuredContent")}
        return {
            "resultType": "complete",
            "content": [],
            "isError": result.get("isError") is True,
            "_meta": {_AS_GIVEN: given},
        }
    return result


def input_schema(tool: types.Tool) -> dict[str, Any]:
    return dict(tool.input_schema.get(_AS_GIVEN, tool.input_schema))


def output_schema(tool: types.Tool) -> dict[str, Any] | None:
    given = (tool.meta or {}).get(_AS_GIVEN)
    return given if isinstance(given, dict) else None


STDIO_ERAS = ("auto", "legacy")
"""Some programs exit if their first message is not `initialize`. They are started again, in the old era."""


class OpenClient:
    """An MCP client that stays open in a task of its own, since it must be left by the task that entered it."""

    client: Client

    def __init__(self, *ways: Callable[[], Client]) -> None:
        """Each way makes a client. The next is tried if the one before fails its handshake."""
        self._opened: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._closing = asyncio.Event()
        self._task = asyncio.create_task(self._hold(ways))

    async def _hold(self, ways: tuple[Callable[[], Client], ...]) -> None:
        for make in ways:
            try:
                async with make() as self.client:
                    self._opened.set_result(None)
                    await self._closing.wait()
            except Exception as error:
                if not self._opened.done() and make is ways[-1]:
                    self._opened.set_exception(error)
            if self._opened.done():
                return

    async def opened(self, seconds: float = 60) -> None:
        try:
            await asyncio.wait_for(asyncio.shield(self._opened), seconds)
        except TimeoutError:
            self._task.cancel()
            raise Unreachable(f"The MCP server did not finish its handshake in {seconds:.0f} seconds.") from None

    @property
    def is_closed(self) -> bool:
        return self._closing.is_set() or self._task.done()

    def close(self) -> asyncio.Task[None]:
        self._closing.set()
        return self._task


async def all_tools(client: Client) -> list[types.Tool]:
    tools: dict[str, types.Tool] = {}
    cursors: list[str | None] = [None]
    for _ in range(_MAX_PAGES):
        page = await client.list_tools(cursor=cursors[-1])
        tools |= {tool.name: tool for tool in page.tools}
        if not page.next_cursor or page.next_cursor in cursors:
            return list(tools.values())
        cursors.append(page.next_cursor)
    raise BadReply(f"Its list of tools goes on past {_MAX_PAGES} pages.")


def effect(tool: types.Tool) -> str:
    hints = tool.annotations or types.ToolAnnotations()
    return "read" if hints.read_only_hint else "write" if hints.destructive_hint is False else "irreversible"


def is_task_only(tool: types.Tool) -> bool:
    return bool(tool.execution and tool.execution.task_support == "required")


def parts(result: types.CallToolResult) -> list[Part]:
    """Every block of a result that came through `forgiving`, and then its structured content."""
    given = (result.meta or {})[_AS_GIVEN]
    content = given["content"] if isinstance(given["content"], list | None) else [given["content"]]
    found = [_part(block) for block in content or []]
    return found if given["structuredContent"] is None else [*found, {"data": given["structuredContent"]}]


def _part(block: Any) -> Part:
    """A block of an unknown type, or a damaged one, is passed on as data."""
    with suppress(ValueError):
        match block:
            case str(text) | {"type": "text", "text": str(text)} | {"resource": {"text": str(text)}}:
                return {"text": text}
            case {"type": "image" | "audio" as kind, "data": str(content)}:
                return file_part(kind, block.get("mimeType"), None, content)
            case {"type": "resource_link", "uri": str(uri)}:
                return file_part(block.get("name"), block.get("mimeType"), uri, None)
            case {"type": "resource", "resource": {"blob": str(content)} as resource}:
                name = str(resource.get("uri", "")).rpartition("/")[2]
                return file_part(name, resource.get("mimeType"), None, content)
    return {"data": block}


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """The SDK wraps its errors in groups, and chains them."""
    if isinstance(error, BaseExceptionGroup):
        for each in error.exceptions:
            yield from causes(each)
    elif error:
        yield error
        yield from causes(error.__cause__)


def trouble_of(error: Exception) -> Trouble:
    """What an error from a tool call says, leaving any HTTP status aside."""
    first = next(causes(error))
    if any(isinstance(each, ConnectionClosedError) for each in causes(error)):
        return Trouble(Ending.LOST, "The connection to the MCP server was lost before it replied.")
    if not isinstance(first, MCPError) or first.code == types.PARSE_ERROR or first.message.startswith(_SDK_WORDS):
        return Trouble(Ending.UNREADABLE, "The MCP server replied with something that is not MCP.")
    # A gateway gives these two codes when the server behind it timed out or hung up.
    is_relayed = first.code == types.REQUEST_TIMEOUT or (first.code, first.message) == _CLOSED
    return Trouble(Ending.LOST if is_relayed else Ending.REFUSED, f"The MCP server gave an error: {first.message}")
