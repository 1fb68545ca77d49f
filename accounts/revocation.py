"""Makes a change of access take effect at once, on open connections and on pending links."""

from allauth.account.models import EmailAddress
from django.utils.crypto import get_random_string

from accounts import access
from accounts.models import AccessChange, LoginLink, User
from marketplace.lib.concurrency import bus

CHANGED = "access"
"""The topic on which every process hears that it should read `AccessChange` now."""


def recheck(organization_id: int) -> None:
    """Has every open socket, stream and wait of that organization check its credential again."""
    AccessChange.objects.create(organization_id=organization_id)
    bus.publish_on_commit(CHANGED, {"type": "access"})


def recheck_person(user: User) -> None:
    for membership in access.memberships(user):
        recheck(membership.organization_id)


def end_sessions(user: User) -> None:
    user.session_salt = get_random_string(32)
    user.save(update_fields=["session_salt"])
    recheck_person(user)


def end_pending_links(user: User) -> None:
    """Ends their sign-in links and any change of address. A reset link ends by itself with the password."""
    LoginLink.objects.filter(user=user).delete()
    EmailAddress.objects.filter(user=user, verified=False).exclude(email=user.email).delete()
    recheck_person(user)
