"""Running a step with its customer's own login, which is renewed once however many calls find it expired."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from datetime import timedelta
from typing import Any

from django.db.models import F, Q
from django.utils import timezone

from delegation.backends.base import Failed, Job, Link, Outcome
from delegation.runner import backend_loader
from drivethru import login_lookup
from drivethru.actions import logins
from drivethru.kinds.base import UpstreamSettings
from drivethru.models import Account
from drivethru.protocol.verdicts import ABOUT_THE_CLIENT, Ending, MissingScope, Trouble
from marketplace.lib.database import async_db, clock
from marketplace.lib.text import links

_RENEWAL_SECONDS = 40
"""Longer than both ways of asking a token endpoint can take."""
_LOOK_AGAIN_SECONDS = 0.1
_renewals: dict[int, asyncio.Task[None]] = {}

Work = Callable[[Job, Link], Awaitable[Outcome]]


class _RenewalRefused(Exception):
    pass


async def signed_in(work: Work, job: Job, link: Link) -> Outcome:
    """Does a backend's `run` or `cancel_remote` with the login that the job names, if it names one."""
    if job.account_of is None:
        return await work(job, link)
    account = await _fresh(job)
    if account is None:
        return _not_connected(job, link)
    outcome = await _attempt(work, job, link, account)
    if _is_refusal(outcome) and account.refresh_token:  # It may have been revoked, or have expired early.
        if (account := await _fresh(job, stale=account.version)) is None:
            return _not_connected(job, link)
        outcome = await _attempt(
            work, replace(job, recovering=job.recovering or "task_id" in link.remote), link, account
        )
    if isinstance(outcome, MissingScope):
        await async_db.run_until_it_succeeds(logins.note_missing_scope, account, outcome.scope)
        url = links.absolute(login_lookup.connect_path(job.source.id, job.account_of))
        outcome.message += f" Connect the customer's login again, and it will ask for that too ({url})."
    elif isinstance(outcome, Trouble) and _is_refusal(outcome):
        await async_db.run_until_it_succeeds(logins.note_refusal, account)
        url = links.absolute(login_lookup.connect_path(job.source.id, job.account_of))
        outcome.message = f"The customer's own login was refused. {outcome.message} Connect it again ({url})."
    elif account.is_refused and not isinstance(outcome, Trouble):
        await async_db.run_until_it_succeeds(logins.note_acceptance, account)
    return outcome


def _is_refusal(outcome: Outcome) -> bool:
    return isinstance(outcome, Trouble) and outcome.ending is Ending.UNAUTHENTICATED


async def _attempt(work: Work, job: Job, link: Link, account: Account) -> Outcome:
    source = job.source.signed_with(account.secret)
    try:
        outcome = await work(replace(job, source=source), link)
    except Trouble as trouble:
        outcome = trouble
    if isinstance(outcome, Trouble):
        outcome.message = source.redact(outcome.message)
    return replace(outcome, message=source.redact(outcome.message)) if isinstance(outcome, Failed) else outcome


def _not_connected(job: Job, link: Link) -> Outcome:
    refusal = login_lookup.required(job.target, job.source.id, job.account_of or None)
    if job.recovering or "task_id" in link.remote:
        return Trouble(Ending.UNAUTHENTICATED, refusal.detail, final=True)
    return Failed(refusal.detail, refusal.code)


def _find(job: Job) -> Account | None:
    mine = Account.objects.filter(upstream=job.source.id, organization=job.account_of or 0)
    return mine.filter(scope=login_lookup.scope_of(job.source)).first()


async def _fresh(job: Job, stale: int | None = None) -> Account | None:
    """The login with a working token. `stale` is a version that its upstream has just refused. Raises `Trouble`."""
    while account := await async_db.run_until_it_succeeds(_find, job):
        is_expired = stale is None and account.expires_at and account.expires_at <= timezone.now()
        if not account.refresh_token or not (is_expired or account.version == stale):
            return account
        stale = account.version
        if (renewal := _renewals.get(account.pk)) is None:
            renewal = _renewals[account.pk] = asyncio.create_task(_renew(job.source, account))
            renewal.add_done_callback(lambda done: done.cancelled() or done.exception())
        try:
            await asyncio.shield(renewal)  # A refresh token may work only once, so no cancel may lose the next one.
        except _RenewalRefused:
            return None
        except Trouble as shared:
            raise Trouble(Ending.UNSENT, shared.message, retry_after=shared.retry_after, final=shared.final) from None
    return None


async def _renew(source: UpstreamSettings, account: Account) -> None:
    """Renews the token, unless another process is renewing the same login."""
    same = Account.objects.filter(pk=account.pk, version=account.version)
    free = same.filter(Q(renewing_until=None) | Q(renewing_until__lt=clock.now()))
    try:
        backend = await backend_loader.module("delegation.backends.logins")
        if not await async_db.run_until_it_succeeds(
            free.update, renewing_until=clock.now() + timedelta(seconds=_RENEWAL_SECONDS)
        ):
            await asyncio.sleep(_LOOK_AGAIN_SECONDS)
            return
        token: dict[str, Any] = await backend.renew(source, account.refresh_token)
        values = logins.stored(token) | {"refresh_token": token["refresh_token"] or account.refresh_token}
        await async_db.run_until_it_succeeds(same.update, **values, version=F("version") + 1)
    except Trouble as trouble:
        if trouble.code == "invalid_grant":
            await async_db.run_until_it_succeeds(logins.note_refusal, account, is_final=True)
            return
        await async_db.run_until_it_succeeds(same.update, renewing_until=None)
        if trouble.code and trouble.code not in ABOUT_THE_CLIENT:
            # Servers spell a dead refresh token in many ways. The login is kept, in case this one means something else.
            await async_db.run_until_it_succeeds(logins.note_refusal, account)
            raise _RenewalRefused from None
        words = trouble.message.replace(account.refresh_token or "", "[secret]")
        final = trouble.ending is Ending.UNAUTHENTICATED  # It refuses the publisher's client, and no retry will help.
        raise Trouble(
            Ending.UNSENT,
            f"The customer's login could not be renewed. {words}",
            retry_after=trouble.retry_after,
            final=final,
        ) from None
    finally:
        del _renewals[account.pk]


async def finish_renewals() -> None:
    """Waits for the renewals that are under way, before this process ends."""
    if _renewals:
        await asyncio.wait(_renewals.values(), timeout=_RENEWAL_SECONDS)
