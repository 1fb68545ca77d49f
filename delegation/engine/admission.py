"""Identifies the caller at an agent's own A2A or MCP endpoint, before its request is read."""

from collections.abc import Callable

from accounts.principals import Principal
from delegation import policy
from delegation.engine import refusal_log
from marketplace.lib.database.lookup_cache import postgres_cache


def admit(credential: str, identify: Callable[[], Principal], address: str) -> tuple[Principal, policy.Grant]:
    """Who has come to an agent's own endpoint, and what they may use there."""
    with postgres_cache.checked_at_once((hash(credential), address)):
        actor = identify()
        with refusal_log.noted(actor, address):
            return actor, policy.grant_or_past(actor, address)
