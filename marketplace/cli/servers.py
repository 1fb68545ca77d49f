"""The commands that run the site, the demo and a worker."""

import os
import shlex
import shutil

import click

from marketplace.cli import daphne, setup
from marketplace.data_folder import data_folder

PORT = click.option("--port", default=8000, show_default=True, type=click.IntRange(0, 65535))


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True)
@PORT
def serve(host: str, port: int) -> None:
    """Serve the site, its API and its sockets."""
    listener, url = daphne.listen(host, port)
    with setup.site(may_create=True), setup.only_server():
        from django.conf import settings

        from delegation.runner import backend_loader
        from marketplace.lib.text import links

        if not (settings.PUBLIC_URL or links.is_loopback(listener.getsockname()[0])):
            raise click.ClickException(f"Others could reach {host}. Set DRIVETHRU_PUBLIC_URL to the URL that they use.")
        if not settings.MAIL_CARRIER:
            click.echo("Mail is off, so emails wait in the outbox. Set EMAIL_URL to send them.", err=True)
        backend_loader.warm_up()
        daphne.run(listener, lambda: click.echo(f"Drive-Thru is at {settings.PUBLIC_URL or url}/"))


@click.command()
@PORT
def demo(port: int) -> None:
    """Start the site with demo organizations and their live agents."""
    listener, url = daphne.listen("127.0.0.1", port)
    folder = data_folder() / f"demo-{listener.getsockname()[1]}"
    shutil.rmtree(folder, ignore_errors=True)
    for name in ("DATABASE_URL", "REDIS_URL", "DRIVETHRU_PUBLIC_URL", "DRIVETHRU_OUTBOUND_PROXY"):
        os.environ.pop(name, None)
    os.environ.update(DRIVETHRU_DATA_DIR=str(folder), DRIVETHRU_DEMO="on", EMAIL_URL="dummymail://")
    from marketplace.demo import launch

    with launch.services() as services, setup.site(may_create=True), setup.only_server():
        links = launch.load(services, url)

        def ready() -> None:
            click.echo(f"\nDrive-Thru's demo is at {url}/ and starts afresh each time. Sign in as:\n")
            for who, path in links.items():
                click.echo(f"  {who}: {url}{path}")
            click.echo("\nThe bar at the top of each page switches between them. Ctrl-C stops it.")
            click.echo(f"To run commands against it, first: export DRIVETHRU_DATA_DIR={shlex.quote(str(folder))}")

        daphne.run(listener, ready)


@click.command()
@click.option(
    "--beat", is_flag=True, help="Also run Celery beat, which starts the background jobs: mail, syncs and tidying."
)
def worker(beat: bool) -> None:
    """Run steps and background jobs, for the scaled-out mode."""
    with setup.site():
        from django.conf import settings

        if not settings.SCALED_OUT:
            raise click.ClickException("Workers need DATABASE_URL and REDIS_URL. Without them, `serve` does it all.")
        from marketplace.cli.worker import run

        run(beat)


COMMANDS = [demo, serve, worker]
