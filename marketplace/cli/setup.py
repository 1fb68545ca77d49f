"""What commands do first. Whatever is wrong is said in one line that names the fix."""

import gc
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

import click

_CANARY = "drivethru"


def load_django() -> None:
    import django
    from django.core.exceptions import ImproperlyConfigured

    gc.set_threshold(10_000)  # Imports and calls make many objects and few cycles, so collect less often.
    os.environ["DJANGO_SETTINGS_MODULE"] = "marketplace.settings"
    try:
        django.setup()
    except ImproperlyConfigured as error:
        raise click.ClickException(str(error)) from None


@contextmanager
def site(*, migrate: bool = False) -> Iterator[None]:
    """Django, with a database that is ready for it."""
    load_django()
    from django.db import DatabaseError, connection

    from marketplace.lib.errors import Refusal

    try:
        _prepare(migrate or connection.vendor == "sqlite")
    except (DatabaseError, sqlite3.Error) as error:
        setting = "DRIVETHRU_DATA_DIR" if connection.vendor == "sqlite" else "DATABASE_URL, and that the server runs"
        raise click.ClickException(
            f"The database cannot be used ({str(error).splitlines()[0]}). Check {setting}."
        ) from None
    try:
        yield
    except Refusal as refusal:
        raise click.ClickException(refusal.detail) from None
    finally:
        connection.close()


def _prepare(may_migrate: bool) -> None:
    from django.core.management import call_command
    from django.db import connection
    from django.db.migrations.executor import MigrationExecutor

    from accounts.models import Canary

    with _alone():
        executor = MigrationExecutor(connection)
        if executor.migration_plan(executor.loader.graph.leaf_nodes()):
            if not may_migrate:
                raise click.ClickException("The database is not up to date. Run: drivethru migrate")
            call_command("migrate", verbosity=0)
            call_command("createcachetable", "drivethru_cache", verbosity=0)
        canary, _ = Canary.objects.get_or_create(pk=1, defaults={"value": _CANARY})
    if canary.value != _CANARY:
        raise click.ClickException(
            "This database was written with another secret key. Set DRIVETHRU_SECRET_KEY to it, "
            "or list it in DRIVETHRU_OLD_SECRET_KEYS."
        )


@contextmanager
def _alone() -> Iterator[None]:
    """Of several commands that start on a new SQLite folder, one migrates while the others wait."""
    from django.conf import settings
    from django.db import connection

    if connection.vendor != "sqlite":
        yield
        return
    with closing(sqlite3.connect(settings.DATA_DIR / "migrate.lock", timeout=120)) as lock:
        lock.execute("BEGIN EXCLUSIVE")
        yield
