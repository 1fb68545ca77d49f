"""Runs a program, and ends its whole process group when it exits or when our parent dies.

It is started as a script, as the leader of a new group, so that not even `kill -9` leaves a server behind.
"""

import os
import signal
import subprocess
import sys
from contextlib import suppress

if __name__ == "__main__":
    parent = os.getppid()
    try:
        child = subprocess.Popen(sys.argv[1:])
        os.close(0)  # The pipes are the child's alone, so that either end sees the other close.
        os.close(1)
        while child.poll() is None and os.getppid() == parent:
            with suppress(subprocess.TimeoutExpired):
                child.wait(0.5)
    finally:
        os.killpg(os.getpid(), signal.SIGKILL)
