"""What hooks cost a call, and that an agent with none pays nothing for those of others."""

import json
from functools import partial
from statistics import median
from typing import Any

from benchmarks import compare, gateways
from benchmarks.gateways import Gateway
from benchmarks.processes import Group

_CHECK = {"before": ["*"], "target": "checker", "capability": "allow", "arguments": {"caller": "{caller}"}}


def _with_hooks(processes: Group, echo: Gateway, *, agent: str, count: int) -> Gateway:
    gateway = gateways.ours(processes, echo)
    checker = {"slug": "checker", "mcp_servers": [{"name": "m", "url": f"{echo.url}/mcp", "prefix": ""}]}
    hooked: dict[str, Any] = {"slug": agent, "hooks": [_CHECK | {"name": f"h{n}"} for n in range(count)]}
    manifest = processes.folder / "hooks.yaml"
    manifest.write_text(json.dumps({"organizations": [{"slug": "seller", "agents": [checker, hooked]}]}))
    gateways.command(gateway, "apply", str(manifest))
    return gateway


STARTERS: dict[str, compare.Starter] = {
    "with no hook on the site": gateways.ours,
    "while a colleague has 100 hooks": partial(_with_hooks, agent="colleague", count=100),
    "with a check before it": partial(_with_hooks, agent="echo", count=1),
}


async def measure(echo: Gateway, rounds: int = 3) -> str:
    costs = await compare.measure(STARTERS, echo, rounds, protocols=("a2a",))
    return "The CPU of an A2A call | " + "; ".join(
        f"{median(each.cpu['a2a']):.1f} ms {name}" for name, each in costs.items()
    )
