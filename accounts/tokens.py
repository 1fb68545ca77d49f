"""Secrets that travel in links. Only their digests are stored."""

import hashlib
import secrets
from datetime import datetime

from django.utils import timezone

from accounts.models import User
from marketplace.lib.errors import Refusal, invalid


def mint() -> tuple[str, str]:
    token = secrets.token_urlsafe(32)
    return token, digest(token)


def digest(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def check_unused(used_at: datetime | None, expires_at: datetime) -> None:
    if used_at:
        raise invalid("This invitation was used already. Sign in, or ask for a new one.")
    if expires_at < timezone.now():
        raise invalid("This invitation has expired. Ask for a new one.")


def check_invitee(user: User, email: str) -> None:
    if user.email != email:
        raise Refusal("forbidden", f"This invitation is for {email}. Sign in with that address.")
