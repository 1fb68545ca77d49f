"""Cutting a document into passages, each short enough to be about one thing."""

import re
from collections.abc import Iterator

SIZE = 1000
_HEADING = re.compile(r"^#{1,6} +(\S.*)$", re.MULTILINE)
_BREAKS = (r"\n\s*\n", r"[.!?]\s|[。！？]", r"\n", r"\s")
"""Where a passage had best end, the best first."""


def of(text: str) -> Iterator[tuple[str, str]]:
    """Each passage's place, which is its page or its heading, and its text."""
    pages = text.split("\f")
    for number, page in enumerate(pages, 1):
        start, *rest = _HEADING.split(page)
        for heading, body in [("", start), *zip(rest[::2], rest[1::2], strict=True)]:
            place = ", ".join(filter(None, [(f"Page {number}" if len(pages) > 1 else ""), heading[:200].strip()]))
            yield from ((place, each) for each in _cut(f"{heading[200:]}{body}".strip() or heading))


def _cut(text: str) -> Iterator[str]:
    start = 0
    while start < len(text):
        end = start + SIZE
        if end < len(text):
            tail = start + SIZE // 3
            breaks = (found[-1].end() for each in _BREAKS if (found := list(re.finditer(each, text[tail:end]))))
            end = tail + next(breaks, end - tail)
        if passage := text[start:end].strip():
            yield passage
        start = end
