from dataclasses import dataclass

from drivethru.protocol.violations import place
from marketplace.lib.errors import Refusal

Location = tuple[str | int, ...]
NOT_ACCEPTED = "not_accepted"
"""The code of a problem that is none if the person accepts what the manifest loosens."""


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
        advice = " If you mean that, send it again with ?accept_changes=true." * self.needs_acceptance
        super().__init__("forbidden" if forbidden else "invalid_request", " ".join(map(str, problems)) + advice)
        self.problems = problems
