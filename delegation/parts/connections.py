"""The colleagues that an agent may call."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from accounts import access
from accounts.models import Agent
from accounts.parts import capability_references
from accounts.parts.base import filled
from accounts.parts.lists import ListPart
from accounts.parts.permissions import NAMES, Permission
from accounts.parts.plans import Plan
from accounts.parts.problems import Problem
from accounts.parts.raw_entries import RawEntry
from accounts.parts.stored import OwnedRows, Stored
from accounts.principals import Principal
from delegation.actions import connections
from delegation.models import Connection
from delegation.parts.capability_rows import key_at
from delegation.parts.field_types import Party, if_not_found
from marketplace.lib.validation.specs import Spec


class ConnectionSpec(Spec):
    agent: Party
    guidance: str | None = None
    chat_tools: list[str] | None = None
    covered_by: list[str] | None = None


class Connections(ListPart[Agent, Connection, ConnectionSpec]):
    key, noun, preview_preposition, belongs_to = "connections", "connection", "to", Agent
    entry_spec, identity_keys, limit = ConnectionSpec, ("agent",), None
    owned_rows = OwnedRows(Connection.objects.select_related("target"))
    address_keys, customer_data = (), None  # An export names each colleague without its organization.
    capability_references = (
        capability_references.columns(lambda agent: Connection.objects.filter(target=agent), "chat_tools"),
        capability_references.columns(lambda agent: Connection.objects.filter(agent=agent), "covered_by"),
    )

    def row_name(self, row: Connection) -> str:
        return row.target.slug

    def entry_name(self, entry: ConnectionSpec) -> str:
        return entry.agent.rpartition("/")[2]

    def check(self, entry: RawEntry) -> Iterator[Problem]:
        yield from super().check(entry)
        for each in entry.entries(self.key):
            name = each.word("agent")
            address = name if "/" in name else f"{entry.address.partition('/')[0]}/{name}"
            refusals = each.refusals(partial(connections.check, entry.address, address), "agent")
            yield from refusals or each.missing_peer(address, "agent")

    def save_entry(self, plan: Plan[Agent], entry: ConnectionSpec) -> None:
        if self.owned_rows.of(plan.owner).filter(target__slug=self.entry_name(entry), target__deleted=True).exists():
            return  # The colleague was deleted after the file was written, and the agent's page says so.
        with if_not_found(f"There is no agent '{entry.agent}' in {plan.actor.organization}."):
            colleague = access.agent(plan.actor, entry.agent)
        connections.connect(plan.actor, plan.owner, colleague, **entry.given("guidance", "chat_tools", "covered_by"))

    def export_entry(self, stored: Stored, reader: Principal, row: Connection) -> dict[str, Any] | None:
        if row.target.deleted:
            return None
        return filled(
            agent=row.target.slug, guidance=row.guidance, chat_tools=row.chat_tools, covered_by=row.covered_by
        )

    def remove(self, actor: Principal, owner: Agent, row: Connection) -> None:
        connections.disconnect(actor, row)

    def permissions(self, stored: Stored, owner: Agent) -> Iterator[Permission]:
        for row in self.rows(stored, owner):
            colleague = row.target.address
            yield Permission(("connection", colleague), f"{owner} can call {colleague}.", is_evident=True)
            for name in row.chat_tools:
                text = f"Any outsider can have {owner} use {NAMES} at {colleague}."
                key = ("colleague's chat tool", colleague, key_at(stored, colleague, name))
                yield Permission(key, text, name=name, is_evident=True)
            for name in row.covered_by:
                text = f"An approval of {name} at {owner} also covers its calls to {colleague}."
                yield Permission(("covers", colleague, key_at(stored, owner.address, name)), text)
