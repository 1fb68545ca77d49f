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
from itertools import chain, islice
from pathlib import Path, PurePath

from marketplace.lib.errors import Refusal, invalid

MAX_FILE_BYTES = 32 * 2**20
MAX_TEXT_BYTES = 8 * 2**20
MAX_SECONDS = 120
_PLAIN = (".md", ".markdown", ".txt", ".text", "")
_TABLES = (".csv", ".tsv")
_PARSED = {".html": "html", ".htm": "html", ".pdf": "pdf", ".docx": "docx"}
ENDINGS = tuple(filter(None, (*_PLAIN, *_TABLES, *_PARSED)))
_SAVE_AS_UTF8 = "It is not UTF-8 text. Open it, choose Save as, and pick the encoding UTF-8."
_readers = threading.BoundedSemaphore(2)


def content_of(path: Path) -> bytes:
    """Reads at most one byte past the limit."""
    try:
        with path.open("rb") as file:
            return file.read(MAX_FILE_BYTES + 1)
    except (OSError, ValueError) as error:
        raise invalid(f"{path} cannot be read: {getattr(error, 'strerror', error)}.", "file") from None


def decoded(content: bytes) -> str:
    try:
        text = content.decode("utf-8-sig")
    except UnicodeError:
        raise invalid(_SAVE_AS_UTF8) from None
    if "\0" in text:
        raise invalid(_SAVE_AS_UTF8)
    return text


def text_of(name: str, content: bytes) -> str:
    """Refuses a file that cannot be read, by its name and with the reason. It may take long."""
    try:
        return tidied(_read(PurePath(name).suffix.lower(), content))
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


def _read(ending: str, content: bytes) -> str:
    if ending not in ("", *ENDINGS):
        raise invalid(f"A {ending[:20]} file cannot be read. Save it as Markdown, text, HTML, CSV, PDF or DOCX.")
    if len(content) > MAX_FILE_BYTES:
        raise invalid(f"It is over {MAX_FILE_BYTES // 2**20} MiB. Split it.")
    if not content:
        raise invalid("It is empty.")
    if ending not in (".pdf", ".docx"):
        text = decoded(content)
        if ending not in _PARSED:
            return _table(text) if ending in _TABLES else text
    return _in_own_process(_PARSED[ending], content)


def _rows(text: str, separator: str) -> Iterator[list[str]]:
    table = csv.reader(io.StringIO(text, ""), delimiter=separator)
    return (cells for row in table if any(cells := [" ".join(cell.split()) for cell in row]))


def _fit(text: str, separator: str) -> tuple[int, int]:
    """How many of the first rows this separator cuts into the same number of columns, and that number."""
    widths = Counter(len(row) for row in islice(_rows(text[:100_000], separator), 20) if row[1:])
    return max(((count, width) for width, count in widths.items()), default=(0, 1))


def _is_caption(row: list[str]) -> bool:
    """A title or a comment above the header."""
    return row[0].startswith("# ") or not any(row[1:])


def _is_second_header(header: list[str], row: list[str], below: list[str]) -> bool:
    """Whether this row is a second header, which names the columns that the first one's merged cells leave blank."""
    is_number = re.compile(r"[\W\d]*\d[\W\d]*").fullmatch
    fills_blanks = len(row) == len(header) and "" in header and all(map(max, header, row))
    return (
        fills_blanks
        and not any(map(is_number, row))
        and any(a and is_number(b) for a, b in zip(row, below, strict=False))
    )


def _joined(header: list[str], second: list[str]) -> list[str]:
    names, merged = [], ""
    for upper, lower in zip(header, second, strict=True):
        merged = upper or merged
        names.append(f"{merged} {lower}".strip())
    return names


def _table(text: str) -> str:
    """Each row becomes a paragraph that names its columns, so that it makes sense by itself."""
    stated = re.match(r'"?sep=(.)"?\r?\n', text)
    text = text[stated.end() :] if stated else text.lstrip("\r\n")
    paragraphs, size = [], 0
    try:
        separator = stated[1] if stated else max(",;\t|", key=lambda each: _fit(text, each))
        rows, is_wide = _rows(text, separator), _fit(text, separator)[1] > 1
        while (header := next(rows, [])) and is_wide and _is_caption(header):
            paragraphs.append(" ".join(filter(None, header)))
        captions, first = len(paragraphs), list(islice(rows, 2))
        if len(first) == 2 and _is_second_header(header, *first):
            header = _joined(header, first.pop(0))
        for row in chain(first, rows):
            named = (f"{header[n]}: {cell}" if header[n:] and header[n] else cell for n, cell in enumerate(row) if cell)
            paragraphs.append("; ".join(named))
            if (size := size + len(paragraphs[-1])) > MAX_TEXT_BYTES:
                raise _too_much_text()
    except (csv.Error, ValueError) as error:
        raise invalid(f"It is not valid CSV ({error}). Look for a quotation mark that is never closed.") from None
    return "\n\n".join(paragraphs if paragraphs[captions:] else [*paragraphs, "; ".join(header)])


def _in_own_process(kind: str, content: bytes) -> str:
    """Runs the parser in a process that can be stopped, since a stranger's file can keep it busy or fill its memory."""
    command = [sys.executable, "-P", str(Path(__file__).with_name("document_reader.py")), kind, str(MAX_TEXT_BYTES)]
    try:
        with _readers:
            ran = subprocess.run(command, input=content, capture_output=True, timeout=MAX_SECONDS)
    except subprocess.TimeoutExpired:
        raise invalid(f"Reading it took over {MAX_SECONDS} seconds. Split it.") from None
    found = json.loads(ran.stdout) if ran.returncode == 0 else {"problem": "It is damaged, or too large to read."}
    if "problem" in found:
        raise invalid(found["problem"])
    return str(found["text"])
