"""Creating and revoking API keys and sign-in links."""

from datetime import datetime, timedelta

from django.db import connection, transaction
from django.db.models import QuerySet
from django.utils import timezone

from accounts import audit, notices, revocation, tokens
from accounts.actions import account_ownership
from accounts.models import Agent, ApiKey, LoginLink, Membership, User
from accounts.names import clean_name
from accounts.principals import Principal
from marketplace.lib.errors import Refusal, invalid, one

LOGIN_LINK_MINUTES = 15
MAX_KEY_NAME = 50
_MOST_YEARS = 10


def _expiry(actor: Principal, expires_in: float | None) -> datetime | None:
    """When the new key expires. A key cannot make another that outlives it."""
    latest = actor.api_key.expiry_date if actor.api_key else None
    if expires_in is None:
        return latest
    if not 0 < expires_in <= _MOST_YEARS * 366 * 86_400:
        raise invalid(f"Give a number of seconds above 0, and of at most {_MOST_YEARS} years.", "expires_in")
    wanted = timezone.now() + timedelta(seconds=expires_in)
    if latest and wanted > latest:
        words = f"A key cannot make one that outlives it, and yours ends at {latest:%Y-%m-%d %H:%M} UTC."
        raise Refusal("forbidden", f"{words} Ask for less time, or leave expires_in out.")
    return wanted


@transaction.atomic
def create_key(
    actor: Principal,
    holder: Agent | Membership,
    *,
    name: str = "",
    test: bool = False,
    read_only: bool = False,
    expires_in: float | None = None,
    for_another_site: bool = False,
) -> tuple[ApiKey, str]:
    """Returns the row and the key itself, which is not stored. A person makes only their own personal keys."""
    if isinstance(holder, Agent) or actor.is_command_line:
        actor.must_manage(holder.organization_id)
    elif actor.agent or (holder.user, holder.organization_id) != (actor.user, actor.organization.pk):
        raise Refusal("forbidden", "A personal key can be made only by that person.")
    field, subject = ("agent", holder.address) if isinstance(holder, Agent) else ("membership", holder.user.email)
    name = clean_name(name.replace("\0", ""), most=MAX_KEY_NAME) or "Key"
    key = ApiKey(organization=actor.organization, name=name, made_by=actor.user, test=test, **{field: holder})
    key.read_only, key.expiry_date = read_only or actor.only_reads, _expiry(actor, expires_in)
    key.for_another_site = for_another_site
    text = ApiKey.objects.assign_key(key)
    key.save()
    limits = {"test": test, "read_only": key.read_only, "expires_at": key.expiry_date and key.expiry_date.isoformat()}
    limits["for_another_site"] = for_another_site
    audit.record(actor, "key.created", subject, prefix=key.prefix, **{name: to for name, to in limits.items() if to})
    return key, text


def visible_keys(actor: Principal) -> QuerySet[ApiKey]:
    keys = actor.organization.keys.filter(revoked=False).select_related("agent", "membership__user", "made_by")
    return keys if actor.manages else keys.filter(membership__user=actor.user, agent=None)


@transaction.atomic
def revoke_key(actor: Principal, prefix: str) -> None:
    key = one(() if actor.agent or not prefix.isalnum() else visible_keys(actor).filter(prefix=prefix), "key")
    ApiKey.objects.filter(pk=key.pk).update(revoked=True)
    holder = key.membership.user if key.membership else key.agent
    audit.record(actor, "key.revoked", f"{key.name} of {holder}", prefix=prefix)
    if key.membership:
        text = f"{actor.address} revoked your key {key.name} in {actor.organization.name}."
        notices.tell_person(actor, key.membership.user, "One of your keys was revoked", text, "/settings/keys/")
    revocation.recheck(actor.organization.pk)


def create_login_link(user: User) -> str:
    token, digest = tokens.mint()
    LoginLink.objects.filter(expires_at__lt=timezone.now()).delete()
    expires_at = timezone.now() + timedelta(minutes=LOGIN_LINK_MINUTES)
    LoginLink.objects.create(digest=digest, user=user, expires_at=expires_at)
    return f"/login/{token}/"


def open_login_link(token: str) -> LoginLink:
    """Finds the sign-in link with this token, without using it up."""
    links = LoginLink.objects.filter(digest=tokens.digest(token), expires_at__gt=timezone.now(), user__is_active=True)
    if link := links.select_for_update(of=("self",)).first() if connection.in_atomic_block else links.first():
        return link
    raise Refusal("not_found", "This sign-in link was used already, or has expired. Ask for a new one.")


@transaction.atomic
def use_login_link(token: str) -> User:
    link = open_login_link(token)
    user = link.user
    link.delete()
    account_ownership.disown_if_unproven(user)
    account_ownership.prove_address(user)  # Whoever runs the site vouches for the address by making the link.
    return user
