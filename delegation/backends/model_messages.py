"""What a model is sent and what it says, as plain values."""

from dataclasses import dataclass, field
from typing import Any

from drivethru.kinds.base import UpstreamSettings

ATTACHED = "attached_fields"
"""In a reply's provider details: the fields that the server added to its message and to each tool call."""


@dataclass(frozen=True)
class Told:
    text: str
    files: list[dict[str, Any]] = field(default_factory=list)
    is_of_earlier_turn: bool = False


@dataclass(frozen=True)
class Replied:
    """A reply with the result of each of its tool calls, so that trimming can never part the two."""

    raw: Any
    results: list[tuple[str, str, str]]
    """Each call's id, its tool's name and its result."""


@dataclass(frozen=True)
class Prompt:
    step: int
    instructions: str
    history: list[Told | Replied]
    tools: list[tuple[str, str, dict[str, Any]]]
    """Each tool's name, description and schema."""
    estimate: int
    """Its size in tokens, which is set aside from the budgets until the real count is known."""
    needs_tools: bool = True
    """The agent has capabilities or targets of its own, so it is of no use without tools."""
    other_model: UpstreamSettings | None = None
    """Where it goes, if that is not the agent's own model."""


@dataclass(frozen=True)
class Said:
    text: str
    tool_calls: list[tuple[str, str, Any]]
    """Each call's id, name and arguments, which may be text that is not JSON."""
    raw: Any
    input_tokens: int
    output_tokens: int


class ModelFailure(Exception):
    """A request to the model failed. The message is for the agent's owner, and not for its caller."""

    def __init__(self, words: str, code: str = "upstream_error", *, public: str = "", outage: bool = False) -> None:
        super().__init__(words)
        self.code = code
        self.outage = outage
        """Every request will fail like this until somebody acts."""
        self.tokens = 0
        """What the replies that could not be used have cost."""
        self.public = public or "The agent could not carry out this call. Its publisher can see why."


def token_count(value: Any) -> int:
    """A rough count, for use before the provider has given the real one."""
    return len(str(value)) // 4 + 1
