"""Cuts a table into passages. One from the middle starts with the rows that head its part of the table, as written.

Nothing here says which row is the header. Too many rows may be carried along, and a model reads them as a person would.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from marketplace.lib.text import tables

GAP = "…"
"""A line of its own, where rows are left out."""
_NUMBER = re.compile(r"(?:[A-Z]{3} ?)?[\W\d]*\d[\W\d]*(?:[A-Za-z]{1,3})?")
_FIRST_ROWS = 10
_LATER_HEADINGS = 3
_MOST_CARRIED = 4000


@dataclass
class Table:
    """One table, which can go on after a page break or a line of text."""

    width: int
    _count: int = 0
    _opening: dict[int, str] = field(default_factory=dict)
    """By their numbers, the rows up to the first one below the top that has a number in it."""
    _is_opened: bool = False
    _headings: dict[int, str] = field(default_factory=dict)
    _category: dict[int, str] = field(default_factory=dict)
    """The latest row with only one cell filled."""
    _group: dict[int, str] = field(default_factory=dict)
    """The latest row whose first cell is filled."""

    def interrupt(self, line: str) -> None:
        """A line of text between two parts of the table. A PDF's rows with one cell come like this."""
        self._count += 1
        self._category = {self._count: line}

    def passages(self, rows: list[str], size: int) -> Iterator[str]:
        cells = [tables.cells_of(each) for each in rows]
        has_number = [any(map(_NUMBER.fullmatch, each)) for each in cells]
        lines: list[str] = []
        room, follows_break = 0, True
        for index, row in enumerate(rows):
            if room < len(row):
                yield from ["\n".join(lines)] if lines else []
                lines = self._carried(cells[index])
                room = max(size, sum(map(len, lines)))
            lines.append(row)
            room -= len(row) + 1
            is_above_numbers = not has_number[index] and any(has_number[index + 1 : index + 4])
            self._note(row, cells[index], has_number=has_number[index], may_head=follows_break or is_above_numbers)
            follows_break = sum(map(bool, cells[index])) < 2
        yield "\n".join(lines)

    def _note(self, row: str, cells: list[str], *, has_number: bool, may_head: bool) -> None:
        self._count += 1
        filled, entry = sum(map(bool, cells)), {self._count: row}
        if filled and not self._is_opened:
            self._opening |= entry
            is_full = filled > self.width / 2
            self._is_opened = (has_number and is_full and self._count > 1) or len(self._opening) >= _FIRST_ROWS
        elif filled == 1:
            self._category = entry
        elif filled and may_head:
            self._headings = dict([*self._headings.items(), *entry.items()][-_LATER_HEADINGS:])
        if cells and cells[0]:
            self._group = entry

    def _carried(self, first_cells: list[str]) -> list[str]:
        rows = self._opening | self._headings | self._category | (self._group if first_cells[:1] == [""] else {})
        lines: list[str] = []
        last = size = 0
        for number in sorted(rows):
            if (size := size + len(rows[number])) <= _MOST_CARRIED or not lines:
                lines += [GAP, rows[number]] if last and number > last + 1 else [rows[number]]
                last = number
        return [*lines, GAP] if lines and last < self._count else lines
