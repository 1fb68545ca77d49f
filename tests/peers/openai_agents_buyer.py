"""An openai-agents agent with one MCP server, at default settings. Usage: MCP_URL KEY MODEL_URL."""

import asyncio
import sys

from agents import Agent, OpenAIChatCompletionsModel, Runner, set_tracing_disabled
from agents.mcp import MCPServerStreamableHttp
from openai import AsyncOpenAI


async def main(url, key, model_url):
    set_tracing_disabled(True)
    model = OpenAIChatCompletionsModel("scripted", AsyncOpenAI(base_url=model_url, api_key="none"))
    async with MCPServerStreamableHttp({"url": url, "headers": {"Authorization": f"Bearer {key}"}}) as server:
        result = await Runner.run(Agent(name="buyer", model=model, mcp_servers=[server]), "Order one.")
    print(result.final_output)


asyncio.run(main(*sys.argv[1:]))
