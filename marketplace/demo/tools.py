"""A small MCP server, so that the directory has more to browse."""

from decimal import Decimal
from typing import Annotated, Literal

from mcp.server import MCPServer
from mcp.types import ToolAnnotations
from pydantic import Field

from marketplace.demo import catalog

Currency = Literal["USD", "EUR", "GBP", "JPY", "CHF"]
_READS = ToolAnnotations(read_only_hint=True)

exchange = MCPServer("Currency desk")


@exchange.tool(annotations=_READS, structured_output=False)
def convert(amount: Annotated[float, Field(ge=0)], source: Currency, target: Currency) -> str:
    """Convert an amount, at fixed demo rates."""
    return f"{source} {amount:,.2f} is {catalog.price(Decimal(str(amount)) / catalog.PER_EURO[source], target)}."
