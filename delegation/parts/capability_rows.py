"""Lets any part find a capability by a key that stays the same when the capability is renamed."""

from typing import Any

from django.db.models import F, Q

from accounts.models import Agent
from accounts.parts.stored import OwnedRows, Stored
from delegation.models import Connection, StandingApproval
from drivethru.models import Binding, Capability

CAPABILITIES: OwnedRows[Any] = OwnedRows(Capability.objects.annotate(upstream_name=F("upstream__name")))


def _key(upstream_name: str, source_name: str, name: str, broad_id: int | None) -> str:
    return f"narrow {name}" if broad_id else f"{upstream_name}/{source_name}"


def key_of(row: Any) -> str:
    """For a row of `CAPABILITIES`."""
    return _key(row.upstream_name, row.source_name, row.name, row.broad_id)


def _keys_by_address(stored: Stored) -> dict[str, dict[str, str]]:
    """For the stored agents, and for every agent that one of them is bound or connected to, or has a rule about."""
    bound, connected, in_rules = (
        each.objects.filter(agent__in=stored.agents).values("target")
        for each in (Binding, Connection, StandingApproval)
    )
    named = Agent.objects.filter(Q(pk__in=bound) | Q(pk__in=connected) | Q(address__in=in_rules)).values_list("pk")
    rows = CAPABILITIES.queryset.filter(agent__in=[*(each.pk for each in stored.agents), *(pk for (pk,) in named)])
    keys: dict[str, dict[str, str]] = {}
    for address, *row in rows.values_list("agent__address", "upstream_name", "source_name", "name", "broad_id"):
        keys.setdefault(address, {})[row[2]] = _key(*row)
    return keys


def key_at(stored: Stored, address: str, name: str) -> str:
    """The key of the capability with this name at that agent, or the name itself if none is known."""
    return stored.once(_keys_by_address).get(address, {}).get(name, name)
