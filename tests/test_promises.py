"""What was released keeps working. As a script, this writes `docs/openapi.json` again.

Each folder under `stored` is a site as one release left it: a dump of its database, and what its key read then.
Add a folder for a release that adds migrations, and never change one.
"""

import json
import sqlite3
import tempfile
from contextlib import closing

import pytest
from django.core.management import call_command

from tests.support.site import ROOT, Client, Site

pytestmark = pytest.mark.once
OPENAPI = ROOT / "docs/openapi.json"


def holds(now, then):
    """A later release may add fields."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == then


@pytest.mark.parametrize("folder", sorted(ROOT.glob("tests/stored/*")), ids=lambda folder: folder.name)
def test_a_released_database_opens_whole(new_site, folder):
    then = json.loads((folder / "read.json").read_text())
    site = new_site(DATABASE_URL="", SECRET_KEY=then["secret_key"], SYNC_SECONDS=10**10)
    (path := site.folder / "data/db.sqlite3").unlink()
    with closing(sqlite3.connect(path)) as database:
        database.executescript((folder / "dump.sql").read_text())
    owner = Client(site.start(), then["key"])
    for route, reply in then["replies"].items():
        assert holds(owner.ok("GET", route), reply), route


@pytest.mark.django_db
def test_no_migration_is_missing(capsys):
    call_command("makemigrations", "accounts", "drivethru", "delegation", check=True, dry_run=True)
    assert "No changes detected" in capsys.readouterr().out


def test_the_openapi_document_is_the_committed_one(site):
    assert site.client().ok("GET", "/schema") == json.loads(OPENAPI.read_text())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, closing(Site(scratch).start()) as running:
        OPENAPI.write_text(json.dumps(running.client().ok("GET", "/schema"), indent=1) + "\n")
