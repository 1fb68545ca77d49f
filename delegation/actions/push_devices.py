"""Turning web push on and off for one of a person's devices."""

import base64
import socket
from contextlib import suppress
from typing import Annotated, Any
from urllib.parse import urlsplit

from cryptography.hazmat.primitives.asymmetric import ec
from django.conf import settings
from django.contrib.auth import user_logged_out
from django.db import transaction
from django.dispatch import receiver
from django.http import HttpRequest
from django.utils.crypto import get_random_string
from pydantic import Field, field_validator

from accounts.models import ApiKey, User
from delegation.models import Device
from marketplace.lib.database import async_db
from marketplace.lib.errors import invalid
from marketplace.lib.http import address_guard
from marketplace.lib.text import jsonio
from marketplace.lib.validation.specs import Spec, Url

_MOST = 20
_MARK = "device_mark"


def _decoded(text: str) -> bytes:
    return base64.urlsafe_b64decode(text + "==")


class Keys(Spec):
    p256dh: str = Field(max_length=100)
    auth: str = Field(max_length=30)

    @field_validator("p256dh")
    @classmethod
    def _is_a_point(cls, text: str) -> str:
        with suppress(ValueError):
            if len(point := _decoded(text)) == 65 and ec.EllipticCurvePublicKey.from_encoded_point(
                ec.SECP256R1(), point
            ):
                return text
        raise ValueError("This is not an uncompressed P-256 public key in base64url")

    @field_validator("auth")
    @classmethod
    def _is_a_secret(cls, text: str) -> str:
        with suppress(ValueError):
            if len(_decoded(text)) == 16:
                return text
        raise ValueError("This is not 16 bytes in base64url")


class Endpoint(Spec):
    endpoint: Annotated[Url, Field(max_length=4000)]


class Subscription(Endpoint):
    """What a browser's `PushSubscription.toJSON()` gives."""

    keys: Keys
    expirationTime: float | None = None


def _check_reachable(url: str) -> None:
    """Refuses an endpoint that the address guard would block, so that the person learns of it at once."""
    async_db.release_connection()
    try:
        for *_, address in [] if settings.OUTBOUND_PROXY else socket.getaddrinfo(urlsplit(url).hostname, None):
            address_guard.check_address(str(address[0]))
    except address_guard.Blocked as error:
        raise invalid(f"Nothing can be pushed there: {error}.", "endpoint") from None
    except (OSError, UnicodeError):
        pass  # The name may resolve later.


def _add(user: User, given: Subscription, **ending: Any) -> None:
    _check_reachable(given.endpoint)
    values = {"user": user, "subscription": given.given("endpoint", "keys"), "key": None, "session_mark": ""} | ending
    with transaction.atomic():
        Device.objects.filter(endpoint_digest=jsonio.digest(given.endpoint)).exclude(user=user).delete()
        Device.objects.update_or_create(endpoint_digest=jsonio.digest(given.endpoint), defaults=values)
        Device.objects.filter(
            pk__in=list(Device.objects.filter(user=user).order_by("-id").values_list("pk", flat=True)[_MOST:])
        ).delete()


def add_for_key(user: User, key: ApiKey, given: Subscription) -> None:
    _add(user, given, key=key, expires_at=key.expiry_date)


def add_for_session(user: User, session: Any, given: Subscription) -> None:
    session[_MARK] = session.get(_MARK) or get_random_string(32)  # Saving the session also renews it.
    signed_in = {"session_mark": session[_MARK], "session_hash": user.get_session_auth_hash()}
    _add(user, given, **signed_in, expires_at=session.get_expiry_date())


def remove(user: User, endpoint: str) -> None:
    Device.objects.filter(user=user, endpoint_digest=jsonio.digest(endpoint)).delete()


@receiver(user_logged_out)
def _end_with_session(request: HttpRequest, user: User | None, **_: Any) -> None:
    if user and (mark := request.session.get(_MARK)):
        Device.objects.filter(user=user, session_mark=mark).delete()
