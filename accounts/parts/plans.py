"""The options, the working state and the result of applying a manifest."""

from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, TypeVar

from accounts.models import Agent, Organization
from accounts.parts.permissions import Consequence
from accounts.parts.problems import Invalid, Location, Problem
from accounts.principals import Principal
from marketplace.lib.errors import Refusal

Owner = TypeVar("Owner", Agent, Organization)


@dataclass(frozen=True)
class Options:
    prune: bool = False
    dry_run: bool = False
    accept_changes: bool = False
    """Accepts suppliers' changed terms, and allows dropping a safeguard or giving back what was taken away."""
    hidden: Collection[str] = ()
    """The values that came from the environment, which count as secrets."""
    folder: Path | None = None
    """The folder that holds the manifest. A `file` key is relative to it."""
    is_folder: bool = False
    """The manifest was read from a folder of agents."""
    follows_folder: bool = False
    """Removes what has left an agent's folder since the last time, and nothing else."""
    syncs: bool = True
    """Without this, a source whose settings are unchanged is not imported again."""
    refuses_overlaps: bool = False
    """Refuses to add a rule, schedule or trigger beside a similar one that the file leaves out."""
    is_rebuild: bool = False
    """The manifest is a deleted organization's export, so its former suppliers may not know this organization."""


@dataclass(frozen=True)
class Change:
    """One line of a preview."""

    action: str
    """`add`, `change` or `remove`."""
    place: str
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.action.capitalize()} {self.place}" + (f": {self.detail}" if self.detail else "")


@dataclass
class Applied:
    agents: list[Agent] = field(default_factory=list)
    """Empty after a dry run."""
    changes: list[Change] = field(default_factory=list)
    """Filled in only by a dry run."""
    consequences: list[Consequence] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    refused: list[Problem] = field(default_factory=list)
    """The documents that could not be read. Everything else was applied."""
    secrets: dict[str, str] = field(default_factory=dict)
    """Each signing secret that had to be made, by its organization, its agent or its trigger's path."""


class Run:
    """One application of a manifest. `person` is None on the command line."""

    def __init__(self, person: Principal | None, options: Options) -> None:
        self.person, self.options, self.result = person, options, Applied()
        self.problems: list[Problem] = []

    @contextmanager
    def problems_at(self, *location: str | int) -> Iterator[None]:
        """Notes a refusal and goes on, so that one run reports them all."""
        try:
            yield
        except Refusal as refusal:
            self.problems.append(Problem(location, refusal.detail, refusal.code))

    def stop_on_problems(self) -> None:
        if self.problems:
            raise Invalid(self.problems)


@dataclass
class Plan(Generic[Owner]):
    """One agent's or one organization's entry in a manifest, while it is being applied."""

    run: Run
    at: Location
    address: str
    """The agent's address, or the organization's slug."""
    spec: Any
    existing: Owner | None = None
    """The stored agent or organization, if there was one before this run."""
    prepared: dict[str, Any] = field(default_factory=dict)
    """Whatever a part wants to keep between its steps, under that part's key."""
    defaults: dict[str, str] = field(default_factory=dict)
    """The `name` and `description` that a new agent gets if its entry has none."""
    unchanged_parts: set[str] = field(default_factory=set)
    """The keys of the parts that need not be saved."""
    actor: Principal = field(init=False)
    owner: Owner = field(init=False)
    """This and `actor` are set before the first part is saved."""

    @property
    def options(self) -> Options:
        return self.run.options

    @cached_property
    def given(self) -> dict[str, Any]:
        """The keys that were written, spelled as an export spells them."""
        return dict(self.spec.model_dump(mode="json", exclude_unset=True, exclude={"agents"}))

    def problems_at(self, *location: str | int) -> AbstractContextManager[None]:
        return self.run.problems_at(*self.at, *location)

    def add_problem(self, text: str, *location: str | int) -> None:
        self.run.problems.append(Problem((*self.at, *location), text))

    def warn(self, text: str) -> None:
        self.run.result.warnings.append(text)
