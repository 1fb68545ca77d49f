"""The official Python client, 1.x or 2.x, sends each request again after a time-out. Usage: MCP_URL KEY REQUESTS."""

import asyncio
import json
import sys
from contextlib import suppress
from datetime import timedelta
from importlib import import_module
from importlib.metadata import version

from mcp import ClientSession
from mcp.client.streamable_http import streamable_http_client

IS_OLD = version("mcp").startswith("1.")
TIME_OUT = timedelta(seconds=2) if IS_OLD else 2


async def send(url, key, request):
    http = import_module("httpx" if IS_OLD else "httpx2").AsyncClient(headers={"Authorization": f"Bearer {key}"})
    async with streamable_http_client(url, http_client=http) as streams, ClientSession(*streams[:2]) as session:
        await session.initialize()
        for tries in range(1, 30):
            with suppress(Exception):
                await session.call_tool("call_tool", request, read_timeout_seconds=TIME_OUT)
                return tries


async def main(url, key, requests):
    print(json.dumps(await asyncio.gather(*(send(url, key, each) for each in json.loads(requests)))))


asyncio.run(main(*sys.argv[1:]))
