"""What one call costs through each gateway."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from statistics import median

from benchmarks import callers, gateways
from benchmarks.callers import Caller, percentile
from benchmarks.gateways import Gateway
from benchmarks.processes import Group, group

OURS = "Drive-Thru"
STARTERS: dict[str, Callable[[Group, Gateway], Gateway]] = {
    OURS: gateways.ours,
    "LiteLLM": gateways.litellm,
    "ContextForge": gateways.contextforge,
    "Floor": gateways.floor,
    "Scaled out, 1 worker": partial(gateways.ours, workers=1),
    "Scaled out, 2 workers": partial(gateways.ours, workers=2),
}
CALLERS, ROUNDS = 16, 3


@dataclass
class Cost:
    start_seconds: float
    megabytes: float
    cpu: dict[str, list[float]] = field(default_factory=dict)
    """For each protocol, milliseconds per call in each round."""
    added: dict[str, tuple[float, float]] = field(default_factory=dict)
    """For each protocol, the milliseconds added to a direct call, at p50 and p99."""


async def measure(name: str, echo: Gateway, calls: int) -> Cost:
    async with callers.session() as http:
        with group() as processes:
            gateway = STARTERS[name](processes, echo)
            crowd, direct = [Caller(http, gateway) for _ in range(CALLERS)], Caller(http, echo)
            protocols = ["a2a", "mcp"] if gateway.mcp else ["a2a"]
            await crowd[0].a2a()
            seconds = time.monotonic() - gateway.started_at
            await getattr(crowd[0], protocols[-1])()
            cost, each = Cost(seconds, processes.megabytes()), max(1, calls // CALLERS)
            for protocol in protocols:
                works = [getattr(caller, protocol) for caller in crowd]
                await callers.together(works, 3)
                for _ in range(ROUNDS):
                    before = processes.cpu_seconds()
                    await callers.together(works, each)
                    cost.cpu.setdefault(protocol, []).append(
                        (processes.cpu_seconds() - before) * 1000 / (each * CALLERS)
                    )
                through, alone = (
                    await callers.timed(works[0], calls),
                    await callers.timed(getattr(direct, protocol), calls),
                )
                p50, p99 = (percentile(through, share) - percentile(alone, share) for share in (0.5, 0.99))
                cost.added[protocol] = p50, p99
    return cost


def table(costs: dict[str, Cost]) -> str:
    def cpu(cost: Cost, protocol: str) -> str:
        if not (rounds := cost.cpu.get(protocol)):
            return ""
        ratio = median(rounds) / (median(costs[OURS].cpu[protocol]) or 1)
        return f"{median(rounds):.1f} ({min(rounds):.1f}–{max(rounds):.1f}), {ratio:.1f}×"

    def added(cost: Cost, protocol: str) -> str:
        return "{:.1f} / {:.1f}".format(*cost.added[protocol]) if protocol in cost.added else ""

    heads = ["Gateway", "A2A CPU ms", "MCP CPU ms", "A2A added ms", "MCP added ms", "Memory MB", "Start s"]
    rows = [
        [
            name,
            cpu(c, "a2a"),
            cpu(c, "mcp"),
            added(c, "a2a"),
            added(c, "mcp"),
            f"{c.megabytes:.0f}",
            f"{c.start_seconds:.1f}",
        ]
        for name, c in costs.items()
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in (heads, ["---"] * len(heads), *rows))


def chart(costs: dict[str, Cost]) -> str:
    """An SVG of CPU per call, for us and the peers."""
    bars = [(p.upper(), n, median(costs[n].cpu[p])) for p in ("a2a", "mcp") for n in (OURS, "LiteLLM", "ContextForge")]
    scale, marks = 380 / max(value for *_, value in bars), []
    for index, (protocol, name, value) in enumerate(bars):
        y, colour = 52 + index * 26 + index // 3 * 16, "#4A3FCF" if name == OURS else "#A6A6B2"
        marks += [
            f'<text x="160" y="{y + 14}" text-anchor="end">{name}, {protocol}</text>',
            f'<rect x="170" y="{y}" width="{value * scale:.0f}" height="18" rx="3" fill="{colour}"/>',
            f'<text x="{178 + value * scale:.0f}" y="{y + 14}">{value:.1f} ms</text>',
        ]
    return "\n".join(
        [
            '<svg xmlns="http://www.w3.org/2000/svg" width="640" height="236" font-family="sans-serif" font-size="14">',
            '<rect width="640" height="236" rx="8" fill="#F7F7F5"/>',
            '<text x="20" y="32" font-weight="600">Gateway CPU per call, 16 callers (less is better)</text>',
            *marks,
            "</svg>\n",
        ]
    )
