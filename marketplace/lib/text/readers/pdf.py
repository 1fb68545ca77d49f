"""Reads a PDF with PDFium, which is the reader in Chrome."""

import math
import re
from collections.abc import Iterator
from typing import Any

import pypdfium2
from pypdfium2 import raw

from marketplace.lib.text.readers import pdf_layout
from marketplace.lib.text.readers.base import Reading, Unreadable
from marketplace.lib.text.readers.pdf_layout import Box

_MOST_PAGES = 5000
_MOST_NAMED = 10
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
        pages.append(pdf_layout.rows_of(_words(page.get_textpage())))
        pictures += sum(1 for _ in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]))
        if not pages[-1] and raw.FPDFPage_CountObjects(page):
            unread.append(str(number + 1))
        page.close()
    if not any(pages):
        raise Unreadable("It has no text, so it may be a scan. Run text recognition (OCR) on it first.")
    reading = Reading(pdf_layout.text_of(pages))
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


def _words(characters: Any) -> Iterator[Box]:
    """Each word, in the order in which it was drawn, with its box as that stands when the word is upright."""
    handle, rectangle = characters.raw, raw.FS_RECTF()
    count = raw.FPDFText_CountChars(handle)
    text = characters.get_text_range()
    if len(text) != count:  # Its positions are then not those of the characters.
        text = "".join(chr(min(raw.FPDFText_GetUnicode(handle, index), 0x10FFFF)) for index in range(count))

    def corners(index: int, turn: complex) -> list[complex]:
        raw.FPDFText_GetLooseCharBox(handle, index, rectangle)
        return [complex(rectangle.left, -rectangle.top) * turn, complex(rectangle.right, -rectangle.bottom) * turn]

    for word in _WORD.finditer(text):
        quarters = round(raw.FPDFText_GetCharAngle(handle, word.start()) / (math.pi / 2))
        points = corners(word.start(), (-1j) ** quarters) + corners(word.end() - 1, (-1j) ** quarters)
        across, down = [each.real for each in points], [each.imag for each in points]
        spelled = word[0].replace("\ufffe", "-").replace("\x02", "-")
        whole = spelled if spelled.isascii() else spelled.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        yield Box(whole, min(across), min(down), max(across), max(down))
