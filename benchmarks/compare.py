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
Starter = Callable[[Group, Gateway], Gateway]
STARTERS: dict[str, Starter] = {
    OURS: gateways.ours,
    "LiteLLM": gateways.litellm,
    "ContextForge": gateways.contextforge,
    "Floor": gateways.floor,
    "Scaled out, 1 worker": partial(gateways.ours, workers=1),
    "Scaled out, 2 workers": partial(gateways.ours, workers=2),
}
CALLERS, CALLS_ALONE = 16, 50
"""In one round."""
_TURN_SECONDS = 4.5
"""We index calls for search every four seconds."""


@dataclass
class Cost:
    start_seconds: float
    megabytes: float
    cpu: dict[str, list[float]] = field(default_factory=dict)
    """For each protocol, milliseconds per call in each round."""
    waits: dict[str, list[float]] = field(default_factory=dict)
    added: dict[str, tuple[float, float]] = field(default_factory=dict)
    """For each protocol, the milliseconds added to a direct call, at p50 and p99."""


@dataclass
class _Entrant:
    processes: Group
    crowd: list[Caller]
    protocols: list[str]
    cost: Cost

    async def turn(self, protocol: str, seconds: float) -> int:
        """All its callers call for that long. Returns the number of calls."""
        end = time.monotonic() + seconds

        async def keep_calling(caller: Caller) -> int:
            count = 0
            while time.monotonic() < end:
                await getattr(caller, protocol)()
                count += 1
            return count

        return sum(await asyncio.gather(*map(keep_calling, self.crowd)))

    async def time_alone(self, protocol: str) -> None:
        waits = await callers.timed(getattr(self.crowd[0], protocol), CALLS_ALONE)
        self.cost.waits.setdefault(protocol, []).extend(waits)


async def _measure_cpu(entrants: list[_Entrant], protocol: str, rounds: int) -> None:
    """A gateway's CPU is read a whole turn after its own, so that its background work has caught up and is counted."""

    async def count_later(each: _Entrant, before: float, calls: int) -> None:
        await asyncio.sleep(_TURN_SECONDS)
        each.cost.cpu.setdefault(protocol, []).append((each.processes.cpu_seconds() - before) * 1000 / calls)

    counting: dict[int, asyncio.Task[None]] = {}
    await asyncio.sleep(_TURN_SECONDS)
    for number, each in list(enumerate(entrants)) * rounds:
        if number in counting:
            await counting[number]
        before = each.processes.cpu_seconds()
        counting[number] = asyncio.create_task(count_later(each, before, await each.turn(protocol, _TURN_SECONDS)))
    await asyncio.gather(*counting.values())


async def _enter(start: Starter, processes: Group, echo: Gateway, http: aiohttp.ClientSession) -> _Entrant:
    gateway = start(processes, echo)
    crowd, protocols = [Caller(http, gateway) for _ in range(CALLERS)], ["a2a", "mcp"] if gateway.mcp else ["a2a"]
    await crowd[0].a2a()
    seconds = time.monotonic() - gateway.started_at
    await getattr(crowd[0], protocols[-1])()
    entrant = _Entrant(processes, crowd, protocols, Cost(seconds, processes.megabytes()))
    for protocol in protocols:
        await callers.together([getattr(caller, protocol) for caller in crowd], 3)
    return entrant


async def measure(
    starters: dict[str, Starter], echo: Gateway, rounds: int, protocols: Iterable[str] = ("a2a", "mcp")
) -> dict[str, Cost]:
    """The gateways take short turns, so that a machine whose speed drifts slows them all alike."""
    async with callers.session() as http:
        with ExitStack() as stack:
            entrants = {
                name: await _enter(start, stack.enter_context(group()), echo, http) for name, start in starters.items()
            }
            for protocol in protocols:
                speakers = [each for each in entrants.values() if protocol in each.protocols]
                directly, direct = getattr(Caller(http, echo), protocol), []
                for _ in range(rounds):
                    direct += await callers.timed(directly, CALLS_ALONE)
                    for each in speakers:
                        await each.time_alone(protocol)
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
