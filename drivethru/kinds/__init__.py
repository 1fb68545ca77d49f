"""The registry of the kinds of upstream. Other code asks a kind what it can do, and never compares its name."""

from drivethru.kinds.a2a import A2A
from drivethru.kinds.api import API
from drivethru.kinds.base import Kind
from drivethru.kinds.connected import Connected
from drivethru.kinds.mcp import MCP
from drivethru.kinds.model import MODEL

KINDS: dict[str, Kind] = {each.name: each for each in (A2A(), MCP(), API(), MODEL, Connected())}
NO_RUNTIME = Kind()


def of(name: str) -> Kind:
    """The kind that an upstream's `kind` or an agent's `runtime` names."""
    return KINDS[name] if name else NO_RUNTIME


def names(trait: str) -> list[str]:
    """The names of the kinds that have this trait, for a query."""
    return [name for name, each in KINDS.items() if getattr(each, trait)]


def runtimes() -> list[Kind]:
    return [each for each in KINDS.values() if each.is_runtime]


def servers() -> list[Kind]:
    return [each for each in KINDS.values() if not each.is_runtime]
