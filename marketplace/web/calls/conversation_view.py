"""A conversation as turns: what was asked, what happened meanwhile, and the reply."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db.models import OuterRef, Subquery

from accounts.models import Agent
from accounts.principals import Principal
from delegation import access
from delegation.engine import quote_lists
from delegation.hosted.visible_setup import consulted_in
from delegation.models import Call, Conversation, Entry, ToolUse
from marketplace.web.calls import tree
from marketplace.web.calls.tree import Node
from marketplace.web.inbox.cards import cards


@dataclass(frozen=True)
class Event:
    at: datetime
    kind: str
    """`call` for a `Node` below, `question` for a `Card`, `tool` for a `ToolUse`, or `post` for an `Entry`."""
    what: Any


@dataclass(frozen=True)
class Turn:
    node: Node
    events: list[Event]


def turns(reader: Principal, calls: list[Call]) -> list[Turn]:
    nodes = tree.chains(reader, [call.root_id for call in calls])
    inside = _hosted_events(reader, [*calls, *(node.row for node in nodes.values() if node.row.is_subagent)])
    questions = [asked.row for node in nodes.values() for asked in node.asked]
    card_of = {card.row.pk: card for card in cards(reader, questions)}
    found = []
    for call in calls:
        node, events = nodes[str(call.pk)], inside[call.pk]
        for each in node.walk():
            if each is not node:
                events.append(Event(each.row.created_at, "call", each))
                events += [event for event in inside[each.row.pk] if event.kind == "tool"]
            events += [Event(asked.row.created_at, "question", card_of[asked.row.pk]) for asked in each.asked]
        found.append(Turn(node, sorted(events, key=lambda event: event.at)))
    return found


def _hosted_events(reader: Principal, calls: list[Call]) -> dict[UUID, list[Event]]:
    """What a hosted agent posted is for its caller too. Its use of tools stays in its own organization."""
    events: dict[UUID, list[Event]] = defaultdict(list)
    hosted = [call for call in calls if call.hosted]
    for post in Entry.objects.filter(call__in=hosted, posted=True).defer("raw"):
        events[post.call_id].append(Event(post.at, "post", post.seen_by(reader.organization.pk)))
    served = [call for call in hosted if call.target_org_id == reader.organization.pk]
    for use in (
        ToolUse.objects.filter(entry__call__in=served).select_related("entry").defer("entry__raw").order_by("id")
    ):
        if use.name == "run_subagent" and use.child_id:
            continue  # Its call has a row.
        vars(use)["consulted"] = list(dict.fromkeys(name for each in consulted_in(use).values() for name in each))
        events[use.entry.call_id].append(Event(use.entry.at, "tool", use))
    return events


def openings(reader: Principal, agent: Agent) -> Iterable[UUID]:
    """The id of the first call in each of the agent's conversations that the reader may see, newest first."""
    found = Conversation.objects.filter(target=agent).exclude(caller_key=Principal.of_agent(agent).key)
    found = found.exclude(channel=quote_lists.CHANNEL)
    if agent.organization_id != reader.organization.pk:
        found = found.filter(caller_org_id=reader.organization.pk)
    seen = access.calls(reader).filter(conversation=OuterRef("pk")).order_by("id").values("pk")
    opened = found.annotate(opening=Subquery(seen[:1])).filter(opening__isnull=False)
    return opened.order_by("-id").values_list("opening", flat=True)
