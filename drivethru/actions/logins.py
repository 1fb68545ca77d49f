"""Each customer's own login at an upstream: connecting it, losing it, and telling the customer."""

from datetime import timedelta
from typing import Any

from django.db import transaction
from django.db.models import Exists, F, OuterRef
from django.utils import timezone

from accounts import audit, notices
from accounts.models import Agent, Notice, Organization
from accounts.principals import Principal
from drivethru import grants, login_lookup
from drivethru.login_lookup import Login
from drivethru.models import Account, Binding, Capability, Upstream
from marketplace.lib.errors import invalid, not_found
from marketplace.lib.text import links

MAX_KEY = 8000
_NOTICE = "account"


def visible(actor: Principal, address: str) -> list[Login]:
    """The logins that an agent wants from this organization. One that is connected stays within its reach."""
    held = [each for each in login_lookup.held_by(actor.organization) if each.upstream.agent.address == address.lower()]
    listed = grants.offers_to(grants.live_listings().filter(agent__address=address.lower()), actor.organization.pk)
    for offer in (each for each in listed if each.is_visible):
        return [] if offer.is_own else login_lookup.at_agent(offer.listing.agent, actor.organization.pk)
    if not held:
        raise not_found("drive-thru")
    return held


def connect_key(actor: Principal, login: Login, secret: str) -> None:
    actor.must_manage(login.organization_id)
    if login.kind != "key":
        raise invalid(
            f"This account is connected by signing in, in a browser ({links.absolute(login.path)}).", "secret"
        )
    secret = secret.strip()
    if not login.source.account.get("header") and secret.lower().startswith("bearer "):
        secret = secret[len("bearer ") :].strip()
    if not (0 < len(secret) <= MAX_KEY and secret.isascii() and secret.isprintable()):
        raise invalid(f"A key is one line of plain ASCII, of up to {MAX_KEY:,} characters.", "secret")
    connect(actor, login, {"access_token": secret})


def stored(token: dict[str, Any]) -> dict[str, Any]:
    """An account's fields for a token, which counts as expired a little early so that it lasts out a request."""
    seconds = token.get("expires_in")
    expires_at = timezone.now() + timedelta(seconds=seconds - min(30, seconds / 10)) if seconds else None
    return {"secret": token["access_token"], "expires_at": expires_at, "renewing_until": None, "is_refused": False}


@transaction.atomic
def connect(actor: Principal, login: Login, token: dict[str, Any]) -> None:
    """`token` has an `access_token`, and any `refresh_token` and `expires_in`."""
    actor.must_manage(login.organization_id)
    upstream = Upstream.objects.select_for_update(no_key=True).filter(pk=login.upstream.pk).first()
    if upstream is None or login_lookup.is_blocked(login):
        raise not_found("account")
    if upstream.source.account_scope != login.source.account_scope:
        raise invalid("The publisher has just changed where this login goes, so nothing was saved. Start again.")
    values = stored(token) | {
        "refresh_token": token.get("refresh_token"),
        "scope": login_lookup.scope_of(login.source),
        "connected_by": actor.user.email if actor.user else actor.address,
        "connected_at": timezone.now(),
    }
    mine = {"upstream": upstream, "organization": actor.organization}
    if not Account.objects.filter(**mine).update(**values, version=F("version") + 1):
        Account.objects.create(**mine, **values)
    audit.record(actor, "account.connected", f"{upstream.agent} {login.source.account_name}")
    notices.clear(actor.organization, _NOTICE, upstream.pk)


@transaction.atomic
def disconnect(actor: Principal, login: Login) -> None:
    actor.must_manage(login.organization_id)
    if Account.objects.filter(upstream=login.upstream, organization=actor.organization).delete()[0]:
        audit.record(actor, "account.disconnected", f"{login.upstream.agent} {login.source.account_name}")
        notices.clear(actor.organization, _NOTICE, login.upstream.pk)


def _tell(organization: Organization, upstream: Upstream, text: str) -> None:
    notices.raise_notice(
        organization, _NOTICE, upstream.pk, text, login_lookup.connect_path(upstream.pk, organization.pk)
    )


@transaction.atomic
def note_refusal(account: Account, *, is_final: bool = False) -> None:
    """Notes that the upstream refused this login. The customer is told, and it does not count as an outage."""
    same = Account.objects.filter(pk=account.pk, version=account.version)
    if same.delete()[0] if is_final else same.update(is_refused=True):
        how = "has ended" if is_final else "was refused"
        text = f"Your login at {account.upstream.agent} {how}, so your calls there fail. Connect it again."
        _tell(account.organization, account.upstream, text)


@transaction.atomic
def note_missing_scope(account: Account, scope: str) -> None:
    """The next sign-in asks for this scope too. The login goes on working for the other tools."""
    wanted = " ".join(dict.fromkeys([*account.further_scopes.split(), *scope.split()]))[:2000]
    Account.objects.filter(pk=account.pk).update(further_scopes=wanted)
    text = f"A tool at {account.upstream.agent} needs more rights than your login has. To use it, connect that again."
    _tell(account.organization, account.upstream, text)


@transaction.atomic
def note_acceptance(account: Account) -> None:
    Account.objects.filter(pk=account.pk).update(is_refused=False)
    notices.clear(account.organization, _NOTICE, account.upstream_id)


def refresh(agent: Agent) -> None:
    """Clears the logins that would now go elsewhere, and tells each buyer whose binding needs one that it lacks."""
    held = Exists(Account.objects.filter(upstream=OuterRef("pk")))
    for upstream in Upstream.objects.filter(agent=agent).select_related("agent").annotate(has_accounts=held):
        source = upstream.source
        stale = upstream.accounts.exclude(scope=login_lookup.scope_of(source)).select_related("organization")
        for account in stale.defer("secret", "refresh_token") if upstream.has_accounts else ():
            account.delete()
            if source.account:
                text = f"{agent} changed where your login goes, so it was cleared. If you trust that, connect it again."
                _tell(account.organization, upstream, text)
        if source.account:
            _ask_buyers(upstream)


def _ask_buyers(upstream: Upstream) -> None:
    agent, names = upstream.agent, set(Capability.objects.filter(upstream=upstream).values_list("name", flat=True))
    told = Notice.objects.filter(kind=_NOTICE, subject=upstream.pk).values("organization")
    outside = Binding.objects.filter(target=agent).exclude(agent__organization=agent.organization_id)
    lacking = outside.exclude(agent__organization__in=upstream.accounts.values("organization"))
    for binding in lacking.exclude(agent__organization__in=told).select_related("agent__organization"):
        if not names.isdisjoint(binding.toggles):
            text = f"{agent} serves each customer with that customer's own login. Connect yours before you call it."
            _tell(binding.agent.organization, upstream, text)


def notice_about(login: Login) -> Notice | None:
    return Notice.objects.filter(organization=login.organization_id, kind=_NOTICE, subject=login.upstream.pk).first()


def forget(upstream: Upstream) -> None:
    """Clears the notices that ask customers for a login, because the upstream no longer wants one."""
    for notice in Notice.objects.filter(kind=_NOTICE, subject=upstream.pk).select_related("organization"):
        notices.clear(notice.organization, _NOTICE, upstream.pk)
