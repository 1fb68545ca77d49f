"""Reads the stored rows of many agents and organizations at once, with one query for each kind of row."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from django.db.models import Model, QuerySet

from accounts.models import Agent, Organization

Row = TypeVar("Row", bound=Model)
T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class OwnedRows(Generic[Row]):
    """Rows that each belong to one agent or one organization, whose id is in `owner_column`."""

    queryset: QuerySet[Row]
    owner_column: str = "agent_id"

    def of(self, owner: Agent | Organization) -> QuerySet[Row]:
        return self.queryset.filter(**{self.owner_column: owner.pk})


class Stored:
    """It never reads anything twice, so make a new one after a change."""

    def __init__(
        self, agents: Iterable[Agent] = (), organizations: Iterable[Organization] = (), *, with_contents: bool = False
    ) -> None:
        """`with_contents` asks for what can be very large too, such as the text of each document."""
        self.agents, self.organizations, self.with_contents = list(agents), list(organizations), with_contents
        self.owners: list[Agent | Organization] = [*self.organizations, *self.agents]
        self._rows: dict[OwnedRows[Any], dict[int, list[Any]]] = {}
        self._results: dict[tuple[Any, ...], Any] = {}

    @classmethod
    def of(cls, *owners: Agent | Organization) -> "Stored":
        agents = [each for each in owners if isinstance(each, Agent)]
        return cls(agents, [each for each in owners if isinstance(each, Organization)])

    def rows(self, owned: OwnedRows[Row], owner: Agent | Organization) -> list[Row]:
        if owned not in self._rows:
            ids = [each.pk for each in (self.agents if isinstance(owner, Agent) else self.organizations)]
            self._rows[owned] = by_owner = defaultdict(list)
            for row in owned.queryset.filter(**{f"{owned.owner_column}__in": ids}).order_by("pk"):
                by_owner[getattr(row, owned.owner_column)].append(row)
        return self._rows[owned][owner.pk]

    def once(self, function: Callable[..., T], *arguments: Any) -> T:
        """Calls `function(self, *arguments)` the first time, and gives the same result from then on."""
        if (key := (function, *arguments)) not in self._results:
            self._results[key] = function(self, *arguments)
        result: T = self._results[key]
        return result
