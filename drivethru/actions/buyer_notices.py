"""Telling buyers what a change at a drive-thru means for their bindings."""

from collections import defaultdict
from typing import Any

from django.db import transaction

from accounts import notices
from accounts.models import Agent, Notice
from drivethru import binding_status, capability_cache, grants
from drivethru.binding_status import State
from drivethru.models import AcceptedTerms, Binding, Capability, Customer, Listing, UntoldBuyers, Upstream

NOTICE_KINDS = ("paused", "terms_changed", "unavailable")
DOWN = "supplier_down"
_MOST_SENTENCES = 10
_BATCH = 25


def _states(target: Agent, most: int | None = None, **which: Any) -> list[State]:
    """Where each binding to the target stands, in a fixed number of queries. `which` is a filter on the bindings."""
    found = Binding.objects.filter(target=target, **which).select_related("agent").order_by("id")
    if not (bindings := list(found[:most])):
        return []
    for binding in bindings:
        binding.target = target
    listing = Listing.objects.filter(pk=target.pk).select_related("agent__organization").first()
    everything, entries = capability_cache.shared(target.pk), Customer.objects.filter(listing=target.pk)
    entries = entries.filter(organization__in={each.agent.organization_id for each in bindings}) if most else entries
    customers = {each.organization_id: each for each in entries}

    def offer(buyer_id: int) -> grants.CustomerOffer | None:
        is_own = buyer_id == target.organization_id
        return grants.CustomerOffer(listing, customers.get(buyer_id), everything, is_own) if listing else None

    return [binding_status.of(each, offer(each.agent.organization_id)) for each in bindings]


def yet_to_accept(target: Agent) -> list[State]:
    """The bindings that have not accepted the target's present terms. Those whose calls are held up come first."""
    waiting = [each for each in _states(target) if each.pending]
    return sorted(waiting, key=lambda each: not (each.pending and each.pending.holds_up_calls))


def held_up(target: Agent) -> dict[str, list[str]]:
    """The capabilities that are paused or wait for a person, by the address of the buying agent."""
    pending = ((each.binding.agent.address, each.pending) for each in _states(target))
    return {buyer: names for buyer, each in pending if each and (names := [*each.paused, *each.need_person])}


def tell(target: Agent, **which: Any) -> None:
    """Raises and clears the notices of the bindings to the target. `which` is a filter on those bindings.

    It writes nothing where nothing changed. If there are many, `tell_some` deals with all but the first.
    """
    if last_id := _tell_batch(target, **which):
        UntoldBuyers.objects.update_or_create(target=target, defaults={"after_id": 0 if which else last_id})


def tell_some() -> bool:
    """Tells the next batch of a large drive-thru's buyers. Returns whether it found any."""
    return UntoldBuyers.objects.exists() and _tell_next_batch()


@transaction.atomic
def _tell_next_batch() -> bool:
    waiting = UntoldBuyers.objects.select_for_update(skip_locked=True, of=("self",)).select_related("target")
    if (untold := waiting.order_by("after_id").first()) is None:
        return False
    if last_id := _tell_batch(untold.target, pk__gt=untold.after_id):
        UntoldBuyers.objects.filter(pk=untold.pk).update(after_id=last_id)
    else:
        untold.delete()
    return True


def _tell_batch(target: Agent, **which: Any) -> int | None:
    """Returns the id of the last binding that it looked at, if more may follow."""
    if not (found := _states(target, _BATCH, **which)):
        return None
    awaited, agents = _is_awaited(target), [each.binding.agent_id for each in found]
    shown = Notice.objects.filter(kind__in=[*NOTICE_KINDS, DOWN], subject=target.address, agent__in=agents)
    told = {(each.agent_id, each.kind): (each.text, each.path) for each in shown}
    down = capabilities_that_are_down([target.pk])[target.pk]
    for state in found:
        agent = state.binding.agent
        _tell_of_outage(state, down, was_told=(agent.pk, DOWN) in told)
        news = _words_by_kind(state, is_awaited=awaited)
        for kind in NOTICE_KINDS:
            if (words := news.get(kind)) and (words.text, words.path) != told.get((agent.pk, kind)):
                notices.raise_notice(agent, kind, target, words.text, words.path)
            elif kind not in news and (agent.pk, kind) in told:
                notices.clear(agent, kind, target)
    return found[-1].binding.pk if len(found) == _BATCH else None


def capabilities_that_are_down(target_ids: list[int]) -> dict[int, set[str]]:
    """For each of these agents, the names of the capabilities whose source is not working."""
    down = Upstream.objects.filter(agent__in=target_ids, down_since__isnull=False)
    found = defaultdict(set)
    for agent_id, name in Capability.objects.filter(upstream__in=down).values_list("agent", "name"):
        found[agent_id].add(name)
    return found


def about_outage(state: State, down: set[str]) -> notices.Words | None:
    """What the binding's buyer is told while these capabilities are down. The cause is the publisher's own business."""
    agent, target = state.binding.agent, state.binding.target
    is_told_as_publisher = agent.organization_id == target.organization_id or target.is_outside_supplier
    if is_told_as_publisher or not (hit := [each for each in state.usable if each in down]):
        return None
    text = f"{target} is not working, so calls from {agent} to {', '.join(hit[:20])} may wait or fail."
    return notices.Words(f"{text} You will be told when it is back.", agent.get_absolute_url())


def _tell_of_outage(state: State, down: set[str], *, was_told: bool) -> None:
    agent, target = state.binding.agent, state.binding.target
    if (words := about_outage(state, down)) and not was_told:
        notices.alert(agent, DOWN, target, words.text, words.path)
    elif was_told and not words and state.usable and down.isdisjoint(state.binding.toggles):
        notices.recover(agent, DOWN, target, f"{target} is working again.", agent.get_absolute_url())
    elif was_told and not words:
        notices.clear(agent, DOWN, target)


def about(state: State) -> dict[str, notices.Words]:
    """What the binding's buyer should be told now, by the kind of notice."""
    return _words_by_kind(state, is_awaited=bool(state.missing) and _is_awaited(state.binding.target))


def _words_by_kind(state: State, *, is_awaited: bool) -> dict[str, notices.Words]:
    news = _notice_of_changes(state)
    if state.loss and not (is_awaited and state.missing):
        news["unavailable"] = notices.Words(state.loss, state.binding.agent.get_absolute_url())
    return news


def _notice_of_changes(state: State) -> dict[str, notices.Words]:
    """The notice's kind, with its text and its link. The link names the version, so each new change is told anew."""
    pending, binding = state.pending, state.binding
    if not pending:
        return {}
    consequences = pending.consequences()[:_MOST_SENTENCES] or ["Its calls go on, with the words that you accepted."]
    opening = f"{binding.target} changed {', '.join(pending.subjects[:20])} for {binding.agent}."
    path = f"{binding.changes_path}&version={pending.version[:8]}"
    text = " ".join([opening, *consequences, "Read the change, and accept it if you agree."])
    return {"paused" if pending.holds_up_calls else "terms_changed": notices.Words(text, path)}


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
