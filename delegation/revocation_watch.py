"""Ending an open socket, stream or wait the moment that its credential stops working."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from uuid import UUID

from django.utils import timezone

from accounts import revocation
from accounts.models import AccessChange
from accounts.principals import Principal, unauthenticated
from delegation.models import OPEN, Call
from marketplace.lib.concurrency import bus
from marketplace.lib.database import async_db
from marketplace.lib.errors import Refusal

_LOOK_SECONDS = 1
"""A change that the command line makes sends no hint, and is found this way."""
_RECENT = timedelta(seconds=20)


class RevocationWatch:
    """Watches the credential of one open socket, stream or wait."""

    def __init__(self, identify: Callable[[], Principal], principal: Principal | None = None) -> None:
        self._identify, self.principal = identify, principal
        self.on_change: Callable[[], None] = lambda: None
        """Called when somebody's access in its organization has changed, and its own credential still works."""
        self._timeout = asyncio.timeout(None)

    def identify(self) -> Principal:
        self.principal = self._identify()
        return self.principal

    @asynccontextmanager
    async def kept(self) -> AsyncIterator[None]:
        """Interrupts the block with `unauthenticated` once the credential no longer works."""
        _open.add(self)
        try:
            async with self._timeout:
                yield
        except TimeoutError:
            if not self._timeout.expired():
                raise
            raise unauthenticated() from None
        finally:
            _open.discard(self)

    async def _check(self) -> None:
        try:
            await async_db.run(self.identify)
        except Refusal:
            if self in _open and not self._timeout.expired():
                self._timeout.reschedule(0)
        else:
            self.on_change()


_open: set[RevocationWatch] = set()


def _news(call_ids: set[UUID]) -> tuple[dict[int, int], set[UUID]]:
    """Recent changes with their organizations, and which of these calls have ended, so that their tokens are dead."""
    changes = AccessChange.objects.filter(at__gte=timezone.now() - _RECENT).values_list("pk", "organization_id")
    serving = Call.objects.filter(OPEN, pk__in=call_ids, stop="").values_list("pk", flat=True)
    return dict(changes), call_ids - set(serving)


async def watch() -> None:
    """Checks the open connections' credentials after each change of access, for as long as the
    process serves requests.
    """
    seen: set[int] = set()
    with bus.listen(revocation.CHANGED) as hints:
        while True:
            await hints.next(_LOOK_SECONDS)
            known = {each: each.principal for each in _open if each.principal}
            with suppress(*async_db.CONNECTION_ERRORS):
                if not known:
                    continue
                changes, ended = await async_db.run(_news, {each.call_id for each in known.values() if each.call_id})
                changed = {organization for pk, organization in changes.items() if pk not in seen}
                for each in list(_open):
                    who = each.principal
                    has_expired = who and who.api_key and who.api_key.has_expired
                    if who and (has_expired or who.organization.pk in changed or who.call_id in ended):
                        await each._check()
                seen = set(changes)


def forget_old_changes() -> None:
    if (old := AccessChange.objects.filter(at__lt=timezone.now() - 10 * _RECENT)).exists():
        old.delete()
