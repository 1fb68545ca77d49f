"""Reads the files that a manifest's documents and skills name."""

from collections.abc import Sequence
from typing import Any

from accounts.models import Agent
from accounts.parts.plans import Plan
from marketplace.lib.errors import Refusal
from marketplace.lib.text import documents


def content_of(plan: Plan[Agent], file: str | None) -> bytes | None:
    """None if the entry names no file."""
    if not file:
        return None
    if plan.run.person or plan.options.folder is None:
        raise Refusal("forbidden", "Only the command line can read a file. Give its content instead.")
    return documents.content_of(plan.options.folder / file)


def check_names_differ(plan: Plan[Agent], key: str, entries: Sequence[Any]) -> None:
    """A name that comes from a file is known only once that file has been read."""
    seen = set()
    for index, entry in enumerate(entries):
        if entry.name and entry.name in seen:
            plan.add_problem(f"'{entry.name}' is listed twice.", key, index)
        seen.add(entry.name)
