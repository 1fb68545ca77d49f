"""The names under which hints travel on the bus."""

from uuid import UUID

WORKERS = "workers"


def call(call_id: UUID | str) -> str:
    """`call`, `chunk` and `progress` hints about one call."""
    return f"call:{call_id}"


def chain(root_id: UUID | str) -> str:
    """A `chain` hint whenever anything under that root changes."""
    return f"chain:{root_id}"


def principal(key: str) -> str:
    """`call`, `chunk` and `progress` hints about the calls that they made, and `question` hints."""
    return f"principal:{key}"
