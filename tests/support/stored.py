"""Putting a released site's database back, as that release left it."""

import json
import re
import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime

import psycopg

from tests.support import services

_TIME = re.compile(r"\d{4}-\d\d-\d\d([ T])\d\d:\d\d:\d\d")
_DAY_COLUMN = re.compile(r"(?<=')\d{4}-\d\d-\d\d(?=')")


def _moved_to_now(folder):
    """Moves every time on alike, as if the last call had just been made. Otherwise its questions would expire."""
    calls = json.loads((folder / "read.json").read_text())["replies"]["/calls"]["results"]
    last = max(datetime.fromisoformat(each["created_at"]) for each in calls)
    since = datetime.now(UTC).replace(microsecond=0) - last.replace(microsecond=0)

    def moved(found):
        return (datetime.fromisoformat(found[0]) + since).isoformat(found[1])

    def moved_day(found):
        return str(date.fromisoformat(found[0]) + (datetime.now(UTC).date() - last.date()))

    return {each.name: _DAY_COLUMN.sub(moved_day, _TIME.sub(moved, each.read_text())) for each in folder.iterdir()}


def restored(new_site, folder):
    """A site that has yet to be migrated and started, and what was read from it then."""
    files = _moved_to_now(folder)
    then = json.loads(files["read.json"])
    site = new_site(DATABASE_URL="", SECRET_KEY=then["secret_key"], SYNC_SECONDS=10**10)
    (path := site.folder / "data/db.sqlite3").unlink()
    if services.ON_POSTGRES:
        site.env["DATABASE_URL"] = services.shared_postgres().new_database()
        with psycopg.connect(site.env["DATABASE_URL"]) as database:
            database.execute(files["postgres.sql"])
    else:
        with closing(sqlite3.connect(path)) as database:
            database.executescript(files["dump.sql"])
    return site, then
