"""Limits what our agents may use while they work for an outside caller, however deep the request travels."""

from dataclasses import dataclass
from functools import cached_property

from accounts.models import Agent, Discovery
from delegation.models import TRIGGER, UNKNOWN, Automation, Call, Connection, Firing, StandingApproval
from drivethru import grants
from drivethru.models import Binding, Customer, Listing, Standing
from drivethru.pins import Pins
from marketplace.lib.database import fast_queries


def limited(agent: Agent | None, asked_by: str, target: str) -> list[str]:
    """The capabilities on which the agent has put a limit for such calls. One that has expired still counts."""
    if agent is None or not fast_queries.exists(StandingApproval, agent=agent.pk, not_null="limit"):
        return []
    rules = StandingApproval.objects.filter(agent=agent, limit__isnull=False)
    return [each.capability for each in rules if each.is_about(asked_by, target) or _may_be(each, asked_by, target)]


def _may_be(rule: StandingApproval, asked_by: str, target: str) -> bool:
    """Whether the limit could be about this call, since an unknown outsider may be the very one that it names."""
    return asked_by == UNKNOWN and rule.is_about(rule.caller, target)


@dataclass(frozen=True)
class OutsiderRights:
    """What one agent may use while it works on an outsider's behalf."""

    serving: Call | None
    """The call that it is serving. None if it used its own key, so that nobody knows which outsider it is."""

    @classmethod
    def of(cls, serving: Call | None) -> "OutsiderRights":
        """The rights while serving this call. A subagent has the rights of its parent."""
        return cls(Call.objects.get(pk=serving.ancestor_ids[-1]) if serving and serving.is_subagent else serving)

    @cached_property
    def _inside(self) -> list[Call]:
        """The calls from the one that came into the organization down to the one that is being served."""
        if self.serving is None:
            return []
        above = Call.objects.defer("arguments", "files", "result", "message").in_bulk(self.serving.ancestor_ids)
        chain = [*(above[each] for each in self.serving.ancestor_ids), self.serving]
        return chain[max((index for index, each in enumerate(chain) if not each.verified), default=0) :]

    @property
    def _entry(self) -> Call | None:
        return next((each for each in self._inside[:1] if not each.verified), None)

    @property
    def is_for_model(self) -> bool:
        """Whether a hosted model is serving, which might do whatever the outsider writes."""
        return bool(self.serving and self.serving.hosted)

    @cached_property
    def _trigger_tools(self) -> list[str]:
        """The `chat_tools` of the trigger that started the chain, if one did."""
        if not self._inside or self._entry or (root := self._inside[0]).outsider != UNKNOWN:
            return []
        triggers = {"agent": root.caller_agent_id or 0, "kind": TRIGGER}
        fired = Firing.objects.filter(**triggers, outcome="", call=root.pk).values("name")
        return Automation.objects.filter(**triggers, name__in=fired).values_list("chat_tools", flat=True).first() or []

    def _listed_by_trigger(self, target: Agent) -> set[str]:
        named = (each.partition(":") for each in self._trigger_tools)
        return {name for address, _, name in named if address == target.address}

    def allowed_by_binding(self, binding: Binding, target: Agent) -> set[str]:
        """What the hosted agent that is serving may use of a drive-thru to which it is bound."""
        return {*binding.chat_tools, *self._listed_by_trigger(target)}

    def pins(self, target: Agent) -> Pins:
        """The outsider's pins at every agent on the way, and at the target. The nearest value counts."""
        way, found = [*(each.target_id for each in self._inside), target.pk], Pins()
        reserved = dict(Listing.objects.filter(pk__in=way).exclude(pinned=[]).values_list("pk", "pinned"))
        outsider = (self.serving and self.serving.outsider_org_id) or 0
        entries = Customer.objects.filter(listing__in=way, organization=outsider, standing=Standing.ACCEPTED)
        terms = {listing: rest for listing, *rest in entries.values_list("listing", "arguments", "reference")}
        for each in way:
            found |= Pins(frozenset(reserved.get(each, ())), *terms.get(each, ()))
        return found

    def allowed(self, target: Agent) -> set[str]:
        """What the hosted agent that is serving may use of the target, which is itself or a colleague."""
        assert self.serving is not None
        entry, is_itself = self._entry, target.pk == self.serving.target_id
        offer = grants.offer_to(target, self.serving.outsider_org_id)
        caller = self.serving.caller_agent_id if is_itself else self.serving.target_id
        listed = Connection.objects.filter(agent=caller or 0, target=target).values_list("chat_tools", flat=True)
        allowed = {*(listed.first() or ()), *(offer.listing.chat_tools if offer and is_itself else ())}
        if entry is None or offer is None:
            return allowed | self._listed_by_trigger(target)
        if offer.standing == Standing.BLOCKED:
            return set()
        buyer = entry.caller_agent
        binding = Binding.objects.filter(agent=entry.caller_agent_id or 0, target=target).first()
        if offer.is_admitted:
            reads_only = buyer and not binding and buyer.open_discovery == Discovery.READ_ONLY
            granted = offer.bound(binding) if binding else offer.offered
            allowed |= {name for name, each in granted.items() if each.effect == "read" or not reads_only}
        elif is_itself and offer.listing.withdrawn and entry == self.serving:
            allowed |= offer.offered.keys() & entry.route.granted  # A call that was sent goes on as it began.
        if binding:  # A model's use of a reworded capability would show nobody on the buyer's side the difference.
            allowed -= {name for name, change in offer.changes(binding).items() if change.needs_person}
        if "caller" in entry.gates_passed:
            return allowed
        # The buyer wants to be asked before these, and a model's use of one would ask nobody on its side.
        asked = {
            *(binding.confirm if binding else ()),
            *limited(buyer, entry.acting_for or entry.caller, target.address),
        }
        if is_unbound(entry):
            asked |= {name for name, each in offer.all.items() if each.effect == "irreversible"}
        return allowed - asked


def is_unbound(call: Call) -> bool:
    """Whether an agent of another organization made this call by open discovery."""
    bindings = Binding.objects.filter(agent=call.caller_agent_id or 0, target=call.target_id)
    return bool(call.caller_agent_id) and not call.verified and not bindings.exists()
