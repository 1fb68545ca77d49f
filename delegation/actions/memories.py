"""An agent's private memory, which it writes and searches itself, and which its people can delete."""

import re

from django.db import transaction
from django.db.models import QuerySet

from accounts import access, audit
from accounts.models import Agent
from accounts.principals import Principal
from delegation.models import Memory
from marketplace.lib.errors import Refusal, invalid
from marketplace.lib.text import jsonio

_MOST = 1000


def newest(agent: Agent) -> QuerySet[Memory]:
    return Memory.objects.filter(agent=agent).order_by("-updated_at", "-id")


def search(agent: Agent, query: str) -> list[Memory]:
    """All of its memories. Those with the most of the query's words come first, and then the newest."""
    words = set(re.findall(r"\w+", query.casefold()))
    return sorted(newest(agent), key=lambda each: -sum(word in f"{each.key} {each.text}".casefold() for word in words))


def key_for(text: str) -> str:
    return jsonio.digest(text)[:8]


def keep(agent: Agent, key: str, text: str, outside_source: str) -> None:
    """`outside_source` is the other organization whose words the agent may have read by now."""
    if newest(agent).exclude(key=key).count() >= _MOST:
        raise invalid(f"You keep {_MOST} memories already. Replace one by using its key.")
    Memory.objects.update_or_create(agent=agent, key=key, defaults={"text": text, "outside_source": outside_source})


def may_forget(actor: Principal, agent: Agent) -> bool:
    return not actor.only_reads and access.is_contact_or_manager(actor, agent)


def check_may_forget(actor: Principal, agent: Agent) -> None:
    if not may_forget(actor, agent):
        raise Refusal("forbidden", f"Only a contact of {agent}, an owner or an admin can delete its memories.")


@transaction.atomic
def forget(actor: Principal, memory: Memory) -> None:
    check_may_forget(actor, memory.agent)
    audit.record(actor, "memory.deleted", memory.agent, key=memory.key)
    memory.delete()
