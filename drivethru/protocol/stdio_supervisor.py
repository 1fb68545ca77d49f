"""Runs an MCP server's program, and ends its whole process group when it exits or when our parent dies.

It is started as a script, as the leader of a new group, so that not even `kill -9` leaves a server behind.
Its first argument is the longest line, in bytes, that the program may print. At a longer one it says so, and ends.
It also mends each line that the program prints, since the MCP SDK refuses a reply that holds half a character.
"""

import json
import os
import runpy
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from typing import IO

TOO_LONG = "drivethru/reply_too_long"


def _pass_on(printed: IO[bytes], most: int) -> None:
    mended = runpy.run_path(os.path.join(os.path.dirname(__file__), "jsontext.py"))["mended"]
    with suppress(OSError), open(1, "wb") as output:
        while line := printed.readline(most + 1):
            if len(line) > most:
                said = {"level": "error", "data": TOO_LONG}
                output.write(json.dumps({"jsonrpc": "2.0", "method": "notifications/message", "params": said}).encode())
                output.write(b"\n")
                output.flush()
                os.killpg(os.getpid(), signal.SIGKILL)
            output.write(mended(line.rstrip()) + b"\n")
            output.flush()


if __name__ == "__main__":
    parent = os.getppid()
    try:
        child = subprocess.Popen(sys.argv[2:], stdout=subprocess.PIPE)
        os.close(0)  # The input is the child's alone, so that our parent sees it close.
        copier = threading.Thread(target=_pass_on, args=[child.stdout, int(sys.argv[1])], daemon=True)
        copier.start()
        while child.poll() is None and os.getppid() == parent:
            with suppress(subprocess.TimeoutExpired):
                child.wait(0.5)
        copier.join(0.2)  # Its last words may still be on their way.
    finally:
        os.killpg(os.getpid(), signal.SIGKILL)
