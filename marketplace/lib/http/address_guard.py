"""Which addresses outbound requests may dial."""

from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from django.conf import settings

_CARRIES_IPV4 = (ip_network("64:ff9b::/96"), ip_network("::/96"), ip_network("::ffff:0:0:0/96"))


class Blocked(OSError):
    pass


def _unwrapped(address: IPv4Address | IPv6Address) -> IPv4Address | IPv6Address:
    if isinstance(address, IPv4Address) or address.is_loopback:
        return address
    if any(address in network for network in _CARRIES_IPV4):
        return IPv4Address(int(address) & 0xFFFFFFFF)
    return address.ipv4_mapped or address.sixtofour or address


def check_address(text: str) -> None:
    address = _unwrapped(ip_address(text.partition("%")[0]))
    is_public = address.is_global and not (
        address.is_multicast or address.is_reserved or getattr(address, "is_site_local", False)
    )
    if is_public or (address.is_loopback and not settings.PUBLIC_URL):
        return
    if not any(address in network for network in settings.ALLOW_NETWORKS):
        raise Blocked("its address is not public. Whoever runs this site can allow it in DRIVETHRU_ALLOW_NETWORKS")
