"""A LangGraph graph whose `interrupt()` becomes a question: DRIVETHRU_KEY=... python refunds.py SITE_URL"""

import asyncio
import os
import sys
from typing import Any, TypedDict

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

from drivethru.sdk import Agent, CallContext


class Refund(TypedDict, total=False):
    amount: int
    method: str


def choose_method(state: Refund) -> Refund:
    options = {"credit": "Store credit", "card": "Back to the card"}
    return {"method": interrupt({"text": f"How should we refund {state['amount']}?", "options": options})}


graph = StateGraph(Refund).add_node(choose_method).add_edge(START, "choose_method").compile(InMemorySaver())
agent = Agent(name="refunds", description="Arranges refunds.")


@agent.capability(effect="write")
async def refund(call: CallContext, amount: int) -> dict[str, Any]:
    """Arrange a refund."""
    thread: RunnableConfig = {"configurable": {"thread_id": call.call_id}}
    state = await graph.ainvoke(Refund(amount=amount), thread)
    while interrupts := state.get("__interrupt__"):
        answer = await call.ask(**interrupts[0].value, topic="refund-method")
        state = await graph.ainvoke(Command(resume=answer), thread)
    return dict(state)


async def main() -> None:
    await agent.connect(sys.argv[1], os.environ["DRIVETHRU_KEY"])
    await agent.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
