"""What importing an OpenAPI document costs, and a call to one of its operations."""

import json
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import psutil
import yaml

from benchmarks import callers, gateways
from benchmarks.callers import Caller
from benchmarks.gateways import Gateway
from benchmarks.processes import group

_ROUNDS, _CALLERS, _CALLS_EACH = 11, 8, 10


def _document(operations: int) -> str:
    """Each operation has ten parameters and a body of fifteen fields."""
    fields = {f"field_{n}": {"type": "string", "description": f"The field numbered {n}."} for n in range(15)}
    parameters = [{"name": f"q{n}", "in": "query", "schema": {"type": "integer"}} for n in range(10)]
    body = {"content": {"application/json": {"schema": {"type": "object", "properties": fields}}}}
    paths = {f"/r{n}": {"post": {"parameters": parameters, "requestBody": body}} for n in range(operations)}
    return yaml.dump(json.loads(json.dumps({"openapi": "3.0.3", "paths": paths})), Dumper=yaml.CSafeDumper)


def _peak_megabytes(process: psutil.Process) -> float:
    lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    return next(int(each.split()[1]) for each in lines if each.startswith("VmHWM")) / 1024


async def imports(echo: Gateway, given: Path | None) -> str:
    """`given` is a further document to import, such as a real one."""
    documents = {"100 operations": _document(100), "1,000 operations": _document(1000)}
    documents |= {given.name: given.read_text()} if given else {}
    lines = []
    for name, text in documents.items():
        async with callers.session() as http:
            with group() as site:
                gateway = gateways.ours(site, echo)
                owner, process = Caller(http, gateway, gateway.person_key), psutil.Process(site.pids[0])

                def agent(slug: str, document: str) -> dict[str, Any]:
                    return {"slug": slug, "apis": [{"name": "a", "server": echo.url, "document": document}]}

                await owner.rest("/organizations/bench/agents", agent("warm", _document(1)))
                cpu, megabytes = site.cpu_seconds(), site.megabytes()
                await owner.rest("/organizations/bench/agents", agent("large", text))
                cost = f"{site.cpu_seconds() - cpu:.2f} s of CPU, {_peak_megabytes(process) - megabytes:.0f} MB more"
        lines.append(f"Importing {name} ({len(text) / 1e6:.1f} MB of YAML) | {cost}")
    return " |\n| ".join(lines)


async def calls(echo: Gateway) -> str:
    """Both are sent over REST, across organizations, so that only the upstream's kind differs."""
    sources = {
        "api": {"apis": [{"name": "s", "prefix": "", "url": f"{echo.url}/openapi.json"}]},
        "mcp": {"mcp_servers": [{"name": "s", "prefix": "", "url": f"{echo.url}/mcp"}]},
    }
    agents = [{"slug": slug, **keys, "drive_thru": {"capabilities": ["echo"]}} for slug, keys in sources.items()]
    bot = {"slug": "bot", "bindings": [{"drive_thru": f"seller/{slug}", "capabilities": ["echo"]} for slug in sources]}
    async with callers.session() as http:
        with group() as site:
            gateway, manifest = gateways.ours(site, echo), site.folder / "apis.yaml"
            both = [{"slug": "seller", "agents": agents}, {"slug": "bench", "agents": [bot]}]
            manifest.write_text(json.dumps({"organizations": both}))
            gateways.command(gateway, "apply", str(manifest))
            taken: dict[str, list[float]] = {slug: [] for slug in sources}
            for slug in [*sources] * (_ROUNDS + 1):
                body = {"target": f"seller/{slug}", "capability": "echo", "arguments": {"text": "a"}, "wait": 30}
                call, before = (
                    partial(Caller(http, gateway).rest, "/calls", body, status="completed"),
                    site.cpu_seconds(),
                )
                await callers.together([call] * _CALLERS, _CALLS_EACH)
                taken[slug].append((site.cpu_seconds() - before) * 1000 / (_CALLERS * _CALLS_EACH))
    api, mcp = (median(each[1:]) for each in taken.values())
    return f"CPU of a call to a REST API, and to an MCP server | {api:.1f} and {mcp:.1f} ms"
