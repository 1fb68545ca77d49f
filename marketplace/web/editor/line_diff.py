"""Two texts side by side, line by line."""

import re
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import zip_longest

_AROUND = 2
"""The unchanged lines that are shown on each side of a change."""
_MOST_LINES = 2000
"""Matching more would be slow, so longer texts are shown whole."""


def _shared_start(one: list[str], other: list[str]) -> int:
    return next((at for at, (a, b) in enumerate(zip_longest(one, other)) if a != b), len(one))


@dataclass(frozen=True)
class Row:
    old: str | None
    new: str | None
    is_same: bool = False

    def marked(self) -> list[tuple[str, str, str] | None]:
        """Each side as the words before its change, the change, and the words after it."""
        if self.old is None or self.new is None:
            return [None if each is None else (each, "", "") for each in (self.old, self.new)]
        both = [re.findall(r"\s+|\S+", each) for each in (self.old, self.new)]
        start = _shared_start(*both)
        end = _shared_start(*(each[start:][::-1] for each in both))
        return [
            ("".join(each[:start]), "".join(each[start : len(each) - end]), "".join(each[len(each) - end :]))
            for each in both
        ]


def side_by_side(old: str, new: str) -> list[list[Row]]:
    """Each group of rows is one change, with the lines around it."""
    left, right = old.splitlines(), new.splitlines()
    if max(len(left), len(right)) > _MOST_LINES:
        return [[Row(a, b, a == b) for a, b in zip_longest(left, right)]]
    return [
        [
            Row(*pair, is_same=kind == "equal")
            for kind, a, b, c, d in group
            for pair in zip_longest(left[a:b], right[c:d])
        ]
        for group in SequenceMatcher(None, left, right).get_grouped_opcodes(_AROUND)
    ]
