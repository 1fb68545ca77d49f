"""Addresses and code to copy. Names and examples are the publisher's, so each is quoted for where it lands."""

import json
import shlex
from typing import Any

from drivethru.effects import strength
from drivethru.grants import CustomerOffer
from marketplace.lib.text import links
from marketplace.web.arguments import schema_description

_GREETING = "What can you do?"
_CURL = """curl {url} \\
  -H "Authorization: Bearer $DRIVETHRU_KEY" \\
  -H 'Content-Type: application/json' \\
  -d {body}"""
_PYTHON = """import asyncio
import os

from drivethru.sdk import RemoteAgent


async def main():
    url = {url!r}
    key = os.environ["DRIVETHRU_KEY"]
    async with await RemoteAgent.connect(url, token=key) as agent:
        reply = await agent.{call}
        print(reply.status, reply.text, reply.data)


asyncio.run(main())"""


def snippets(offer: CustomerOffer, bound: set[str]) -> dict[str, Any]:
    agent = offer.listing.agent
    url = links.absolute(agent.get_absolute_url())
    server = {"type": "http", "url": f"{url}mcp", "headers": {"Authorization": "Bearer YOUR_KEY"}}
    found = {"a2a": url, "mcp": f"{url}mcp", "mcp_config": json.dumps({"mcpServers": {agent.slug: server}}, indent=2)}
    # People paste and run these, so the example is the most harmless capability that this buyer has on.
    candidates = [offer.offered[name] for name in sorted(bound)] or list((offer.offered or offer.shown).values())
    sample = min(candidates, key=lambda each: (strength(each.effect), not each.is_chat), default=None)
    if sample is None:
        return found
    request: dict[str, Any]
    if sample.is_chat:
        request, call = {"message": _GREETING}, f"send({_GREETING!r})"
    else:
        values = schema_description.example(offer.schema(sample))
        request = {"capability": sample.name, "arguments": values}
        call = f"invoke_capability({sample.name!r}, {values!r})"
    body = json.dumps({"target": agent.address, **request, "wait": 30})
    curl = _CURL.format(url=shlex.quote(links.absolute("/api/v1/calls")), body=shlex.quote(body))
    return {**found, "sample": sample, "curl": curl, "python": _PYTHON.format(url=url, call=call)}
