"""Puts the words of a PDF's page into rows of cells. A PDF says only where each word stands.

The order of drawing tells which lines make up one cell or paragraph, and where a new column of running text starts.
Rows are made by position, since a spreadsheet draws its wrapped cells after all the others.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

_GAP_BETWEEN_CELLS = 0.7
"""In heights of a line. A space is about a quarter of one."""
_WIDTH_OF_RUNNING_TEXT = 10
"""In heights of a line, which is about five words."""
_MOST_LINES_IN_A_CELL = 12
_LIST_LABEL = re.compile(r"\W|\(?([0-9.]{1,8}|[a-zA-Z]|[ivx]{1,5})[.)]")
_WRAP_AFTER_HYPHEN = re.compile(r"(?<=\w-)\n")
_NUMBER = re.compile(r"[\W\d]*\d[\W\d]*")


@dataclass(slots=True)
class Box:
    """Some text on one line. `top` is less than `bottom`."""

    text: str
    left: float
    top: float
    right: float
    bottom: float
    starts_cell: bool = False
    """Whether it was drawn apart from the word before, however close it stands."""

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


def span_of(cell: Cell) -> Span:
    return min(each.left for each in cell), max(each.right for each in cell)


def overlap(one: Span, other: Span) -> bool:
    return min(one[1], other[1]) > max(one[0], other[0])


def words_in(cell: Cell) -> str:
    return _WRAP_AFTER_HYPHEN.sub("", "\n".join(each.text for each in cell)).replace("\n", " ")


def rows_of(words: Iterable[Box]) -> list[Row]:
    """A row with one cell is ordinary text."""
    groups = (group for region in _regions(_cells(_lines(words))) for group in _level_groups(region))
    return [_with_list_label_joined(row) for group in groups for row in _rows_in(group)]


def _levels(cell: Cell) -> Span:
    """From where to where it reaches down the page, without the margins in which close lines touch."""
    return cell[0].top + cell[0].height / 5, cell[-1].bottom - cell[-1].height / 5


def _lines(words: Iterable[Box]) -> list[Box]:
    """Joins the words that have no more than a space between them."""
    lines: list[Box] = []
    for word in words:
        last = lines[-1] if lines and not word.starts_cell else None
        gap = max(word.left - last.right, last.left - word.right) if last else 0
        if last and last.top <= word.middle <= last.bottom and gap < _GAP_BETWEEN_CELLS * last.height:
            last.text = f"{last.text} {word.text}"
            last.left, last.right = min(last.left, word.left), max(last.right, word.right)
        else:
            lines.append(word)
    return lines


def _cells(lines: list[Box]) -> list[Cell]:
    """Joins the lines that were drawn one below the other, evenly spaced."""
    cells: list[Cell] = []
    for line in lines:
        if cells and _continues(line, cells[-1], cells[-2] if len(cells) > 1 else None):
            cell = cells[-1]
            wider_by = line.middle - 2 * cell[-1].middle + cell[-2].middle if len(cell) > 1 else 0
            if abs(wider_by) < line.height / 6:
                cell.append(line)
            else:
                cells.append([line] if wider_by > 0 else [cell.pop(), line])
            continue
        if cells and (above := _lines_of_earlier_rows(cells[-1], line)):
            cells[-1:] = [cells[-1][:above], cells[-1][above:]]
        cells.append([line])
    return cells


def _continues(line: Box, cell: Cell, earlier: Cell | None) -> bool:
    last = cell[-1]
    return (
        -1 / 2 < (line.top - last.bottom) / (line.height or 1) < (2 / 3 if _is_wide(last) else 1 / 3)
        and overlap((line.left, line.right), (last.left, last.right))
        and not (_NUMBER.fullmatch(line.text) and _NUMBER.fullmatch(last.text))
        and not (
            earlier
            and overlap(_levels(earlier), _levels(cell))
            and overlap((line.left, line.right), (earlier[-1].left, earlier[-1].right))
        )
    )


def _lines_of_earlier_rows(cell: Cell, neighbour: Box) -> int:
    """How many of a cell's first lines are not its own, as the line that was drawn next, to its right, shows."""
    if len(cell) == 1 or neighbour.left < cell[-1].right:
        return 0
    index = next((index for index, each in enumerate(cell) if abs(each.middle - neighbour.middle) < each.height / 4), 0)
    gaps = [below.top - above.bottom for above, below in pairwise(cell[max(index - 1, 0) : index + 2])]
    is_evenly_spaced = len(gaps) == 2 and gaps[0] - gaps[1] < neighbour.height / 20
    return 0 if is_evenly_spaced else index


def _is_wide(line: Box) -> bool:
    return line.right - line.left > _WIDTH_OF_RUNNING_TEXT * line.height


def _running_text(cell: Cell) -> int:
    """How many more of its lines are running text than are not. A paragraph's last line may be short."""
    return 2 * sum(map(_is_wide, cell)) - len(cell) + (len(cell) > 1)


def _regions(cells: list[Cell]) -> Iterator[list[Cell]]:
    """Parts the page where the drawing goes back up after running text, as it does for a second column."""
    region: list[Cell] = []
    running_text = running_text_below_table = 0
    table_end = float("-inf")
    for cell in cells:
        last = region[-1] if region else None
        if last and cell[0].bottom < last[-1].bottom - (0 if len(last) > _MOST_LINES_IN_A_CELL else _height(last)):
            if running_text > 0 or (running_text_below_table > 0 and cell[0].middle > table_end):
                yield region
                region, running_text, last = [], 0, None
            running_text_below_table = 0
        region.append(cell)
        running_text += _running_text(cell)
        running_text_below_table += _running_text(cell)
        if last and overlap(_levels(last), _levels(cell)) and not _LIST_LABEL.fullmatch(last[0].text):
            table_end, running_text_below_table = cell[-1].bottom, 0
    yield region


def _height(cell: Cell) -> float:
    return cell[-1].bottom - cell[0].top


def _level_groups(cells: list[Cell]) -> Iterator[list[Cell]]:
    """From the top, the cells that stand beside each other."""
    group: list[Cell] = []
    end = float("-inf")
    for cell in sorted(cells, key=_levels):
        top, bottom = _levels(cell)
        if group and top >= end:
            yield group
            group = []
        group.append(cell)
        end = max(end, bottom)
    yield from [group] if group else []


def _rows_in(group: list[Cell]) -> Iterator[Row]:
    """There are as many rows as cells stand above each other. A cell that passes several rows is shared out."""
    marks: list[Span] = []
    for levels in sorted(map(_levels, group), key=lambda each: each[1]):
        marks += [levels] if not marks or levels[0] >= marks[-1][1] else []
    if len(marks) == 1:
        yield _from_left(group)
        return
    rows: list[list[Cell]] = [[] for _ in marks]
    tops, bottoms = [each[0] for each in marks], [each[1] for each in marks]
    for cell in group:
        top, bottom = _levels(cell)
        first = min(bisect_right(bottoms, top), len(marks) - 1)
        last = max(bisect_left(tops, bottom) - 1, first)
        starts_level, ends_level = (
            abs(gap) < cell[0].height / 4 for gap in (top - tops[first], bottom - bottoms[last])
        )
        for line in cell:
            above = min(max(bisect_right(tops, line.middle) - 1, first), last)
            below = min(max(bisect_left(bottoms, line.middle), first), last)
            is_nearer_above = line.middle - bottoms[above] < tops[below] - line.middle
            goes_up = starts_level if starts_level != ends_level else is_nearer_above
            rows[above if goes_up else below].append([line])
    yield from map(_from_left, filter(None, rows))


def _from_left(pieces: list[Cell]) -> Row:
    """Pieces that stand one above the other make one cell."""
    if len(pieces) == 1:
        return pieces
    row: Row = []
    end = float("-inf")
    for (left, right), piece in sorted(((span_of(each), each) for each in pieces), key=lambda each: each[0]):
        if row and left < end - piece[0].height / 4:
            row[-1] += piece
        else:
            row.append(piece)
        end = max(end, right)
    return [sorted(cell, key=lambda line: line.top) if cell[1:] else cell for cell in row]


def _with_list_label_joined(row: Row) -> Row:
    """The item of a list is no table."""
    if len(row) == 2 and _LIST_LABEL.fullmatch(words_in(row[0])):
        row[1][0].text = f"{words_in(row[0])} {row[1][0].text}"
        return [row[1]]
    return row
