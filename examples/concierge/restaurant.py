"""An MCP server for the hotel's fictional restaurant. It keeps its bookings in memory."""

from typing import Annotated, Any

from mcp.server import MCPServer
from mcp.types import ToolAnnotations
from pydantic import Field

SEATS = 12
Guests = Annotated[int, Field(ge=1)]

server = MCPServer("restaurant", log_level="WARNING")
bookings: list[int] = []


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
async def has_room(guests: Guests) -> dict[str, Any]:
    """Whether a party of this size still fits tonight."""
    free = SEATS - sum(bookings)
    return {"allow": guests <= free, "reason": f"Only {free} seats are free tonight."}


@server.tool(annotations=ToolAnnotations(destructive_hint=False))
async def book_table(guests: Guests) -> dict[str, Any]:
    """Books a table for tonight."""
    bookings.append(guests)
    return {"table": len(bookings)}


if __name__ == "__main__":
    server.run()
