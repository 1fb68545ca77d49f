from dataclasses import dataclass

from marketplace.lib.errors import Refusal
from marketplace.lib.validation import place

Location = tuple[str | int, ...]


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
        super().__init__("forbidden" if forbidden else "invalid_request", " ".join(map(str, problems)))
        self.problems = problems
