"""A file's text, whatever kind of document it is. Pages are parted by form feeds, and headings start with #."""

import csv
import io
import json
import re
import subprocess
import sys
import threading
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path, PurePath

from marketplace.lib.errors import Refusal, invalid
from marketplace.lib.text import readers, tables
from marketplace.lib.text.readers.base import Reading

MAX_FILE_BYTES = 32 * 2**20
MAX_TEXT_BYTES = 8 * 2**20
MAX_SECONDS = 120
_PLAIN = (".md", ".markdown", ".txt", ".text", "")
_TABLES = (".csv", ".tsv")
_PARSED = {".html": "html", ".htm": "html", ".pdf": "pdf", ".docx": "docx", ".xlsx": "xlsx", ".xlsm": "xlsx"}
KINDS = "Markdown, text, HTML, CSV, PDF, Word (.docx) or Excel (.xlsx)"
_ROOT = Path(__file__).parents[3]
ENDINGS = tuple(filter(None, (*_PLAIN, *_TABLES, *_PARSED)))
_SAVE_AS_UTF8 = "It is not UTF-8 text. Open it, choose Save as, and pick the encoding UTF-8."
_SAVE_TABLE_AS_UTF8 = "It is not UTF-8 text. Upload the workbook itself, or save it again as “CSV UTF-8”."
_SAVE_AS = (
    dict.fromkeys((".xls", ".xlsb", ".ods", ".numbers"), "Excel (.xlsx)")
    | dict.fromkeys((".doc", ".odt", ".rtf", ".pages"), "Word (.docx)")
    | dict.fromkeys((".ppt", ".pptx", ".odp"), "PDF")
)
_readers = threading.BoundedSemaphore(2)


def content_of(path: Path) -> bytes:
    """Reads at most one byte past the limit."""
    try:
        with path.open("rb") as file:
            return file.read(MAX_FILE_BYTES + 1)
    except (OSError, ValueError) as error:
        raise invalid(f"{path} cannot be read: {getattr(error, 'strerror', error)}.", "file") from None


def decoded(content: bytes, advice: str = _SAVE_AS_UTF8) -> str:
    try:
        text = content.decode("utf-8-sig")
    except UnicodeError:
        raise invalid(advice) from None
    if "\0" in text:
        raise invalid(advice)
    return text


def read(name: str, content: bytes) -> Reading:
    """Refuses a file that cannot be read, by its name and with the reason. It may take long."""
    try:
        reading = _read(PurePath(name).suffix.lower(), content)
        if reading.left_out and not reading.text.strip():
            raise invalid(f"It has no text, but only {', '.join(reading.left_out)}.")
        return Reading(tidied(reading.text), reading.left_out)
    except Refusal as refusal:
        raise invalid(f"{name} was not loaded. {refusal.detail}") from None


def tidied(text: str) -> str:
    text = text.replace("\r\n", "\n").replace("\r", "\n").replace("\0", "").lstrip(" \n").rstrip()
    if not text:
        raise invalid("It has no text.")
    if len(content := text.encode(errors="replace")) > MAX_TEXT_BYTES:
        raise _too_much_text()
    return content.decode()


def _too_much_text() -> Refusal:
    return invalid(f"Its text is over {MAX_TEXT_BYTES // 2**20} MiB. Split it.")


def _read(ending: str, content: bytes) -> Reading:
    if ending not in ("", *ENDINGS):
        raise invalid(f"A {ending[:20]} file cannot be read. Save it as {_SAVE_AS.get(ending, KINDS)}.")
    if len(content) > MAX_FILE_BYTES:
        raise invalid(f"It is over {MAX_FILE_BYTES // 2**20} MiB. Split it.")
    if not content:
        raise invalid("It is empty.")
    if ending in _TABLES:
        return Reading(_table(decoded(content, _SAVE_TABLE_AS_UTF8)))
    if ending not in _PARSED:
        return Reading(decoded(content))
    if _PARSED[ending] == "html":
        decoded(content)
    return _in_own_process(_PARSED[ending], content)


def _rows(text: str, separator: str, *, strict: bool = False) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text, ""), delimiter=separator, strict=strict)


def _fit(text: str, separator: str) -> tuple[int, int]:
    """How many of the first rows this separator cuts into the same number of columns, and that number."""
    widths = Counter(len(row) for row in islice(filter(None, _rows(text[:100_000], separator)), 50) if row[1:])
    return max(((count, width) for width, count in widths.items()), default=(0, 1))


def _table(text: str) -> str:
    stated = re.match(r'"?sep=(.)"?\r?\n', text)
    text = text[stated.end() :] if stated else text
    try:
        # Where several fit equally well, a comma is the likeliest to be part of a number.
        separator = stated[1] if stated else max("\t;|,", key=lambda each: _fit(text, each)[0])
        rows = list(_rows(text, separator))
        if rows and rows[-1] and "\n" in rows[-1][-1].strip():
            list(_rows(text, separator, strict=True))  # An open quotation mark would have swallowed the later rows.
    except (csv.Error, ValueError) as error:
        raise invalid(f"It is not valid CSV ({error}). Look for a quotation mark that is never closed.") from None
    if 3 * len(rows) * max(map(len, rows), default=0) > 4 * MAX_TEXT_BYTES:
        raise _too_much_text()
    return tables.as_text(rows)


def _in_own_process(kind: str, content: bytes) -> Reading:
    """Runs the parser in a process that can be stopped, since a stranger's file can keep it busy or fill its memory."""
    command = [sys.executable, "-m", readers.__name__, kind, str(MAX_TEXT_BYTES)]
    try:
        with _readers:
            ran = subprocess.run(command, input=content, capture_output=True, timeout=MAX_SECONDS, cwd=_ROOT)
    except subprocess.TimeoutExpired:
        raise invalid(f"Reading it took over {MAX_SECONDS} seconds. Split it.") from None
    found = json.loads(ran.stdout) if ran.returncode == 0 else {"problem": "It is damaged, or too large to read."}
    if "problem" in found:
        raise invalid(found["problem"])
    return Reading(**found)
