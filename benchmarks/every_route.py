"""Times every route, form, tool and command, on a small site and on one with ten times of everything.

Each site is built and timed in a process of its own, which this module starts as a script. Usage: SIZE.
"""

import json
import os
import subprocess
import sys
from tempfile import TemporaryDirectory

from benchmarks.processes import ROOT

_NOISE_MS = 3
"""A ratio is taken against at least this, since a shorter time says little."""


def timed_site(size: int) -> dict[str, tuple[float, int, str]]:
    """For each thing that was timed, its milliseconds of CPU, the bytes of its reply, and how it ended."""
    with TemporaryDirectory() as folder:
        env = {name: value for name, value in os.environ.items() if not name.startswith(("DRIVETHRU_", "DATABASE_"))}
        env |= {"DRIVETHRU_DATA_DIR": folder, "DRIVETHRU_SEARCH_MODEL": "none", "EMAIL_URL": "dummymail://"}
        env |= {f"DRIVETHRU_{name}": "100000" for name in ("MAX_RUNNING_CALLS", "MAX_CHAIN_CALLS", "MAX_ORGANIZATIONS")}
        env["DRIVETHRU_METRICS_TOKEN"] = "benchmark"
        command = [sys.executable, "-m", "benchmarks.every_route", str(size)]
        return dict(json.loads(subprocess.check_output(command, env=env, cwd=ROOT).splitlines()[-1]))


def measure(small: int, large: int) -> str:
    before, after = timed_site(small), timed_site(large)
    shown = int(os.environ.get("BENCH_SHOWN", 3))

    def worst(names: list[str]) -> str:
        return "; ".join(
            f"`{name}` {before[name][0]:.0f} → {after[name][0]:.0f} ms, {after[name][1] / 1000:,.0f} kB"
            for name in names[:shown]
        )

    names = [name for name in after if name in before]
    lists = {
        "grew most": sorted(names, key=lambda name: -after[name][0] / max(before[name][0], _NOISE_MS)),
        "took longest": sorted(names, key=lambda name: -after[name][0]),
        "sent most": sorted(names, key=lambda name: -after[name][1]),
    }
    about = f"Of {len(names)} requests, tools and commands, at {small} and {large} of everything, these"
    return " |\n| ".join(f"{about} {what} | {worst(each)}" for what, each in lists.items())


if __name__ == "__main__":
    from marketplace.cli import setup

    setup.load_django()
    subprocess.run([sys.executable, "-m", "marketplace", "migrate"], check=True, stdout=subprocess.DEVNULL)
    from benchmarks import route_timing

    print(json.dumps(route_timing.time_everything(int(sys.argv[1]))), flush=True)
    os._exit(0)  # The engine's threads would keep the process alive.
