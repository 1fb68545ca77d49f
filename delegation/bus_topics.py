"""The names under which hints travel on the bus."""

from uuid import UUID

WORKERS = "workers"
DELIVERIES = "deliveries"


def call(call_id: UUID | str) -> str:
    """`call`, `chunk` and `progress` hints about one call."""
    return f"call:{call_id}"


def chain(root_id: UUID | str) -> str:
    """A `chain` hint whenever anything under that root changes."""
    return f"chain:{root_id}"


def processes(upstream_id: int, instance: str = "") -> str:
    """Frames for one copy of a connected agent or, with no `instance`, a roll-call of them all."""
    return f"processes:{upstream_id}:{instance}"


def reports(upstream_id: int, call_id: UUID | str) -> str:
    """What a connected agent's copies say about one call."""
    return f"reports:{upstream_id}:{call_id}"


def principal(key: str) -> str:
    """`call`, `chunk` and `progress` hints about the calls that they made, and `question` hints."""
    return f"principal:{key}"
