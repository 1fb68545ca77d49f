"""Proving that a domain is an organization's own. The mark says who it is, and gives it no right."""

import asyncio
import re
import secrets
from contextlib import suppress
from datetime import timedelta
from urllib.parse import urlsplit

import idna
from django.db import transaction
from django.utils import timezone

from accounts import audit, notices
from accounts.models import AuditEntry, Domain, Organization
from accounts.principals import Principal
from marketplace.lib.database import async_db
from marketplace.lib.errors import invalid, one
from marketplace.lib.http import dns_txt, rate_limits

MISSES = 3
"""The mark goes once its record has been missing on this many days in a row."""
_DAY, _WHILE_UNPROVED = timedelta(days=1), timedelta(hours=1)
_LONGEST_SILENCE = timedelta(days=30)
_NAME = re.compile(r"([a-z0-9-]+\.)+[a-z][a-z0-9-]+")
PAGE = "/settings/domain/"


def _clean(typed: str) -> str:
    """Gives the domain in ASCII, so that no letter of another script can pass for a familiar one."""
    if "@" in typed:
        raise invalid("That is an email address. Give only the domain, such as example.com.", "domain")
    with suppress(ValueError):
        host = urlsplit(typed.strip() if "://" in typed else f"//{typed.strip()}").hostname or ""
        if _NAME.fullmatch(name := idna.encode(host.removesuffix("."), uts46=True).decode()) and len(name) <= 240:
            return name
    raise invalid("That is not a domain. Write it like example.com.", "domain")


def of(actor: Principal) -> Domain | None:
    return Domain.objects.filter(pk=actor.organization.pk).first()


def _mark(organization: Organization, name: str) -> None:
    organization.domain = name
    organization.save(update_fields=["domain"])


@transaction.atomic
def claim(actor: Principal, typed: str) -> Domain:
    """Starts the proof of a domain, in place of any other. Naming the same one again changes nothing."""
    actor.must_own()
    name, before = _clean(typed), of(actor)
    if before and before.name == name:
        return before
    withdraw(actor)
    audit.record(actor, "domain.claimed", name)
    due_at = timezone.now() + _WHILE_UNPROVED
    return Domain.objects.create(organization=actor.organization, name=name, token=secrets.token_hex(16), due_at=due_at)


@transaction.atomic
def withdraw(actor: Principal) -> None:
    actor.must_own()
    Organization.objects.select_for_update(no_key=True).get(pk=actor.organization.pk)
    if before := of(actor):
        audit.record(actor, "domain.removed", before.name)
        notices.clear(actor.organization, "domain_unproved", "")
        before.delete()
        _mark(actor.organization, "")


def check_now(actor: Principal) -> Domain:
    actor.must_own()
    domain = one(filter(None, [of(actor)]), "domain")
    rate_limits.spend(f"domain:{actor.organization.pk}", per_minute=20, what="checks of a domain")
    async_db.release_connection()
    _note(domain, dns_txt.records(domain.record_name))
    actor.organization.refresh_from_db(fields=["domain"])
    return one(filter(None, [of(actor)]), "domain")


def _claim_due() -> list[Domain]:
    now = timezone.now()
    due = Domain.objects.filter(due_at__lte=now).order_by("due_at")[:8]
    later = now + _WHILE_UNPROVED
    return [each for each in due if Domain.objects.filter(pk=each.pk, due_at=each.due_at).update(due_at=later)]


async def check_due() -> None:
    async def check(domain: Domain) -> None:
        await async_db.run(_note, domain, await asyncio.to_thread(dns_txt.records, domain.record_name))

    await asyncio.gather(*map(check, await async_db.run(_claim_due)))


@transaction.atomic
def _note(checked: Domain, found: list[str] | None) -> None:
    """Stores the result of a DNS check. `found` is None if DNS did not answer, which proves nothing either way."""
    organization = Organization.objects.select_for_update(no_key=True).get(pk=checked.pk)
    if (domain := Domain.objects.filter(pk=checked.pk, token=checked.token).first()) is None:
        return
    now = domain.checked_at = timezone.now()
    if domain.record_value in (each.strip(' "').lower() for each in found or ()):
        _proved(organization, domain)
    elif found is None:
        domain.problem = "DNS did not answer, which counts neither way. It is asked again within the hour."
    else:
        has = "has a TXT record, but not with this value" if found else "has no TXT record yet"
        domain.problem = f"{domain.record_name} {has}. A change to DNS can take some hours to spread."
        if organization.domain and not (domain.missed_at and now - domain.missed_at < _DAY * 0.9):
            domain.misses, domain.missed_at = domain.misses + 1, now
    is_stale = domain.proved_at and now - domain.proved_at > _LONGEST_SILENCE
    if loses_mark := organization.domain and (domain.misses >= MISSES or is_stale):
        _mark(organization, "")
    domain.due_at = now + (_DAY if organization.domain and found is not None else _WHILE_UNPROVED)
    domain.save()
    if loses_mark:
        notices.raise_notice(organization, "domain_unproved", "")
    elif organization.domain and domain.misses:
        notices.alert(organization, "domain_unproved", "")


def _proved(organization: Organization, domain: Domain) -> None:
    domain.proved_at, domain.problem, domain.misses, domain.missed_at = timezone.now(), "", 0, None
    notices.recover(organization, "domain_unproved", "", f"{domain.name} is proved again.", PAGE)
    if not organization.domain:
        _mark(organization, domain.name)
        AuditEntry.objects.create(
            organization=organization, actor="Drive-Thru", action="domain.proved", subject=domain.name
        )
