"""The geometry of a small bar chart. Heights are in hundredths of the tallest bar."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import date
from typing import Any


@dataclass(frozen=True)
class Bar:
    day: date
    words: str
    height: float
    flagged: float
    """The lower part of the bar, drawn as a warning."""


@dataclass(frozen=True)
class Chart:
    title: str
    peak: str
    bars: list[Bar]


def count(number: float) -> str:
    return f"{number:,.0f}"


def chart(
    title: str,
    days: list[date],
    values: Mapping[date, Any],
    words: Callable[[Any], str] = count,
    failed: Mapping[date, float] | None = None,
    flag: str = "failed",
) -> Chart:
    peak = max(values.values(), default=0)

    def height(value: Any) -> float:
        """A bar's height. It is never rounded to nothing, so that one failure among thousands is still visible."""
        return round(max(float(100 * value / peak), 2), 1) if value > 0 else 0

    def bar(day: date) -> Bar:
        flagged = (failed or {}).get(day, 0)
        said = words(values[day]) if day in values else "None"
        said += f", of which {count(flagged)} {flag}" if flagged else ""
        return Bar(day, said, height(values.get(day, 0)), height(flagged))

    return Chart(title, words(peak) if values else "None", [bar(day) for day in days])
