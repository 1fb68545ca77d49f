"""`drivethru doctor`. Each check returns what it found, or raises a sentence that says what to do."""

import shutil
import sqlite3
from collections.abc import Callable
from datetime import timedelta

import click

from marketplace.cli import setup

_LEAST_FREE_BYTES = 100 * 2**20


def _settings() -> str:
    setup.check_site_exists()
    setup.load_django()
    from django.conf import settings

    mode = "scaled out" if settings.SCALED_OUT else "in one process"
    return f"It runs {mode}, {f'at {settings.PUBLIC_URL}' if settings.PUBLIC_URL else 'for this machine only'}."


def _database() -> str:
    from django.conf import settings
    from django.db import DatabaseError, connection

    try:
        connection.introspection.table_names()
    except (DatabaseError, sqlite3.Error) as error:
        raise setup.unusable(error) from None
    if connection.vendor == "sqlite" and shutil.disk_usage(settings.DATA_DIR).free < _LEAST_FREE_BYTES:
        raise click.ClickException(f"The disk of {settings.DATA_DIR} is nearly full. Free some space.")
    return f"{connection.display_name} answers."


def _migrations() -> str:
    if setup.is_behind():
        raise click.ClickException("The database is not up to date. Run: drivethru migrate")
    return "The database is up to date."


def _key() -> str:
    from django.conf import settings

    setup.check_key()
    return "It opens the database." + (" Old keys are still listed." if settings.SECRET_KEY_FALLBACKS else "")


def _redis() -> str:
    from django.conf import settings

    if not settings.SCALED_OUT:
        return "One process needs none."
    from accounts.models import Canary
    from marketplace.celery import app_for

    try:
        with app_for(Canary.site_name()).connection_for_write() as broker:
            broker.ensure_connection(max_retries=0)
    except Exception as error:
        raise click.ClickException(f"It cannot be used ({error}). Check REDIS_URL, and that it runs.") from None
    return "It answers."


def _workers() -> str:
    from django.conf import settings

    from delegation.models import Process
    from delegation.runner.heartbeat import NO_WORKER
    from marketplace.lib.database import clock

    if not settings.SCALED_OUT:
        return "`serve` does their work."
    clock.read()
    if Process.lacks_workers():
        raise click.ClickException(NO_WORKER)
    return f"{Process.live().filter(role=Process.WORKER).count()} running."


def _background_work() -> str:
    from delegation.models import BackgroundFailure

    if failures := ", ".join(map(str, BackgroundFailure.recent())):
        raise click.ClickException(f"{failures}. It is tried again by itself, and the server's log has the traceback.")
    return "None of it has failed lately."


def _mail() -> str:
    from django.conf import settings
    from django.core.mail import get_connection
    from django.utils import timezone

    from accounts.models import QueuedEmail

    if not settings.MAIL_CARRIER:
        raise click.ClickException("It is off, so emails wait in the outbox. Set EMAIL_URL.")
    try:
        with get_connection(settings.MAIL_CARRIER):
            pass
    except OSError as error:
        raise click.ClickException(f"Its server cannot be used ({error}). Check EMAIL_URL.") from None
    if QueuedEmail.objects.filter(due_at__lt=timezone.now() - timedelta(minutes=5)).exists():
        who = "a worker with --beat" if settings.SCALED_OUT else "`drivethru serve`"
        raise click.ClickException(f"Emails have been due for minutes. Start {who}.")
    return "Its server answers." if "smtp" in settings.MAIL_CARRIER else "Emails go to no mail server."


_FOUNDATIONS: dict[str, Callable[[], str]] = {"Settings": _settings, "Database": _database, "Migrations": _migrations}
"""Nothing after one of these can be checked without it."""
_CHECKS = _FOUNDATIONS | {
    "Key": _key,
    "Redis": _redis,
    "Workers": _workers,
    "Background work": _background_work,
    "Mail": _mail,
}


@click.command()
def doctor() -> None:
    """Check the settings, database, migrations, key, Redis, workers, background work and mail.

    Exits with 1 if any needs a fix.
    """
    is_well = True
    for name, check in _CHECKS.items():
        try:
            click.echo(f"ok   {name}: {check()}")
        except click.ClickException as problem:
            click.echo(f"FIX  {name}: {problem.message}")
            is_well = False
            if name in _FOUNDATIONS:
                break
    raise SystemExit(0 if is_well else 1)


COMMANDS = [doctor]
