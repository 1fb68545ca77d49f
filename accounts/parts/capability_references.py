"""How a part says which of its columns hold the names of capabilities, so that they follow a rename."""

from collections.abc import Callable
from typing import Any

from django.db.models import QuerySet

from accounts.models import Agent

FollowRename = Callable[[Agent, dict[str, str]], None]
"""It is given an agent, and the new name of each of that agent's renamed capabilities."""


def renamed(value: Any, names: dict[str, str]) -> Any:
    """`value` is one name, a list of names, a dictionary with names as its keys, or None."""
    if isinstance(value, list):
        return [names.get(each, each) for each in value]
    if isinstance(value, dict):
        return {names.get(name, name): each for name, each in value.items()}
    return names.get(value, value)


def columns(rows_about: Callable[[Agent], QuerySet[Any]], *names_of_columns: str) -> FollowRename:
    """These columns name capabilities of an agent, in the rows that `rows_about` gives for that agent."""

    def follow(agent: Agent, names: dict[str, str]) -> None:
        rows = rows_about(agent)
        for pk, *values in list(rows.values_list("pk", *names_of_columns)):
            if (new_values := [renamed(each, names) for each in values]) != values:
                rows.model._default_manager.filter(pk=pk).update(**dict(zip(names_of_columns, new_values, strict=True)))

    return follow
