"""Starting servers on loopback, and reading what they cost."""

import os
import socket
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import psutil

ROOT = Path(__file__).parents[1]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def wait_for(port: int, process: "subprocess.Popen[bytes]") -> None:
    for _ in range(6000):
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        if process.poll() is not None:
            break
        time.sleep(0.03)
    raise RuntimeError(f"{process.args!r} did not start. Its output is in .bench/log.")


@dataclass
class Group:
    """Processes that are measured, and stopped, together."""

    stack: ExitStack
    folder: Path
    pids: list[int] = field(default_factory=list)

    def spawn(
        self, command: Sequence[Any], env: Mapping[str, str] | None = None, *, cwd: Path = ROOT, user: str | None = None
    ) -> "subprocess.Popen[bytes]":
        (ROOT / ".bench").mkdir(exist_ok=True)
        with (ROOT / ".bench/log").open("ab") as log:
            whole = {**os.environ, **(env or {})}
            process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, env=whole, cwd=cwd, user=user)
        self.pids.append(process.pid)
        self.stack.callback(_end, process)
        return process

    def _all(self) -> list[psutil.Process]:
        return [each for pid in self.pids for each in (psutil.Process(pid), *psutil.Process(pid).children(True))]

    def cpu_seconds(self) -> float:
        return sum(sum(each.cpu_times()[:4]) for each in self._all())

    def megabytes(self) -> float:
        """A child, such as one of PostgreSQL's, counts only for the pages that it shares with no other process."""
        sizes = ((each.pid in self.pids, each.memory_full_info()) for each in self._all())
        return float(sum(size.rss if is_started_here else size.uss for is_started_here, size in sizes) / 1e6)


def _end(process: "subprocess.Popen[bytes]") -> None:
    with suppress(psutil.NoSuchProcess):
        for each in (*psutil.Process(process.pid).children(True), psutil.Process(process.pid)):
            with suppress(psutil.NoSuchProcess):
                each.kill()
    process.wait()


@contextmanager
def group() -> Iterator[Group]:
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder, ExitStack() as stack:
        os.chmod(folder, 0o755)
        yield Group(stack, Path(folder))
