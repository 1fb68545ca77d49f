"""Cutting a document into passages, each short enough to be about one thing."""

import re
from collections.abc import Iterator
from itertools import groupby

from delegation.hosted.table_passages import Table
from marketplace.lib.text import tables

SIZE = 1000
_LONGEST_ROW = 8 * SIZE
"""A longer row is cut like running text."""
_MOST_BETWEEN = 300
"""A table goes on with the one before, if it has as many columns and no more characters than this stand between."""
_HEADING = re.compile(r"^#{1,6} +(\S.*)$", re.MULTILINE)
_BREAKS = (r"\n\s*\n", r"[.!?]\s|[。！？]", r"\n", r"\s")
"""Where a passage had best end, the best first."""


def of(text: str) -> Iterator[tuple[str, str]]:
    """Each passage's place, which is its page or its heading, and its text."""
    pages, cutter = text.split("\f"), _Cutter()
    for number, page in enumerate(pages, 1):
        start, *rest = _HEADING.split(page)
        for heading, body in [("", start), *zip(rest[::2], rest[1::2], strict=True)]:
            cutter = _Cutter() if heading else cutter
            place = ", ".join(filter(None, [(f"Page {number}" if len(pages) > 1 else ""), heading[:200].strip()]))
            yield from ((place, each) for each in cutter.cut(f"{heading[200:]}{body}".strip() or heading))


class _Cutter:
    """Cuts the text under one heading. It remembers the last table, which may go on over several pages."""

    def __init__(self) -> None:
        self._table: Table | None = None
        self._between = 0

    def cut(self, text: str) -> Iterator[str]:
        """Short pieces that follow each other share a passage."""
        held = ""
        for piece in self._pieces(text):
            if held and len(held) + len(piece) + 2 > SIZE:
                yield held
                held = ""
            held = f"{held}\n\n{piece}" if held else piece
        yield from [held] if held else []

    def _pieces(self, text: str) -> Iterator[str]:
        for is_table, group in groupby(text.split("\n"), lambda line: tables.is_row(line) and len(line) < _LONGEST_ROW):
            lines = list(group)
            if is_table:
                width = len(tables.cells_of(lines[0]))
                if self._table is None or self._table.width != width or self._between > _MOST_BETWEEN:
                    self._table = Table(width)
                self._between = 0
                yield from self._table.passages(lines, SIZE)
            elif prose := "\n".join(lines).strip():
                self._between += len(prose)
                if self._table and self._between <= _MOST_BETWEEN:
                    self._table.interrupt(prose.rpartition("\n")[2])
                yield from _cut_prose(prose)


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
