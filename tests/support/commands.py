"""Runs `drivethru` commands, one per line of input, so that a test does not pay for Python's start each time."""

import json
import sys

from click.testing import CliRunner

from marketplace.cli import main

if __name__ == "__main__":
    for line in sys.stdin:
        args, env = json.loads(line)
        result = CliRunner().invoke(main, args, env=env)
        crash = "" if isinstance(result.exception, SystemExit | None) else f"Traceback: {result.exception!r}"
        print(json.dumps([result.exit_code, result.stdout, result.stderr + crash]), flush=True)
