"""Cutting a document into passages, each short enough to be about one thing."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import groupby

from delegation.hosted.table_passages import Table, without_digits
from marketplace.lib.text import tables

SIZE = 1000
_LONGEST_ROW = 8 * SIZE
"""A longer row is cut like running text."""
_MOST_BETWEEN = 300
"""A table goes on with the one before, if it has as many columns and no more characters than this stand between."""
_LINES_AT_AN_EDGE = 5
_HEADING = re.compile(r"^#{1,6} +(\S.*)$", re.MULTILINE)
_BREAKS = (r"\n\s*\n", r"[.!?]\s|[。！？]", r"\n", r"\s")
"""Where a passage had best end, the best first."""


def of(text: str) -> Iterator[tuple[str, str]]:
    """Each passage's place, which is its page or its heading, and its text."""
    pages = text.split("\f")
    cutter = _Cutter(repeated := _page_headers_and_footers(pages))
    for number, page in enumerate(pages, 1):
        start, *rest = _HEADING.split(page)
        for heading, body in [("", start), *zip(rest[::2], rest[1::2], strict=True)]:
            cutter = _Cutter(repeated) if heading else cutter
            place = ", ".join(filter(None, [(f"Page {number}" if len(pages) > 1 else ""), heading[:200].strip()]))
            yield from ((place, each) for each in cutter.cut(f"{heading[200:]}{body}".strip() or heading))


def _page_headers_and_footers(pages: list[str]) -> set[str]:
    """The lines that stand at the top or the bottom of most pages."""
    counts: Counter[str] = Counter()
    for page in pages if pages[1:] else []:
        lines = list(filter(None, page.split("\n")))
        counts.update(set(map(without_digits, lines[:_LINES_AT_AN_EDGE] + lines[-_LINES_AT_AN_EDGE:])))
    return {line for line, count in counts.items() if count > len(pages) / 2}


class _Cutter:
    """Cuts the text under one heading. It remembers the last table, which may go on over several pages."""

    def __init__(self, repeated: set[str]) -> None:
        self._repeated = repeated
        self._table: Table | None = None
        self._between = 0
        self._passages: list[str] = []
        self._room = 0
        """How much more of the table the last passage takes. It is 0 where that passage does not end in the table."""

    def cut(self, text: str) -> list[str]:
        """A little text stays with the table below it, or else with the one above."""
        self._passages, self._room, short_text = [], 0, ""
        for is_table, group in groupby(text.split("\n"), lambda line: tables.is_row(line) and len(line) < _LONGEST_ROW):
            if is_table:
                self._add_table(short_text, list(group))
                short_text = ""
            elif prose := "\n".join(group).strip():
                self._between += sum(map(len, self._own_lines(prose)))
                if self._between <= _MOST_BETWEEN and len(prose) <= SIZE:
                    short_text = prose
                else:
                    self._table, self._room = None, 0
                    for piece in _cut_prose(prose):
                        self._add(piece)
        if short_text:
            self._add(short_text, must_join=self._room > 0)
            self._note(short_text)
        return self._passages

    def _own_lines(self, prose: str) -> list[str]:
        return [line for line in prose.split("\n") if line and without_digits(line) not in self._repeated]

    def _note(self, prose: str) -> None:
        if self._table and (lines := self._own_lines(prose)):
            self._table.note_text(lines[-1])

    def _add(self, piece: str, *, must_join: bool = False) -> None:
        """Short pieces that follow each other share a passage."""
        if self._passages and (must_join or len(self._passages[-1]) + len(piece) + 2 <= SIZE):
            self._passages[-1] += f"\n\n{piece}"
        else:
            self._passages.append(piece)

    def _add_table(self, text_above: str, rows: list[str]) -> None:
        width = len(tables.cells_of(rows[0]))
        if self._table is None or self._table.width != width:
            self._table, self._room = Table(width), 0
        self._between = 0
        for index, row in enumerate(rows):
            piece = f"{text_above}\n\n{row}".lstrip() if index == 0 else row
            if self._room > len(piece):
                self._passages[-1] += f"\n{piece}" if index else f"\n\n{piece}"
            else:
                carried = "\n".join(self._table.lines_that_head(rows[index : index + 3]))
                start = f"{carried}\n{piece}".lstrip()
                if carried or len(start) + sum(map(len, rows[index + 1 : index + 50])) > SIZE:
                    self._passages.append(start)
                else:
                    self._add(start)
                self._room = max(SIZE, len(carried))
            self._room = max(self._room - len(piece) - 1, 1)
            if index == 0:
                self._note(text_above)
            self._table.note_row(row, rows[index + 1 : index + 4])


def _cut_prose(text: str) -> Iterator[str]:
    start = 0
    while start < len(text):
        end = start + SIZE
        if end < len(text):
            tail = start + SIZE // 3
            breaks = (found[-1].end() for each in _BREAKS if (found := list(re.finditer(each, text[tail:end]))))
            end = tail + next(breaks, end - tail)
        if passage := text[start:end].strip():
            yield passage
        start = end
