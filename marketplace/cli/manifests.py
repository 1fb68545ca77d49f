"""The commands that validate, apply and export manifests."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from marketplace.cli import setup

if TYPE_CHECKING:
    from accounts.parts.plans import Applied
    from marketplace.manifest.files import Document
    from marketplace.manifest.folders import Folder
    from marketplace.manifest.spec import Manifest

_OVERLAP_ADVICE = (
    "To keep both, apply it again with --keep. To replace the old one, delete it on the site first, or give --prune. "
    "Try --prune with --dry-run first: it removes everything that the file leaves out, and deletes agents for good."
)
_FILE = click.argument("path", type=click.Path(path_type=Path))


@contextmanager
def opened(path: Path, *, peers: bool) -> Iterator[tuple["Manifest", "Document | Folder"]]:
    """The manifest in a file or a folder. If it raises problems, they are printed, with exit code 1."""
    from accounts.parts.problems import Invalid
    from marketplace.manifest import files, folders, validate

    document = None
    try:
        document = (folders.Folder if path.is_dir() else files.Document)(path, os.environ)
        yield validate.validate(document.data, document.problems, peers=peers), document
    except Invalid as invalid:
        for problem in invalid.problems:
            click.echo(document.describe(problem) if document else f"{path}: {problem}", err=True)
        count = len(invalid.problems)
        click.echo(f"{count} problem{'s' if count > 1 else ''}. Nothing was changed.", err=True)
        if invalid.needs_acceptance:
            click.echo("If you mean that, apply it again with --accept-changes.", err=True)
        if invalid.has_overlaps:
            click.echo(_OVERLAP_ADVICE, err=True)
        raise SystemExit(1) from None


def folder_of(path: Path) -> Path:
    return path.resolve() if path.is_dir() else path.resolve().parent


def apart_from(applied: "Applied") -> str:
    return ", apart from the documents that were not loaded" if applied.refused else ""


def report(applied: "Applied", document: "Document | Folder", *, is_accepted: bool = False) -> None:
    for each in applied.consequences:
        flag = " That needs --accept-changes." if each.needs_acceptance and not is_accepted else ""
        click.echo(f"{'Loosens' if each.kind == 'loosens' else 'Cuts off'}: {each}{flag}")
    for owner, secret in applied.secrets.items():
        click.echo(f"The webhook of {owner} has a new signing secret, which is shown only now: {secret}")
    for warning in applied.warnings:
        click.echo(f"Warning: {warning}", err=True)
    for problem in applied.refused:
        click.echo(document.describe(problem), err=True)


@click.command()
@_FILE
def validate(path: Path) -> None:
    """Check a manifest or a folder of agents, offline."""
    setup.load_django()
    from accounts.parts.plans import Options
    from marketplace.manifest.apply import check_files
    from marketplace.manifest.validate import warnings

    with opened(path, peers=True) as (manifest, _):
        check_files(manifest, Options(folder=folder_of(path)))
        for warning in warnings(manifest):
            click.echo(f"Warning: {warning}", err=True)
    click.echo(f"{path} is valid.")


@click.command()
@_FILE
@click.option("--prune", is_flag=True, help="Also remove what the file's organizations no longer list.")
@click.option(
    "--keep", is_flag=True, help="Keep a rule, schedule, trigger or hook that the file leaves out beside a new one."
)
@click.option("--dry-run", is_flag=True, help="Print what would be added, changed and removed, and change nothing.")
@click.option(
    "--accept-changes", is_flag=True, help="Accept suppliers' changed terms, drop safeguards, and undo removals."
)
def apply(path: Path, prune: bool, keep: bool, dry_run: bool, accept_changes: bool) -> None:
    """Add and update what a manifest or a folder of agents describes, all or nothing."""
    with setup.site(may_create=True), opened(path, peers=prune) as (manifest, document):
        from accounts.parts.plans import Options
        from drivethru import grants
        from marketplace.manifest.apply import apply

        options = Options(
            prune=prune,
            dry_run=dry_run,
            accept_changes=accept_changes,
            hidden=document.hidden,
            folder=folder_of(path),
            is_folder=path.is_dir(),
            refuses_overlaps=not (prune or keep),
        )
        applied = apply(manifest, options)
        for change in applied.changes:
            click.echo(change)
        for agent in applied.agents:
            names = [f"{name}*" if each.published else name for name, each in grants.capabilities(agent).items()]
            click.echo(f"{agent}: {', '.join(names) or 'calls only'}")
    report(applied, document, is_accepted=accept_changes)
    if dry_run:
        click.echo("This was a dry run, so nothing was changed." if applied.changes else "Nothing would change.")
    else:
        click.echo(f"Applied{apart_from(applied)}. A * marks what is published.")
    if applied.refused:
        raise SystemExit(1)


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
