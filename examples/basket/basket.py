"""A chat agent that remembers each conversation: DRIVETHRU_KEY=... python basket.py SITE_URL"""

import asyncio
import os
import sys
from collections import defaultdict

from drivethru.sdk import Agent, CallContext

agent = Agent(name="basket", description="Keeps a shopping list while you talk.")
baskets: dict[str, list[str]] = defaultdict(list)  # Use a database if it must outlast a new version.


@agent.chat
async def add(call: CallContext, message: str) -> str:
    """Name a thing, and it goes on your list."""
    basket = baskets[call.conversation_id]  # Tests have conversations of their own, so it can be its own sandbox.
    basket.append(message.strip())
    return f"So far: {', '.join(basket)}."


async def main() -> None:
    await agent.connect(sys.argv[1], os.environ["DRIVETHRU_KEY"])
    await agent.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
