"""openai-agents sends each request with a short time-out and its own retries. Usage: MCP_URL KEY REQUESTS."""

import asyncio
import json
import sys

from agents.mcp import MCPServerStreamableHttp


async def send(url, key, request):
    """It does not say how often it tried, so this returns the least that the reply shows."""
    params = {"url": url, "headers": {"Authorization": f"Bearer {key}"}}
    async with MCPServerStreamableHttp(params, client_session_timeout_seconds=2, max_retry_attempts=6) as server:
        result = await server.call_tool("call_tool", request)
    return 2 if "earlier, identical" in str(result) else 1


async def main(url, key, requests):
    print(json.dumps(await asyncio.gather(*(send(url, key, each) for each in json.loads(requests)))))


asyncio.run(main(*sys.argv[1:]))
