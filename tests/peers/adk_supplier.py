"""A Google ADK agent with a scripted model. It asks for a size, and has its order confirmed. Usage: PORT LEDGER."""

import sys

import uvicorn
from google.adk.a2a.utils.agent_to_a2a import to_a2a
from google.adk.agents import LlmAgent
from google.adk.models import BaseLlm, LlmResponse
from google.adk.tools import FunctionTool, LongRunningFunctionTool
from google.genai import types

port, ledger = int(sys.argv[1]), sys.argv[2]


def ask_size(question: str) -> None:
    """Asks the customer."""


def place_order(size: str) -> dict:
    """Places the order."""
    with open(ledger, "a") as file:
        print(size, file=file)
    return {"order": 7}


class Scripted(BaseLlm):
    async def generate_content_async(self, llm_request, stream=False):
        parts = [part for content in llm_request.contents for part in content.parts]
        results = {
            part.function_response.name: part.function_response.response for part in parts if part.function_response
        }
        if "place_order" in results:
            said = [types.Part(text=f"Order {results['place_order'].get('order', 'not')} placed.")]
        elif "ask_size" in results:
            said = [types.Part.from_function_call(name="place_order", args={"size": results["ask_size"]["result"]})]
        else:
            asking = types.Part.from_function_call(name="ask_size", args={"question": "Which size?"})
            said = [types.Part(text="One thing first."), asking]
        yield LlmResponse(
            content=types.Content(role="model", parts=[types.Part(text="A private thought.", thought=True), *said])
        )


tools = [LongRunningFunctionTool(ask_size), FunctionTool(place_order, require_confirmation=True)]
agent = LlmAgent(name="supplier", description="A fictional supplier.", model=Scripted(model="scripted"), tools=tools)
uvicorn.run(to_a2a(agent, host="127.0.0.1", port=port), host="127.0.0.1", port=port, log_level="warning")
