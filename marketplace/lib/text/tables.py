"""A table as text: one line for each row, with a bar before and after every cell, as in Markdown.

Blank cells keep their place, and no row is taken for the header. So no cell can end up under another column's name.
"""

import re
from collections.abc import Iterable, Sequence

_BAR = re.compile(r"(?<!\\)\|")


def as_text(rows: Iterable[Sequence[str]]) -> str:
    """Columns and outer rows that are wholly blank are dropped, and blank rows in a row become one."""
    cleaned = [[" ".join(cell.split()).replace("|", "\\|") for cell in row] for row in rows]
    used = sorted({index for row in cleaned for index, cell in enumerate(row) if cell})
    lines: list[str] = []
    follows_blank = False
    for row in cleaned:
        if any(row):
            lines += [line([""] * len(used))] if follows_blank and lines else []
            lines.append(line([row[index] if index < len(row) else "" for index in used]))
        follows_blank = not any(row)
    return "\n".join(lines)


def line(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"


def is_row(text: str) -> bool:
    return text.startswith("|") and text.rstrip().endswith("|") and len(text) > 2


def cells_of(row: str) -> list[str]:
    return [each.strip() for each in _BAR.split(row.strip())[1:-1]]
