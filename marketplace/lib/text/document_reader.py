"""A program that reads HTML, PDF or DOCX from its input, and prints its text or its problem as JSON."""

import io
import json
import os
import re
import sys
import zipfile
from collections.abc import Iterator
from html.parser import HTMLParser
from typing import Any

_MOST_MEMORY = 2**30
_MOST_INFLATED, _MOST_IN_A_STREAM = 128 * 2**20, 8 * 2**20
_MOST_PAGES = 5000
_INFLATES = "It inflates to more than can be read. Split it."
_ENCRYPTED = "It is encrypted. Save a copy without a password."
_OLD_OFFICE = bytes.fromhex("d0cf11e0")


class Unreadable(Exception):
    pass


class _Page(HTMLParser):
    _UNSEEN = ("script", "style", "template", "title", "noscript", "svg")
    _BLOCKS = (
        "p",
        "div",
        "section",
        "article",
        "table",
        "tr",
        "ul",
        "ol",
        "dl",
        "blockquote",
        "pre",
        "header",
        "footer",
    )

    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self._hidden = 0

    def handle_starttag(self, tag: str, attrs: Any) -> None:
        self._hidden += tag in self._UNSEEN
        if re.fullmatch("h[1-6]", tag):
            self.pieces.append("\n\n# ")
        elif tag in self._BLOCKS:
            self.pieces.append("\n\n")
        else:
            self.pieces.append(
                {"br": "\n", "li": "\n- ", "dt": "\n", "dd": "\n", "td": " | ", "th": " | "}.get(tag, "")
            )

    def handle_endtag(self, tag: str) -> None:
        self._hidden = max(0, self._hidden - (tag in self._UNSEEN))
        if tag in self._BLOCKS or re.fullmatch("h[1-6]", tag):
            self.pieces.append("\n\n")

    def handle_data(self, data: str) -> None:
        if not self._hidden:
            self.pieces.append(re.sub(r"\s+", " ", data))


def html(content: bytes) -> Iterator[str]:
    page = _Page()
    page.feed(content.decode("utf-8-sig"))
    page.close()
    lines = (" ".join(line.split()).removeprefix("| ") for line in "".join(page.pieces).split("\n"))
    yield re.sub(r"\n{3,}", "\n\n", "\n".join(lines))


def pdf(content: bytes) -> Iterator[str]:
    import pypdf

    filters = ("zlib", "lzw", "run_length", "brotli", "array_based_stream")
    limits: dict[str, Any] = {f"{each}_maximum_output_length": _MOST_IN_A_STREAM for each in filters}
    pypdf.overwrite_configuration(**limits)
    try:
        reader = pypdf.PdfReader(io.BytesIO(content))
        if reader.is_encrypted and not reader.decrypt(""):  # One that only forbids printing opens without a password.
            raise Unreadable(_ENCRYPTED)
        if len(reader.pages) > _MOST_PAGES:
            raise Unreadable(f"It has over {_MOST_PAGES:,} pages. Split it.")
        inflated, has_text = 0, False
        for drawn in filter(None, (page.get_contents() or None for page in reader.pages)):
            if (inflated := inflated + len(drawn.get_data())) > _MOST_INFLATED:
                raise Unreadable(_INFLATES)
        for page in reader.pages:
            text = page.extract_text().replace("\f", "\n")
            has_text |= bool(text.strip())
            yield text + "\f"
    except pypdf.errors.LimitReachedError:
        raise Unreadable(_INFLATES) from None
    if not has_text:
        raise Unreadable("It has no text, so it may be a scan. Run text recognition (OCR) on it first.")


def docx(content: bytes) -> Iterator[str]:
    import docx

    if content.startswith(_OLD_OFFICE):
        raise Unreadable("It is encrypted, or in Word's older format. Save it as .docx, without a password.")
    if sum(each.file_size for each in zipfile.ZipFile(io.BytesIO(content)).infolist()) > _MOST_INFLATED:
        raise Unreadable(_INFLATES)
    yield from (f"{each}\n\n" for each in _blocks(docx.Document(io.BytesIO(content))) if each.strip("# |"))


def _blocks(container: Any) -> Iterator[str]:
    for block in container.iter_inner_content():
        if hasattr(block, "rows"):
            yield from (" | ".join(" ".join(_blocks(cell)) for cell in row.cells) for row in block.rows)
        else:
            yield "# " * (block._p.style or "").startswith(("Heading", "Title")) + block.text


def _text(kind: str, most: int) -> str:
    pieces, size = [], 0
    for piece in {"html": html, "pdf": pdf, "docx": docx}[kind](sys.stdin.buffer.read()):
        pieces.append(piece)
        if (size := size + len(piece)) > most:
            break  # Whoever asked refuses it as too long.
    return "".join(pieces)


if __name__ == "__main__":
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (_MOST_MEMORY, _MOST_MEMORY))
        os.nice(5)
    try:
        print(json.dumps({"text": _text(sys.argv[1], int(sys.argv[2]))}))
    except Unreadable as problem:
        print(json.dumps({"problem": str(problem)}))
    except MemoryError:
        print(json.dumps({"problem": _INFLATES}))
    except Exception:
        print(json.dumps({"problem": f"It is damaged, or is not a {sys.argv[1].upper()} file. Save it again."}))
