"""Finding the module that talks to a kind of upstream. Their libraries are large, so each is loaded on first use."""

import asyncio
from importlib import import_module
from typing import Any

BACKENDS = {
    "a2a": "delegation.backends.a2a",
    "mcp": "delegation.backends.mcp",
    "api": "delegation.backends.api",
    "connected": "delegation.backends.connected",
    "model": "delegation.hosted.loop",
}
_loaded: dict[str, Any] = {}


async def module(name: str) -> Any:
    if name not in _loaded:
        _loaded[name] = await asyncio.to_thread(import_module, name)
    return _loaded[name]


async def backend(kind: str) -> Any:
    return await module(BACKENDS[kind])
