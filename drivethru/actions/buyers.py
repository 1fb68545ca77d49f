"""Telling buyers what a change at a drive-thru means for their bindings."""

from accounts import notices
from accounts.models import Agent, Notice
from drivethru import grants, states
from drivethru.models import Binding, Capability, Customer, Listing


def tell(target: Agent) -> dict[str, list[str]]:
    """Raises and clears their notices, and writes nothing where nothing changed. Returns what is paused for whom."""
    bindings = list(Binding.objects.filter(target=target).select_related("agent", "target"))
    if not bindings:
        return {}
    listing = Listing.objects.filter(pk=target.pk).select_related("agent__organization").first()
    everything, awaited = grants.capabilities(target), _is_awaited(target)
    customers = {each.organization_id: each for each in Customer.objects.filter(listing=target.pk)}
    shown = Notice.objects.filter(
        kind__in=["paused", "unavailable"], subject=target.address, agent__in=[b.agent_id for b in bindings]
    )
    told = {(each.agent_id, each.kind): each.text for each in shown}
    paused: dict[str, list[str]] = {}
    for binding in bindings:
        agent, buyer = binding.agent, binding.agent.organization_id
        is_own = buyer == target.organization_id
        menu = grants.Menu(listing, customers.get(buyer), everything, is_own) if listing else None
        state = states.of(binding, menu)
        change = f"{target} changed {', '.join(state.paused)}. It is paused for {agent} until you accept that."
        paused |= {agent.address: state.paused} if state.paused else {}
        news = {
            "paused": change if state.paused else "",
            "unavailable": "" if awaited and state.missing else state.loss,
        }
        for kind, text in news.items():
            if text and text != told.get((agent.pk, kind)):
                notices.raise_notice(agent, kind, target, text, agent.get_absolute_url())
            elif not text and (agent.pk, kind) in told:
                notices.clear(agent, kind, target)
    return paused


def tell_of_lost_fields(target: Agent, names: list[str], fields: list[str]) -> None:
    """Nothing is paused, since only the buyer knows whether it reads them."""
    for binding in Binding.objects.filter(target=target).select_related("agent"):
        menu = grants.menu(target, binding.agent.organization_id)
        for name in (each for each in names if each in binding.toggles and menu and menu.is_admitted):
            text = (
                f"The result of {name} at {target} no longer has {', '.join(fields)}. Check what {binding.agent} reads."
            )
            notices.raise_notice(
                binding.agent, "result_changed", f"{target} {name} {fields[0]}", text, target.get_absolute_url()
            )


def _is_awaited(target: Agent) -> bool:
    """Its process has yet to connect for the first time, so what it lacks so far is no loss."""
    return Capability.objects.filter(agent=target, source_effect="").exists()
