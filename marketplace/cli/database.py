"""The commands that migrate, back up, restore and move the database, and that change its secret key."""

import os
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import click

from marketplace.cli import setup


@click.command()
def migrate() -> None:
    """Bring the database up to date."""
    with setup.site(migrate=True, may_create=True):
        click.echo("The database is up to date.")


@click.command()
@click.argument("file", type=click.Path(path_type=Path, dir_okay=False))
@click.option("--without-key", is_flag=True, help="Leave the secret key out. The copy does not open without it.")
def backup(file: Path, without_key: bool) -> None:
    """Copy the SQLite database, consistently, while the site runs. A generated secret key is saved beside it."""
    with setup.site():
        from django.conf import settings
        from django.db import connection

        if connection.vendor != "sqlite":
            raise click.ClickException("This site uses PostgreSQL. Back it up with pg_dump.")
        if file.resolve() == Path(connection.settings_dict["NAME"]).resolve() or file.name == "secret-key":
            raise click.ClickException("That is the database itself, or its key. Name another file.")
        key, draft = file.with_name("secret-key"), file.with_name(f".{file.name}.part")
        with_key = settings.SECRET_KEY_IS_GENERATED and not without_key
        try:
            if with_key:
                _save_key(key, settings.SECRET_KEY)
            draft.unlink(missing_ok=True)
            draft.touch(mode=0o600)
            with closing(sqlite3.connect(draft)) as copy:
                connection.connection.backup(copy)
                copy.execute(f"PRAGMA user_version = {setup.BACKUP_MARK}")
            draft.replace(file)
        except (OSError, sqlite3.Error) as error:
            raise click.ClickException(f"{file} cannot be written: {getattr(error, 'strerror', error)}.") from None
    if with_key:
        click.echo(f"Saved {file}, and its key as {key}. Together they open every secret, so keep them safe.")
    else:
        click.echo(f"Saved {file}. It opens only with the site's secret key, so keep that too.")


def _save_key(path: Path, key: str) -> None:
    if not path.exists():
        path.touch(mode=0o600, exist_ok=False)
        path.write_text(key)
    elif path.read_bytes().strip() != key.encode():
        raise click.ClickException(f"{path} is another site's key. Choose another folder, or use --without-key.")


@click.command("after-restore")
def after_restore() -> None:
    """Run this once on a restored database, before the site starts. A copy that `backup` made does it by itself."""
    with setup.site(), setup.only_server():
        setup.end_calls_of_backup()


@click.command("rotate-key")
def rotate_key() -> None:
    """Encrypt every secret again, under DRIVETHRU_SECRET_KEY. The old key is in DRIVETHRU_OLD_SECRET_KEYS."""
    with setup.site():
        from marketplace.cli import database_rewrite

        click.echo(
            f"Encrypted {database_rewrite.encrypt_again():,} rows again. The old key is no longer needed for them."
        )


@click.command("forget-secrets")
@click.confirmation_option(prompt="Sources lose their addresses and credentials, and webhooks are removed. Go on?")
def forget_secrets() -> None:
    """Go on without a secret key that is lost. Only what it encrypted is dropped."""
    os.environ["DRIVETHRU_KEY_IS_LOST"] = "yes"
    with setup.site(key_is_lost=True):
        from marketplace.cli import database_rewrite

        with suppress(click.ClickException):
            setup.check_key()
            click.echo("The present key opens this database, so nothing was dropped.")
            return
        sources, webhooks = database_rewrite.forget_secrets()
        setup.take_present_key()
    click.echo(f"Done. {sources:,} source(s) and {webhooks:,} webhook(s) must be set up again. Their owners are told.")


@click.command("load-sqlite")
@click.argument("file", type=click.Path(path_type=Path, exists=True, dir_okay=False))
def load_sqlite(file: Path) -> None:
    """Copy a stopped site's SQLite database into the empty PostgreSQL database at DATABASE_URL."""
    with setup.site(migrate=True, may_create=True):
        from marketplace.cli import database_rewrite

        click.echo(f"Copied {database_rewrite.load_sqlite(file):,} rows.")
        with closing(sqlite3.connect(file)) as source:
            if setup.is_backup(source):
                setup.end_calls_of_backup()


COMMANDS = [migrate, backup, after_restore, rotate_key, forget_secrets, load_sqlite]
