"""What an agent has learned about how each customer likes things done. A manifest never holds these."""

from accounts.models import Agent
from accounts.parts.base import CustomerData, PartOutsideManifest, counted
from accounts.parts.permissions import Permission
from accounts.parts.stored import Stored
from drivethru.models import Preference


class Preferences(PartOutsideManifest[Agent]):
    key, belongs_to = "preferences", Agent
    address_keys, capability_references = (), ()
    customer_data = CustomerData(
        "preferences",
        lambda holder, customer: Preference.objects.filter(agent__organization=holder, customer=customer),
        lambda row: {"agent": row.agent.address, "key": row.key, "value": row.value},
        lambda actor, rows: rows.delete(),
    )

    def describe_contents(self, stored: Stored, owner: Agent) -> list[str]:
        count = Preference.objects.filter(agent=owner).count()
        return [counted(count, "preference")] if count else []

    def delete(self, owner: Agent) -> None:
        Preference.objects.filter(agent=owner).delete()

    def permissions(self, stored: Stored, owner: Agent) -> list[Permission]:
        return []
