"""A whole drive-thru: DRIVETHRU_KEY=... python supplier.py SITE_URL"""

import asyncio
import os
import sys

from drivethru.sdk import Agent, CallContext

agent = Agent(name="supplier", description="Sells fictional pallets.")


@agent.capability(effect="irreversible")
async def order_pallets(call: CallContext, quantity: int) -> dict[str, int]:
    """Order pallets. We ship up to 20 at a time."""
    if quantity > 20:
        options = {"split": "Ship in several loads", "cap": "Ship just 20"}
        if await call.ask("That is more than one load. Go on?", options=options, topic="load") == "cap":
            quantity = 20
    return {"ordered": quantity}


async def main() -> None:
    await agent.connect(sys.argv[1], os.environ["DRIVETHRU_KEY"])
    await agent.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
