"""A capability's name in words, as people read it before its identifier."""

import re
from uuid import UUID

from django.db.models import Q
from django.utils.text import Truncator

from accounts.models import Agent
from accounts.principals import Principal
from delegation.models import Call
from drivethru import terms
from drivethru.models import Binding, Capability

_LONGEST = 80


def in_words(name: str, title: str = "") -> str:
    """The title that its source gives it or, with none, its name as a phrase: `placeOrder` reads as "Place order"."""
    if not title.strip() or title == name:
        title = re.sub(r"[-_]+", " ", re.sub(r"(?<=[a-z])[A-Z](?=[a-z])", lambda found: f" {found[0].lower()}", name))
    words = Truncator(" ".join(title.split()).removesuffix(".") or name).chars(_LONGEST)
    return words[:1].upper() + words[1:]


def bindings_of(calls: list[Call]) -> dict[tuple[int | None, int], Binding]:
    outgoing = [each for each in calls if each.caller_agent_id and not each.verified]
    pairs = Q(agent__in={each.caller_agent_id for each in outgoing}, target__in={each.target_id for each in outgoing})
    return {(each.agent_id, each.target_id): each for each in Binding.objects.filter(pairs)}


def of_calls(reader: Principal, calls: list[Call]) -> dict[UUID, str]:
    """Each call's capability in words. For a buyer's bound agent, those are the words that the buyer accepted."""
    named = {"agent__in": {each.target_id for each in calls}, "name__in": {each.capability for each in calls}}
    rows = Capability.objects.filter(**named).values_list("agent", "name", "title", "terms_digest")
    present = {(agent_id, name): (title, digest) for agent_id, name, title, digest in rows}
    bindings = bindings_of([each for each in calls if each.caller_org_id == reader.organization.pk])
    accepted: dict[str, str] = {}
    titles = {}
    for call in calls:
        title, digest = present.get((call.target_id, call.capability), ("", ""))
        binding = bindings.get((call.caller_agent_id, call.target_id))
        if binding and (earlier := binding.toggles.get(call.capability, "")) != digest:
            if earlier not in accepted:
                accepted[earlier] = next((each.title for each in terms.stored(call.target_id, [earlier]).values()), "")
            title = accepted[earlier]
        titles[call.pk] = in_words(call.capability, title)
    return titles


def suppliers_of(calls: list[Call]) -> dict[UUID, str]:
    """The name of each call's supplier, as its buyer accepted that. For a call to a colleague it is the agent's."""
    targets = Agent.objects.select_related("organization").in_bulk({each.target_id for each in calls})
    bindings, names = bindings_of(calls), {}
    for call in calls:
        target, binding = targets[call.target_id], bindings.get((call.caller_agent_id, call.target_id))
        present = target.name if call.verified else target.organization.name
        names[call.pk] = binding.listing_terms["publisher"] if binding else present
    return names
