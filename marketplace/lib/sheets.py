"""CSV files that open correctly in a spreadsheet."""

import csv
import re
from collections.abc import Iterable, Iterator
from typing import TypeVar

from django.db.models import Model, QuerySet
from django.http import HttpResponse

from marketplace.lib import turns

Row = TypeVar("Row", bound=Model)
_BATCH = 1000
_STARTS_A_FORMULA = ("=", "+", "-", "@", "＝", "＋", "－", "＠")
_KEPT_AS_A_NUMBER = re.compile(r"[1-9]\d{0,10}")
_READ_AS_A_VALUE = re.compile(
    r"[\d\s.,:/%$€£()-]+([eE][-+]?\d+)?|true|false"
    r"|\d*[ -]?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[ -]?\d*",
    re.IGNORECASE,
)


def as_text(cell: str) -> str:
    """For a code such as 00123 or 3-4, which a spreadsheet would turn into another number or a date."""
    is_changed = _READ_AS_A_VALUE.fullmatch(cell) and not _KEPT_AS_A_NUMBER.fullmatch(cell)
    return f"'{cell}" if is_changed else cell


def _inert(cell: str) -> str:
    """Keeps a cell from being a formula. The defusedcsv library misses leading spaces and full-width signs."""
    return f"'{cell}" if cell.lstrip().startswith(_STARTS_A_FORMULA) or cell[:1].isspace() else cell


def newest_first(rows: QuerySet[Row]) -> Iterator[Row]:
    """Reads them a batch at a time, and lets others have a turn in between."""
    batch = list(rows.order_by("-pk")[:_BATCH])
    while batch:
        yield from batch
        turns.rest()
        batch = list(rows.filter(pk__lt=batch[-1].pk).order_by("-pk")[:_BATCH])


def download(name: str, columns: list[str], rows: Iterable[Iterable[str]]) -> HttpResponse:
    response = HttpResponse(content_type="text/csv; charset=utf-8")
    response["Content-Disposition"] = f'attachment; filename="{name}"'
    response.write("\ufeff")  # Without it, Excel does not read the file as UTF-8.
    # All quoted, since a spreadsheet that splits on semicolons would otherwise find new cells inside ours.
    writer = csv.writer(response, quoting=csv.QUOTE_ALL)
    writer.writerow(columns)
    writer.writerows(map(_inert, row) for row in rows)
    return response
