"""Works out what a change loosens and whom it cuts off, by comparing every part's permissions before and after it.

No action has to describe itself. The site's confirmations, a dry run and `--accept-changes` all come here.

Each permission that has been in a manifest, applied or exported, is recorded. If a later manifest adds a recorded
permission, then somebody took that away in between, so giving it back must be accepted explicitly.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial

from django.db import transaction

from accounts.models import Agent, Organization, RecordedPermission
from accounts.parts import registry
from accounts.parts.permissions import Consequence, Permission, Permissions, compare
from accounts.parts.stored import Stored
from marketplace.lib.text import jsonio

_Owner = Agent | Organization
_Snapshot = dict[_Owner, Permissions]
_BATCH = 30_000
"""SQLite takes at most 32,766 values in one query."""


def _snapshot(owners: list[_Owner]) -> _Snapshot:
    """Reads the owners afresh, with the organization of each agent among them."""
    agent_ids = [each.pk for each in owners if isinstance(each, Agent)]
    agents = Agent.objects.filter(pk__in=agent_ids).select_related("organization").order_by("pk")
    stored = Stored(agents, Organization.objects.filter(pk__in=set(map(_organization_id, owners))).order_by("pk"))
    snapshot: _Snapshot = {}
    for owner in stored.owners:
        by_key: Permissions = snapshot.setdefault(owner, defaultdict(list))
        for part in registry.parts_of(type(owner)):
            for permission in part.permissions(stored, owner):
                by_key[permission.key].append(permission)
    return snapshot


def _digest(owner: _Owner, permission: Permission) -> str:
    bounds = {name: sorted(most) if isinstance(most, frozenset) else most for name, most in permission.bounds.items()}
    return jsonio.digest([str(owner), permission.key, sorted(bounds.items())])[:32]


def _organization_id(owner: _Owner) -> int:
    return owner.organization_id if isinstance(owner, Agent) else owner.pk


def _recorded(digests: Iterable[str]) -> set[str]:
    wanted = list(digests)
    batches = (wanted[start : start + _BATCH] for start in range(0, len(wanted), _BATCH))
    known = RecordedPermission.objects.values_list("digest", flat=True)
    return {each for batch in batches for each in known.filter(digest__in=batch)}


def _recordable(snapshot: _Snapshot) -> dict[str, int]:
    """The digest of each permission that a manifest could give back, with the id of its organization."""
    return {
        _digest(owner, each): _organization_id(owner)
        for owner, by_key in snapshot.items()
        for permissions in by_key.values()
        for each in permissions
        if each.widens or (each.loosens and not each.is_safeguard)
    }


def _record(recordable: dict[str, int], known: set[str]) -> None:
    new = [
        RecordedPermission(digest=each, organization_id=recordable[each]) for each in sorted(recordable.keys() - known)
    ]
    RecordedPermission.objects.bulk_create(new, ignore_conflicts=True)


def record(owners: Iterable[_Owner]) -> None:
    """Notes that a manifest now exists with the present permissions of these agents and organizations."""
    recordable = _recordable(_snapshot(list(owners)))
    _record(recordable, _recorded(recordable))


@contextmanager
def watched(owners: Iterable[_Owner], *, is_manifest: bool = False) -> Iterator[list[Consequence]]:
    """Gives a list that, once the block has ended, holds what its changes meant for these agents and organizations."""
    owners, found = list(owners), list[Consequence]()
    before = _snapshot(owners)
    yield found
    after = _snapshot(owners)
    recordable = _recordable(before) | _recordable(after) if is_manifest else {}
    known = _recorded(recordable)
    for owner, permissions in before.items():
        consequences = compare(permissions, after[owner], partial(_is_among, known, owner))
        found += [each for each in consequences if is_manifest or not each.is_evident]
    found[:] = dict.fromkeys(found)
    _record(recordable, known)


def _is_among(digests: set[str], owner: _Owner, permission: Permission) -> bool:
    return _digest(owner, permission) in digests


@transaction.atomic
def of(agents: Iterable[Agent], change: Callable[[], object]) -> list[Consequence]:
    """Makes the change, works out its consequences, and rolls it back."""
    with watched(agents) as found:
        change()
    transaction.set_rollback(True)
    return found
