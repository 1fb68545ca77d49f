"""Runs `drivethru` commands, one per line of input, so that a test does not pay for Python's start each time."""

import json
import sys
from importlib import import_module

from click.testing import CliRunner

from marketplace.cli import main

if __name__ == "__main__":
    for line in sys.stdin:
        args, env = json.loads(line)
        if args[0] == "cast":  # These follow an `apply`, so Django is set up.
            getattr(import_module("tests.support.cast_copies"), args[1])(*json.loads(args[2]))
            print(json.dumps([0, "", ""]), flush=True)
            continue
        result = CliRunner().invoke(main, args, env=env)
        crash = "" if isinstance(result.exception, SystemExit | None) else f"Traceback: {result.exception!r}"
        print(json.dumps([result.exit_code, result.stdout, result.stderr + crash]), flush=True)
