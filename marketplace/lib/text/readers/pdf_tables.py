"""Writes a PDF's rows as paragraphs and tables.

All the rows of a table share one set of columns, also after a line of text or a page break. A cell's column is decided
by its place across the page, so a blank cell stays blank.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from marketplace.lib.text import tables
from marketplace.lib.text.readers.pdf_rows import Cell, Row, Span, overlap, span_of, words_in

_MOST_TEXT_IN_A_TABLE = 300
"""More characters than this between two rows end their table."""
_ROWS_THAT_SHOW_COLUMNS = 3


@dataclass(slots=True)
class _Block:
    """A paragraph, or rows with several cells that follow each other closely."""

    rows: list[Row]
    text: str = ""
    """A paragraph has it from the start."""


@dataclass(slots=True)
class _Column:
    span: Span
    rows: set[int] = field(default_factory=set)
    """The numbers of the rows that have a cell in it."""
    places: list[Span] = field(default_factory=list)
    """Where its cells stand."""


def text_of(pages: list[list[Row]]) -> str:
    blocks = [_blocks(rows) for rows in pages]
    for table in _tables([block for page in blocks for block in page]):
        _write(table)
    return "\f".join("\n\n".join(block.text for block in page) for page in blocks)


def _blocks(rows: list[Row]) -> list[_Block]:
    blocks: list[_Block] = []
    for row in rows:
        if len(row) == 1:
            blocks.append(_Block([row], "\n".join(line.text for line in row[0])))
        elif blocks and not blocks[-1].text and _follows_closely(row, blocks[-1].rows[-1]):
            blocks[-1].rows.append(row)
        else:
            blocks.append(_Block([row]))
    return blocks


def _follows_closely(row: Row, above: Row) -> bool:
    gap = min(cell[0].top for cell in row) - max(cell[-1].bottom for cell in above)
    return -row[0][0].height < gap < 2 * row[0][0].height


def _edges(span: Span) -> set[tuple[str, int]]:
    return {("left", round(span[0])), ("middle", round((span[0] + span[1]) / 2)), ("right", round(span[1]))}


def _tables(blocks: list[_Block]) -> Iterator[list[_Block]]:
    """A block goes on with the table before, if its cells are aligned with that table's.

    A short block that is not aligned may be a heading, so it goes with the block after it.
    """
    table: list[_Block] = []
    waiting: list[_Block] = []
    edges: set[tuple[str, int]] = set()
    text_between = 0
    for block in blocks:
        is_text = bool(block.text) and not (table and _is_lone_cell(block.rows[0][0], table[-1].rows[-1], edges))
        text_between = text_between + len(block.text) if is_text else 0
        if text_between > _MOST_TEXT_IN_A_TABLE:
            yield from filter(None, (table, waiting))
            table, waiting, edges = [], [], set()
        if is_text:
            continue
        own = [_edges(span_of(cell)) for row in block.rows for cell in row]
        is_aligned = sum(not each.isdisjoint(edges) for each in own) > 0.8 * len(own)
        waiting.append(block)
        if not is_aligned and len(block.rows) < _ROWS_THAT_SHOW_COLUMNS:
            continue
        if not is_aligned:
            yield from [table] if table else []
            table, edges = [], set()
        table += waiting
        waiting = []
        edges.update(*own)
    yield from filter(None, (table, waiting))


def _is_lone_cell(text: Cell, row_above: Row, edges: set[tuple[str, int]]) -> bool:
    """Whether this text stands in a later column of the table, as the end of a row does after a page break."""
    left, right = span_of(text)
    columns_met = sum(overlap((left, right), span_of(cell)) for cell in row_above)
    return left > span_of(row_above[0])[1] and columns_met < 2 and ("left", round(left)) in edges


def _write(table: list[_Block]) -> None:
    rows = [row for block in table for row in block.rows]
    if len(rows) == 1 and len(rows[0]) == 2:
        table[0].text = " ".join(map(words_in, rows[0]))
        return
    places = [[(round(left), round(right)) for left, right in map(span_of, row)] for row in rows]
    columns = _with_headings_joined(_columns(places))
    column_at = {place: index for index, column in enumerate(columns) for place in column.places}
    lines = []
    for row, its_places in zip(rows, places, strict=True):
        cells = [""] * len(columns)
        for cell, place in zip(row, its_places, strict=True):
            cells[column_at[place]] = f"{cells[column_at[place]]} {words_in(cell)}".strip().replace("|", "\\|")
        lines.append(tables.line(cells))
    written = iter(lines)
    for block in table:
        block.text = "\n".join(next(written) for _ in block.rows)


def _columns(places: list[list[tuple[int, int]]]) -> list[_Column]:
    """Narrow cells come first, so that a wide one, which may pass several columns, stands in the first of them.

    Cells that are aligned with few others, such as a page's header, come last and split no column.
    """
    rows_at: dict[Span, set[int]] = defaultdict(set)
    for number, row in enumerate(places):
        for each in row:
            rows_at[each].add(number)
    cells_at = Counter(edge for row in places for each in row for edge in _edges(each))
    many = max(len(places) / 4, _ROWS_THAT_SHOW_COLUMNS)
    aligned = {place for place in rows_at if any(cells_at[edge] >= many for edge in _edges(place))}
    columns: list[_Column] = []
    for place, rows in sorted(rows_at.items(), key=lambda each: (each[0] not in aligned, each[0][1] - each[0][0])):
        met = [each for each in columns if overlap(each.span, place)]
        free = [each for each in met if each.rows.isdisjoint(rows)]
        only_joins = place not in aligned and any(each.places[0] in aligned for each in met)
        if not free and not only_joins:
            columns.append(column := _Column(place))
        elif len(met) > 1 or only_joins:
            column = min(free or met, key=lambda each: each.span)
        else:
            column = met[0]
            column.span = min(place[0], column.span[0]), max(place[1], column.span[1])
        column.rows |= rows
        column.places.append(place)
    return sorted(columns, key=lambda each: sum(each.span))


def _with_headings_joined(columns: list[_Column]) -> list[_Column]:
    """Two neighbours that share no row are one column, whose heading is set left and whose numbers are set right."""
    joined: list[_Column] = []
    for column, following in zip(columns, [*columns[1:], None], strict=True):
        last = joined[-1] if joined else None
        heads_the_following = (
            last and following and len(column.rows) < len(last.rows) and column.rows.isdisjoint(following.rows)
        )
        if last and last.rows.isdisjoint(column.rows) and not heads_the_following:
            last.rows |= column.rows
            last.places += column.places
        else:
            joined.append(column)
    return joined
