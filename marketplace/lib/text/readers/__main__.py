"""Reads a file from its input, and prints its reading or its problem as JSON. Usage: KIND MOST_CHARACTERS."""

import json
import os
import sys
from dataclasses import asdict
from importlib import import_module
from typing import Any

from marketplace.lib.text.readers.base import INFLATES, Reading, Unreadable

_MOST_MEMORY = 2**30


def _reply(kind: str, most: int) -> dict[str, Any]:
    try:
        reading: Reading = import_module(f"{__package__}.{kind}").read(sys.stdin.buffer.read())
    except Unreadable as problem:
        return {"problem": str(problem)}
    except MemoryError:
        return {"problem": INFLATES}
    except Exception:
        return {"problem": f"It is damaged, or it is not the {kind.upper()} file that its name says. Save it again."}
    return asdict(reading) | {"text": reading.text.strip(" \n")[: most + 1]}  # Whoever asked refuses a longer one.


if __name__ == "__main__":
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (_MOST_MEMORY, _MOST_MEMORY))
        os.nice(5)
    sys.modules["numpy"] = None  # type: ignore[assignment]  # The libraries need none, and its threads reserve memory.
    print(json.dumps(_reply(sys.argv[1], int(sys.argv[2]))))
