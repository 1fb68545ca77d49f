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
def _manifest(file: Path, *, peers: bool) -> Iterator[tuple["Manifest", set[str]]]:
    """The manifest, and its values from the environment. If it raises problems, they are printed, with exit code 1."""
    from marketplace.manifest import files, validate
    from marketplace.manifest.problems import Invalid

    document = None
    try:
        document = files.Document(file, os.environ)
        yield validate.validate(document.data, document.problems, peers=peers), document.hidden
    except Invalid as invalid:
        for problem in invalid.problems:
            click.echo(document.describe(problem) if document else f"{file}: {problem}", err=True)
        count = len(invalid.problems)
        click.echo(f"{count} problem{'s' if count > 1 else ''}. Nothing was changed.", err=True)
        if invalid.needs_acceptance:
            click.echo("If you mean that, apply it again with --accept-changes.", err=True)
        raise SystemExit(1) from None


@click.command()
@_FILE
def validate(file: Path) -> None:
    """Check a manifest, offline."""
    setup.load_django()
    from marketplace.manifest.validate import warnings

    with _manifest(file, peers=True) as (manifest, _):
        for warning in warnings(manifest):
            click.echo(f"Warning: {warning}", err=True)
    click.echo(f"{file} is valid.")


@click.command()
@_FILE
@click.option("--prune", is_flag=True, help="Also remove what the file's organizations no longer list.")
@click.option("--dry-run", is_flag=True, help="Print what would be added, changed and removed, and change nothing.")
@click.option(
    "--accept-changes", is_flag=True, help="Resume paused capabilities, lift blocks, and drop pins or limits."
)
def apply(file: Path, prune: bool, dry_run: bool, accept_changes: bool) -> None:
    """Add and update what a manifest describes, all or nothing."""
    with setup.site(), _manifest(file, peers=prune) as (manifest, hidden):
        from drivethru import grants
        from marketplace.manifest.apply import Options, apply

        applied = apply(manifest, Options(prune, dry_run, accept_changes, hidden, file.resolve().parent))
        for change in applied.changes:
            click.echo(change)
        for agent in applied.agents:
            names = [f"{name}*" if each.published else name for name, each in grants.capabilities(agent).items()]
            click.echo(f"{agent}: {', '.join(names) or 'calls only'}")
    for each in applied.consequences:
        flag = " That needs --accept-changes." if each.needs_acceptance and not accept_changes else ""
        click.echo(f"{'Loosens' if each.kind == 'loosens' else 'Cuts off'}: {each}{flag}")
    for owner, secret in applied.secrets.items():
        click.echo(f"The webhook of {owner} has a new signing secret, which is shown only now: {secret}")
    for warning in applied.warnings:
        click.echo(f"Warning: {warning}", err=True)
    if dry_run:
        click.echo("This was a dry run, so nothing was changed." if applied.changes else "Nothing would change.")
    else:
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
