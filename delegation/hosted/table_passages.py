"""The rows that a passage from the middle of a table starts with: those that head its part of the table, as written.

No cell is relabelled. A row that may be a heading is carried along, and a model reads it as a person would.
"""

import re
from dataclasses import dataclass, field

from marketplace.lib.text import tables

GAP = "…"
"""A line of its own, where rows are left out."""
_NUMBER = re.compile(r"(?:[A-Z]{3} ?)?[\W\d]*\d[\W\d]*(?:[A-Za-z]{1,3})?")
_AMOUNT = re.compile(r"(?:[A-Z]{3} ?)?\W*[\d.,' ]*\d[.,]\d\d\W*(?:[A-Za-z]{1,3})?")
_FIRST_ROWS = 10
_LATER_HEADINGS = 3
_MOST_CARRIED = 4000

Lines = dict[int, str]
"""Lines by their numbers in the table."""


def without_digits(line: str) -> str:
    """What stays the same in a line that every page repeats with its own number."""
    return re.sub(r"\d+", "", line)


@dataclass
class Table:
    """What has been read of one table, which can go on after a page break or a line of text."""

    width: int
    _count: int = 0
    _opening: Lines = field(default_factory=dict)
    """The rows above the first record."""
    _is_opened: bool = False
    _named_columns: set[int] = field(default_factory=set)
    _headings: dict[str, Lines] = field(default_factory=dict)
    """The latest rows that may head a later part. One with numbers may be a record, so it keeps its category."""
    _categories: dict[int, Lines] = field(default_factory=dict)
    """For each column, the latest row that has only that cell filled."""
    _group: Lines = field(default_factory=dict)
    """The latest row whose first cell is filled."""
    _follows_break: bool = True

    def note_text(self, line: str) -> None:
        """A line of text between two parts of the table. A PDF's categories come like this."""
        self._count += 1
        self._categories, self._follows_break = {0: {self._count: line}}, True

    def note_row(self, row: str, rows_below: list[str]) -> None:
        self._count += 1
        cells, entry = tables.cells_of(row), {self._count: row}
        filled = [index for index, cell in enumerate(cells) if cell]
        amounts = {index for index in filled if _AMOUNT.fullmatch(cells[index])}
        is_record = bool(amounts) and amounts <= self._named_columns
        has_number = bool(amounts) or _has_number(cells)
        if len(filled) == 1 and (self._is_opened or len(self._named_columns) > self.width / 2):
            self._categories = {column: each for column, each in self._categories.items() if column < filled[0]}
            self._categories[filled[0]] = entry
        elif is_record:
            self._is_opened = True
        elif filled and not self._is_opened:
            self._opening |= entry | (self._category_lines() if has_number else {})
            may_be_record = has_number and len(filled) > self.width / 2 and self._count > 1
            self._is_opened = may_be_record or len(self._opening) >= _FIRST_ROWS
        elif filled and (self._follows_break or (not has_number and _any_number(rows_below))):
            self._headings.pop(key := without_digits(row), None)
            self._headings[key] = entry | (self._category_lines() if has_number else {})
            self._headings = dict(list(self._headings.items())[-_LATER_HEADINGS:])
        if filled[1:] and not amounts:
            self._named_columns.update(filled)
        if cells and cells[0]:
            self._group = entry
        self._follows_break = len(filled) < 2

    def _category_lines(self) -> Lines:
        return {number: line for each in self._categories.values() for number, line in each.items()}

    def lines_that_head(self, rows: list[str]) -> list[str]:
        """The lines to put above these rows, which come next. What they repeat themselves is not carried."""
        found = self._opening | self._category_lines() | (self._group if tables.cells_of(rows[0])[:1] == [""] else {})
        for each in self._headings.values():
            found |= each
        latest = {line: number for number, line in sorted(found.items()) if line not in rows}
        lines: list[str] = []
        last = size = 0
        for number in sorted(latest.values()):
            if (size := size + len(found[number])) <= _MOST_CARRIED or not lines:
                lines += [GAP, found[number]] if last and number > last + 1 else [found[number]]
                last = number
        return [*lines, GAP] if lines and last < self._count else lines


def _has_number(cells: list[str]) -> bool:
    return any(map(_NUMBER.fullmatch, cells))


def _any_number(rows: list[str]) -> bool:
    return any(_has_number(tables.cells_of(each)) for each in rows)
