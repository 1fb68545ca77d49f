"""Putting a released site's database back, as that release left it."""

import json
import sqlite3
from contextlib import closing

import psycopg

from tests.support import services


def restored(new_site, folder):
    """A site that has yet to be migrated and started, and what was read from it then."""
    then = json.loads((folder / "read.json").read_text())
    site = new_site(DATABASE_URL="", SECRET_KEY=then["secret_key"], SYNC_SECONDS=10**10)
    (path := site.folder / "data/db.sqlite3").unlink()
    if services.ON_POSTGRES:
        site.env["DATABASE_URL"] = services.shared_postgres().new_database()
        with psycopg.connect(site.env["DATABASE_URL"]) as database:
            database.execute((folder / "postgres.sql").read_text())
    else:
        with closing(sqlite3.connect(path)) as database:
            database.executescript((folder / "dump.sql").read_text())
    return site, then
