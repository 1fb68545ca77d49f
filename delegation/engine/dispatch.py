"""Where the engine hands a call that is ready for its next step. The process sets these when it starts."""

from collections.abc import Callable
from typing import Protocol
from uuid import UUID

from delegation.backends.base import Job
from delegation.models import Call


class Runner(Protocol):
    def takes_at_once(self, call: Call) -> bool: ...

    def start(self, job: Job) -> None: ...


runner: Runner | None = None
"""What runs steps in this process, if anything does."""

hint: Callable[[UUID], object] | None = None
"""Tells other processes that a call is ready. If nobody hears, the sweep finds the call."""
