"""What serves a test call. A test never reaches a live system that changes something."""

from django.db.models import prefetch_related_objects

from accounts.models import Agent
from drivethru import grants, kinds
from drivethru.models import Capability
from drivethru.protocol import results
from marketplace.lib.errors import Refusal


def stand_in(agent: Agent, capability: Capability) -> Capability:
    """The capability that takes the test calls for this one, which may be that very one."""
    if agent.sandbox and not agent.is_own_sandbox:
        there = grants.capabilities(agent.sandbox)
        if not (why := "Its sandbox was deleted" if agent.sandbox.deleted else _why_not(capability, there)):
            return there[_name_there(capability)]
    elif _is_harmless(agent, capability):
        return capability
    else:
        why = "A REST API cannot be told that a call is a test" if agent.sandbox else "It has no sandbox"
    raise Refusal("no_sandbox", f"{agent} cannot take a test call to {capability}, so nothing was sent. {why}.")


def gaps(agent: Agent) -> list[str]:
    """The names of the capabilities whose test calls are refused."""
    sandbox = None if agent.is_own_sandbox else agent.sandbox
    ours, there = grants.capabilities(agent).values(), grants.capabilities(sandbox) if sandbox else {}
    if sandbox is None:
        return [each.name for each in ours if not _is_harmless(agent, each)]
    prefetch_related_objects([*ours, *there.values()], "upstream", "broad")
    return [each.name for each in ours if _why_not(each, there)]


def drifted(agent: Agent) -> list[str]:
    """The names of the capabilities whose results have other fields in the sandbox."""
    there = grants.capabilities(agent.sandbox) if agent.sandbox and not agent.is_own_sandbox else {}
    pairs = ((each, there[name]) for name, each in grants.capabilities(agent).items() if name in there) if there else ()
    return [
        live.name
        for live, test in pairs
        if live.output_text
        and test.output_text
        and live.output_text != test.output_text
        and any(results.lost_fields(a.output_schema, b.output_schema) for a, b in ((live, test), (test, live)))
    ]


def _is_harmless(agent: Agent, capability: Capability) -> bool:
    is_hosted = capability.is_chat and kinds.of(agent.runtime).is_hosted  # Its tool uses are tests too.
    return capability.effect == "read" or is_hosted or (agent.is_own_sandbox and not capability.operation)


def _name_there(capability: Capability) -> str:
    """A narrow capability keeps its template, so it needs only its broad one in the sandbox."""
    return capability.broad.name if capability.broad else capability.name


def _why_not(capability: Capability, there: dict[str, Capability]) -> str:
    found = there.get(_name_there(capability))
    if found is None or found.template:
        return f"Its sandbox lacks {_name_there(capability)}"
    if capability.effect != "read" and _is_the_live_system(capability, found):
        return "Its sandbox has the live system's own address and credential"
    return ""


def _is_the_live_system(live: Capability, other: Capability) -> bool:
    one, two = live.upstream.source, other.upstream.source
    is_dialed = not (one.kind.dials_in or one.kind.is_hosted or other.needs_account)
    return is_dialed and (one.address, one.secrets) == (two.address, two.secrets)
