"""Two small MCP servers, so that the directory has more to browse."""

from datetime import date, timedelta
from typing import Annotated, Literal

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import Field

from marketplace.demo import catalog

Currency = Literal["USD", "EUR", "GBP", "JPY", "CHF"]
Dock = Literal["north", "south"]
_READS = ToolAnnotations(read_only_hint=True)

exchange = MCPServer("Currency desk")
docks = MCPServer("Dock bookings")
_booked: set[tuple[str, date]] = set()


@exchange.tool(annotations=_READS, structured_output=False)
def convert(amount: Annotated[float, Field(ge=0)], source: Currency, target: Currency) -> str:
    """Convert an amount, at fixed demo rates."""
    return f"{source} {amount:,.2f} is {catalog.price(amount / catalog.PER_DOLLAR[source], target)}."


@docks.tool(annotations=_READS, structured_output=False)
def free_days(dock: Dock, starting: date) -> str:
    """The days of one week on which a loading dock is free."""
    week = (starting + timedelta(days=n) for n in range(7))
    return "Free on: " + (", ".join(str(day) for day in week if (dock, day) not in _booked) or "no day")


@docks.tool(structured_output=False)
def book(dock: Dock, day: date) -> str:
    """Book a loading dock for a day. Bookings are final."""
    if (dock, day) in _booked:
        raise ToolError(f"The {dock} dock is taken on {day}.")
    _booked.add((dock, day))
    return f"The {dock} dock is yours on {day}."
