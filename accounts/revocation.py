"""Makes a change of access take effect at once, on open connections and on pending links."""

from allauth.account.models import EmailAddress
from allauth.idp.oidc.models import Client, Token
from django.core.mail import send_mail
from django.utils.crypto import get_random_string

from accounts import access
from accounts.models import AccessChange, ClientGrant, LoginLink, User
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
    _end_stopped_clients(user)
    recheck_person(user)


def end_pending_links(user: User) -> None:
    """Ends their sign-in links and any change of address. A reset link ends by itself with the password."""
    LoginLink.objects.filter(user=user).delete()
    EmailAddress.objects.filter(user=user, verified=False).exclude(email=user.email).delete()
    _end_stopped_clients(user)
    recheck_person(user)


def _end_stopped_clients(user: User) -> None:
    """An MCP client's tokens end with its person's sessions. This forgets such clients, and tells the person."""
    tokens = [each for each in Token.objects.valid().filter(user=user).select_related("user") if not each.is_valid()]
    grants = ClientGrant.objects.filter(membership__user=user, grant_id__in={each.get_grant_id() for each in tokens})
    names = dict(Client.objects.filter(pk__in=grants.values("client_id")).values_list("pk", "name"))
    lines = [f"- {names.get(each.client_id) or 'Unnamed client'}, which acted as {each.agent}" for each in grants]
    if lines:
        opening = "The way you sign in has changed, so these MCP clients have stopped working. Connect each one again."
        send_mail("Your MCP clients must sign in again", "\n".join([opening, "", *lines]), None, [user.email])
    grants.delete()
    Token.objects.filter(pk__in=[each.pk for each in tokens]).delete()
