"""Reports everything that is wrong with a manifest, each problem with its place in the file."""

from dataclasses import dataclass

from drivethru.protocol.schema_validation import place
from marketplace.lib.errors import Refusal
from marketplace.lib.validation.parsing import MOST_PROBLEMS

Location = tuple[str | int, ...]
_MOST_IN_A_MESSAGE = 20
NOT_ACCEPTED = "not_accepted"
"""The code of a problem that goes away if the person accepts what the manifest loosens."""
OVERLAPS = "overlaps"
"""The code of a problem that goes away if the person says whether to remove or keep what the manifest leaves out."""


@dataclass(frozen=True)
class Problem:
    location: Location
    text: str
    code: str = "invalid_request"

    def __str__(self) -> str:
        return f"{place(self.location)}: {self.text}" if self.location else self.text


class Invalid(Refusal):
    """Everything that is wrong with a manifest. None of it was applied."""

    def __init__(self, problems: list[Problem]) -> None:
        forbidden = any(each.code == "forbidden" for each in problems)
        self.needs_acceptance = any(each.code == NOT_ACCEPTED for each in problems)
        self.has_overlaps = any(each.code == OVERLAPS for each in problems)
        advice = " If you mean that, send it again with ?accept_changes=true." if self.needs_acceptance else ""
        more = " There are more problems." if problems[_MOST_IN_A_MESSAGE:] else ""
        detail = " ".join(map(str, problems[:_MOST_IN_A_MESSAGE])) + more + advice
        super().__init__("forbidden" if forbidden else "invalid_request", detail)
        self.problems = problems[:MOST_PROBLEMS]
