"""Reads a PDF with PDFium, which is the reader in Chrome."""

import math
import re
from collections import defaultdict
from ctypes import addressof
from typing import Any

import pypdfium2
from pypdfium2 import raw

from marketplace.lib.text.readers import pdf_tables
from marketplace.lib.text.readers.base import Reading, Unreadable
from marketplace.lib.text.readers.pdf_rows import Box, rows_of

_MOST_PAGES = 5000
_MOST_NAMED = 10
_DIRECTIONS = 8
"""Text that runs in another direction, such as a slanted watermark, is read by itself."""
_WORD = re.compile("[^\\s\ufffe\x02]+[\ufffe\x02]?")
"""PDFium has a character of its own for a hyphen at the end of a line."""


def read(content: bytes) -> Reading:
    try:
        document = pypdfium2.PdfDocument(content)
    except pypdfium2.PdfiumError:
        if raw.FPDF_GetLastError() in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise Unreadable("It is encrypted. Save a copy without a password.") from None
        raise
    if len(document) > _MOST_PAGES:
        raise Unreadable(f"It has over {_MOST_PAGES:,} pages. Split it.")
    document.init_forms()
    pages, pictures, notes, unread = [], 0, 0, []
    for number in range(len(document)):
        page = document[number]
        if annotations := raw.FPDFPage_GetAnnotCount(page):
            notes += sum(_is_sticky_note(page, index) for index in range(annotations))
            raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY)  # What was typed into a form becomes text.
            page.close()
            page = document[number]
        pages.append([row for words in _words_by_direction(page.get_textpage()) for row in rows_of(words)])
        pictures += sum(1 for _ in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]))
        if not pages[-1] and raw.FPDFPage_CountObjects(page):
            unread.append(str(number + 1))
        page.close()
    if not any(pages):
        raise Unreadable("It has no text, so it may be a scan. Run text recognition (OCR) on it first.")
    reading = Reading(pdf_tables.text_of(pages))
    if unread:
        numbers = ", ".join(unread[:_MOST_NAMED]) + (" and more" if unread[_MOST_NAMED:] else "")
        reading.left_out.append(f"{'pages' if unread[1:] else 'page'} {numbers} (no text, so perhaps scanned)")
    reading.leave_out(pictures, "picture", "pictures")
    reading.leave_out(notes, "comment", "comments")
    reading.leave_out(document.count_attachments(), "attached file", "attached files")
    return reading


def _is_sticky_note(page: Any, index: int) -> bool:
    annotation = raw.FPDFPage_GetAnnot(page, index)
    is_note = raw.FPDFAnnot_GetSubtype(annotation) == raw.FPDF_ANNOT_TEXT
    raw.FPDFPage_CloseAnnot(annotation)
    return bool(is_note)


def _words_by_direction(characters: Any) -> list[list[Box]]:
    """The words in the order in which they were drawn, each with its box as that stands when the word is upright."""
    handle, rectangle = characters.raw, raw.FS_RECTF()
    count = raw.FPDFText_CountChars(handle)
    text = characters.get_text_range()
    if len(text) != count:  # Its positions are then not those of the characters.
        text = "".join(chr(min(raw.FPDFText_GetUnicode(handle, index), 0x10FFFF)) for index in range(count))

    def corners(index: int, turn: complex) -> list[complex]:
        raw.FPDFText_GetLooseCharBox(handle, index, rectangle)
        return [complex(rectangle.left, -rectangle.top) * turn, complex(rectangle.right, -rectangle.bottom) * turn]

    def drawing_of(index: int) -> int:
        drawing = raw.FPDFText_GetTextObject(handle, index)
        return addressof(drawing.contents) if drawing else 0

    # PDFium puts a space of its own into each gap. Where the file parts its words by real spaces, a gap between two
    # drawings is none between words.
    spaces = [each.start() for each in re.finditer(" ", text)]
    gaps = [index for index in spaces if raw.FPDFText_IsGenerated(handle, index) == 1]
    between_drawings = {index for index in gaps if drawing_of(index - 1) != drawing_of(index + 1)}
    has_spaces = len(spaces) - len(gaps) > len(gaps) - len(between_drawings)
    directions: dict[int, list[Box]] = defaultdict(list)
    for word in _WORD.finditer(text):
        start = word.start()
        direction = round(raw.FPDFText_GetCharAngle(handle, start) / math.tau * _DIRECTIONS) % _DIRECTIONS
        turn = (-1j) ** round(4 * direction / _DIRECTIONS)
        points = corners(start, turn) + corners(word.end() - 1, turn)
        across, down = [each.real for each in points], [each.imag for each in points]
        spelled = word[0].replace("\ufffe", "-").replace("\x02", "-")
        whole = spelled if spelled.isascii() else spelled.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        starts_cell = has_spaces and start - 1 in between_drawings
        directions[direction].append(Box(whole, min(across), min(down), max(across), max(down), starts_cell))
    return list(directions.values())
