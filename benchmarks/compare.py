"""What one call costs through each gateway."""

import asyncio
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from statistics import median

import aiohttp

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
CALLERS, CALLS_EACH, CALLS_ALONE = 16, 12, 50
"""In one round."""
_CATCH_UP_SECONDS = 4.5
"""We index calls for search every four seconds."""


@dataclass
class Cost:
    start_seconds: float
    megabytes: float
    cpu: dict[str, list[float]] = field(default_factory=dict)
    """For each protocol, milliseconds per call in each measurement."""
    waits: dict[str, list[float]] = field(default_factory=dict)
    added: dict[str, tuple[float, float]] = field(default_factory=dict)
    """For each protocol, the milliseconds added to a direct call, at p50 and p99."""


@dataclass
class _Entrant:
    processes: Group
    crowd: list[Caller]
    protocols: list[str]
    cost: Cost

    async def round(self, protocol: str) -> None:
        await callers.together([getattr(caller, protocol) for caller in self.crowd], CALLS_EACH)

    async def time_alone(self, protocol: str) -> None:
        self.cost.waits.setdefault(protocol, []).extend(
            await callers.timed(getattr(self.crowd[0], protocol), CALLS_ALONE)
        )


async def _measure_cpu(entrants: list[_Entrant], protocol: str, rounds: int) -> None:
    """Counts all that each gateway does from before the first round until its background work has caught up."""
    await asyncio.sleep(_CATCH_UP_SECONDS)
    before = [each.processes.cpu_seconds() for each in entrants]
    for _ in range(rounds):
        for each in entrants:
            await each.round(protocol)
    await asyncio.sleep(_CATCH_UP_SECONDS)
    for each, seconds in zip(entrants, before, strict=True):
        spent = each.processes.cpu_seconds() - seconds
        each.cost.cpu.setdefault(protocol, []).append(spent * 1000 / (CALLS_EACH * CALLERS * rounds))


async def _enter(name: str, processes: Group, echo: Gateway, http: aiohttp.ClientSession) -> _Entrant:
    gateway = STARTERS[name](processes, echo)
    crowd, protocols = [Caller(http, gateway) for _ in range(CALLERS)], ["a2a", "mcp"] if gateway.mcp else ["a2a"]
    await crowd[0].a2a()
    seconds = time.monotonic() - gateway.started_at
    await getattr(crowd[0], protocols[-1])()
    entrant = _Entrant(processes, crowd, protocols, Cost(seconds, processes.megabytes()))
    for protocol in protocols:
        await callers.together([getattr(caller, protocol) for caller in crowd], 3)
    return entrant


async def measure(names: Iterable[str], echo: Gateway, rounds: int) -> dict[str, Cost]:
    """The gateways take short turns, so that a machine whose speed drifts slows them all alike."""
    async with callers.session() as http:
        with ExitStack() as stack:
            entrants = {name: await _enter(name, stack.enter_context(group()), echo, http) for name in names}
            for protocol in ("a2a", "mcp"):
                speakers = [each for each in entrants.values() if protocol in each.protocols]
                directly, direct = getattr(Caller(http, echo), protocol), []
                for _ in range(rounds):
                    direct += await callers.timed(directly, CALLS_ALONE)
                    for each in speakers:
                        await each.time_alone(protocol)
                for _ in range(min(3, rounds)):
                    await _measure_cpu(speakers, protocol, rounds)
                for cost in (each.cost for each in speakers):
                    through, alone = sorted(cost.waits[protocol]), sorted(direct)
                    p50, p99 = (percentile(through, share) - percentile(alone, share) for share in (0.5, 0.99))
                    cost.added[protocol] = p50, p99
    return {name: each.cost for name, each in entrants.items()}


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
