"""What a serving agent keeps about how one customer likes things done."""

import json
from typing import Any

from django.db import transaction

from accounts import audit
from accounts.models import Agent, Organization
from accounts.principals import Principal
from drivethru.models import Preference
from marketplace.lib.database import fast_queries
from marketplace.lib.errors import Refusal, invalid

MAX_PER_CUSTOMER = 100
MAX_CHARACTERS = 2000


def read(agent_id: int, customer_id: int) -> dict[str, Any]:
    return dict(
        sorted((each.key, each.value) for each in fast_queries.every(Preference, agent=agent_id, customer=customer_id))
    )


def outside_source(agent_id: int, customer_id: int) -> str:
    """The other organization whose words may have gone into these preferences, if there is one."""
    kept = fast_queries.every(Preference, agent=agent_id, customer=customer_id)
    return next((each.outside_source for each in kept if each.outside_source), "")


@transaction.atomic
def store(agent_id: int, customer_id: int, key: str, value: Any, *, outside_source: str = "") -> None:
    """Saves it, or deletes it if `value` is None. The caller has checked who may."""
    key, kept = key.strip(), Preference.objects.filter(agent=agent_id, customer=customer_id)
    if value is None:
        kept.filter(key=key).delete()
        return
    if not 0 < len(key) <= 100 or not key.isprintable() or "/" in key:
        raise invalid("A preference's key is one line of 1 to 100 characters, with no slash.", "key")
    if len(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)) > MAX_CHARACTERS:
        raise invalid(f"A preference holds at most {MAX_CHARACTERS:,} characters.", "value")
    Agent.objects.select_for_update(no_key=True).get(pk=agent_id)
    if kept.exclude(key=key).count() >= MAX_PER_CUSTOMER:
        raise invalid(f"An agent keeps at most {MAX_PER_CUSTOMER} preferences per organization. Delete one first.")
    values = {"value": value, "outside_source": outside_source}
    kept.update_or_create(agent_id=agent_id, customer_id=customer_id, key=key, defaults=values)


@transaction.atomic
def correct(actor: Principal, agent: Agent, customer_id: int, key: str, value: Any) -> None:
    """An owner or admin of either side sets one, or deletes it with None."""
    actor.must_manage()
    if actor.organization.pk not in (agent.organization_id, customer_id):
        raise Refusal("forbidden", "Only the publisher and that customer can change a preference.")
    store(agent.pk, customer_id, key, value)
    customer = Organization.objects.get(pk=customer_id).slug
    audit.record(actor, "preference.deleted" if value is None else "preference.set", agent, key=key, customer=customer)
