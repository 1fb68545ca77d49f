"""Importing capabilities from upstreams: on demand, and again on a schedule."""

import asyncio
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import timedelta

from django.conf import settings
from django.db.models import Q, Window
from django.db.models.functions import RowNumber
from django.utils import timezone

from accounts.principals import Principal
from delegation.runner import backend_loader
from drivethru import kinds
from drivethru.actions import upstream_drafts, upstreams
from drivethru.kinds.base import LOST, UpstreamSettings
from drivethru.kinds.offers import Found
from drivethru.models import Upstream
from drivethru.protocol import schema_validation
from drivethru.protocol.errors import DriveThruError
from drivethru.protocol.verdicts import Ending, Trouble
from marketplace.lib.database import async_db
from marketplace.lib.errors import Refusal, invalid
from marketplace.lib.http import outbound

MOST_AT_ONCE = 4
_importing: Counter[int | None] = Counter()
_counting = threading.Lock()
_SECONDS = 90
_FIELDS = {
    "endpoint_needed": "endpoint",
    "server_needed": "server",
    "account_needed": "account",
    "unknown_operation": "operations",
    "unauthenticated": "token",
}
"""The key to mend after each of these errors."""
_WHILE_DOWN = timedelta(seconds=30)


async def find(source: UpstreamSettings) -> Found:
    if source.is_lost:
        raise invalid(LOST, "url")
    try:
        async with asyncio.timeout(_SECONDS):
            found: Found = await (await backend_loader.backend(source.kind.name)).inspect(source)
            found = await _with_sign_in(source, found)
    except TimeoutError:
        raise invalid(f"It did not answer within {_SECONDS} seconds.", "url") from None
    except Trouble as trouble:
        raise invalid(
            source.redact(trouble.message), "token" if trouble.ending is Ending.UNAUTHENTICATED else "url"
        ) from None
    except DriveThruError as error:
        raise invalid(source.redact(error.message), _FIELDS.get(error.code, "url")) from None
    return replace(found, notes=(*found.notes, *await asyncio.to_thread(_broken_schemas, found)))


async def _with_sign_in(source: UpstreamSettings, found: Found) -> Found:
    """Adds where customers sign in.

    Where customers sign in is learned once for an address, so that no later metadata can move their tokens.
    """
    account = source.config.get("account", {})
    if not source.kind.names_its_oauth_server or account.get("kind") != "oauth" or "token_url" in account:
        return found
    logins = await backend_loader.module("delegation.backends.logins")
    learned = source.facts.get("account")
    if learned is None:
        learned = await logins.discover(source.config["url"])
    else:
        with suppress(DriveThruError):
            now = await logins.discover(source.config["url"])
            is_same_server = all(now[key] == learned[key] for key in ("authorize_url", "token_url"))
            learned = now | {"resource": learned["resource"]} if is_same_server else learned
    return replace(found, facts=found.facts | {"account": learned})


def _broken_schemas(found: Found) -> list[str]:
    broken = ((each.name, schema_validation.broken_keywords(each.input_schema or {})) for each in found.offers)
    words = "In the arguments of '{}', this cannot be checked and is skipped: {}. The rest is checked."
    return [words.format(name, "; ".join(keywords[:5])) for name, keywords in broken if keywords][:20]


@contextmanager
def importing(actor: Principal | None) -> Iterator[None]:
    """Wraps a wait for upstreams. It gives up the database connection, and limits an organization's imports at once."""
    name = actor.organization.pk if actor else None
    with _counting:
        if name and _importing[name] >= MOST_AT_ONCE:
            words = f"Your organization is already importing from {MOST_AT_ONCE} sources. Try again when one has ended."
            raise Refusal("rate_limited", words, retry_after=5)
        _importing[name] += 1
    try:
        async_db.release_connection()
        yield
    finally:
        with _counting:
            _importing[name] -= 1


def inspect(source: UpstreamSettings) -> Found:
    """What the upstream offers. Call it inside `importing`."""
    return outbound.run(find(source))


def inspect_as(actor: Principal, source: UpstreamSettings) -> Found:
    with importing(actor):
        return inspect(source)


def sync_now(actor: Principal, upstream: Upstream) -> upstreams.SyncReport:
    actor.must_manage(upstream.agent.organization_id)
    if upstream.traits.dials_in:
        return upstreams.SyncReport()
    with importing(actor):
        try:
            found = inspect(upstream_drafts.to_import(upstream))
            if found.problem:
                raise invalid(found.problem)
            return upstreams.record_sync(upstream, found)
        except Refusal as refusal:
            upstreams.record_outage(upstream, refusal.detail)
            raise


def _claim_due() -> list[Upstream]:
    now = timezone.now()
    stale = Q(synced_at__lte=now - timedelta(seconds=settings.SYNC_SECONDS))
    import_can_tell = Q(failed_in_call=False) | Q(kind__in=kinds.names("import_proves_it_works"))
    down = Q(import_can_tell, down_since__isnull=False, synced_at__lte=now - _WHILE_DOWN)
    place = Window(RowNumber(), partition_by="agent__organization", order_by="synced_at")
    waiting = Upstream.objects.filter(stale | down, kind__in=kinds.names("syncs")).annotate(place=place)
    due = waiting.filter(place__lte=MOST_AT_ONCE).order_by("place", "synced_at")[:40]
    return [each for each in due if Upstream.objects.filter(pk=each.pk, synced_at=each.synced_at).update(synced_at=now)]


def _record(asked: Upstream, found: Found | str) -> None:
    for upstream in Upstream.objects.filter(pk=asked.pk):
        if (upstream.config, upstream.secrets) != (asked.config, asked.secrets):
            return  # Its publisher changed it while we were asking.
        try:
            if isinstance(found, str):
                raise invalid(found)
            upstreams.record_sync(upstream, found)
        except Refusal as refusal:
            upstreams.record_outage(upstream, refusal.detail)


async def sync_due() -> None:
    async def sync(upstream: Upstream) -> None:
        try:
            await async_db.run(_record, upstream, await find(await async_db.run(upstream_drafts.to_import, upstream)))
        except Refusal as refusal:
            await async_db.run(_record, upstream, refusal.detail)

    await asyncio.gather(*map(sync, await async_db.run(_claim_due)))
