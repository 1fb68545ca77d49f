"""This site's own addresses, and the checks on other people's."""

from collections.abc import Mapping
from functools import lru_cache
from ipaddress import ip_address
from urllib.parse import urlsplit

from django.conf import settings
from django.http.request import split_domain_port, validate_host

from marketplace.lib.errors import Refusal, invalid

_FORWARDING = {"forwarded", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip", "via"}


def absolute(path: str) -> str:
    return f"{settings.PUBLIC_URL or settings.LOCAL_URL}{path}"


def base(host: str) -> str:
    """The site's URL for a request to that host. Locally, `localhost` and `127.0.0.1` are different origins."""
    return str(settings.PUBLIC_URL or f"http://{host}")


def is_our_host(host: str) -> bool:
    return validate_host(split_domain_port(host)[0], settings.ALLOWED_HOSTS)


def check_is_local(peer: str, headers: Mapping[str, str]) -> None:
    """Refuses a request from elsewhere to a site with no public URL, which trusts its visitors as people at this
    machine.
    """
    if not settings.PUBLIC_URL and (_FORWARDING.intersection(map(str.lower, headers)) or not is_loopback(peer)):
        words = "This site has no public URL, so it serves only its own machine, and nothing through a proxy."
        raise Refusal("forbidden", f"{words} Whoever runs it can set DRIVETHRU_PUBLIC_URL.")


@lru_cache(maxsize=64)
def is_loopback(address: str) -> bool:
    parsed = ip_address(address.partition("%")[0])
    return (getattr(parsed, "ipv4_mapped", None) or parsed).is_loopback


def is_same_origin(origin: str, host: str) -> bool:
    return origin.lower() in (f"http://{host.lower()}", f"https://{host.lower()}", settings.PUBLIC_URL)


def clean_url(text: str, field: str = "url") -> str:
    """A pasted http or https URL, without stray spaces or capitals in its host."""
    try:
        parts = urlsplit(text.strip())
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or not parts.geturl().isprintable() or " " in parts.netloc:
        raise invalid("Give a full URL that starts with https:// or http://.", field)
    if "@" in parts.netloc:
        raise invalid("Leave the user name and password out of the URL, and give them as a header.", field)
    return parts._replace(netloc=parts.netloc.lower(), fragment="").geturl()
