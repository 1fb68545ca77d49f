"""The transaction around every change to a chain."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from uuid import UUID

from django.db import transaction

from delegation.engine import approvals, dispatch, events, leasing, transitions
from delegation.engine.chain import Chain
from delegation.models import OPEN, Call, Phase, Status
from marketplace.lib.database import async_db, fast_queries


class _Held(threading.local):
    def __init__(self) -> None:
        self.chains: dict[UUID, Chain] = {}


_held = _Held()


@contextmanager
def locked(root: UUID | Call) -> Iterator[Chain]:
    """Opens a transaction and locks the chain's root call, given by its id or as a new row.

    When the block ends, webhooks are queued for what changed. After the commit, the calls that became ready are
    started and listeners are told.
    """
    if isinstance(root, UUID) and (outer := _held.chains.get(root)):
        with transaction.atomic():
            yield outer
            outer.insert_new()
        return
    with transaction.atomic():
        async_db.limit_waits()
        chain = Chain(root if isinstance(root, Call) else fast_queries.one(Call, pk=root, lock=True))
        _held.chains[chain.root_id] = chain
        try:
            yield chain
            _hand_out(chain)
            chain.insert_new()
            events.tell(chain)
        finally:
            del _held.chains[chain.root_id]
        _go_on_after_hook(chain)


def _go_on_after_hook(chain: Chain) -> None:
    """If a `before` hook's call has just ended, the call that waited for it goes on in the same transaction."""
    hook_call = chain.changed_calls.get(chain.root_id)
    if hook_call is None or not hook_call.hook or hook_call.is_open or hook_call.pk in chain.added:
        return
    if not hook_call.hook["is_before"]:
        return
    for call_id, root_id in Call.objects.filter(OPEN, pk=hook_call.hook["call_id"]).values_list("pk", "root_id"):
        with locked(root_id) as its_chain:
            approvals.resume_after_hook(its_chain, its_chain.call(call_id))


def _hand_out(chain: Chain) -> None:
    woken: set[tuple[UUID, str]] = set()
    while True:
        for call in list(chain.changed_calls.values()):
            if call.parent_id and call.status != Status.RUNNING and (call.pk, call.status) not in woken:
                woken.add((call.pk, call.status))
                transitions.wake(chain, chain.call(call.parent_id))
        if not chain.ready:
            return
        _, call = chain.ready.popitem()
        if call.phase != Phase.READY:
            continue
        # A step that can start in this process is claimed in the transaction that made it ready.
        if (runner := dispatch.runner) and runner.takes_at_once(call):
            if job := leasing.lease(chain, call):
                transaction.on_commit(partial(runner.start, job))
        elif dispatch.hint:
            transaction.on_commit(partial(dispatch.hint, call.pk), robust=True)
