import os
import shutil
from pathlib import Path

import click
import platformdirs

from marketplace.cli import daphne, setup

_PORT = click.option("--port", default=8000, show_default=True, type=click.IntRange(0, 65535))


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True)
@_PORT
def serve(host: str, port: int) -> None:
    """Serve the site, its API and its sockets."""
    listener, url = daphne.listen(host, port)
    with setup.site():
        from django.conf import settings

        daphne.run(listener, lambda: click.echo(f"Drive-Thru is at {settings.PUBLIC_URL or url}/"))


@click.command()
@_PORT
def demo(port: int) -> None:
    """Start the site with demo organizations and their live agents."""
    listener, url = daphne.listen("127.0.0.1", port)
    home = Path(os.environ.get("DRIVETHRU_DATA_DIR") or platformdirs.user_data_dir("drivethru")).expanduser()
    folder = home / f"demo-{listener.getsockname()[1]}"
    shutil.rmtree(folder, ignore_errors=True)
    for name in ("DATABASE_URL", "REDIS_URL", "DRIVETHRU_PUBLIC_URL", "DRIVETHRU_OUTBOUND_PROXY"):
        os.environ.pop(name, None)
    os.environ.update(DRIVETHRU_DATA_DIR=str(folder), DRIVETHRU_DEMO="on", EMAIL_URL="dummymail://")
    from marketplace.demo import launch

    with launch.services() as services, setup.site():
        links = launch.load(services)

        def ready() -> None:
            click.echo(f"\nDrive-Thru's demo is at {url}/ and starts afresh each time. Sign in as:\n")
            for who, path in links.items():
                click.echo(f"  {who}: {url}{path}")
            click.echo("\nThe bar at the top of each page switches between them. Ctrl-C stops it.")

        daphne.run(listener, ready)


@click.command()
@click.option("--beat", is_flag=True, help="Also run Celery beat, which drives the timers.")
def worker(beat: bool) -> None:
    """Run a Celery worker, for the scaled-out mode."""
    with setup.site():
        from django.conf import settings
        from django.db import connection

        if not settings.SCALED_OUT:
            raise click.ClickException("Workers need DATABASE_URL and REDIS_URL. Without them, `serve` does it all.")
        from celery.beat import EmbeddedService

        from marketplace.celery import app

        connection.close()
        if beat:
            EmbeddedService(app, thread=True, scheduler_cls=app.conf.beat_scheduler).start()
        # A task only hands an id to the event loop, so one thread is plenty.
        quiet = ["--without-gossip", "--without-mingle", "--without-heartbeat"]
        app.worker_main(["--quiet", "worker", "--pool=solo", *quiet])


COMMANDS = [demo, serve, worker]
