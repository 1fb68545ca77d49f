"""The demo's agents, in a process of their own. It prints its URL, and ends when its input closes."""

import logging
import os
import socket
import sys
import threading
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

import uvicorn
from starlette.applications import Starlette
from starlette.routing import Mount

from marketplace.demo import acme, freight, northwind, tools


def application(url: str) -> Starlette:
    agents = {"concierge": acme.concierge, "purchasing": acme.purchasing, "orders": northwind.desk}
    servers = {"ledger": northwind.ledger, "exchange": tools.exchange, "docks": tools.docks}

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            for server in servers.values():
                await stack.enter_async_context(server.session_manager.run())
            print(url, flush=True)
            yield

    routes = [Mount(f"/{name}", agent.asgi()) for name, agent in agents.items()]
    routes += [Mount(f"/{name}", server.streamable_http_app(stateless_http=True)) for name, server in servers.items()]
    return Starlette(routes=[*routes, Mount("/freight", freight.application(f"{url}/freight/"))], lifespan=lifespan)


def _end_with_parent() -> None:
    sys.stdin.read()
    os._exit(0)


if __name__ == "__main__":
    logging.getLogger().setLevel(logging.WARNING)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    listener = socket.create_server(("127.0.0.1", 0))
    app = application(f"http://127.0.0.1:{listener.getsockname()[1]}")
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
