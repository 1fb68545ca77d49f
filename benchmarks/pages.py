"""What each page and list costs as one agent's history grows tenfold."""

import os
import subprocess
import sys
import time
from statistics import median

import httpx

from benchmarks import gateways
from benchmarks.gateways import Gateway
from benchmarks.processes import ROOT, group

_ECHO = "/agents/seller/echo/"
_TABS = ("", "activity/", "capabilities/", "publishing/", "standing/", "preferences/", "settings/", "playground")
_EITHER = [
    "/",
    "/agents/",
    "/inbox/",
    "/inbox/closed/",
    "/spending/",
    "/spending/orders/",
    "/spending/statements/",
    "/settings/",
    "/settings/audit/",
    "/settings/organization/delete/",
]
_EITHER += [
    "/calls/",
    "/calls/?status=running",
    "/calls/?status=failed",
    "/calls/{id}/",
    _ECHO + "playground?conversation={conversation_id}",
]
_EITHER += [
    f"/api/v1/{each}"
    for each in (
        "calls",
        "calls?status=failed",
        "calls/{id}/tree",
        "conversations/{conversation_id}/messages",
        "questions",
        "targets",
        "directory",
    )
]
SEARCHES = [f"/calls/?q={each}" for each in ("echo", "colour3+echo", "item7", "ref77", "item7+colour3", "nothing")]
_PATHS = {
    "seller": [*_EITHER, *SEARCHES, *(_ECHO + each for each in _TABS)],
    "bench": [*_EITHER, *SEARCHES, _ECHO, _ECHO + "playground"],
}


def signed_in(gateway: Gateway, organization: str) -> httpx.Client:
    """An owner's pages and REST."""
    email = f"owner@{organization}.example"
    key = gateways.command(gateway, "key", "create", f"{organization}/{email}").strip()
    client = httpx.Client(base_url=gateway.url, headers={"Authorization": f"Bearer {key}"}, timeout=120)
    client.get(gateways.command(gateway, "login-link", email).strip())
    return client


def fill(gateway: Gateway, calls: int, listings: int = 1) -> None:
    command = [sys.executable, "-m", "benchmarks.fill", str(calls), str(listings)]
    subprocess.run(command, env=os.environ | gateway.env, cwd=ROOT, check=True)


def _milliseconds(client: httpx.Client, path: str) -> float:
    began = time.perf_counter()
    client.get(path).raise_for_status()
    return (time.perf_counter() - began) * 1000


def measure(echo: Gateway, calls: int, *, on_postgres: bool) -> str:
    with group() as site:
        gateway = gateways.ours(site, echo, on_postgres=on_postgres)
        body, headers = (
            {"target": "seller/echo", "message": "Hello", "wait": 30},
            {"Authorization": f"Bearer {gateway.key}"},
        )
        call = httpx.post(f"{gateway.url}/api/v1/calls", json=body, headers=headers, timeout=60).json()
        owners = {side: signed_in(gateway, side) for side in _PATHS}
        taken: dict[tuple[str, str], list[float]] = {(side, path): [] for side in _PATHS for path in _PATHS[side]}
        for total in (calls // 10, calls):
            fill(gateway, total)
            # Each round visits every page, so that a slow moment of the machine is spread over them all.
            rounds = [[_milliseconds(owners[side], path.format(**call)) for side, path in taken] for _ in range(5)]
            for times, each in zip(taken.values(), zip(*rounds, strict=True), strict=True):
                times.append(median(each))

    def worst(paths: list[tuple[str, str]]) -> str:
        ranked = sorted(paths, key=lambda each: -taken[each][1] / taken[each][0])[
            : int(os.environ.get("BENCH_SHOWN", 1))
        ]
        return "; ".join(
            f"`{path}` for {side}, {taken[side, path][0]:.0f} to {taken[side, path][1]:.0f} ms" for side, path in ranked
        )

    searches = [each for each in taken if each[1] in SEARCHES]
    others = [each for each in taken if each not in searches]
    database = "PostgreSQL" if on_postgres else "SQLite"
    return (
        f"{calls // 10:,} to {calls:,} calls at one agent, on {database} | Of {len(others)} pages and lists, "
        f"this grew most: {worst(others)}. Of {len(searches)} searches: {worst(searches)}"
    )
