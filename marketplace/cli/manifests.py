import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from marketplace.cli import setup

if TYPE_CHECKING:
    from marketplace.manifest.spec import Manifest

_FILE = click.argument("file", type=click.Path(path_type=Path))


@contextmanager
def _manifest(file: Path, *, peers: bool) -> Iterator["Manifest"]:
    """Prints every problem that reading or using it raises, and exits with 1."""
    from marketplace.manifest import files, validate
    from marketplace.manifest.problems import Invalid

    document = None
    try:
        document = files.Document(file, os.environ)
        yield validate.validate(document.data, document.problems, peers=peers)
    except Invalid as invalid:
        for problem in invalid.problems:
            click.echo(document.describe(problem) if document else f"{file}: {problem}", err=True)
        count = len(invalid.problems)
        click.echo(f"{count} problem{'s' if count > 1 else ''}. Nothing was changed.", err=True)
        raise SystemExit(1) from None


@click.command()
@_FILE
def validate(file: Path) -> None:
    """Check a manifest, offline."""
    setup.load_django()
    from marketplace.manifest.validate import warnings

    with _manifest(file, peers=True) as manifest:
        for warning in warnings(manifest):
            click.echo(f"Warning: {warning}", err=True)
    click.echo(f"{file} is valid.")


@click.command()
@_FILE
@click.option("--prune", is_flag=True, help="Also remove what the file's organizations no longer list.")
def apply(file: Path, prune: bool) -> None:
    """Add and update what a manifest describes, all or nothing."""
    with setup.site(), _manifest(file, peers=prune) as manifest:
        from drivethru import grants
        from drivethru.actions import listings
        from marketplace.manifest.apply import apply

        for agent in apply(manifest, prune=prune):
            names = [f"{name}*" if each.published else name for name, each in grants.capabilities(agent).items()]
            click.echo(f"{agent}: {', '.join(names) or 'calls only'}")
            for warning in listings.warnings(agent):
                click.echo(f"Warning: {warning}", err=True)
    click.echo("Applied. A * marks what is published.")


@click.command()
@click.argument("org")
def export(org: str) -> None:
    """Print an organization's manifest, without secrets."""
    with setup.site():
        from accounts import access
        from accounts.principals import Principal
        from marketplace.manifest import export, files

        click.echo(files.dump(export.export(Principal.command_line(access.organization(org)))).encode(), nl=False)


COMMANDS = [validate, apply, export]
