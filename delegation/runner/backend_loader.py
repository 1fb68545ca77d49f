"""Finding the module that talks to a kind of upstream. Their libraries are large, so only those in use load."""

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
MODEL_LIBRARY = "delegation.backends.model"
_loaded: dict[str, Any] = {}


def warm_up() -> None:
    """Loads the backends of the stored upstreams, before this process takes work.

    Loading one can take seconds. A call that had been marked as sent meanwhile could lose its lease, and nobody
    would then know that it never left.
    """
    from drivethru import kinds  # `drivethru connect` uses this module too, and has no database.
    from drivethru.models import Upstream

    for kind in Upstream.objects.values_list("kind", flat=True).distinct():
        for name in [BACKENDS[kind], MODEL_LIBRARY] if kinds.of(kind).is_hosted else [BACKENDS[kind]]:
            _loaded[name] = import_module(name)


async def module(name: str) -> Any:
    if name not in _loaded:
        _loaded[name] = await asyncio.to_thread(import_module, name)
    return _loaded[name]


async def backend(kind: str) -> Any:
    return await module(BACKENDS[kind])
