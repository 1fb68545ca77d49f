"""Marks the words in which two texts differ."""

import re
from difflib import SequenceMatcher

_MOST_TOKENS = 4000
"""Matching takes time that grows with the square of the length, so longer texts are marked whole."""

Marked = list[tuple[str, bool]]
"""The pieces of a text, each with whether it differs from the other text."""


def mark(before: str, after: str) -> tuple[Marked, Marked]:
    """Marks the words that differ between two texts, ignoring spacing and letter case."""
    old, new = (re.findall(r"\s*(?:\w+(?:[.,]\d+)*|[^\w\s])|\s+$", each) for each in (before, after))
    old_keys, new_keys = ([token.strip().casefold() for token in each] for each in (old, new))
    if len(old) + len(new) > _MOST_TOKENS:
        return [(before, True)], [(after, True)]
    sides: tuple[Marked, Marked] = [], []
    for kind, old_start, old_end, new_start, new_end in SequenceMatcher(None, old_keys, new_keys).get_opcodes():
        for side, text in zip(sides, ("".join(old[old_start:old_end]), "".join(new[new_start:new_end])), strict=True):
            words = text.lstrip()
            side += [(text[: len(text) - len(words)], False), (words, kind != "equal")] if text else []
    return sides
