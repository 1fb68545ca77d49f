"""Where a capability's calls really go, and with which credential, however its source was spelled."""

import posixpath
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from drivethru.kinds.base import UpstreamSettings
from drivethru.models import Account, Capability

_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1", "0.0.0.0")


def reach_same_system(one: Capability, other: Capability, customer_id: int | None) -> bool:
    """Whether calls to these two capabilities reach the same system.

    `customer_id` is the outside organization for which a call is made, if any. Its own logins are then compared.
    """
    return bool(_places(one) & _places(other)) and _credential(one, customer_id) == _credential(other, customer_id)


def is_same_supplier(one: UpstreamSettings, other: UpstreamSettings) -> bool:
    """Whether two sources order from the same account. On another Drive-Thru site, any key is for the same buyer."""
    here, there = _where(one), _where(other)
    return bool(here) and here == there and (one.shares_orders or _as_sent(one) == _as_sent(other))


def _where(source: UpstreamSettings) -> tuple[Any, ...]:
    url = source.facts.get("endpoint") or source.config.get("server") or source.config.get("url")
    return _normalized(url) if url else ()


def _places(capability: Capability) -> set[Any]:
    source = capability.upstream.source
    if "command" in source.config:
        return {(source.config["command"], *source.config.get("args", ()))}
    tenant = source.facts.get("tenant") or ""
    return {(*_normalized(url), tenant) for url in source.kind.called_urls(source, capability.operation)}


def _normalized(url: str) -> tuple[Any, ...]:
    """A URL in the form in which it is compared.

    A server at the usual port is taken to be the same over http and https.
    """
    parts = urlsplit(url)
    host = (parts.hostname or "").rstrip(".")
    port = None if parts.port in (80, 443) else parts.port
    path = posixpath.normpath(f"/{unquote(parts.path).lstrip('/')}")
    return "localhost" if host in _LOOPBACK_NAMES else host, port, path, tuple(sorted(parse_qsl(parts.query)))


def _credential(capability: Capability, customer_id: int | None) -> dict[str, Any]:
    source = capability.upstream.source
    if capability.needs_account and customer_id is not None:
        account = Account.objects.filter(upstream=capability.upstream_id, organization=customer_id).first()
        if account is None:  # Nothing can be sent without it, so it is like no other credential.
            return {"missing at": capability.upstream_id}
        source = source.signed_with(account.secret)
    return _as_sent(source)


def _as_sent(source: UpstreamSettings) -> dict[str, Any]:
    secrets = source.secrets
    headers = {"authorization": f"Bearer {secrets['token']}"} if secrets.get("token") else {}
    headers |= {name.lower(): str(value).strip() for name, value in secrets.get("headers", {}).items()}
    oauth = source.config.get("oauth", {})
    client = oauth | {"token_url": _normalized(oauth["token_url"])} if oauth else {}
    return {"headers": headers, "oauth": client, **{key: secrets.get(key) or {} for key in ("query", "env")}}
