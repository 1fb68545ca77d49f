"""Importing capabilities from upstreams: on demand, and again on a schedule."""

import asyncio
from datetime import timedelta
from importlib import import_module
from typing import Any

from django.conf import settings
from django.db.models import Q
from django.utils import timezone

from accounts.principals import Principal
from drivethru.actions import upstreams
from drivethru.models import Upstream
from drivethru.sdk.errors import DriveThruError
from drivethru.sources import Found, Source
from marketplace.lib import db, outbound
from marketplace.lib.errors import Refusal, invalid

_MODULES = {
    "a2a": "delegation.backends.a2a",
    "mcp": "delegation.backends.mcp",
    "connected": "delegation.backends.connected",
    "model": "delegation.hosted.loop",
}
_SECONDS = 90
_WHILE_DOWN = timedelta(seconds=30)


async def backend(kind: str) -> Any:
    """The module for a kind of upstream. Their libraries are large, so each is loaded on first use."""
    if kind not in _backends:
        _backends[kind] = await asyncio.to_thread(import_module, _MODULES[kind])
    return _backends[kind]


_backends: dict[str, Any] = {}


async def find(source: Source) -> Found:
    try:
        async with asyncio.timeout(_SECONDS):
            found: Found = await (await backend(source.kind)).inspect(source)
    except TimeoutError:
        raise invalid(f"It did not answer within {_SECONDS} seconds.", "url") from None
    except DriveThruError as error:
        field = {"endpoint_needed": "endpoint", "unauthenticated": "token"}.get(error.code, "url")
        raise invalid(source.redact(error.message), field) from None
    return found


def inspect(source: Source) -> Found:
    """What the upstream offers. It waits on the network, so call it outside any transaction."""
    return outbound.run(find(source))


def sync_now(actor: Principal, upstream: Upstream) -> None:
    actor.must_manage(upstream.agent.organization_id)
    if upstream.kind not in ("a2a", "mcp"):
        return
    try:
        upstreams.record_sync(upstream, inspect(upstream.source))
    except Refusal as refusal:
        upstreams.record_outage(upstream, refusal.detail)
        raise


def _claim_due() -> list[Upstream]:
    now = timezone.now()
    stale = Q(synced_at__lte=now - timedelta(seconds=settings.SYNC_SECONDS))
    down = Q(down_since__isnull=False, synced_at__lte=now - _WHILE_DOWN)
    due = Upstream.objects.filter(stale | down, kind__in=["a2a", "mcp"]).order_by("synced_at")[:10]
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
            await db.run(_record, upstream, await find(upstream.source))
        except Refusal as refusal:
            await db.run(_record, upstream, refusal.detail)

    await asyncio.gather(*map(sync, await db.run(_claim_due)))
