import sqlite3
from contextlib import closing
from pathlib import Path

import click

from marketplace.cli import setup


@click.command()
def migrate() -> None:
    """Bring the database up to date."""
    with setup.site(migrate=True):
        click.echo("The database is up to date.")


@click.command()
@click.argument("file", type=click.Path(path_type=Path, dir_okay=False))
def backup(file: Path) -> None:
    """Copy the SQLite database, consistently, while the site runs."""
    with setup.site():
        from django.conf import settings
        from django.db import connection

        if connection.vendor != "sqlite":
            raise click.ClickException("This site uses PostgreSQL. Back it up with pg_dump.")
        if file.resolve() == Path(connection.settings_dict["NAME"]).resolve():
            raise click.ClickException("That is the database itself. Name another file.")
        draft = file.with_name(f".{file.name}.part")
        try:
            draft.unlink(missing_ok=True)
            draft.touch(mode=0o600)
            with closing(sqlite3.connect(draft)) as copy:
                connection.connection.backup(copy)
            draft.replace(file)
        except (OSError, sqlite3.Error) as error:
            raise click.ClickException(f"{file} cannot be written: {getattr(error, 'strerror', error)}.") from None
        where = settings.DATA_DIR / "secret-key"
        click.echo(f"Saved {file}. It opens only with the secret key, so keep that too ({where}, unless you set one).")


@click.command("rotate-key")
def rotate_key() -> None:
    """Encrypt every secret again, under DRIVETHRU_SECRET_KEY. The old key is in DRIVETHRU_OLD_SECRET_KEYS."""
    with setup.site():
        from marketplace.cli import transfer

        click.echo(f"Encrypted {transfer.encrypt_again():,} rows again. The old key is no longer needed for them.")


@click.command("load-sqlite")
@click.argument("file", type=click.Path(path_type=Path, exists=True, dir_okay=False))
def load_sqlite(file: Path) -> None:
    """Copy a stopped site's SQLite database into the empty PostgreSQL database at DATABASE_URL."""
    with setup.site(migrate=True):
        from marketplace.cli import transfer

        click.echo(f"Copied {transfer.load_sqlite(file):,} rows.")


COMMANDS = [migrate, backup, rotate_key, load_sqlite]
