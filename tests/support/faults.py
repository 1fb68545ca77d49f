"""Faults for a running site. As a script, it is the `drivethru` command with a clock to step and errors to raise."""

import asyncio
import json
import os
import re
import resource
import threading
import time
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from pathlib import Path

from tests.support.services import until

_MARK = "This error was injected."
_REFUSE = "BEGIN RAISE 'could not extend file: No space left on device' USING ERRCODE = 'disk_full'; END"
_now = {"clock": 0, "errors": 0}


def _set(site, **values):
    path = site.folder / "faults.json"
    draft = path.with_suffix(".draft")
    draft.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | values))
    draft.replace(path)
    time.sleep(0.3)


def step_clock(site, seconds):
    """From now on, the site's processes read a time of day that is off by this much."""
    _set(site, clock=seconds)


def fail_each_loop(site):
    """Each background loop raises one error."""
    _set(site, errors=time.time())


def forget_injected_errors(site):
    """Takes their tracebacks out of the log, where any other fails the test."""
    site.close()
    cleaned = re.sub(rf"Traceback \(most recent call last\):\n(  .*\n)+RuntimeError: {_MARK}", "", site.log())
    (site.folder / "log").write_text(cleaned)


@contextmanager
def full_disk(site):
    """On PostgreSQL a trigger stands in for it, with the worst case: calls cannot be written, but small rows can."""
    if site.env.get("DATABASE_URL"):
        site.execute(f"CREATE OR REPLACE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ {_REFUSE} $$")
        trigger = "full_disk BEFORE INSERT OR UPDATE ON delegation_call FOR EACH ROW EXECUTE FUNCTION refuse()"
        _alter(site, f"CREATE TRIGGER {trigger}")
        yield
        _alter(site, "DROP TRIGGER full_disk ON delegation_call")
    else:
        usual = resource.prlimit(site.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(site.process.pid, resource.RLIMIT_FSIZE, (4096, usual[1]))
        yield
        resource.prlimit(site.process.pid, resource.RLIMIT_FSIZE, usual)


def migrate_column(site):
    """Changes the type of a column that every call reads, on PostgreSQL."""
    [(length,)] = site.execute(
        "SELECT character_maximum_length FROM information_schema.columns "
        "WHERE table_name = 'delegation_call' AND column_name = 'error_code'"
    )
    _alter(site, f"ALTER TABLE delegation_call ALTER COLUMN error_code TYPE varchar({length + 1})")


def _alter(site, sql):
    import psycopg

    def attempt():
        with suppress(psycopg.errors.DeadlockDetected):
            return site.execute(sql) == []

    until(attempt)


class SteppedDatetime(datetime):
    @classmethod
    def now(cls, tz=None):
        return datetime.now(tz) + timedelta(seconds=_now["clock"])


def _follow(path):
    while True:
        with suppress(FileNotFoundError):
            _now.update(json.loads(path.read_text()))
        time.sleep(0.1)


def _inject():
    from django.utils import timezone

    from marketplace.lib.concurrency import bus
    from marketplace.lib.database import async_db, clock

    timezone.datetime = clock.datetime = SteppedDatetime
    started, failed = time.time(), {}

    def failing_once(function):
        async def wrapper(*args, **kwargs):
            name = asyncio.current_task().get_name()
            if re.fullmatch("background [a-z]+", name) and failed.get(name, started) < _now["errors"]:
                failed[name] = _now["errors"]
                raise RuntimeError(_MARK)
            return await function(*args, **kwargs)

        return wrapper

    async_db.run, bus.Listener.next = failing_once(async_db.run), failing_once(bus.Listener.next)


if __name__ == "__main__":
    from marketplace.cli import main

    path = Path(os.environ["DRIVETHRU_DATA_DIR"]).with_name("faults.json")
    threading.Thread(target=_follow, args=[path], daemon=True).start()
    _inject()
    main()
