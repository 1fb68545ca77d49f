"""The tools by which an agent learns who it is, and keeps its memory. An outsider's call gets nothing from them."""

from typing import Any

from django.utils import timezone
from pydantic import Field

from accounts.models import Agent
from delegation import outside_words
from delegation.actions import memories
from delegation.engine.requests import Request, Words
from delegation.models import Memory, Revision
from delegation.money import budgets, periods
from delegation.tools import results
from delegation.tools.base import Use
from drivethru.protocol import money
from marketplace.lib.errors import Refusal

_NEWEST, _RECALLED = 10, 20


class Nothing(Request):
    pass


class Remember(Request):
    text: Words = Field(min_length=1, max_length=2000)
    key: Words | None = Field(default=None, max_length=100, description="Using a key again replaces what it held.")


class Recall(Request):
    query: Words = Field(default="", description="Memories with these words come first, and then the newest others.")


def whoami(use: Use, given: Nothing) -> dict[str, Any]:
    """Your address, today's date, your instructions, playbook and newest memories, and what your budgets have left."""
    actor, agent = use.actor, use.actor.agent
    shown: dict[str, Any] = {"address": actor.address, "organization": actor.organization.name}
    shown |= {"today": periods.day_of(timezone.now()).isoformat(), **results.if_set({"test": actor.test})}
    shown |= {"instructions": "", "playbook": "", "memories": [], "budgets": []}
    if use.outsider:
        return shown | {"notice": "You are working for an outside caller, so the rest is withheld."}
    if agent:
        playbook = Revision.objects.filter(agent=agent).order_by("number").values_list("playbook", flat=True).last()
        shown |= {"instructions": agent.instructions, "playbook": playbook or ""}
        shown["memories"] = _read(use, list(memories.newest(agent)[:_NEWEST]))
    agent_id = agent.pk if agent else None
    standings = budgets.standings(actor.organization.pk, periods.day_of(timezone.now()))
    return shown | {"budgets": [_budget(each) for each in standings if each.budget.covers(agent_id)]}


def _budget(standing: budgets.Standing) -> dict[str, Any]:
    budget = standing.budget
    shown: dict[str, Any] = {
        "name": budget.name,
        "amount": budget.amount,
        "currency": budget.currency,
        "per": budget.per,
    }
    shown |= results.if_set({"per_call": budget.per_call, "suppliers": budget.suppliers})
    return shown | {"left": money.written(standing.left, budget.currency)}


def _read(use: Use, found: list[Memory]) -> list[dict[str, str]]:
    """A memory that was written after reading another organization's words may repeat them."""
    use.note_outside_words(next((each.outside_source for each in found if each.outside_source), ""))
    return [{"key": each.key, "text": each.text} for each in found]


def _with_memory(use: Use) -> Agent:
    use.must_have_no_outsider("Your memory")
    if use.actor.agent is None:
        raise Refusal("forbidden", "Only an agent has a memory.")
    return use.actor.agent


def remember(use: Use, given: Remember) -> dict[str, Any]:
    """Keep something for your later conversations. Only you and your organization's people can read it."""
    use.actor.must_not_only_read()
    agent, key = _with_memory(use), given.key or memories.key_for(given.text)
    if use.actor.test:
        return {"key": key, "remembered": False, "note": "This call is a test, so nothing is kept."}
    source = outside_words.read_by(use.serving) if use.serving else outside_words.read_with_own_key(use.actor.key)
    memories.keep(agent, key, given.text, source)
    return {"key": key, "remembered": True}


def recall(use: Use, given: Recall) -> dict[str, Any]:
    """Look in your memory. Do this before you pass a question up."""
    return {"results": _read(use, memories.search(_with_memory(use), given.query)[:_RECALLED]), "next": None}
