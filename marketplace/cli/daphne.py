"""Running Daphne in this process, with the engine on its event loop."""

import asyncio
import gc
import os
import signal
import socket
import time
from collections.abc import Callable
from typing import Any

import click

_QUICK_SECONDS = 1
_REQUEST_SECONDS = 10


def listen(host: str, port: int) -> tuple[socket.socket, str]:
    """Takes the port first, so that a mistake is reported before anything starts. Also returns the site's URL."""
    try:
        family = socket.getaddrinfo(host, port)[0][0] if host != "localhost" else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=4096)
    except OSError as error:
        reason = "it is in use" if "in use" in str(error) else error.strerror
        raise click.ClickException(f"Cannot listen on {host}:{port}: {reason}. Choose another with --port.") from None
    local = "127.0.0.1" if host in ("0.0.0.0", "localhost") else "[::1]" if ":" in host else host
    url = f"http://{local}:{listener.getsockname()[1]}"
    os.environ.setdefault("DRIVETHRU_LOCAL_URL", url)
    return listener, url


def run(listener: socket.socket, ready: Callable[[], None]) -> None:
    from daphne.server import Server, twisted_loop
    from django.conf import settings
    from django.db import connection
    from twisted.internet import defer
    from twisted.internet import reactor as installed

    from delegation.runner.worker import Worker
    from marketplace.asgi import application, start_engine
    from marketplace.cli.daphne_connections import Factory
    from marketplace.lib.concurrency import bus
    from marketplace.ws import base as sockets

    reactor: Any = installed
    connection.close()
    _raise_file_limit()
    listener.setblocking(False)

    class Site(Server):  # type: ignore[misc]
        def kill_all_applications(self) -> Any:
            return defer.Deferred.fromFuture(asyncio.ensure_future(self._stop()))

        async def _stop(self) -> None:
            self.port.doRead()  # The connections that the system has accepted for us would be reset otherwise.
            self.port.stopReading()
            self.port.connectionLost(None)  # stopListening would leave it open until the loop's next turn.
            self.factory.begin_stopping()
            signal.signal(signal.SIGINT, signal.SIG_DFL)  # A second Ctrl-C stops it at once.
            worker = Worker.current
            assert worker is not None
            draining = asyncio.create_task(worker.close())
            await asyncio.wait([draining], timeout=_QUICK_SECONDS)  # Calls that are about to end do so first.
            bus.leave()
            give_up = time.monotonic() + _REQUEST_SECONDS
            while worker.needs_sockets and time.monotonic() < give_up:
                await asyncio.sleep(0.05)
            await sockets.close_all()
            while True:
                await asyncio.sleep(0.1)
                has_connections = self.factory.close_idle()
                tasks = [each.get("application_instance") for each in self.connections.values()]
                busy = [each for each in tasks if each and not each.done()]
                if draining.done() and (not (busy or has_connections) or time.monotonic() > give_up):
                    break
            for task in busy:
                task.cancel()

    def started() -> None:
        site.factory = Factory(site)
        site.port = reactor.adoptStreamPort(listener.fileno(), listener.family, site.factory)
        listener.close()  # Twisted has its own copy, and this one would go on taking connections after a stop.
        start_engine()
        gc.freeze()  # What is loaded by now stays, and looking through it again would stall calls.
        ready()

    frame_limit = settings.MAX_REPLY_BYTES + settings.MAX_REQUEST_BYTES
    site = Site(
        application,
        endpoints=["adopted"],
        websocket_timeout=-1,
        websocket_max_message_size=frame_limit,
        websocket_max_frame_size=frame_limit,
        ready_callable=lambda: twisted_loop.call_soon(started),
    )
    site.endpoints = []  # Daphne insists on one, and ours is the socket above.
    site.run()


def _raise_file_limit() -> None:
    """Each waiting call has two sockets, and a shell's usual limit is 1,024."""
    if os.name == "posix":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = 10_240 if hard == resource.RLIM_INFINITY else min(hard, 65_536)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
