"""Reading TXT records from DNS."""

import socket

from django.conf import settings

_SECONDS = 5


def records(name: str) -> list[str] | None:
    """None if there was no answer, such as after a time-out. An answer that there is no record gives an empty list."""
    import dns.exception
    import dns.resolver

    try:
        resolver = dns.resolver.Resolver(configure=not settings.DNS_SERVER)
        if settings.DNS_SERVER:
            host, resolver.port = settings.DNS_SERVER
            resolver.nameservers = [str(each[4][0]) for each in socket.getaddrinfo(host, None, type=socket.SOCK_DGRAM)]
        answer = resolver.resolve(f"{name}.", "TXT", lifetime=_SECONDS)
    except (dns.resolver.NXDOMAIN, dns.resolver.NoAnswer):
        return []
    except (dns.exception.DNSException, OSError):
        return None
    return [b"".join(each.strings).decode(errors="replace") for each in answer]
