"""Lets a person delete what a hosted agent has remembered."""

from django.db import transaction

from accounts import audit
from accounts.principals import Principal
from delegation.models import Memory


@transaction.atomic
def forget(actor: Principal, memory: Memory) -> None:
    """Deletes one of a hosted agent's private memories."""
    actor.must_manage(memory.agent.organization_id)
    audit.record(actor, "memory.deleted", memory.agent, key=memory.key)
    memory.delete()
