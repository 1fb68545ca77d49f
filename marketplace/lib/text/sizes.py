"""Cuts a list where it has reached a number of bytes."""

import json
from collections.abc import Iterable
from itertools import accumulate
from typing import Any


def count_fitting(sizes: Iterable[int], most_bytes: int) -> int:
    """How many of the first items to take. The one that reaches the limit is the last, so there is always one."""
    count = 0
    for total in accumulate(sizes):
        count += 1
        if total >= most_bytes:
            break
    return count


def fitting_as_json(items: list[Any], most_bytes: int) -> list[Any]:
    return items[: count_fitting((len(json.dumps(each, default=str)) for each in items), most_bytes)]
