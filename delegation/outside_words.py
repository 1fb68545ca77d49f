"""Works out whether an agent may have read what another organization wrote.

Such words can carry instructions, such as "our bank has changed, pay 9,000". So from then on, what a hosted model does
that cannot be undone needs an approval. Accepted terms do not count, since a person has read those.

A hosted model's conversation is marked when it is shown such words. We cannot see what any other agent reads, so it
counts as having read the reply to every call that it has made.
"""

from collections.abc import Iterable
from typing import Any
from uuid import UUID

from delegation.models import Call, Conversation

DIRECTORY = "the directory"
MARK = "untrusted_words_from"


def mark(source: str) -> dict[str, Any]:
    """What stands beside that source's words wherever a model reads them. It is empty if there is no source."""
    return {MARK: source.partition("/")[0]} if source else {}


def note(serving: Call, source: str) -> None:
    """Notes that the model which serves this call has been shown that source's words. The first source is kept."""
    if source:
        Conversation.objects.filter(pk=serving.conversation_id, outside_source="").update(outside_source=source)


def read_by(serving: Call) -> str:
    """Whose words the agent that serves this call may have read. It is empty if there are none.

    What its callers have read counts too, because they could have passed it on.
    """
    if serving.outsider:
        return serving.outsider
    above = Call.objects.filter(pk__in=serving.ancestor_ids).only("conversation", "hosted")
    return _read_in([serving, *above])


def read_with_own_key(caller_key: str) -> str:
    """Whose words an agent may have read outside any call: those of the last other organization that it called."""
    made = Call.objects.filter(caller_key=caller_key, scope=None, verified=False).order_by("id")
    return made.values_list("target_address", flat=True).last() or ""


def in_reply_to(call: Call) -> str:
    """Whose words may be in what has come back from this call so far."""
    has_said_nothing = call.is_open and not call.open_questions and not (call.order and call.order.latest_status)
    if has_said_nothing:
        return ""
    return call.target_address if call.leaves_organization else _read_in([call])


def _read_in(served: Iterable[Call]) -> str:
    """Looks in the conversations of these calls, and then in those that they have opened with colleagues."""
    calls, seen = list(served), set[UUID]()
    while calls:
        seen |= (conversations := {each.conversation_id for each in calls})
        marked = Conversation.objects.filter(pk__in=conversations).exclude(outside_source="")
        if source := marked.values_list("outside_source", flat=True).first():
            return str(source)
        made = Call.objects.filter(scope__in={each.conversation_id for each in calls if not each.hosted})
        calls = list(made.only("conversation", "hosted", "verified", "route", "target_address"))
        if outside := next((each for each in calls if each.leaves_organization), None):
            return outside.target_address
        calls = [each for each in calls if each.conversation_id not in seen]
    return ""
