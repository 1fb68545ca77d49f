"""What an agent has learned about how each customer likes things done. A manifest never holds these."""

from typing import Any

from accounts.models import Agent
from accounts.parts.base import CustomerData, Item, Part, counted
from accounts.parts.permissions import Permission
from accounts.parts.plans import Plan
from accounts.parts.stored import Stored
from accounts.principals import Principal
from drivethru.models import Preference


class Preferences(Part[Agent]):
    key, belongs_to = "preferences", Agent
    address_keys, capability_references = (), ()
    customer_data = CustomerData(
        "preferences",
        lambda holder, customer: Preference.objects.filter(agent__organization=holder, customer=customer),
        lambda row: {"agent": row.agent.address, "key": row.key, "value": row.value},
        lambda actor, rows: rows.delete(),
    )

    def manifest_fields(self) -> dict[str, Any]:
        return {}

    def save(self, plan: Plan[Agent]) -> None:
        return

    def export(self, stored: Stored, reader: Principal, owner: Agent) -> dict[str, Any]:
        return {}

    def items(self, stored: Stored, owner: Agent) -> list[Item]:
        return []

    def listed(self, plan: Plan[Agent]) -> set[str]:
        return set()

    def describe_contents(self, stored: Stored, owner: Agent) -> list[str]:
        count = Preference.objects.filter(agent=owner).count()
        return [counted(count, "preference")] if count else []

    def delete(self, owner: Agent) -> None:
        Preference.objects.filter(agent=owner).delete()

    def permissions(self, stored: Stored, owner: Agent) -> list[Permission]:
        return []
