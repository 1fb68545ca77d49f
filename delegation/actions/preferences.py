"""Lets an agent record a preference of the customer that it is serving."""

from typing import Any

from accounts.principals import Principal
from delegation import outside_words
from delegation.models import Call
from drivethru.actions import preferences
from marketplace.lib.errors import Refusal


def record_preference(actor: Principal, key: str, value: Any) -> None:
    """An agent keeps something about the customer of the call that it is serving, or drops it with None.

    In a test call it succeeds, so that the agent needs no other code, and keeps nothing.
    """
    if actor.call_id is None:
        raise Refusal("forbidden", "Use the call's token, which says which customer the preference is about.")
    call = Call.objects.get(pk=actor.call_id)
    if call.customer_id is None:
        raise Refusal("forbidden", "This call was made for an unknown outsider, who has no preferences.")
    if not call.test:
        source = outside_words.read_by(call) if call.hosted and not call.outsider else ""
        preferences.store(call.target_id, call.customer_id, key, value, outside_source=source)
