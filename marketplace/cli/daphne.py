"""Running Daphne in this process, with the engine on its event loop."""

import asyncio
import gc
import os
import socket
from collections.abc import Callable
from functools import partial
from typing import Any

import click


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
    from daphne.http_protocol import HTTPFactory, WebRequest
    from daphne.server import Server, twisted_loop
    from django.conf import settings
    from django.db import connection
    from twisted.internet import defer
    from twisted.internet import reactor as installed

    from delegation import dispatch
    from marketplace.asgi import application, start_engine

    reactor: Any = installed
    connection.close()
    _raise_file_limit()
    listener.setblocking(False)

    class Factory(HTTPFactory):  # type: ignore[misc]
        def buildProtocol(self, address: Any) -> Any:
            """Twisted would parse each body as a form, for a result that Daphne never reads."""
            protocol = super().buildProtocol(address)
            protocol.requestFactory = partial(WebRequest, parsePOSTFormSubmission=False)
            return protocol

    class Site(Server):  # type: ignore[misc]
        def kill_all_applications(self) -> Any:
            return defer.Deferred.fromFuture(asyncio.ensure_future(self._stop()))

        async def _stop(self) -> None:
            # Calls that are about to finish do, and their callers hear of it, before connections are closed.
            self.port.stopListening()
            if dispatch.runner:
                await dispatch.runner.close()
            await asyncio.sleep(0.1)
            for details in self.connections.values():
                if task := details.get("application_instance"):
                    task.cancel()

    def started() -> None:
        site.port = reactor.adoptStreamPort(listener.detach(), listener.family, Factory(site))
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
