"""An organization as a manifest, without secrets. Applying it again changes nothing."""

from collections.abc import Iterable
from typing import Any

from accounts import access
from accounts.models import Agent, Organization
from accounts.parts import change_impact, registry
from accounts.parts.base import filled
from accounts.parts.stored import Stored
from accounts.principals import Principal


def merged(pieces: Iterable[dict[str, Any]]) -> dict[str, Any]:
    """Joins what the parts give. Two parts may write under one key, as the listing and its customers do."""
    whole: dict[str, Any] = {}
    for piece in pieces:
        for key, value in piece.items():
            whole[key] = whole[key] | value if key in whole else value
    return whole


def _entry(stored: Stored, reader: Principal, owner: Agent | Organization) -> dict[str, Any]:
    parts = registry.parts_of(type(owner))
    return {"slug": owner.slug} | merged(part.export(stored, reader, owner) for part in parts)


def export(actor: Principal) -> dict[str, Any]:
    return {"organizations": [organization(actor)]}


def organization(actor: Principal) -> dict[str, Any]:
    """The actor's organization as a manifest entry.

    It may be applied again one day, so its permissions are recorded.
    """
    actor.must_manage()
    stored = Stored(access.agents(actor), [actor.organization], with_contents=True)
    change_impact.record(stored.owners)
    return organization_from(stored, actor)


def organization_from(stored: Stored, reader: Principal) -> dict[str, Any]:
    agent_entries = [_entry(stored, reader, each) for each in stored.agents]
    return _entry(stored, reader, reader.organization) | filled(agents=agent_entries)


def agent(reader: Principal, agent: Agent, *, was_just_applied: bool = False) -> dict[str, Any]:
    """Its permissions are recorded too, unless applying it has just done that."""
    stored = Stored([Agent.objects.get(pk=agent.pk)], with_contents=True)
    if reader.manages and not was_just_applied:
        change_impact.record([agent])
    return _entry(stored, reader, stored.agents[0])


def agents(reader: Principal, among: list[Agent]) -> list[dict[str, Any]]:
    """A list leaves out documents' contents. It makes as many queries for a hundred agents as for one."""
    stored = Stored(among)
    return [_entry(stored, reader, each) for each in among]
