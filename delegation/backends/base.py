"""What a backend is given, and what it gives back."""

from dataclasses import dataclass, field
from typing import Any, Protocol
from uuid import UUID

from drivethru.sdk._parts import Part
from drivethru.sdk.questions import QuestionSpec
from drivethru.sources import Source

GRACE_SECONDS = 10
"""How long an upstream gets to say how a call ended, once we want it stopped."""


@dataclass(frozen=True)
class Job:
    """One claimed step of one call."""

    call_id: UUID
    root_id: UUID
    lease: UUID
    source: Source
    tool: str
    irreversible: bool
    message: str | None = None
    arguments: dict[str, Any] | None = None
    files: list[dict[str, Any]] = field(default_factory=list)
    context: dict[str, Any] = field(default_factory=dict, repr=False)
    trace: dict[str, str] = field(default_factory=dict)
    customer: str = ""
    """Calls with different customers never share an upstream session."""
    remote: dict[str, Any] = field(default_factory=dict)
    answer: dict[str, Any] | None = None
    """`question_id`, `words`, and either `answers` or `declined`."""
    recovering: bool = False
    """An earlier step may have sent this very request."""
    stopping: bool = False
    """The step is only to tell the upstream to stop."""
    repeatable: bool = False
    topics: tuple[str, ...] = ()
    shares: tuple[tuple[str, int], ...] = ()
    """Whose share of a worker's room it takes up."""


@dataclass(frozen=True)
class Done:
    parts: list[Part]


@dataclass(frozen=True)
class Failed:
    message: str
    code: str = "upstream_error"
    private: str = ""
    """What only the agent's own organization may read."""
    outage: bool = False
    """Other calls will fail too, so the publisher should be told."""
    abandoned: bool = False
    """The remote task is still open."""


@dataclass(frozen=True)
class Asked:
    question: QuestionSpec
    schemas: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Canceled:
    """The upstream says so."""


@dataclass(frozen=True)
class Unsent:
    """The request certainly did not arrive."""

    message: str


@dataclass(frozen=True)
class Lost:
    """The request may have been carried out."""

    message: str


Outcome = Done | Failed | Asked | Canceled | Unsent | Lost


class Link(Protocol):
    """A backend's way back to the engine while its step runs."""

    remote: dict[str, Any]
    """Notes that are saved when the step ends, and given to the next one."""

    def learned(self, **notes: Any) -> None:
        """Notes that must survive a crash, such as the remote `task_id`."""

    def chunk(self, artifact: str, parts: list[Part], *, append: bool) -> None: ...

    def progress(self, text: str) -> None: ...

    async def ask(self, asked: Asked) -> dict[str, Any] | None:
        """Asks without ending the step, and returns an answer like `Job.answer`, or None if there will be none."""
