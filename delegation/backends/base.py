"""What a backend is given, and what it gives back."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Protocol
from uuid import UUID

from drivethru.kinds.base import UpstreamSettings
from drivethru.protocol.parts import Part
from drivethru.protocol.questions import QuestionSpec
from drivethru.protocol.verdicts import Ending, Trouble

GRACE_SECONDS = 10
"""How long an upstream gets to say how a call ended, once we want it stopped."""


@dataclass(frozen=True)
class Job:
    """Everything that a backend needs for one leased step of one call."""

    call_id: UUID
    root_id: UUID
    lease: UUID
    source: UpstreamSettings
    tool: str
    effect: str
    quote_id: UUID | None = None
    """The step only asks for the call's price, in a request that has this id of its own."""
    operation: dict[str, Any] = field(default_factory=dict)
    """How the request is made, for a kind whose upstream takes no tool's name."""
    account_of: int | None = None
    """The outside organization whose login is sent in place of the publisher's. 0 stands for an unknown one."""
    message: str | None = None
    arguments: dict[str, Any] | None = None
    files: list[dict[str, Any]] = field(default_factory=list)
    context: dict[str, Any] = field(default_factory=dict, repr=False)
    trace: dict[str, str] = field(default_factory=dict)
    customer: str = ""
    """Calls with different customers never share an upstream session."""
    remote: dict[str, Any] = field(default_factory=dict)
    answer: dict[str, Any] | None = None
    """`question_id`, `words`, either `answers` or `declined`, and any `note` and further `parts`."""
    recovering: bool = False
    """An earlier step may have sent this very request."""
    stopping: bool = False
    """The step is only to tell the upstream to stop."""
    hosted: bool = False
    is_at_another_site: bool = False
    may_repeat_order: bool = False
    """For the supplier's own site: the caller chose an idempotency key, and so asked for a new order."""
    send_by: datetime | None = None
    topics: tuple[str, ...] = ()
    shares: tuple[tuple[str, int], ...] = ()
    """Whose share of a worker's room it takes up."""
    organization_id: int = 0
    """The caller's, in whose turn it uses the database."""
    target: str = ""
    was_down: bool = False
    """The upstream was marked as not working when this step began."""

    @property
    def request_id(self) -> str:
        """The id by which the upstream knows this request, and tells a repeat of it."""
        return str(self.quote_id or self.call_id)

    @property
    def must_confirm(self) -> bool:
        """Whether only the upstream can say that it has stopped, because the call may change something there."""
        return self.effect != "read" and not self.hosted


@dataclass(frozen=True)
class Done:
    parts: list[Part]


@dataclass(frozen=True)
class Failed:
    """The upstream's own answer was a failure. A request that brought no answer raises `Trouble` instead."""

    message: str
    code: str = "upstream_error"
    private: str = ""
    """What only the agent's own organization may read."""
    outage: bool = False
    """Other calls will fail too, so the publisher should be told."""
    abandoned: bool = False
    """The remote task is still open."""
    parts: list[Part] = field(default_factory=list)
    """The upstream's reply, if it gave its failure as a result."""


@dataclass(frozen=True)
class Asked:
    question: QuestionSpec
    schemas: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Canceled:
    """The upstream has confirmed that the call was canceled."""


@dataclass(frozen=True)
class Waiting:
    """Another Drive-Thru site has the call, and waits for one of its own people."""

    waiting_on: str


Outcome = Done | Failed | Asked | Canceled | Waiting | Trouble


class Link(Protocol):
    """A backend's way back to the engine while its step runs."""

    remote: dict[str, Any]
    """Notes that are saved when the step ends, and given to the next one."""

    is_tied: bool
    """Another process could not take over just now, although the remote task is known."""

    def learned(self, **notes: Any) -> None:
        """Stores notes that must survive a crash, such as the remote `task_id`."""

    def chunk(self, artifact: str, parts: list[Part], *, append: bool) -> None: ...

    def progress(self, text: str) -> None: ...

    async def ask(self, asked: Asked) -> dict[str, Any] | None:
        """Asks without ending the step, and returns an answer like `Job.answer`, or None if there will be none."""

    async def withdraw(self) -> None:
        """Closes the question that `ask` opened, which no longer needs an answer."""


def unconfirmed() -> Trouble:
    return Trouble(Ending.LOST, "The agent did not confirm that it had stopped.", final=True)


def taken_as_test(job: Job, *, is_test: bool) -> Failed | None:
    """The failure of a live order that another Drive-Thru site has carried out as a test."""
    if job.is_at_another_site and is_test and job.effect != "read" and not job.context["test"]:
        return Failed("The other site took this as a test, so nothing real was done. Its key there makes only tests.")
    return None


def failure(message: str, code: object = None, cause: object = None) -> Failed:
    """The outcome for a task that failed. An agent that passed the work on can use our code for an unknown outcome.

    `cause` is an exception in the agent's own code, which its caller must not read.
    """
    private = f"{message} It raised {cause[:2000]}" if cause and isinstance(cause, str) else ""
    return Failed(message, "outcome_unknown" if code == "outcome_unknown" else "upstream_error", private)
