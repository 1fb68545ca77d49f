"""An MCP server over Open-Meteo (https://open-meteo.com), whose free API is for non-commercial use."""

import os
from typing import Annotated, Any

import httpx
from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import Field

GEOCODING_URL = os.environ.get("GEOCODING_URL", "https://geocoding-api.open-meteo.com/v1/search")
FORECAST_URL = os.environ.get("FORECAST_URL", "https://api.open-meteo.com/v1/forecast")
DAILY = ["temperature_2m_min", "temperature_2m_max", "precipitation_sum"]

server = MCPServer("weather", log_level="WARNING")


async def fetch(url: str, **query: str | float) -> Any:
    try:
        async with httpx.AsyncClient(timeout=15) as http:
            body = (await http.get(url, params=query)).json()
    except (httpx.HTTPError, ValueError) as error:
        raise ToolError("Open-Meteo did not answer. Try again later.") from error
    if body.get("error"):
        raise ToolError(f"Open-Meteo refused: {body.get('reason')}")
    return body


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
async def forecast(place: str, days: Annotated[int, Field(ge=1, le=16)] = 3) -> dict[str, Any]:
    """A town's daily low, high and precipitation, from today on."""
    found = (await fetch(GEOCODING_URL, name=place, count=1)).get("results")
    if not found:
        raise ToolError(f"No place is called {place}. Give just the town's name.")
    town = found[0]
    where = {"latitude": town["latitude"], "longitude": town["longitude"]}
    weather = await fetch(FORECAST_URL, **where, daily=",".join(DAILY), forecast_days=days, timezone="auto")
    return {"place": town["name"], "country": town.get("country"), "units": weather["daily_units"], **weather["daily"]}


if __name__ == "__main__":
    server.run()
