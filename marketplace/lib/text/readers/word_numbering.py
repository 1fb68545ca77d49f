"""Works out the numbers that Word puts before list items and headings, such as 3.2 or (b)."""

import re
from collections import defaultdict
from typing import Any

_ROMAN = {1000: "m", 900: "cm", 500: "d", 400: "cd", 100: "c", 90: "xc", 50: "l", 40: "xl", 10: "x", 9: "ix", 5: "v"}
_ROMAN |= {4: "iv", 1: "i"}


def setting(element: Any, name: str = "val") -> str:
    """An attribute of the element, in whichever namespace the file uses. It is empty if either is missing."""
    attributes = {} if element is None else element.attrib
    return next((str(value) for key, value in attributes.items() if key.rpartition("}")[2] == name), "")


def _written(number: int, style: str) -> str:
    text = "" if style == "none" else f"{number:02}" if style == "decimalZero" else str(number)
    if style.endswith("Letter") and 0 < number < 1000:
        text = chr(ord("a") + (number - 1) % 26) * ((number - 1) // 26 + 1)
    elif style.endswith("Roman") and 0 < number < 4000:
        text = ""
        for value, letters in _ROMAN.items():
            times, number = divmod(number, value)
            text += letters * times
    return text.upper() if style.startswith("upper") else text


class Numbering:
    def __init__(self, numbering: Any, styles: Any) -> None:
        self._styles = {setting(each, "styleId"): each for each in styles.iter("{*}style")}
        self._lists = {setting(each, "numId"): each for each in numbering.findall("{*}num")}
        self._definitions = {setting(each, "abstractNumId"): each for each in numbering.findall("{*}abstractNum")}
        self._counts: dict[Any, dict[int, int]] = defaultdict(dict)
        """For each definition, the last number at each level."""
        self._restarted: set[tuple[str, int]] = set()

    def is_list_style(self, style_id: str) -> bool:
        """Whether the style only makes a list item, which a heading's style does not."""
        name = setting(self._styles[style_id].find("{*}name")) if style_id in self._styles else ""
        return bool(name) and not name.lower().startswith(("heading", "title"))

    def _inherited(self, paragraph: Any, name: str) -> str:
        holder, style_id = paragraph, setting(paragraph.find("{*}pPr/{*}pStyle"))
        for _ in range(20):
            if value := setting(holder.find(f"{{*}}pPr/{{*}}numPr/{{*}}{name}")):
                return value
            if (holder := self._styles.get(style_id)) is None:
                break
            style_id = setting(holder.find("{*}basedOn"))
        return ""

    def _definition(self, list_id: str) -> Any:
        definition = self._definitions.get(setting(self._lists[list_id].find("{*}abstractNumId")))
        if definition is not None and (link := setting(definition.find("{*}numStyleLink"))):
            linked = (each for each in self._definitions.values() if setting(each.find("{*}styleLink")) == link)
            return next(linked, definition)
        return definition

    def label_of(self, paragraph: Any) -> str:
        """Counts the paragraph, so call it once for each, in order."""
        list_id, depth = self._inherited(paragraph, "numId"), int(self._inherited(paragraph, "ilvl") or 0)
        if list_id not in self._lists or (definition := self._definition(list_id)) is None:
            return ""
        overrides = {int(setting(each, "ilvl")): each for each in self._lists[list_id].findall("{*}lvlOverride")}
        stated = [*definition.findall("{*}lvl"), *self._lists[list_id].findall("{*}lvlOverride/{*}lvl")]
        levels = {int(setting(each, "ilvl")): each for each in stated}
        if depth not in levels:
            return ""

        def first(level: int) -> int:
            return int(setting(levels[level].find("{*}start")) or 0)

        counts = self._counts[definition]
        counts[depth] = counts.get(depth, first(depth) - 1) + 1
        restart = setting(overrides[depth].find("{*}startOverride")) if depth in overrides else ""
        if restart and (list_id, depth) not in self._restarted:
            self._restarted.add((list_id, depth))
            counts[depth] = int(restart)
        for deeper in [each for each in counts if each > depth]:
            del counts[deeper]

        def number(found: re.Match[str]) -> str:
            if (level := int(found[1]) - 1) not in levels:
                return ""
            is_legal = levels[depth].find("{*}isLgl") is not None
            style = "decimal" if is_legal else setting(levels[level].find("{*}numFmt"))
            return _written(counts.setdefault(level, first(level)), style)

        if setting(levels[depth].find("{*}numFmt")) == "bullet":
            return "-"
        return re.sub(r"%([1-9])", number, setting(levels[depth].find("{*}lvlText")))
