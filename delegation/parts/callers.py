"""The other agents that are bound or connected to an agent. They own that wiring, so this has no manifest key."""

from collections.abc import Iterator
from functools import partial

from accounts import notices
from accounts.models import Agent
from accounts.parts.base import PartOutsideManifest
from accounts.parts.permissions import NAMES, Permission
from accounts.parts.stored import OwnedRows, Stored
from delegation.models import Connection
from delegation.parts.capability_rows import CAPABILITIES
from delegation.parts.customers import CUSTOMERS, INCOMING_BINDINGS
from delegation.parts.listing import listing_of
from drivethru import grants
from drivethru.actions import buyer_notices
from drivethru.capability_cache import Capabilities
from drivethru.models import AcceptedTerms, Binding, Capability
from drivethru.protocol import result_schemas

_INCOMING_CONNECTIONS = OwnedRows(Connection.objects.select_related("agent"), "target_id")


def _lost_result_fields(agent: Agent, now: Capability, callers: list[str], before: Capability) -> str:
    if before.output_text == now.output_text:
        return ""
    lost = ", ".join(result_schemas.lost_fields(before.output_schema, now.output_schema))
    return f"The result of {now} at {agent} loses {lost}. It is used by {', '.join(callers[:20])}." if lost else ""


class Callers(PartOutsideManifest[Agent]):
    key, belongs_to = "callers", Agent
    address_keys, capability_references, customer_data = (), (), None

    def delete(self, owner: Agent) -> None:
        """Their wiring stays, so that they keep the guidance that they wrote."""
        buyer_notices.tell(owner)
        AcceptedTerms.objects.filter(target=owner).delete()
        for connection in _INCOMING_CONNECTIONS.of(owner):
            text = f"{owner} was deleted, so {connection.agent} can no longer call it. The guidance is kept."
            notices.raise_notice(connection.agent, "unavailable", owner, text, connection.agent.get_absolute_url())

    def permissions(self, stored: Stored, owner: Agent) -> Iterator[Permission]:
        present = Capabilities(each for each in stored.rows(CAPABILITIES, owner) if not each.gone)
        usable = {each.agent.address: list(present) for each in stored.rows(_INCOMING_CONNECTIONS, owner)}
        listing, customers = listing_of(stored, owner), {c.organization_id: c for c in stored.rows(CUSTOMERS, owner)}
        for binding in stored.rows(INCOMING_BINDINGS, owner):
            buyer_id = binding.agent.organization_id
            offer = grants.CustomerOffer(listing, customers.get(buyer_id), present, buyer_id == owner.organization_id)
            if offer.is_admitted and binding.agent.address not in usable:
                usable[binding.agent.address] = names = [name for name in binding.toggles if name in offer.offered]
                yield from self._unhindered_use(owner, binding, offer, names)
        callers: dict[str, list[str]] = {}
        for caller, names in usable.items():
            for name in names:
                callers.setdefault(name, []).append(caller)
                text = f"{caller} can no longer use {NAMES} at {owner}."
                yield Permission(("use", caller, present[name].pk), cuts_off=text, name=name)
        for name, addresses in callers.items():
            lost_since = partial(_lost_result_fields, owner, present[name], addresses)
            yield Permission(("result", present[name].pk), state=present[name], lost_since=lost_since)

    def _unhindered_use(
        self, owner: Agent, binding: Binding, offer: grants.CustomerOffer, names: list[str]
    ) -> Iterator[Permission]:
        """A buyer that may use a capability can still be held up by terms that it has yet to accept, or by a login."""
        caller, pending = binding.agent.address, offer.pending_changes(binding)
        paused, reworded = set(pending.paused), set(pending.need_person)
        for name in names:
            capability = offer.all[name]
            use = ("use", caller, capability.pk)
            if name not in paused:
                text = f"{NAMES} at {owner} is paused for {caller} until they accept."
                yield Permission((*use, "unpaused"), cuts_off=text, name=name, within=use)
            if name not in reworded:
                text = f"{NAMES} at {owner} is reworded, so calls by {caller} wait for a person until they accept."
                yield Permission((*use, "as worded"), cuts_off=text, name=name, within=use)
            if offer.is_own or not capability.needs_account:
                text = f"{caller} cannot call {owner} until its own login is connected."
                yield Permission((*use, "no login"), cuts_off=text, within=use)
