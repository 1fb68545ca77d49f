"""Joins two agents' answers into one snapshot: python coordinator.py BILLING_URL SUPPORT_URL CUSTOMER"""

import asyncio
import json
import os
import sys
from typing import Any

from drivethru.sdk import Discovery, RemoteAgent

KEY = os.environ.get("DRIVETHRU_KEY")
discovery = Discovery(ttl=30, token=KEY)


async def invoke(url: str, capability: str, customer: str) -> Any:
    async with await RemoteAgent.connect(url, token=KEY) as agent:
        return (await agent.invoke_capability(capability, {"customer": customer})).data


async def snapshot(billing: str, support: str, customer: str) -> dict[str, Any]:
    if len(await discovery.discover_all([billing, support])) < 2:
        raise SystemExit("The billing agent and the support agent must both be up.")
    invoice, tickets = await asyncio.gather(
        invoke(billing, "get_invoice", customer), invoke(support, "open_tickets", customer)
    )
    return {"invoice": invoice, "tickets": tickets}


if __name__ == "__main__":
    print(json.dumps(asyncio.run(snapshot(*sys.argv[1:4]))))
