"""A Pydantic AI agent with one MCP server, at default settings. Usage: MCP_URL KEY MODEL_URL."""

import sys

from pydantic_ai import Agent
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

url, key, model_url = sys.argv[1:]
model = OpenAIChatModel("scripted", provider=OpenAIProvider(base_url=model_url, api_key="none"))
agent = Agent(model, toolsets=[MCPToolset(url, headers={"Authorization": f"Bearer {key}"})])
print(agent.run_sync("Order one.").output)
