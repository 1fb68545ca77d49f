"""Reads each sheet of an Excel workbook, with its values as they are displayed."""

import io
import re
import warnings
import zipfile
from collections import defaultdict
from typing import Any

import openpyxl
from lxml import etree

from marketplace.lib.text import tables
from marketplace.lib.text.readers import number_formats
from marketplace.lib.text.readers.base import INFLATES, Reading, Unreadable, office_archive

_MOST_CELLS = 4_000_000
_FORMULA_WITHOUT_RESULT = re.compile(rb"<c [^>]*?(?<!t=\"str\")><f[^>]*?(?:/>|>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>")
_PARSER = etree.XMLParser(resolve_entities=False)
_STRICT_NAMESPACE = re.compile(rb'"http://purl\.oclc\.org/ooxml/(\w+)/')
_LINK_TO_NO_CELLS = re.compile(
    rb'<Relationship [^>]*/relationships/(?:pivotTable|drawing|table)"[^>]*/>|<(?:\w+:)?pivotCache [^>]*/>'
)
_ESCAPED = re.compile(r"_x([0-9A-Fa-f]{4})_")


def read(content: bytes) -> Reading:
    archive, reading = office_archive(content, "Excel", ".xlsx"), Reading()
    with warnings.catch_warnings(action="ignore"):
        workbook = openpyxl.load_workbook(_only_cells(archive), data_only=True, keep_links=False)
    blocks, hidden_rows, hidden_columns = [], 0, 0
    for sheet in workbook.worksheets:
        if sheet.sheet_state != "visible":
            reading.left_out.append(f"the hidden sheet {sheet.title}")
            continue
        rows = _displayed_cells(sheet)
        columns = {column for row in rows.values() for column in row}
        shown_columns = sorted(columns - _hidden_columns(sheet))
        shown_rows = sorted(rows.keys() - {number for number, each in sheet.row_dimensions.items() if each.hidden})
        hidden_columns += len(columns) - len(shown_columns)
        hidden_rows += len(rows) - len(shown_rows)
        if len(shown_rows) * len(shown_columns) > _MOST_CELLS:
            raise Unreadable(INFLATES)
        grid: list[list[str]] = []
        for number in shown_rows:
            grid += [[]] if number - 1 not in rows else []
            grid.append([rows[number].get(column, "") for column in shown_columns])
        blocks += [f"# {sheet.title}", tables.as_text(grid)] if shown_rows else []
    drawings = [each for each in archive.namelist() if re.fullmatch(r"xl/drawings/drawing\d*\.xml", each)]
    shapes = [etree.fromstring(archive.read(each), _PARSER) for each in drawings]
    boxes = ["".join(each.itertext("{*}t", with_tail=False)) for shape in shapes for each in shape.iter("{*}p")]
    if any(each.sheet_state != "visible" for each in workbook.worksheets):  # They might be a hidden sheet's.
        reading.leave_out(sum(map(bool, boxes)), "line in a text box", "lines in text boxes")
    elif any(boxes):
        blocks += ["# Text boxes", *filter(None, boxes)]
    sheets = (archive.read(each) for each in archive.namelist() if re.fullmatch(r"xl/worksheets/[^/]*\.xml", each))
    formulas = sum(len(_FORMULA_WITHOUT_RESULT.findall(each)) for each in sheets)
    pictures = sum(1 for shape in shapes for _ in shape.iter("{*}pic", "{*}graphicFrame"))
    reading.text = "\n\n".join(blocks)
    reading.leave_out(hidden_rows, "hidden row", "hidden rows")
    reading.leave_out(hidden_columns, "hidden column", "hidden columns")
    reading.leave_out(pictures, "picture or chart", "pictures or charts")
    reading.leave_out(sum(map(_comments, workbook.worksheets)), "comment", "comments")
    advice = "with no stored result (open the workbook in Excel, and save it)"
    reading.leave_out(formulas, f"formula {advice}", f"formulas {advice}")
    return reading


def _only_cells(archive: zipfile.ZipFile) -> io.BytesIO:
    """A copy that openpyxl can read. It fails on some pivot tables and charts, and on Excel's "Strict" format."""
    with zipfile.ZipFile(rewritten := io.BytesIO(), "w") as copy:
        for name in (each for each in archive.namelist() if each.endswith((".xml", ".rels"))):
            part = _STRICT_NAMESPACE.sub(rb'"http://schemas.openxmlformats.org/\1/2006/', archive.read(name))
            copy.writestr(name, _LINK_TO_NO_CELLS.sub(b"", part))
    return rewritten


def _unescaped(text: str) -> str:
    """Excel stores a control character as, for example, _x000D_."""
    return _ESCAPED.sub(lambda found: " " if int(found[1], 16) < 32 else found[0], text)


def _cells(sheet: Any) -> Any:
    """The cells that the file has. The public iterators would make one for every blank between them."""
    return sheet._cells.values()


def _comments(sheet: Any) -> int:
    return sum(bool(each.comment) for each in _cells(sheet))


def _displayed_cells(sheet: Any) -> dict[int, dict[int, str]]:
    """By row and column. A cell that is merged over several rows stands in each of them."""
    rows: dict[int, dict[int, str]] = defaultdict(dict)
    for cell in (each for each in _cells(sheet) if each.value is not None):
        if text := _unescaped(number_formats.displayed(cell.value, cell.number_format)).strip():
            rows[cell.row][cell.column] = f"~~{text}~~" if cell.has_style and cell.font.strike else text
    for merged in sheet.merged_cells.ranges:
        if text := rows.get(merged.min_row, {}).get(merged.min_col, ""):
            for number in (each for each in range(merged.min_row, merged.max_row + 1) if each in rows):
                rows[number][merged.min_col] = text
    return dict(rows)


def _hidden_columns(sheet: Any) -> set[int]:
    hidden = (each for each in sheet.column_dimensions.values() if each.hidden)
    return {column for each in hidden for column in range(each.min, each.max + 1)}
