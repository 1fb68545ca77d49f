"""Using MCP servers: starting one, listing its tools and reading their results."""

import asyncio
import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mcp import Client, StdioServerParameters, stdio_client, types

from drivethru.sdk import _parts
from drivethru.sdk._parts import Part
from drivethru.sdk.errors import BadReply, Unreachable

_MAX_PAGES = 200
_AS_GIVEN = "x-as-given"


def program(command: str, args: list[str], env: dict[str, str]) -> Any:
    """A transport to a new process. The command may also be beside this Python, in the same environment."""
    path = os.pathsep.join([env.get("PATH", os.environ.get("PATH", "")), str(Path(sys.executable).parent)])
    found = shutil.which(command, path=path)
    if found is None:
        raise Unreachable(f"The command '{command}' was not found. Install it, or give its full path.")
    keeper = [sys.executable, "-I", "-S", str(Path(__file__).with_name("_keeper.py"))] if os.name == "posix" else []
    line = [*keeper, found, *args]
    server = StdioServerParameters(command=line[0], args=line[1:], env=env)
    return stdio_client(server, errlog=sys.__stderr__ or sys.stderr)


async def forgiving(message: Any, call_next: Any) -> Any:
    """Client middleware. The SDK refuses a whole list of tools if one schema has no root type, as real ones lack."""
    result = await call_next(message)
    for tool in result.get("tools") or [] if message.method == "tools/list" else []:
        tool.pop("outputSchema", None)
        if (given := tool.get("inputSchema") or {}).get("type") != "object":
            tool["inputSchema"] = {"type": "object", _AS_GIVEN: given}
    return result


def input_schema(tool: types.Tool) -> dict[str, Any]:
    return dict(tool.input_schema.get(_AS_GIVEN, tool.input_schema))


class Held:
    """An MCP client that stays open in a task of its own, since it must be left by the task that entered it."""

    client: Client

    def __init__(self, make: Callable[[], Client]) -> None:
        self._opened: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._closing = asyncio.Event()
        self._task = asyncio.create_task(self._hold(make))

    async def _hold(self, make: Callable[[], Client]) -> None:
        try:
            async with make() as self.client:
                self._opened.set_result(None)
                await self._closing.wait()
        except Exception as error:
            if not self._opened.done():
                self._opened.set_exception(error)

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


def parts(result: types.CallToolResult) -> list[Part]:
    found: list[Part] = []
    for block in result.content:
        match block:
            case types.TextContent():
                found.append({"text": block.text})
            case types.ImageContent() | types.AudioContent():
                found.append(_parts.file_part(block.type, block.mime_type, None, block.data))
            case types.ResourceLink():
                found.append(_parts.file_part(block.name, block.mime_type, block.uri, None))
            case types.EmbeddedResource(resource=types.TextResourceContents() as resource):
                found.append({"text": resource.text})
            case types.EmbeddedResource(resource=types.BlobResourceContents() as blob):
                found.append(_parts.file_part(str(blob.uri).rpartition("/")[2], blob.mime_type, None, blob.blob))
    return found if result.structured_content is None else [*found, {"data": result.structured_content}]
