import fcntl
import gc
import os
import shutil
import sqlite3
from contextlib import closing
from importlib import import_module
from pathlib import Path

import pytest
from django.db import connection
from hypothesis import HealthCheck, settings

from tests.support.scaled import Cluster
from tests.support.services import need
from tests.support.site import Site
from tests.support.upstreams import Upstreams
from tests.support.world import World

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
gc.set_threshold(100_000)  # A test process holds many libraries, and would spend much of its time collecting.


SLOWEST = (
    "test_packaging.py",
    "test_scaled.py",
    "test_chaos.py",
    "test_planned_faults.py",
    "test_operations.py",
    "_machine.py",
    "journeys",
)


@pytest.hookimpl(tryfirst=True)  # Before `-m` chooses by these markers.
def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: not any(name in item.nodeid for name in SLOWEST))  # So that none runs alone at the end.
    for item in items:
        uses_database = {"site", "new_site", "db"} & set(item.fixturenames) or item.get_closest_marker("django_db")
        if {"browser", "cluster"} & set(item.fixturenames) or not uses_database:
            item.add_marker(pytest.mark.once)
        if {"browser", "cluster", "new_site"} & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def django_db_modify_db_settings_xdist_suffix():
    """Each worker has a database of its own already: SQLite in its memory, or its own PostgreSQL."""


@pytest.fixture(scope="session")
def django_db_setup(django_db_setup, django_db_blocker):
    """This process makes its tables without migrations, which would leave out their triggers."""
    with django_db_blocker.unblock(), connection.schema_editor() as editor:
        import_module("drivethru.migrations.0015_capability_versions").create_triggers(None, editor)


@pytest.fixture(scope="session")
def upstreams():
    return Upstreams()


@pytest.fixture
def shop(upstreams):
    made = upstreams.shop()
    yield made
    made.closed = True
    made.release()


@pytest.fixture(scope="session")
def _migrated(tmp_path_factory):
    """An empty site's data folder. One worker makes it for all."""
    own = tmp_path_factory.getbasetemp()
    folder = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "template"
    with open(folder.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            with closing(Site(folder, DATABASE_URL="")) as empty:
                empty.command("migrate")
            with closing(sqlite3.connect(folder / "data" / "db.sqlite3")) as database, database:
                database.execute("DELETE FROM accounts_canary")  # So that a copy may have any secret key.
    return folder / "data"


def _close(site):
    site.close()
    if (site.folder / "log").exists():
        assert "Traceback" not in site.log(), site.log()


@pytest.fixture(scope="session")
def site(tmp_path_factory, _migrated):
    """A running server that tests share, each under its own slugs. A traceback in its log fails the run."""
    quick = {"EMAIL_AFTER_SECONDS": 0.5, "ORDER_POLL_SECONDS": 1, "HOOK_SECONDS": 15}
    shared = Site(tmp_path_factory.mktemp("site"), template=_migrated, **quick).start()
    yield shared
    _close(shared)


@pytest.fixture
def new_site(tmp_path, _migrated):
    """Makes a site of this test's own, with an empty database: `new_site(SIGN_UP="closed").start()`."""
    made = []

    def make(**settings):
        made.append(Site(tmp_path / f"site-{len(made)}", template=_migrated, **settings))
        return made[-1]

    yield make
    for each in made:
        _close(each)


@pytest.fixture
def cluster(new_site):
    """Makes the scaled-out mode: `cluster(workers=2)`."""
    made = []
    yield lambda **options: made.append(Cluster(new_site, **options)) or made[-1]
    for each in made:
        each.close()


@pytest.fixture
def world(site, shop):
    return World(site, shop, may_copy=True)


@pytest.fixture(scope="module")
def browser():
    """Playwright keeps an event loop running while it is open, so it must not outlive the module."""
    from playwright.sync_api import expect, sync_playwright

    found = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    program = need(found, "Install Chromium (on Debian: apt-get install chromium).")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
    expect.set_options(timeout=60_000)  # A server's first hosted call loads the model library, which can be slow.
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=quiet)


@pytest.fixture
def new_page(browser):
    """Opens a page in a profile of its own: `new_page(site.login_url(email))`. A script or CSP error fails the test."""
    contexts, errors = [], []

    def open_page(url=None, **options):
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("console", lambda line: "Content Security Policy" in line.text and errors.append(line.text))
        if url:
            page.goto(url)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not errors


@pytest.fixture(scope="session")
def samples():
    folder = Path(__file__).parents[2] / "shared" / "samples"
    if not folder.is_dir():
        pytest.skip("The outside sample files are not beside this checkout.")
    return folder
