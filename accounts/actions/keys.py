from datetime import timedelta

from allauth.account.models import EmailAddress
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from accounts import audit, tokens
from accounts.actions.members import disown_if_unverified
from accounts.models import Agent, ApiKey, LoginLink, Membership, User
from accounts.principals import Principal
from marketplace.lib.errors import Refusal, not_found

LOGIN_LINK_MINUTES = 15


@transaction.atomic
def create_key(actor: Principal, holder: Agent | Membership, *, name: str = "") -> tuple[ApiKey, str]:
    """Returns the row and the key itself, which is not stored. A person makes only their own personal keys."""
    if isinstance(holder, Agent) or actor.is_command_line:
        actor.must_manage(holder.organization_id)
    elif actor.agent or (holder.user, holder.organization_id) != (actor.user, actor.organization.pk):
        raise Refusal("forbidden", "A personal key can be made only by that person.")
    field, subject = ("agent", holder.address) if isinstance(holder, Agent) else ("membership", holder.user.email)
    name = " ".join(name.replace("\0", "").split())[:50] or "Key"
    key = ApiKey(organization=actor.organization, name=name, **{field: holder})
    text = ApiKey.objects.assign_key(key)
    key.save()
    audit.record(actor, "key.created", subject, prefix=key.prefix)
    return key, text


def visible_keys(actor: Principal) -> QuerySet[ApiKey]:
    keys = actor.organization.keys.filter(revoked=False).select_related("agent", "membership__user")
    return keys if actor.manages else keys.filter(membership__user=actor.user, agent=None)


@transaction.atomic
def revoke_key(actor: Principal, prefix: str) -> None:
    if actor.agent or not prefix.isalnum() or not visible_keys(actor).filter(prefix=prefix).update(revoked=True):
        raise not_found("key")
    audit.record(actor, "key.revoked", prefix)


def create_login_link(user: User) -> str:
    token, digest = tokens.mint()
    LoginLink.objects.filter(expires_at__lt=timezone.now()).delete()
    expires_at = timezone.now() + timedelta(minutes=LOGIN_LINK_MINUTES)
    LoginLink.objects.create(digest=digest, user=user, expires_at=expires_at)
    return f"/login/{token}/"


@transaction.atomic
def use_login_link(token: str) -> User:
    link = LoginLink.objects.filter(digest=tokens.digest(token), expires_at__gt=timezone.now()).first()
    if link is None or not LoginLink.objects.filter(pk=link.pk).delete()[0] or not link.user.is_active:
        raise Refusal("not_found", "This sign-in link was used already, or has expired. Ask for a new one.")
    disown_if_unverified(link.user)  # Whoever runs the site vouches for the address by making the link.
    defaults = {"verified": True, "primary": True}
    EmailAddress.objects.update_or_create(user=link.user, email=link.user.email, defaults=defaults)
    return link.user
