"""Decides what serves a test call. A test never reaches a live system that changes something."""

from django.db.models import prefetch_related_objects

from accounts.models import Agent
from drivethru import destinations, grants, kinds
from drivethru.models import Capability
from drivethru.protocol import result_schemas
from marketplace.lib.errors import Refusal


def stand_in(agent: Agent, capability: Capability, customer_id: int | None) -> Capability:
    """The capability that takes the test calls for this one, which may be that very one.

    `customer_id` is the outside organization for which the call is made, if there is one.
    """
    there = _in_sandbox(agent)
    if why := _why_refused(agent, capability, there, customer_id):
        raise Refusal("no_sandbox", f"{agent} cannot take a test call to {capability}, so nothing was sent. {why}.")
    return capability if there is None else there[_name_there(capability)]


def gaps(agent: Agent) -> dict[str, str]:
    """The names of the capabilities whose test calls are refused, each with the reason."""
    ours, there = grants.capabilities(agent).values(), _in_sandbox(agent)
    prefetch_related_objects([*ours, *(there or {}).values()], "upstream", "broad")
    reasons = {each.name: _why_refused(agent, each, there, 0 if each.needs_account else None) for each in ours}
    return {name: why for name, why in reasons.items() if why}


def drifted(agent: Agent) -> list[str]:
    """The names of the capabilities whose results have other fields in the sandbox."""
    there = _in_sandbox(agent)
    pairs = ((each, there[name]) for name, each in grants.capabilities(agent).items() if name in there) if there else ()
    return [
        live.name
        for live, test in pairs
        if live.output_text
        and test.output_text
        and live.output_text != test.output_text
        and any(result_schemas.lost_fields(a.output_schema, b.output_schema) for a, b in ((live, test), (test, live)))
    ]


def _in_sandbox(agent: Agent) -> dict[str, Capability] | None:
    """The capabilities of its separate sandbox. None if it has no such sandbox."""
    return grants.capabilities(agent.sandbox) if agent.sandbox and not agent.is_own_sandbox else None


def _name_there(capability: Capability) -> str:
    """The name that the capability needs in the sandbox. For a narrow one, that is the name of its broad one."""
    return capability.broad.name if capability.broad else capability.name


def _why_refused(
    agent: Agent, capability: Capability, there: dict[str, Capability] | None, customer_id: int | None
) -> str:
    """Why a test call to this capability is refused. It is empty if one may be sent."""
    if there is None:
        return _why_not_by_itself(agent, capability)
    if agent.sandbox and agent.sandbox.deleted:
        return "Its sandbox was deleted"
    found = there.get(_name_there(capability))
    if found is None or found.template:
        return f"Its sandbox lacks {_name_there(capability)}"
    if capability.effect != "read" and destinations.reach_same_system(capability, found, customer_id):
        return "Its sandbox has the live system's own address and credential"
    return ""


def _why_not_by_itself(agent: Agent, capability: Capability) -> str:
    is_hosted = capability.is_chat and kinds.of(agent.runtime).is_hosted  # Its tool uses are tests too.
    if capability.effect == "read" or is_hosted:
        return ""
    if capability.is_at_another_site and capability.upstream.source.shares_orders:
        return ""  # That site sends a test to its own sandbox, or refuses it.
    if not agent.is_own_sandbox:
        return "It has no sandbox"
    if capability.upstream.facts.get("serves_api"):
        return "A REST API behind drivethru connect cannot serve its own tests"
    return (
        "" if agent.honours_tests else "Its publisher has not said that it tells tests from live calls (honours_tests)"
    )
