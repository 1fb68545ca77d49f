"""The demo's agents, in a process of their own. It prints its URL and their token, and ends when its input closes."""

import json
import logging
import os
import secrets
import socket
import sys
import threading
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

import uvicorn
from starlette.applications import Starlette
from starlette.routing import Mount

from marketplace.demo import acme, docks, freight, northwind, tools


def application(url: str) -> Starlette:
    agents = {"concierge": acme.concierge, "purchasing": acme.purchasing, "orders": northwind.desk}
    token = secrets.token_urlsafe()
    servers = {"ledger": northwind.ledger, "exchange": tools.exchange}

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            for server in servers.values():
                await stack.enter_async_context(server.session_manager.run())
            print(url, token, flush=True)
            yield

    routes = [Mount(f"/{name}", agent.asgi(token=token)) for name, agent in agents.items()]
    routes += [Mount(f"/{name}", server.streamable_http_app(stateless_http=True)) for name, server in servers.items()]
    routes += [Mount("/freight", freight.application(f"{url}/freight/")), Mount("/harbour", docks.application)]
    return Starlette(routes=routes, lifespan=lifespan)


def _listen_to_parent() -> None:
    for line in sys.stdin:
        northwind.site.update(json.loads(line))
    os._exit(0)


if __name__ == "__main__":
    logging.getLogger().setLevel(logging.WARNING)
    threading.Thread(target=_listen_to_parent, daemon=True).start()
    listener = socket.create_server(("127.0.0.1", 0))
    app = application(f"http://127.0.0.1:{listener.getsockname()[1]}")
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
