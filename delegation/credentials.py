"""Bearer credentials: keys, and the call tokens that let an agent act inside one call."""

from functools import cache
from uuid import UUID

from django.core import signing

from accounts import principals
from accounts.principals import Principal
from delegation.models import OPEN, Call
from marketplace.lib.concurrency import fair_scheduler

_PREFIX = "dtc_"


@cache
def _signer() -> signing.Signer:
    return signing.Signer(salt="drivethru.call-token", sep=".")


def call_token(call_id: UUID) -> str:
    """The token with which an agent acts inside a call.

    It is the call's id, signed, and works while the call is open.
    """
    return _PREFIX + _signer().sign(call_id.hex)


def serving(call: Call) -> Principal:
    """The called agent, acting inside that call."""
    return Principal(call.target.organization, call.target, call_id=call.pk, scope=call.conversation_id, test=call.test)


def authenticate(authorization: str) -> Principal:
    """Finds the principal for an Authorization header, or refuses."""
    scheme, _, credential = authorization.strip().partition(" ")
    credential = credential.strip()
    if scheme.lower() != "bearer" or not credential.isascii():
        raise principals.unauthenticated()
    if not credential.startswith(_PREFIX):
        return principals.from_key(credential)
    try:
        call_id = UUID(_signer().unsign(credential.removeprefix(_PREFIX)))
        calls = Call.objects.filter(OPEN, stop="").select_related("target__organization")
        call = calls.only("conversation_id", "target", "test").get(pk=call_id)
    except (signing.BadSignature, Call.DoesNotExist):
        raise principals.unauthenticated() from None
    if call.target.deleted or not call.target.organization.is_active:
        raise principals.unauthenticated()
    fair_scheduler.belongs_to(call.target.organization_id)
    return serving(call)
