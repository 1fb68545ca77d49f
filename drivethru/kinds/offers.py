"""What an import finds at an upstream."""

from dataclasses import dataclass, field
from typing import Any

CHAT = "chat"
QUOTE_FOR = "quote for "
"""Another site quotes an order by the order's own name. Here that is an unpublished capability, with this prefix."""
MAX_CAPABILITIES = 1000


@dataclass(frozen=True)
class ImportedCapability:
    name: str
    description: str = ""
    effect: str | None = None
    """None if its source does not say."""
    input_schema: dict[str, Any] | None = None
    idempotent: bool = False
    title: str = ""
    examples: tuple[str, ...] = ()
    operation: dict[str, Any] | None = None
    """How its request is made, for a kind whose upstream takes no tool's name."""
    output_schema: dict[str, Any] | None = None
    price: dict[str, Any] | None = None
    """Only another Drive-Thru site states one."""


@dataclass(frozen=True)
class Choice:
    """One of an upstream's operations, for a publisher who is choosing which to import."""

    name: str
    method: str
    path: str
    summary: str
    tags: tuple[str, ...]
    is_chosen: bool


@dataclass(frozen=True)
class Found:
    offers: tuple[ImportedCapability, ...]
    name: str = ""
    description: str = ""
    facts: dict[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    """What was left out of the import, each with its name and the reason."""
    problem: str = ""
    """Why it does not work at present, for a kind that can be saved all the same."""
    choices: tuple[Choice, ...] = ()
    """All that could be imported, for a kind that imports only what was chosen."""

    @property
    def count(self) -> int:
        """How many capabilities it would give. Past `MAX_CAPABILITIES`, an import may leave its offers unmade."""
        return len(self.offers) or sum(each.is_chosen for each in self.choices)


IMPORTED_CHAT = ImportedCapability(CHAT, "Send it a message in plain words.", "write", title="Chat")
