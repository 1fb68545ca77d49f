"""What whoever applied a manifest should know about an agent as it now stands."""

from collections.abc import Iterator

from accounts.models import Agent
from delegation.actions import connections
from delegation.automation import starters
from delegation.hosted import setup
from delegation.models import StandingAnswer, StandingApproval, Starter
from delegation.rules import checking
from drivethru import grants, quotes
from drivethru.actions import listings, upstreams
from drivethru.models import Binding, Listing
from drivethru.pins import Pins


def about(agent: Agent) -> Iterator[str]:
    yield from listings.warnings(agent)
    yield from connections.sandbox_warnings(agent)
    for down in upstreams.upstreams(agent).exclude(down_since=None):
        yield f"The {down.source.label} of {agent} is not working. {down.last_error}"
    yield from _capabilities(agent)
    yield from setup.warnings(agent)
    for starter in Starter.objects.filter(agent=agent, paused=False).order_by("id"):
        if refusal := starters.refusal(starter):
            yield f"The call of {starter} would be refused. {refusal.detail}"
    for binding in Binding.objects.filter(agent=agent).select_related("target"):
        menu = grants.menu(binding.target, agent.organization_id)
        if menu and menu.is_visible and (pending := menu.pending_changes(binding)):
            opening = f"{binding.target} changed {', '.join(pending.subjects)} for {agent}."
            yield " ".join([opening, *pending.consequences(), "--accept-changes accepts that."])
    for kind in (StandingAnswer, StandingApproval):
        for rule in kind.objects.filter(agent=agent).order_by("id"):
            if rule.asleep:
                yield f"This rule sleeps. Apply it again once the organization that it names has joined: {rule}."
            yield from (f"This rule will never fire: {rule}. {why}" for _, why in checking.flaws(rule))


def _capabilities(agent: Agent) -> Iterator[str]:
    found = list(grants.capabilities(agent).values())
    if unstated := ", ".join(each.name for each in found if each.effect_is_unstated and each.effect == "irreversible"):
        yield f"Nobody has stated the effect of {unstated} at {agent}, so it counts as irreversible."
    if raised := ", ".join(each.name for each in found if each.published and each.approval != each.own_approval):
        words = "could use any of its skills in answer to a call, so this needs their approvals too"
        yield f"{agent} {words}: {raised}. If it checks what was granted, give a2a.enforces_grants: true."
    pins = Pins(frozenset(Listing.objects.filter(pk=agent.pk).values_list("pinned", flat=True).first() or ()))
    for each in found:
        if each.offered_effect and "effect" not in each.overrides:
            yield f"The source of {agent} now calls {each} {each.offered_effect}. State that effect to accept it."
        quoting = next((one for one in found if one.name == each.price.get("quote")), None)
        if "quote" in each.price and not each.inherits_price and (fault := quotes.fault(each, quoting)):
            yield f"{each} of {agent} cannot be quoted: {fault}."
        if each.published and (trouble := pins.trouble(each)):
            yield f"{each} of {agent} is closed to outsiders. {trouble}"
