"""Who may call what, on whose behalf, and who must agree first. Every edge asks here, from current rows."""

from dataclasses import dataclass, field
from typing import Any

from django.conf import settings

from accounts import access
from accounts.models import Agent, Discovery, Membership, Organization
from accounts.principals import Principal
from delegation.models import OPEN, Call, Connection
from delegation.models.calls import UNKNOWN
from drivethru import grants
from drivethru.grants import Menu
from drivethru.models import Binding, Capability
from marketplace.lib import rows
from marketplace.lib.errors import Refusal


@dataclass(frozen=True)
class Grant:
    target: Agent
    via: str
    capabilities: dict[str, Capability]
    guidance: str = ""
    confirm: list[str] = field(default_factory=list)
    menu: Menu | None = None

    def schema(self, capability: Capability) -> dict[str, Any] | None:
        return self.menu.schema(capability) if self.menu else capability.input_schema

    def pins(self, capability: Capability) -> dict[str, Any]:
        return (self.menu.pins(capability) if self.menu else None) or {}

    def check_pins(self, arguments: dict[str, Any] | None) -> None:
        pinned = self.menu.listing.pinned if self.menu and not self.menu.is_own else []
        for name in (arguments or {}).keys() & set(pinned):
            raise Refusal("invalid_arguments", f"Leave out '{name}': the publisher fills it in.", field="arguments")

    def capability(self, name: str) -> Capability:
        if name in self.capabilities:
            return self.capabilities[name]
        instead = ", ".join(list(self.capabilities)[:30]) or "nothing at present"
        detail = f"You may not use '{name[:100]}' at {self.target.address}. You may use: {instead}."
        raise Refusal("capability_disabled", detail)


def unreachable() -> Refusal:
    return Refusal("not_found", "There is no such target that you may call. List your targets, and use one of those.")


def _decide(
    caller: Principal,
    target: Agent,
    connection: Connection | None,
    binding: Binding | None,
    menu: Menu | None,
    everything: dict[str, Capability],
) -> Grant | None:
    if caller.agent is None:
        if target.organization_id == caller.organization.pk:
            return Grant(target, "member", everything)
        may_try = caller.manages and menu and menu.is_admitted
        return Grant(target, "member", menu.offered, menu=menu) if menu and may_try else None
    if connection:
        return Grant(target, "connection", everything, connection.guidance, binding.confirm if binding else [])
    if menu is None or not menu.is_admitted or target.pk == caller.agent.pk:
        return None
    if binding:
        return Grant(target, "binding", menu.bound(binding), binding.guidance, binding.confirm, menu)
    if caller.agent.open_discovery and menu.is_discoverable:
        anything = caller.agent.open_discovery == Discovery.ALL
        offered = {name: each for name, each in menu.offered.items() if anything or each.effect == "read"}
        return Grant(target, "discovery", offered, menu=menu)
    return None


def grant(caller: Principal, address: str) -> Grant:
    """What the caller may use at that address. Unreachable and missing targets are refused alike."""
    target = rows.first(Agent, address=access.normal(address), deleted=False)
    organization = rows.first(Organization, pk=target.organization_id, suspended=False) if target else None
    if target is None or organization is None:
        raise unreachable()
    target.organization = organization
    connection = binding = menu = None
    is_colleague = target.organization_id == caller.organization.pk
    if caller.agent:
        binding = rows.first(Binding, agent=caller.agent.pk, target=target.pk)
        if is_colleague:
            connection = rows.first(Connection, agent=caller.agent.pk, target=target.pk)
    if not (connection or (is_colleague and caller.agent is None)):
        menu = grants.menu(target, caller.organization.pk)
    everything = menu.all if menu else grants.capabilities(target) if is_colleague else {}
    if found := _decide(caller, target, connection, binding, menu, everything):
        return found
    raise unreachable()


def targets(caller: Principal) -> list[Grant]:
    """What the caller is wired to. Whatever open discovery adds is found by searching."""
    organization, agent = caller.organization, caller.agent
    connections = {each.target_id: each for each in Connection.objects.filter(agent=agent)} if agent else {}
    bindings = {each.target_id: each for each in Binding.objects.filter(agent=agent)} if agent else {}
    wired = access.live_agents().filter(pk__in=[*connections, *bindings]) if agent else access.agents(caller)
    candidates = list(wired.order_by("address"))
    listed = grants.live_listings().filter(pk__in=bindings)
    menus = {menu.listing.pk: menu for menu in grants.menus(listed, organization.pk)}
    everything = grants.capabilities_of(each.pk for each in candidates if each.organization_id == organization.pk)
    decided = (
        _decide(caller, each, connections.get(each.pk), bindings.get(each.pk), menus.get(each.pk), everything[each.pk])
        for each in candidates
    )
    return [each for each in decided if each]


def own_tools(serving: Call) -> Grant:
    """What a hosted model may use of its own capabilities while it serves this call."""
    agent = access.live_agents().filter(pk=serving.target_id).first()
    if agent is None:
        raise unreachable()
    tools = {name: each for name, each in grants.capabilities(agent).items() if not each.is_chat}
    if not serving.outsider:
        return Grant(agent, "own", tools)
    menu = grants.menu(agent, serving.outsider_org_id)
    try:
        allowed = {
            *grant(caller_of(serving), agent.address).capabilities,
            *(menu.listing.chat_tools if menu else []),
        }
    except Refusal:
        allowed = set()
    usable = {name: each for name, each in tools.items() if not menu or menu.pins(each) is not None}
    return Grant(agent, "own", {name: each for name, each in usable.items() if name in allowed}, menu=menu)


def caller_of(call: Call) -> Principal:
    """The call's caller, with the rights that they have now."""
    if call.caller_agent_id:
        if agent := access.live_agents().filter(pk=call.caller_agent_id).first():
            return Principal.of_agent(agent)
    else:
        members = Membership.objects.filter(organization=call.caller_org_id, organization__suspended=False)
        if membership := members.filter(user=call.caller_user_id or 0, user__is_active=True).first():
            return Principal.person(membership)
    raise unreachable()


def acting_for(caller: Principal, parent: Call | None) -> tuple[str, int | None]:
    """The outsider on whose behalf the caller acts, if any, and that outsider's organization."""
    if parent:
        return parent.outsider, parent.outsider_org_id
    if caller.agent and caller.agent.runtime:
        serving = Call.objects.filter(OPEN, target=caller.agent, outsider__gt="", sent=True)
        if serving.exists():
            return UNKNOWN, None
    return "", None


def gates(call: Call, granted: Grant, capability: Capability) -> list[str]:
    """The approvals that the call needs, in order."""
    risky_errand = capability.effect == "irreversible" and not call.verified and bool(call.acting_for)
    needed = {
        "caller": capability.name in granted.confirm or risky_errand,
        "callee": capability.approval == "always" or (capability.approval == "outsiders" and bool(call.outsider)),
    }
    return [gate for gate, applies in needed.items() if applies]


def check_chain(call: Call, ancestors: list[Call]) -> None:
    if not ancestors:
        return
    if not call.uses_own_tool:
        visible = [each for each in ancestors if each.is_seen_by(call.caller_org_id)]
        if any(call.target_id in (each.target_id, each.caller_agent_id) for each in visible):
            raise Refusal("cycle", f"{call.target_address} is already above you in this chain. Do not call it back.")
    if call.depth > settings.MAX_DEPTH:
        raise Refusal("depth_exceeded", f"A chain is at most {settings.MAX_DEPTH} calls deep. Do this work yourself.")
    if Call.objects.filter(root_id=call.root_id).count() >= settings.MAX_CHAIN_CALLS:
        detail = f"This chain has made its {settings.MAX_CHAIN_CALLS} calls. Finish with what you have."
        raise Refusal("chain_budget_exceeded", detail)


def check_discovery(reader: Principal | None) -> None:
    if reader and reader.agent and not reader.agent.open_discovery:
        raise Refusal("discovery_disabled", "This agent may not search the directory. Its owner can allow that.")
