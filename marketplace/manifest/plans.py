"""What applying a manifest is given, what it keeps on the way, and what it gives back."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from accounts.models import Agent
from accounts.principals import Principal
from delegation.actions.consequences import Consequence
from delegation.hosted import knowledge
from drivethru.kinds.base import Source
from drivethru.kinds.offers import Found
from marketplace.lib.errors import Refusal
from marketplace.manifest.changes import Change
from marketplace.manifest.problems import Invalid, Location, Problem
from marketplace.manifest.spec import AgentSpec


@dataclass
class Plan:
    """One agent's part."""

    at: Location
    organization: str
    spec: AgentSpec
    sources: list[tuple[Location, Source]] = field(default_factory=list)
    found: dict[Location, Found] = field(default_factory=dict)
    agent: Agent | None = None
    rules: list[Any] = field(default_factory=list)
    contents: dict[str, knowledge.Content | None] = field(default_factory=dict)

    @property
    def address(self) -> str:
        return f"{self.organization}/{self.spec.slug}"


@dataclass(frozen=True)
class Options:
    prune: bool = False
    dry_run: bool = False
    accept_changes: bool = False
    """Accepts what suppliers have changed, and allows lifting a block or dropping a pin or a limit."""
    hidden: Collection[str] = ()
    """The values that came from the environment."""
    folder: Path | None = None
    """Where the manifest is, which a `file` is relative to."""
    is_folder: bool = False
    """The manifest was read from a folder of agents."""
    follows_folder: bool = False
    """It drops what has left an agent's folder, and nothing else."""
    syncs: bool = True
    """Without this, a source whose settings are unchanged is not imported again."""


@dataclass
class Applied:
    agents: list[Agent] = field(default_factory=list)
    """Empty after a dry run."""
    changes: list[Change] = field(default_factory=list)
    """Filled in only by a dry run."""
    consequences: list[Consequence] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    refused: list[Problem] = field(default_factory=list)
    """The documents that could not be read. All else was applied."""
    secrets: dict[str, str] = field(default_factory=dict)
    """Each webhook's signing secret that had to be made, by its organization, its agent or its trigger's path."""


class Progress:
    """Who applies the manifest, and what has come of it so far."""

    def __init__(self, person: Principal | None, options: Options) -> None:
        self.person, self.options, self.result = person, options, Applied()
        self.problems: list[Problem] = []

    @contextmanager
    def at(self, *location: str | int) -> Iterator[None]:
        """Notes a refusal and goes on, so that one run reports them all."""
        try:
            yield
        except Refusal as refusal:
            self.problems.append(Problem(location, refusal.detail, refusal.code))

    def stop_on_problems(self) -> None:
        if self.problems:
            raise Invalid(self.problems)
