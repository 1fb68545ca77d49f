"""CSV files that open correctly in a spreadsheet."""

import csv
import re
from collections.abc import Iterable

from django.http import HttpResponse

_STARTS_A_FORMULA = ("=", "+", "-", "@", "＝", "＋", "－", "＠")
_KEPT_AS_A_NUMBER = re.compile(r"[1-9]\d{0,10}")
_READ_AS_A_VALUE = re.compile(
    r"[\d\s.,:/%$€£()-]+([eE][-+]?\d+)?|true|false"
    r"|\d*[ -]?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[ -]?\d*",
    re.IGNORECASE,
)


def as_text(cell: str) -> str:
    """Marks a cell as text, for a code such as 00123 or 3-4 that a spreadsheet would turn into a number or a date."""
    is_changed = _READ_AS_A_VALUE.fullmatch(cell) and not _KEPT_AS_A_NUMBER.fullmatch(cell)
    return f"'{cell}" if is_changed else cell


def _inert(cell: str) -> str:
    """Keeps a cell from being a formula. The defusedcsv library misses leading spaces and full-width signs."""
    return f"'{cell}" if cell.lstrip().startswith(_STARTS_A_FORMULA) or cell[:1].isspace() else cell


def download(name: str, columns: list[str], rows: Iterable[Iterable[str]]) -> HttpResponse:
    response = HttpResponse(content_type="text/csv; charset=utf-8")
    response["Content-Disposition"] = f'attachment; filename="{name}"'
    response.write("\ufeff")  # Without it, Excel does not read the file as UTF-8.
    # All quoted, since a spreadsheet that splits on semicolons would otherwise find new cells inside ours.
    writer = csv.writer(response, quoting=csv.QUOTE_ALL)
    writer.writerow(columns)
    writer.writerows(map(_inert, row) for row in rows)
    return response
