"""What follows any change to what a listing shows: its safeguards, its search entry and its buyers' notices."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from accounts.models import Agent, Organization
from drivethru import signals
from drivethru.actions import buyer_notices, logins, safeguards
from drivethru.search.listings import reindex

_Waiting = dict[Agent, set[int | None]]
"""For each agent, the ids of the customers whose own terms have changed. None stands for a change that all can see."""
_waiting: ContextVar[_Waiting | None] = ContextVar("offer_changes", default=None)


def announce(agent: Agent, customer: Organization | None = None) -> None:
    """Call it after a change, in the same transaction. `customer` says that only this customer's own terms changed."""
    customer_id = customer.pk if customer else None
    if (waiting := _waiting.get()) is None:
        _follow_up(agent, {customer_id})
    else:
        waiting.setdefault(agent, set()).add(customer_id)


@contextmanager
def together() -> Iterator[None]:
    """Follows up once for each agent when the block ends, so that a hundred changes do not cost a hundred times."""
    waiting: _Waiting = {}
    token = _waiting.set(waiting)
    try:
        yield
    finally:
        _waiting.reset(token)
    for agent, customer_ids in waiting.items():
        _follow_up(agent, customer_ids)


def _follow_up(agent: Agent, customer_ids: set[int | None]) -> None:
    safeguards.recompute(agent)
    logins.refresh(agent)
    signals.access_narrowed.send(None, target=agent, customer_ids=None if None in customer_ids else customer_ids)
    if None in customer_ids:
        reindex(agent)
        buyer_notices.forget_unused_terms(agent)
        buyer_notices.tell(agent)
    else:
        buyer_notices.tell(agent, agent__organization__in=customer_ids)
