"""An agent's name and instructions, the people behind it, and whether it may discover other agents."""

from collections.abc import Iterator
from functools import partial
from typing import Annotated, Any

from pydantic import Field

from accounts.actions.agents import MAX_HOLD_SECONDS
from accounts.models import Agent, ApiKey, ClientGrant, Discovery, Notice
from accounts.parts.base import Item, Part, counted, filled, whole_if_possible
from accounts.parts.permissions import NAMES, Permission
from accounts.parts.plans import Plan
from accounts.parts.problems import Problem
from accounts.parts.raw_entries import RawEntry
from accounts.parts.stored import OwnedRows, Stored
from accounts.principals import Principal
from delegation.models import DismissedSuggestion, FolderContents, Memory, RefusedCall
from delegation.parts.field_types import Email, Name
from drivethru.actions import listings
from marketplace.lib.validation.specs import one_of

_DISCOVERY: dict[bool | str, str] = {False: Discovery.OFF, "read_only": Discovery.READ_ONLY, True: Discovery.ALL}
_PEOPLE: dict[str, OwnedRows[Any]] = {
    "contacts": OwnedRows(Agent.contacts.through.objects.select_related("membership__user")),
    "operators": OwnedRows(Agent.operators.through.objects.select_related("membership__user")),
}


def _emails(stored: Stored, agent: Agent, relation: str) -> list[str]:
    return sorted(each.membership.user.email for each in stored.rows(_PEOPLE[relation], agent))


class AgentProfile(Part[Agent]):
    key, belongs_to = "profile", Agent
    address_keys, capability_references, affects_other_parts = (), (), False
    customer_data = None  # A model has no memory while it serves an outsider.

    def manifest_fields(self) -> dict[str, Any]:
        return {
            "name": Name,
            "description": str,
            "instructions": str,
            "contacts": list[Email],
            "operators": list[Email],
            "hold_seconds": Annotated[float, Field(ge=0, le=MAX_HOLD_SECONDS)],
            "open_discovery": Annotated[bool | str, one_of(_DISCOVERY)],
        }

    def check(self, entry: RawEntry) -> Iterator[Problem]:
        for key in _PEOPLE if entry.members else ():
            for index, email in enumerate(entry.data[key] if isinstance(entry.data.get(key), list) else []):
                if str(email).strip().lower() not in entry.members:
                    yield entry.problem(f"{email} is not among this organization's members.", key, index)

    def save(self, plan: Plan[Agent]) -> None:
        given = plan.spec.given(*self.manifest_fields())
        if given.get("description") is None and not plan.existing:
            given["description"] = plan.defaults.get("description")
        if given.get("open_discovery") is not None:
            given["open_discovery"] = _DISCOVERY[given["open_discovery"]]
        for key in (key for key in _PEOPLE if given.get(key)):
            invited = plan.actor.organization.invitations.filter(used_at=None, email__in=given[key])
            if waiting := sorted(invited.values_list("email", flat=True)):
                text = f"{', '.join(waiting)} can be among the {key} of {plan.owner}"
                plan.warn(f"{text} once they have accepted the invitation. Apply it again then.")
                given[key] = [each for each in given[key] if each not in waiting] or None
        if any(value is not None for value in given.values()):
            listings.update_agent(plan.actor, plan.owner, **given)

    def export(self, stored: Stored, reader: Principal, owner: Agent) -> dict[str, Any]:
        return filled(
            name=owner.name,
            description=owner.description,
            instructions=owner.instructions,
            **{key: _emails(stored, owner, key) for key in _PEOPLE},
            hold_seconds=whole_if_possible(owner.hold_seconds),
            open_discovery=next(word for word, value in _DISCOVERY.items() if value == owner.open_discovery),
        )

    def items(self, stored: Stored, owner: Agent) -> list[Item]:
        clear = partial(listings.update_agent, agent=owner, instructions="")
        return [Item("instructions", "instructions", clear)] if owner.instructions else []

    def listed(self, plan: Plan[Agent]) -> set[str]:
        return set() if plan.spec.instructions is None else {"instructions"}

    def is_pruned(self, plan: Plan[Agent]) -> bool:
        """The instructions go when their file leaves a folder. `--prune` removes entries, and not plain values."""
        return not plan.options.prune

    def describe_contents(self, stored: Stored, owner: Agent) -> list[str]:
        memories = Memory.objects.filter(agent=owner).count()
        contents = ["its instructions"] if owner.instructions else []
        return [*contents, counted(memories, "memory")] if memories else contents

    def delete(self, owner: Agent) -> None:
        """The row and the name stay, because past calls show them."""
        for model in (ApiKey, ClientGrant, DismissedSuggestion, FolderContents, Memory, Notice, RefusedCall):
            model._default_manager.filter(agent=owner).delete()
        owner.description = owner.instructions = ""
        owner.save(update_fields=["description", "instructions"])

    def permissions(self, stored: Stored, owner: Agent) -> Iterator[Permission]:
        if owner.open_discovery:
            reach = "any" if owner.open_discovery == Discovery.ALL else "any read-only"
            text = f"{owner} can use {reach} capability in the directory, without a binding."
            bounds = {} if owner.open_discovery == Discovery.ALL else {"changes": 0}
            yield Permission(("open discovery",), text, bounds=bounds, is_evident=True)
        for key, right in (("contacts", "answer and approve for"), ("operators", "act as")):
            for email in _emails(stored, owner, key):
                yield Permission((key, email), f"{NAMES} can {right} {owner}.", name=email, is_evident=True)
