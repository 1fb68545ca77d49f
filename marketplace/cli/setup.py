"""What commands do first. Whatever is wrong is said in one line that names the fix."""

import gc
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import click

from marketplace.data_folder import data_folder

_CANARY = "drivethru"
_APPS = ("accounts", "drivethru", "delegation")
BACKUP_MARK = 1
"""A copy that `backup` has made has this as its SQLite `user_version`, until a site is run from it."""


def load_django() -> None:
    import django
    from django.core.exceptions import ImproperlyConfigured

    gc.set_threshold(50_000)  # Imports and calls make many objects and few cycles, so collect less often.
    os.environ["DJANGO_SETTINGS_MODULE"] = "marketplace.settings"
    try:
        django.setup()
    except ImproperlyConfigured as error:
        raise click.ClickException(str(error)) from None


def unusable(error: Exception) -> click.ClickException:
    from django.db import connection

    where = (
        "DRIVETHRU_DATA_DIR and its disk" if connection.vendor == "sqlite" else "DATABASE_URL, and that the server runs"
    )
    return click.ClickException(f"The database cannot be used ({str(error).splitlines()[0]}). Check {where}.")


@contextmanager
def site(*, may_create: bool = False, migrate: bool = False, key_is_lost: bool = False) -> Iterator[None]:
    """Django, with a database that is ready for it. Only a command that is meant to start a site `may_create` one."""
    if not may_create:
        check_site_exists()
    load_django()
    from django.db import DatabaseError, OperationalError, connection

    from marketplace.lib.errors import Refusal

    try:
        _prepare(migrate or connection.vendor == "sqlite", key_is_lost)
    except (DatabaseError, sqlite3.Error) as error:
        raise unusable(error) from None
    try:
        yield
    except Refusal as refusal:
        raise click.ClickException(refusal.detail) from None
    except OperationalError as error:
        raise unusable(error) from None
    finally:
        connection.close()


def check_site_exists() -> None:
    """Refuses to go on if there is no site here, as happens under cron when the data folder's variable is missing."""
    if not (os.environ.get("DATABASE_URL", "").strip() or (data_folder() / "db.sqlite3").exists()):
        raise click.ClickException(
            f"There is no site in {data_folder()}. Set DRIVETHRU_DATA_DIR to the site's folder, or DATABASE_URL. "
            "To start a new site there, run: drivethru migrate"
        )


def is_backup(database: sqlite3.Connection) -> bool:
    return bool(database.execute("PRAGMA user_version").fetchone()[0] == BACKUP_MARK)


def end_calls_of_backup() -> None:
    from delegation.runner import after_restore

    count = after_restore.after_restore()
    words = (
        f"{count:,} call(s) were open in it and may have gone through since. They wait to be settled, under Spending."
    )
    click.echo(f"This database is a restored backup. {words if count else 'No order was open in it.'}", err=True)


def is_behind() -> bool:
    """Whether the database needs migrating. One from a later release is refused."""
    from django.apps import apps
    from django.db import connection
    from django.db.migrations.recorder import MigrationRecorder

    # Only the files' names are compared, because importing every migration would slow down every command.
    known = {
        (app.label, file.stem) for app in apps.get_app_configs() for file in Path(app.path).glob("migrations/0*.py")
    }
    applied = MigrationRecorder(connection).applied_migrations().keys()
    if later := sorted(name for app, name in applied - known if app in _APPS):
        raise click.ClickException(
            f"This database is from a later release of Drive-Thru (it has {later[-1]}). "
            "Install that release, or restore a backup from before it."
        )
    return bool(known - applied)


def check_key() -> bool:
    """Refuses a secret key that does not open the database. Returns whether that has been used before."""
    from django.db import connection

    from accounts.models import Canary

    is_used = Canary._meta.db_table in connection.introspection.table_names()
    if is_used and any(each != _CANARY for each in Canary.objects.values_list("value", flat=True)):
        raise click.ClickException(
            "This database was written with another secret key. Set DRIVETHRU_SECRET_KEY to it, "
            "or list it in DRIVETHRU_OLD_SECRET_KEYS. If it is lost, run `drivethru forget-secrets`."
        )
    return is_used


def _prepare(may_migrate: bool, key_is_lost: bool) -> None:
    from django.core.management import call_command
    from django.db import connection

    from accounts.models import Canary

    with _alone():
        needs_migrating = is_behind()
        # Before any migration, which could otherwise encrypt rows under the wrong key.
        is_used = key_is_lost or check_key()
        if needs_migrating:
            if not may_migrate:
                raise click.ClickException("The database is not up to date. Run: drivethru migrate")
            call_command("createcachetable", "drivethru_cache", verbosity=0)
            call_command("migrate", verbosity=0)
            if is_used and not key_is_lost:
                _record_permissions()
            if is_used and connection.vendor == "sqlite":
                connection.connection.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")  # Old secrets go too.
        Canary.objects.get_or_create(pk=1, defaults={"value": _CANARY})
        if connection.vendor == "sqlite" and is_backup(connection.connection):
            end_calls_of_backup()
            connection.connection.execute("PRAGMA user_version = 0")


def _record_permissions() -> None:
    """Records every organization's permissions, since a manifest that an earlier release exported
    may still be applied.
    """
    from accounts.models import Organization
    from accounts.parts import change_impact

    for organization in Organization.objects.filter(deleted=False, supplies=None):
        change_impact.record([organization, *organization.agents.filter(deleted=False)])


def take_present_key() -> None:
    from accounts.models import Canary

    Canary.objects.update(value=_CANARY)


@contextmanager
def only_server() -> Iterator[None]:
    """Refuses to start a second server on one SQLite folder, since the two could not hear each other."""
    from django.conf import settings
    from django.db import connection

    if connection.vendor != "sqlite":
        yield
        return
    with closing(sqlite3.connect(settings.DATA_DIR / "serve.lock", timeout=1)) as lock:
        try:
            lock.execute("BEGIN EXCLUSIVE")
        except sqlite3.OperationalError:
            words = f"Another `drivethru serve` is using {settings.DATA_DIR}."
            raise click.ClickException(f"{words} Stop it, or scale out with DATABASE_URL and REDIS_URL.") from None
        yield


@contextmanager
def _alone() -> Iterator[None]:
    """Lets only one command at a time migrate a SQLite folder."""
    from django.conf import settings
    from django.db import connection

    if connection.vendor != "sqlite":
        yield
        return
    with closing(sqlite3.connect(settings.DATA_DIR / "migrate.lock", timeout=120)) as lock:
        lock.execute("BEGIN EXCLUSIVE")
        yield
