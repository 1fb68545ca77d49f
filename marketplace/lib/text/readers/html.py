"""Reads a web page as a browser shows it."""

import re
from collections.abc import Iterator
from typing import Any

import lxml.html

from marketplace.lib.text import tables
from marketplace.lib.text.readers.base import Reading

_UNSEEN = {"head", "script", "style", "template", "title", "noscript", "datalist"}
_BLOCKS = {"p", "div", "section", "article", "ul", "ol", "dl", "blockquote", "header", "footer", "main", "nav", "aside"}
_BLOCKS |= {"address", "figure", "figcaption", "form", "fieldset", "details", "summary", "hr", "center", "caption"}
_LINES = {"br", "dt", "dd", "option", "legend", "tr"}
_MARKS = dict.fromkeys(("s", "del", "strike"), ("~~", "~~")) | {"sup": ("^", " "), "button": (" ", " ")}
"""A price that is struck through must not read as the price, and 10² must not read as 102."""
_PICTURES = {"img", "svg", "canvas", "video", "object", "embed", "iframe"}
_HIDING_STYLE = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.IGNORECASE)
_MOST_SPAN = 1000


def read(content: bytes) -> Reading:
    parser = lxml.html.HTMLParser(encoding="utf-8", huge_tree=True)
    return Page().read(lxml.html.document_fromstring(b"<html>" + content.removeprefix(b"\xef\xbb\xbf"), parser))


def _is_hidden(element: Any) -> bool:
    return element.get("hidden") is not None or bool(_HIDING_STYLE.search(element.get("style", "")))


def _number(element: Any, attribute: str) -> int:
    given = element.get(attribute, "").strip()
    return int(given) if given.isascii() and given.isdecimal() and len(given) < 10 else 1


class Page:
    def __init__(self) -> None:
        self._pictures = self._hidden = 0

    def read(self, root: Any) -> Reading:
        lines = (
            line.strip(" ") if tables.is_row(line) else " ".join(line.split()) for line in self._text(root).split("\n")
        )
        reading = Reading(re.sub(r"\n{3,}", "\n\n", "\n".join(lines)))
        reading.leave_out(self._pictures, "picture", "pictures")
        reading.leave_out(self._hidden, "hidden passage", "hidden passages")
        return reading

    def _inside(self, element: Any, *, keeps_lines: bool = False) -> str:
        def spaced(text: str | None) -> str:
            return text or "" if keeps_lines else re.sub(r"\s+", " ", text or "")

        keeps_lines |= element.tag == "pre"
        pieces = (self._text(child, keeps_lines=keeps_lines) + spaced(child.tail) for child in element)
        return spaced(element.text) + "".join(pieces)

    def _text(self, element: Any, *, keeps_lines: bool = False) -> str:
        tag = element.tag
        if not isinstance(tag, str) or tag in _UNSEEN:
            return ""
        if _is_hidden(element):
            self._hidden += bool(element.text_content().strip())
            return ""
        if tag in _PICTURES:
            self._pictures += 1
            words = element.get("alt", "").strip() or " ".join(element.xpath(".//text//text()"))
            return f" [Picture: {words}] " if words else " "
        if tag == "input":
            return _input(element)
        if tag == "table":
            return self._table(element)
        text = self._inside(element, keeps_lines=keeps_lines)
        if re.fullmatch("h[1-6]", tag):
            return f"\n\n# {' '.join(text.split())}\n\n" if text.strip() else "\n\n"
        if tag == "li":
            return f"\n{_list_label(element)} {text.strip()}"
        if tag in _MARKS and text.strip():
            return text.join(_MARKS[tag])
        return f"\n\n{text}\n\n" if tag in (*_BLOCKS, "pre") else f"\n{text}" if tag in _LINES else text

    def _table(self, table: Any) -> str:
        captions = "".join(self._text(each) for each in table.xpath("caption"))
        rows = table.xpath("thead/tr") + table.xpath("tr|tbody/tr|form/tr") + table.xpath("tfoot/tr")
        self._hidden += sum(map(_is_hidden, rows))
        grid = list(self._grid([each for each in rows if not _is_hidden(each)]))
        if table.xpath(".//table") or all(len(row) < 2 for row in grid):
            # It may only lay the page out, so its inner tables stay tables. Its own cells are still told apart.
            parts = ("\n\n".join(row) if len(row) < 2 or any("\n|" in each for each in row) else [row] for row in grid)
            return captions + "\n\n" + _joined(parts) + "\n\n"
        return f"{captions}\n\n{tables.as_text(grid)}\n\n"

    def _grid(self, rows: list[Any]) -> Iterator[list[str]]:
        """A merged cell stands in its first column, and again in each of its rows."""
        from_above: dict[int, tuple[int, str]] = {}
        """By column, for how many more rows a merged cell reaches down, and its text."""
        for row in rows:
            cells = {column: text for column, (_, text) in from_above.items()}
            from_above = {column: (left - 1, text) for column, (left, text) in from_above.items() if left > 1}
            column = 0
            for cell in row.xpath("td|th"):
                if _is_hidden(cell):
                    self._text(cell)
                    continue
                while column in cells:
                    column += 1
                for offset in range(min(max(1, _number(cell, "colspan")), _MOST_SPAN)):
                    cells[column + offset] = "" if offset else self._inside(cell)
                    if (more := (_number(cell, "rowspan") or len(rows)) - 1) > 0:
                        from_above[column + offset] = more, cells[column + offset]
            yield [cells.get(each, "") for each in range(max(cells, default=-1) + 1)]


def _joined(parts: Iterator[str | list[list[str]]]) -> str:
    """Joins paragraphs and rows. Rows that follow each other form one table."""
    blocks: list[Any] = []
    for part in parts:
        if isinstance(part, list) and blocks and isinstance(blocks[-1], list):
            blocks[-1] += part
        else:
            blocks.append(part)
    return "\n\n".join(each if isinstance(each, str) else tables.as_text(each) for each in blocks)


def _list_label(item: Any) -> str:
    parent = item.getparent()
    if parent.tag != "ol":
        return "-"
    before = item.getprevious()
    usual = _number(before, "value") + 1 if before is not None and before.get("value") else _number(parent, "start")
    item.set("value", item.get("value") or str(usual))
    return f"{item.get('value')}."


def _input(element: Any) -> str:
    kind = element.get("type", "text").lower()
    if kind in ("checkbox", "radio"):
        return "☐" if element.get("checked") is None else "☒"
    return "" if kind in ("hidden", "password") else f" {element.get('value', '')} "
