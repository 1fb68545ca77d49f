"""Choosing what serves an agent's test calls."""

from collections import defaultdict
from collections.abc import Iterator

from django.db import transaction

from accounts import access, audit, notices
from accounts.models import Agent, Organization
from accounts.principals import Principal
from drivethru import sandboxes, signals
from marketplace.lib.errors import invalid
from marketplace.lib.validation.parsing import suggestion

SELF = "self"


def name_of(agent: Agent) -> str:
    """The agent's sandbox as a manifest writes it."""
    if agent.sandbox is None or agent.sandbox.deleted:
        return ""
    return SELF if agent.is_own_sandbox else agent.sandbox.address if agent.sandbox.slug == SELF else agent.sandbox.slug


@transaction.atomic
def set_honours_tests(actor: Principal, agent: Agent, honours_tests: bool) -> None:
    """The publisher says whether the agent's own code reads `test` in a call's context, and then changes nothing."""
    actor.must_manage(agent.organization_id)
    if audit.change(actor, "agent.changed", agent, agent, honours_tests=honours_tests):
        notices.clear(agent, "upgrade", "honours_tests")
        signals.access_narrowed.send(None, target=agent)


@transaction.atomic
def set_sandbox(actor: Principal, agent: Agent, name: str) -> None:
    """Sets what serves the agent's tests. `name` is a colleague's, `self`, or empty for none."""
    actor.must_manage(agent.organization_id)
    # Two changes at once could close a circle.
    Organization.objects.select_for_update(no_key=True).get(pk=agent.organization_id)
    name = access.normal(name)
    sandbox = None if not name else agent if name == SELF else _colleague(actor, agent, name)
    if sandbox != agent.sandbox:
        agent.sandbox = sandbox
        agent.save(update_fields=["sandbox"])
        audit.record(actor, "agent.sandbox_set", agent, to=name_of(agent))
        notices.clear(agent, "sandbox_gone", "")
        signals.access_narrowed.send(None, target=agent)


def _colleague(actor: Principal, agent: Agent, name: str) -> Agent:
    known, slug = {each.slug: each for each in access.agents(actor)}, name.removeprefix(f"{actor.organization.slug}/")
    if slug not in known:
        raise invalid(f"There is no agent '{name}' in {actor.organization}.{suggestion(slug, list(known))}", "sandbox")
    by_id, way = {each.pk: each for each in known.values()}, [agent, known[slug]]
    while way[-1] != agent and (onward := by_id.get(way[-1].sandbox_id or 0)) and onward not in way[1:]:
        way.append(onward)
    if way[-1] == agent:
        circle = " → ".join(each.slug for each in way)
        advice = "If the agent itself tells tests from live calls, choose self."
        raise invalid(f"Sandboxes cannot name each other in a circle: {circle}. {advice}", "sandbox")
    return known[slug]


def tell_of_deletion(sandbox: Agent) -> None:
    for agent in Agent.objects.filter(sandbox=sandbox, deleted=False).exclude(pk=sandbox.pk):
        text = f"{sandbox}, the sandbox of {agent}, was deleted. Its test calls are refused until you choose another."
        notices.raise_notice(agent, "sandbox_gone", "", text, f"{agent.get_absolute_url()}settings/sandbox/")


def warnings(agent: Agent) -> Iterator[str]:
    by_reason = defaultdict(list)
    for name, why in sandboxes.gaps(agent).items() if agent.sandbox else ():
        by_reason["Its sandbox has nothing of that name" if why.startswith("Its sandbox lacks") else why].append(name)
    for why, names in by_reason.items():
        listed = ", ".join(names[:20]) + (" and more" if len(names) > 20 else "")
        yield f"Test calls to {listed} at {agent} are refused. {why}."
    if drifted := ", ".join(sandboxes.drifted(agent)[:20]):
        yield f"{agent.sandbox} describes other results for {drifted} than {agent} does, so a test may mislead."
