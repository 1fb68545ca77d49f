"""Secrets that travel in links. Only their digests are stored."""

import hashlib
import secrets


def mint() -> tuple[str, str]:
    token = secrets.token_urlsafe(32)
    return token, digest(token)


def digest(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
