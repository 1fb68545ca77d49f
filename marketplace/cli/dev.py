"""`drivethru dev`: serving a folder of agents, and applying it again whenever a file is saved."""

import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from marketplace.cli import daphne, manifests, servers, setup

if TYPE_CHECKING:
    from accounts.models import Agent, Organization
    from accounts.parts.plans import Applied


def _apply(folder: Path, *, syncs: bool) -> tuple["Organization", "Applied"]:
    from accounts import access
    from accounts.parts.plans import Options
    from marketplace.manifest.apply import apply

    with manifests.opened(folder, peers=False) as (manifest, document):
        options = Options(
            hidden=document.hidden, folder=folder.resolve(), is_folder=True, follows_folder=True, syncs=syncs
        )
        applied = apply(manifest, options)
    manifests.report(applied, document)
    return access.organization(manifest.organizations[0].slug), applied


def _saves(folder: Path, stop: threading.Event) -> Iterator[Any]:
    """It is watching by the time that this returns, so that a save during the first apply is not missed."""
    import watchfiles
    from django.conf import settings

    from marketplace.manifest.folders import is_stray

    root, data = folder.resolve(), settings.DATA_DIR.resolve()

    def matters(_: object, changed: str) -> bool:
        path = Path(changed)
        if data.is_relative_to(root) and path.is_relative_to(data):  # Applying writes there.
            return False
        return path.suffix != ".log" and not any(is_stray(Path(each)) for each in path.relative_to(root).parts)

    saves = watchfiles.watch(
        root, watch_filter=matters, debounce=400, stop_event=stop, rust_timeout=100, yield_on_timeout=True
    )
    next(saves)
    return saves


def _sign_in_path(organization: "Organization") -> str:
    from accounts import access
    from accounts.actions import keys, members
    from accounts.principals import Principal

    if not access.managers(organization.pk):
        members.add_member(Principal.command_line(organization), email="developer@drivethru.invalid", role="owner")
    return keys.create_login_link(access.managers(organization.pk)[0].user)


def _print_playgrounds(agents: list["Agent"], url: str, printed: set[int]) -> None:
    for agent in (each for each in agents if each.pk not in printed):
        printed.add(agent.pk)
        click.echo(f"  {agent}: {url}{agent.get_absolute_url()}playground")


def _follow(folder: Path, saves: Iterator[Any], url: str, agents: list["Agent"], printed: set[int]) -> None:
    from django.db import connection

    served = {each.address for each in agents}
    for _ in filter(None, saves):
        try:
            _, applied = _apply(folder, syncs=False)
            click.echo(f"Applied your save{manifests.apart_from(applied)}.")
            for gone in served - {each.address for each in applied.agents}:
                click.echo(f"{gone} has left the folder, and is still served. Delete it on the site to stop it.")
            served = {each.address for each in applied.agents}
            _print_playgrounds(applied.agents, url, printed)
        except (SystemExit, Exception) as error:
            if not isinstance(error, SystemExit):
                click.echo(f"The folder could not be applied: {error}", err=True)
            click.echo("The last good version is still being served.", err=True)
        finally:
            connection.close()


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@servers.PORT
def dev(folder: Path, port: int) -> None:
    """Serve a folder of agents, and apply it again whenever a file is saved."""
    listener, local = daphne.listen("127.0.0.1", port)
    stop, printed = threading.Event(), set[int]()
    with setup.site(may_create=True), setup.only_server():
        from django.conf import settings

        saves, url = _saves(folder, stop), settings.PUBLIC_URL or local
        organization, applied = _apply(folder, syncs=True)
        link, agents = _sign_in_path(organization), applied.agents
        following = threading.Thread(target=_follow, args=[folder, saves, url, agents, printed], daemon=True)

        def ready() -> None:
            click.echo(f"Drive-Thru is at {url}/ and follows {folder}. Ctrl-C stops it.\n\n  Sign in: {url}{link}")
            _print_playgrounds(agents, url, printed)
            following.start()

        daphne.run(listener, ready)
        stop.set()
        with suppress(RuntimeError):  # It never started.
            following.join(5)


COMMANDS = [dev]
