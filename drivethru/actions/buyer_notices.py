"""Telling buyers what a change at a drive-thru means for their bindings."""

from accounts import notices
from accounts.models import Agent, Notice
from drivethru import binding_status, grants
from drivethru.binding_status import State
from drivethru.models import AcceptedTerms, Binding, Capability, Customer, Listing

NOTICE_KINDS = ("paused", "terms_changed", "unavailable")
_MOST_SENTENCES = 10


def _states(target: Agent, only: Binding | None = None) -> list[State]:
    """Where each binding to the target stands, or `only` that one, in a fixed number of queries."""
    found = Binding.objects.filter(target=target).select_related("agent", "target").order_by("id")
    if not (bindings := list(found.filter(pk=only.pk) if only else found)):
        return []
    listing = Listing.objects.filter(pk=target.pk).select_related("agent__organization").first()
    everything, entries = grants.capabilities(target), Customer.objects.filter(listing=target.pk)
    entries = entries.filter(organization=bindings[0].agent.organization_id) if only else entries
    customers = {each.organization_id: each for each in entries}

    def offer(buyer_id: int) -> grants.CustomerOffer | None:
        is_own = buyer_id == target.organization_id
        return grants.CustomerOffer(listing, customers.get(buyer_id), everything, is_own) if listing else None

    return [binding_status.of(each, offer(each.agent.organization_id)) for each in bindings]


def yet_to_accept(target: Agent) -> list[State]:
    """The bindings that have not accepted the target's present terms. Those whose calls are held up come first."""
    waiting = [each for each in _states(target) if each.pending]
    return sorted(waiting, key=lambda each: not (each.pending and each.pending.holds_up_calls))


def tell(target: Agent, only: Binding | None = None) -> dict[str, list[str]]:
    """Raises and clears the notices of every binding to the target, or of `only` that one.

    It writes nothing where nothing changed. Returns the capabilities that are held up, by the buying agent's address.
    """
    if not (found := _states(target, only)):
        return {}
    awaited, agents = _is_awaited(target), [each.binding.agent_id for each in found]
    shown = Notice.objects.filter(kind__in=NOTICE_KINDS, subject=target.address, agent__in=agents)
    told = {(each.agent_id, each.kind): (each.text, each.path) for each in shown}
    held_up: dict[str, list[str]] = {}
    for state in found:
        agent = state.binding.agent
        if state.pending and (names := [*state.pending.paused, *state.pending.need_person]):
            held_up[agent.address] = names
        news = _notice_of_changes(state)
        if state.loss and not (awaited and state.missing):
            news["unavailable"] = state.loss, agent.get_absolute_url()
        for kind in NOTICE_KINDS:
            if kind in news and news[kind] != told.get((agent.pk, kind)):
                notices.raise_notice(agent, kind, target, *news[kind])
            elif kind not in news and (agent.pk, kind) in told:
                notices.clear(agent, kind, target)
    return held_up


def _notice_of_changes(state: State) -> dict[str, tuple[str, str]]:
    """The notice's kind, with its text and its link. The link names the version, so each new change is told anew."""
    pending, binding = state.pending, state.binding
    if not pending:
        return {}
    consequences = pending.consequences()[:_MOST_SENTENCES] or ["Its calls go on, with the words that you accepted."]
    opening = f"{binding.target} changed {', '.join(pending.subjects[:20])} for {binding.agent}."
    path = f"{binding.changes_path}&version={pending.version[:8]}"
    text = " ".join([opening, *consequences, "Read the change, and accept it if you agree."])
    return {"paused" if pending.holds_up_calls else "terms_changed": (text, path)}


def forget_unused_terms(target: Agent) -> None:
    """Deletes the earlier versions of the target's terms that no binding refers to any more."""
    offered = Capability.objects.filter(agent=target).values("terms_digest")
    earlier = AcceptedTerms.objects.filter(target=target).exclude(digest__in=offered)
    if unused := set(earlier.values_list("digest", flat=True)):
        for toggles in Binding.objects.filter(target=target).values_list("toggles", flat=True):
            unused -= set(toggles.values())
        earlier.filter(digest__in=unused).delete()


def _is_awaited(target: Agent) -> bool:
    """Whether the target's process has yet to connect for the first time, so that a missing capability is no loss."""
    return Capability.objects.filter(agent=target, source_effect="").exists()
