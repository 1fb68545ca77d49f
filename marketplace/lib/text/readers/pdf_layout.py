"""Turns the words on a PDF's pages into lines and tables. A PDF says only where each word stands.

Words keep the order in which they were drawn. A cell's column is decided by its place across the page, so a blank cell
stays blank.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

from marketplace.lib.text import tables

_GAP_BETWEEN_CELLS = 0.7
"""In heights of a line. A space is about a quarter of one."""
_MOST_LINES_IN_A_CELL = 12
_LIST_LABEL = re.compile(r"\W|\(?([0-9.]{1,8}|[a-zA-Z]|[ivx]{1,5})[.)]")


@dataclass(slots=True)
class Box:
    """Some text on one line. `top` is less than `bottom`."""

    text: str
    left: float
    top: float
    right: float
    bottom: float

    @property
    def height(self) -> float:
        return self.bottom - self.top

    @property
    def middle(self) -> float:
        return (self.top + self.bottom) / 2


Cell = list[Box]
"""Its lines, from the top."""
Row = list[Cell]
Span = tuple[float, float]


def _span(cell: Cell) -> Span:
    return min(each.left for each in cell), max(each.right for each in cell)


def _overlap(one: Span, other: Span) -> float:
    return min(one[1], other[1]) - max(one[0], other[0])


def _lines(words: Iterable[Box]) -> list[Box]:
    """Joins the words that have no more than a space between them."""
    lines: list[Box] = []
    for word in words:
        last = lines[-1] if lines else None
        gap = max(word.left - last.right, last.left - word.right) if last else 0
        if last and last.top <= word.middle <= last.bottom and gap < _GAP_BETWEEN_CELLS * last.height:
            last.text, last.left, last.right = f"{last.text} {word.text}", *_span([last, word])
        else:
            lines.append(word)
    return lines


def _lines_not_beside(row: Row, line: Box) -> int:
    """How many of a lone cell's first lines stand above this line, and so belong to earlier rows."""
    return min(sum(each.middle < line.top - line.height / 4 for each in row[0]), len(row[0]) - 1)


def rows_of(words: Iterable[Box]) -> list[Row]:
    """A row with one cell is ordinary text."""
    rows: list[Row] = []
    for line in _lines(words):
        row = rows[-1] if rows else []
        last = row[-1][-1] if row else None
        if last and line.left >= last.right and line.middle <= max(cell[-1].bottom for cell in row):
            if len(row) == 1 and (above := _lines_not_beside(row, line)):
                rows[-1:] = [[row[0][:above]], row := [row[0][above:]]]
            row.append([line])
        elif (
            last
            and -line.height / 2 < line.top - last.bottom < line.height / 3
            and _overlap((line.left, line.right), _span(row[-1])) > 0
            and (len(row) == 1 or line.left > _span(row[-2])[1])
        ):
            row[-1].append(line)
        else:
            rows.append([[line]])
    return [each for row in rows for each in _unless_prose(row)]


def _unless_prose(row: Row) -> list[Row]:
    """Columns of running text and the items of a list are no table."""
    if any(len(cell) > _MOST_LINES_IN_A_CELL for cell in row):
        return [[cell] for cell in row]
    if len(row) == 2 and _LIST_LABEL.fullmatch(_words_in(row[0])):
        row[1][0].text = f"{_words_in(row[0])} {row[1][0].text}"
        return [[row[1]]]
    return [row]


def _words_in(cell: Cell) -> str:
    return " ".join(each.text for each in cell)


def _columns(rows: list[Row]) -> list[Span]:
    """The columns' places. The fullest rows decide, since a heading can be set left and its numbers right."""
    most = max(map(len, rows))
    fullest = zip(*(row for row in rows if len(row) == most), strict=True)
    columns = [_span([line for cell in cells for line in cell]) for cells in fullest]
    if any(_overlap(*pair) > 0 for pair in pairwise(columns)):
        columns = [_span(cell) for cell in next(row for row in rows if len(row) == most)]
    for span in (_span(cell) for row in sorted(rows, key=len, reverse=True) for cell in row):
        met = [index for index, each in enumerate(columns) if _overlap(each, span) > 0]
        if len(met) == 1:
            columns[met[0]] = min(span[0], columns[met[0]][0]), max(span[1], columns[met[0]][1])
        elif not met:
            columns.append(span)
    return sorted(columns)


def _column_of(cell: Cell, columns: list[Span]) -> list[int]:
    return [index for index, each in enumerate(columns) if _overlap(each, _span(cell)) > 0]


def _fits(rows: list[Row], columns: list[Span]) -> bool:
    """Whether each cell of these rows stands in one of these columns, and has it to itself."""
    places = ([_column_of(cell, columns) for cell in row] for row in rows)
    return all(all(len(each) == 1 for each in row) and len({each[0] for each in row}) == len(row) for row in places)


def _blocks(rows: list[Row]) -> Iterator[list[Row]]:
    """Each paragraph by itself, and together the rows with several cells that follow each other closely."""
    block: list[Row] = []
    for row in rows:
        if block:
            gap = min(cell[0].top for cell in row) - max(cell[-1].bottom for cell in block[-1])
            if len(row) == 1 or len(block[-1]) == 1 or not -row[0][0].height < gap < 2 * row[0][0].height:
                yield block
                block = []
        block.append(row)
    yield from [block] if block else []


def _table(rows: list[Row], columns: list[Span]) -> str:
    lines = []
    for row in rows:
        cells = [""] * len(columns)
        for cell in row:
            index = next(iter(_column_of(cell, columns)), len(columns) - 1)
            cells[index] = f"{cells[index]} {_words_in(cell)}".strip().replace("|", "\\|")
        lines.append(tables.line(cells))
    return "\n".join(lines)


def text_of(pages: list[list[Row]]) -> str:
    """A table that goes on after a line of text, or on the next page, keeps its columns."""
    texts: list[str] = []
    columns: list[Span] = []
    for rows in pages:
        pieces = []
        for block in _blocks(rows):
            if len(block[0]) == 1:
                pieces.append("\n".join(line.text for line in block[0][0]))
            elif columns and _fits(block, columns) and (block[1:] or len(block[0]) > len(columns) / 2):
                pieces.append(_table(block, columns))
            elif block[1:] or len(block[0]) > 2:
                pieces.append(_table(block, columns := _columns(block)))
            else:
                pieces.append(" ".join(map(_words_in, block[0])))
        texts.append("\n\n".join(pieces))
    return "\f".join(texts)
