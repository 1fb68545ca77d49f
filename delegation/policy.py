"""Who may call what, on whose behalf, and who must agree first. Every edge asks here, from current rows."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import Any

from django.conf import settings
from django.db.models import Q, QuerySet

from accounts import access
from accounts.models import Agent, Discovery, Membership, Organization
from accounts.principals import Principal
from delegation.models import OPEN, SENT, UNKNOWN, Budget, Call, Connection
from delegation.outsider_rights import OutsiderRights, limited
from drivethru import capability_cache, grants, terms
from drivethru.grants import CustomerOffer
from drivethru.models import Binding, Capability, Mode
from drivethru.pins import Pins
from drivethru.protocol.money import Price
from drivethru.terms import Change
from marketplace.lib.database import fast_queries
from marketplace.lib.database.lookup_cache import postgres_cache
from marketplace.lib.errors import Refusal
from marketplace.lib.text import links

PAST, ANOTHER_SITE = "past", "another_site"


@dataclass(frozen=True)
class Grant:
    caller_key: str
    target: Agent
    via: str
    capabilities: dict[str, Capability]
    everything: dict[str, Capability]
    """All that the target can do, granted or not."""
    guidance: str = ""
    confirm: list[str] = field(default_factory=list)
    offer: CustomerOffer | None = None
    pins: Pins = field(default_factory=Pins)
    binding: Binding | None = None
    """If it is granted by a binding. The caller then reads the words that this binding accepted."""
    changes: dict[str, Change] = field(default_factory=dict)

    @property
    def listing_terms(self) -> dict[str, Any]:
        """The target's `name`, `publisher`, `description` and `tags`, as this caller reads them."""
        if self.binding:
            return dict(self.binding.listing_terms)
        return self.offer.listing_terms if self.offer else terms.words_of(self.target)

    @property
    def name(self) -> str:
        return str(self.listing_terms["name"])

    @property
    def description(self) -> str:
        return str(self.listing_terms["description"])

    def outside_source(self, organization_id: int | None) -> str:
        """The target's address, if its words are not those of this organization. Otherwise it is empty."""
        is_elsewhere = any(each.is_at_another_site for each in self.capabilities.values())
        return self.target.address if is_elsewhere or self.target.organization_id != organization_id else ""

    def change(self, name: str) -> Change | None:
        """What the publisher has changed about that capability since the binding accepted it."""
        return self.changes.get(name)

    def schema(self, capability: Capability) -> dict[str, Any] | None:
        """The schema that the caller reads. Arguments are checked against the live one, `pins.schema`."""
        change = self.change(capability.name)
        return change.accepted_schema if change else self.pins.schema(capability)

    def has_accepted_fixed_price(self, name: str) -> bool:
        return bool(self.binding) and "fixed" in self.everything[name].price

    @property
    def is_in_test_mode(self) -> bool:
        """Whether its calls are tests. A binding that accepted test mode stays in it until it accepts live mode."""
        is_accepted = bool(self.binding and self.binding.listing_terms["mode"] == Mode.TEST)
        return is_accepted or bool(self.offer and self.offer.is_in_test_mode)

    def check_test_mode_is_accepted(self) -> None:
        """Refuses a call that would become a test without its binding having accepted test mode."""
        if self.binding and self.binding.listing_terms["mode"] != Mode.TEST:
            why = "the publisher has put your organization in test mode, where no order is real"
            raise self._paused(f"Every live call to {self.target.address}", why)

    def _paused(self, what: str, why: str) -> Refusal:
        assert self.binding is not None
        who = f"An owner or admin of {self.binding.agent.organization.slug} can accept the change"
        detail = f"{what} is paused, because {why}. {who} ({links.absolute(self.binding.changes_path)})."
        return Refusal("capability_disabled", detail)

    def check_not_paused(self, name: str) -> None:
        if (change := self.change(name)) and change.pause_reason:
            raise self._paused(f"{name} at {self.target.address}", change.pause_reason)

    def capability(self, name: str) -> Capability:
        if name in self.capabilities:
            return self.capabilities[name]
        if self.via == PAST:
            raise Unreachable
        self.check_not_paused(name)
        if self.offer and name in self.offer.shown and name not in self.offer.offered:
            if self.offer.pins.trouble(self.offer.shown[name]):
                raise Refusal("capability_disabled", f"{name} is closed until the publisher has mended its set-up.")
            detail = f"{name} is only for customers whose account the publisher has set up."
            raise Refusal("capability_disabled", detail)
        instead = ", ".join(islice(self.capabilities, 30)) or "nothing at present"
        detail = f"You may not use '{name[:100]}' at {self.target.address}. You may use: {instead}."
        raise Refusal("capability_disabled", detail)

    def could_lead_to(self, capability: Capability, name: str) -> bool:
        """Whether a call to that capability could end up doing what the named one does."""
        other = self.everything.get(name)
        is_beside_it = other is None or other.upstream_id == capability.upstream_id
        return name == capability.name or (bool(capability.least_effect) and is_beside_it)

    def only(self, names: Collection[str] | None, pins: Pins) -> "Grant":
        """The same grant under these pins, and narrowed to these names if any are given."""
        kept = {
            name: each
            for name, each in self.capabilities.items()
            if (names is None or name in names) and pins.of(each) is not None
        }
        changes = {name: each for name, each in self.changes.items() if names is None or name in names}
        return replace(self, capabilities=kept, pins=pins, changes=changes)


class Unreachable(Refusal):
    """The target is missing, or the caller may not call it. Both read the same."""

    def __init__(self) -> None:
        words = "There is no such target that you may call. List your targets, and use one of those."
        super().__init__("not_found", words)


def _decide(
    caller: Principal,
    target: Agent,
    connection: Connection | None,
    binding: Binding | None,
    offer: CustomerOffer | None,
    everything: dict[str, Capability],
) -> Grant | None:
    granting = partial(Grant, caller.key, target, everything=everything)
    if caller.agent is None:
        if target.organization_id == caller.organization.pk:
            return granting("member", everything)
        may_try = caller.manages and offer and offer.is_admitted
        return granting("member", offer.offered, offer=offer, pins=offer.pins) if offer and may_try else None
    if caller.acts_for is not None and target.pk == caller.agent.pk:
        return granting("own", everything)
    if caller.runs_hook:
        return granting("hook", everything) if target.organization_id == caller.organization.pk else None
    confirm = binding.confirm if binding else []
    if connection:
        return granting("connection", everything, guidance=connection.guidance, confirm=confirm)
    if offer is None or not offer.is_admitted or target.pk == caller.agent.pk:
        return None
    if binding and binding.is_for_another_site and caller.is_another_site:
        return granting(ANOTHER_SITE, offer.offered, offer=offer, pins=offer.pins)
    if binding:
        wiring: dict[str, Any] = {
            "guidance": binding.guidance,
            "confirm": confirm,
            "binding": binding,
            "changes": offer.changes(binding),
        }
        return granting("binding", offer.bound(binding), offer=offer, pins=offer.pins, **wiring)
    if caller.agent.open_discovery and offer.is_discoverable:
        anything = caller.agent.open_discovery == Discovery.ALL
        offered = {name: each for name, each in offer.offered.items() if anything or each.effect == "read"}
        return granting("discovery", offered, offer=offer, pins=offer.pins)
    return None


def _plain_grant(caller: Principal, address: str) -> Grant:
    target = fast_queries.first(Agent, address=access.normal(address), deleted=False)
    organization = fast_queries.first(Organization, pk=target.organization_id, suspended=False) if target else None
    if target is None or organization is None:
        raise Unreachable
    fast_queries.relate(target, "organization", organization)
    connection = binding = offer = None
    is_colleague = target.organization_id == caller.organization.pk
    if caller.agent:
        binding = fast_queries.first(Binding, agent=caller.agent.pk, target=target.pk)
        if is_colleague:
            connection = fast_queries.first(Connection, agent=caller.agent.pk, target=target.pk)
    if not (connection or (is_colleague and caller.agent is None)):
        offer = grants.offer_to(target, caller.organization.pk)
    everything = offer.all if offer else capability_cache.shared(target.pk) if is_colleague else {}
    if found := _decide(caller, target, connection, binding, offer, everything):
        return found
    raise Unreachable


def grant(caller: Principal, address: str) -> Grant:
    """What the caller may use at that address. Unreachable and missing targets are refused alike."""
    with postgres_cache.checked_at_once((caller.key, address)):
        found = _plain_grant(caller, address)
    if caller.agent is None or not (caller.call_id or found.target.organization_id == caller.organization.pk):
        return found
    return _or_unreachable(_for_outsider(found, caller.organization.pk, _outsider_rights(caller)))


def grant_or_past(caller: Principal, address: str) -> Grant:
    """Like `grant`. A caller that has lost its grant gets an empty one, so that it can follow the calls it made."""
    try:
        return grant(caller, address)
    except Refusal:
        target = Agent.objects.filter(address=access.normal(address)).select_related("organization").first()
        if target is None or not Call.objects.filter(caller_key=caller.key, target=target).exists():
            raise
    binding = Binding.objects.filter(agent=caller.agent, target=target).first() if caller.agent else None
    return Grant(caller.key, target, PAST, {}, {}, binding=binding)


def regrant(call: Call, parent: Call | None) -> Grant:
    """What the caller of a waiting call may use now."""
    if parent and call.uses_own_tool:
        return own_tools(parent)
    found = _plain_grant(caller_of(call), call.target_address)
    rights = OutsiderRights.of(parent) if call.acting_for else None
    return _or_unreachable(_for_outsider(found, call.caller_org_id, rights))


def _or_unreachable(granted: Grant | None) -> Grant:
    if granted is None:
        raise Unreachable
    return granted


def _outsider_rights(caller: Principal) -> OutsiderRights | None:
    serving = fast_queries.one(Call, pk=caller.call_id) if caller.call_id else None
    return OutsiderRights.of(serving) if acting_for(caller, serving)[0] else None


def _for_outsider(granted: Grant, organization_id: int, rights: OutsiderRights | None) -> Grant | None:
    """What is left of a grant while its holder works for an outsider. None if it must not even see the target.

    A colleague is called with that outsider's pins. A hosted model gets only what was opened to outsiders by name, or
    what the outsider was granted itself.
    """
    if rights is None:
        return granted
    is_colleague = granted.target.organization_id == organization_id
    pins = rights.pins(granted.target) if is_colleague else granted.pins
    if not rights.is_for_model:
        return granted.only(None, pins) if is_colleague else granted
    if granted.via == "discovery":
        return None
    if granted.binding:
        names = rights.allowed_by_binding(granted.binding, granted.target)
        names = _without_priced(names, granted) if is_colleague else names
        return replace(granted.only(names, pins), guidance="") if names else None
    return granted.only(_without_priced(rights.allowed(granted.target), granted), pins)


def _without_priced(names: set[str], granted: Grant) -> set[str]:
    """Removes the organization's own priced capabilities, through which a model could go round the
    outsider's budgets.
    """
    return names - {name for name, each in granted.capabilities.items() if each.price}


def wired_agents(caller: Principal) -> QuerySet[Agent]:
    """The agents that the caller is wired to, by address. It may not be able to call them all at present."""
    if caller.agent is None:
        return access.agents(caller).order_by("address")
    connected, bound = (each.objects.filter(agent=caller.agent).values("target") for each in (Connection, Binding))
    return access.live_agents().filter(Q(pk__in=connected) | Q(pk__in=bound)).order_by("address")


def targets(caller: Principal, among: list[Agent] | None = None) -> list[Grant]:
    """What the caller may use at its `wired_agents`, or at some of them. Open discovery adds nothing here."""
    organization, agent = caller.organization, caller.agent
    candidates = list(wired_agents(caller)) if among is None else among
    wiring = {"agent": agent, "target__in": [each.pk for each in candidates]}
    connections = {each.target_id: each for each in Connection.objects.filter(**wiring)} if agent else {}
    bindings = {each.target_id: each for each in Binding.objects.filter(**wiring)} if agent else {}
    listed = grants.live_listings().filter(pk__in=bindings)
    offers = {offer.listing.pk: offer for offer in grants.offers_to(listed, organization.pk)}
    everything = grants.capabilities_of(each.pk for each in candidates if each.organization_id == organization.pk)
    decided = (
        _decide(caller, each, connections.get(each.pk), bindings.get(each.pk), offers.get(each.pk), everything[each.pk])
        for each in candidates
    )
    rights = _outsider_rights(caller) if agent else None
    found = (_for_outsider(each, organization.pk, rights) for each in decided if each)
    return [each for each in found if each and (each.capabilities or not (rights and rights.is_for_model))]


def own_tools(serving: Call) -> Grant:
    """What a hosted model may use of its own capabilities while it serves this call."""
    agent = access.live_agents().filter(pk=serving.target_id).first()
    if agent is None:
        raise Unreachable
    everything = capability_cache.shared(agent.pk)
    tools = {name: each for name, each in everything.items() if not each.is_chat and may_use(serving, name)}
    own = Grant(Principal.of_agent(agent).key, agent, "own", tools, everything)
    if not serving.outsider:
        return own
    rights = OutsiderRights.of(serving)
    own = replace(own, offer=grants.offer_to(agent, serving.outsider_org_id))
    return own.only(_without_priced(rights.allowed(agent), own), rights.pins(agent))


def may_use(serving: Call, tool: str) -> bool:
    """Whether the call may use this tool. A subagent that lists its tools has no others."""
    listed = serving.route.subagent.get("tools")
    return listed is None or tool in listed


def caller_of(call: Call) -> Principal:
    """The call's caller, with the rights that they have now."""
    if call.caller_agent_id:
        if agent := access.live_agents().filter(pk=call.caller_agent_id).first():
            acts_for = call.acting_for if agent.pk == call.target_id else None
            caller = Principal(agent.organization, agent, acts_for=acts_for, is_another_site=call.from_another_site)
            return replace(caller, runs_hook=bool(call.hook))
    else:
        members = Membership.objects.filter(organization=call.caller_org_id, organization__suspended=False)
        if membership := members.filter(user=call.caller_user_id or 0, user__is_active=True).first():
            return Principal.person(membership)
    raise Unreachable


def acting_for(caller: Principal, parent: Call | None) -> tuple[str, int | None]:
    """The outsider on whose behalf the caller acts, if any, and that outsider's organization."""
    if parent:
        return parent.outsider, parent.outsider_org_id
    if caller.acts_for is not None:
        return caller.acts_for, None
    if caller.agent and caller.agent.has_upstreams:
        serving = Call.objects.filter(OPEN, SENT, target=caller.agent, outsider__gt="")
        if serving.exists():
            return UNKNOWN, None
    return "", None


def is_coverable(call: Call, granted: Grant, capability: Capability) -> bool:
    """Whether the approval of the call above could stand for this one's. It never stands in for a limit."""
    is_limited = any(granted.could_lead_to(capability, name) for name in limited(granted.target, call.outsider, ""))
    return granted.via == "connection" and capability.approval == "outsiders" and not is_limited


def gates(call: Call, granted: Grant, capability: Capability, price: Price | None) -> dict[str, str]:
    """The approvals that the call needs. Each comes with the reason, unless somebody's own setting asks for it.

    A standing approval with a limit brings its gate with it.
    """
    asked = [*granted.confirm, *limited(call.caller_agent, call.acting_for or call.caller, call.target_address)]
    watched = limited(granted.target, call.outsider or call.caller, "")
    found = {}
    if capability.approval == "always" or (capability.approval == "outsiders" and call.outsider):
        found["callee"] = ""
    if any(granted.could_lead_to(capability, name) for name in watched):
        found["callee"] = ""
    if any(granted.could_lead_to(capability, name) for name in asked):
        found["caller"] = ""
    is_decided_here_anyway = call.verified and "callee" in found
    if not is_decided_here_anyway and (why := _why_caller_is_not_trusted(call, granted, capability, price)):
        found["caller"] = why
    return found


def _why_caller_is_not_trusted(call: Call, granted: Grant, capability: Capability, price: Price | None) -> str:
    """Why this caller's own word is not enough for this call. It is empty if it is enough."""
    is_irreversible = capability.effect == "irreversible"
    if is_irreversible and call.acting_for == UNKNOWN:
        return "This cannot be undone, and a trigger or an unknown outsider set it off, so no rule can approve it."
    if is_irreversible and call.acting_for:
        return f"This cannot be undone, and it is done on behalf of an outside caller, {call.acting_for}."
    is_unbound = granted.via == "discovery" and (is_irreversible or price)
    if not (is_unbound or (is_irreversible and call.outside_source)):
        return ""
    budgets = Budget.counting(call, price.currency) if price else []
    if is_unbound and not any(each.agents is not None for each in budgets):
        what = "cannot be undone" if is_irreversible else "costs money"
        return f"This {what}, and {call.caller} found {call.target_address} by itself, with no binding to it."
    if is_irreversible and call.outside_source and not (granted.binding and budgets):
        return (
            f"This cannot be undone, and {call.caller} has read words from {call.outside_source} that could steer it."
        )
    return ""


def check_chain(call: Call, ancestors: list[Call]) -> None:
    if not call.uses_own_tool:
        visible = [each for each in ancestors if each.is_seen_by(call.caller_org_id)]
        if any(call.target_id in (each.target_id, each.caller_agent_id) for each in visible):
            raise Refusal("cycle", f"{call.target_address} is already above you in this chain. Do not call it back.")
    if call.depth > settings.MAX_DEPTH:
        raise Refusal("depth_exceeded", f"A chain is at most {settings.MAX_DEPTH} calls deep. Do this work yourself.")
    if ancestors and Call.objects.filter(root_id=call.root_id).count() >= settings.MAX_CHAIN_CALLS:
        detail = f"This chain has made its {settings.MAX_CHAIN_CALLS} calls. Finish with what you have."
        raise Refusal("chain_budget_exceeded", detail)


def check_discovery(reader: Principal | None) -> None:
    if reader and reader.agent and not reader.agent.open_discovery:
        raise Refusal("discovery_disabled", "This agent may not search the directory. Its owner can allow that.")
