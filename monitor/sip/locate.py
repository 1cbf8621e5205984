"""Finding the servers of a URI, through DNS SRV where that applies (RFC 3263, without NAPTR)."""

import asyncio
import errno
import ipaddress
import socket
from contextlib import suppress
from typing import Any, NamedTuple

import dns.asyncresolver
import dns.exception
import dns.name

from monitor.sip.uri import Uri

_DEFAULT_PORTS = {"udp": 5060, "tcp": 5060, "tls": 5061, "ws": 80, "wss": 443}
_SERVICES = {"udp": "_sip._udp", "tcp": "_sip._tcp", "tls": "_sips._tcp"}
_MAX_SERVERS = 8
_SRV_SECONDS = 3


class Hop(NamedTuple):
    """Where a message goes next, or came from."""

    host: str
    """An IP address."""
    port: int
    transport: str = "udp"
    name: str = ""
    """What a server's certificate must name: the URI's host, and never one that DNS gave (RFC 5922)."""
    path: str = "/"
    """Of a WebSocket server's URL."""

    @property
    def is_reliable(self) -> bool:
        return self.transport != "udp"


async def locate(uri: Uri, family: int = socket.AF_UNSPEC) -> list[Hop]:
    """The hops to try in turn, all of one address family. Raises `OSError` if there is none."""
    hops: list[Hop] = []
    for transport, host, port in await _servers(uri):
        with suppress(OSError):
            hops.append(Hop(await address_of(host, family), port, transport, uri.host))
            family = family_of(hops[0].host)
    if not hops:
        port = uri.port or _DEFAULT_PORTS.get(uri.transport, 0)
        if uri.transport not in _DEFAULT_PORTS:
            raise OSError(errno.EPROTONOSUPPORT, "unknown transport")
        hops = [Hop(await address_of(uri.host, family), port, uri.transport, uri.host, uri.path)]
    return hops


async def address_of(host: str, family: int = socket.AF_UNSPEC) -> str:
    """Raises `OSError` for a name that has none. IPv4 is preferred."""
    try:
        found = await asyncio.get_running_loop().getaddrinfo(host, None, family=family)
    except UnicodeError:
        raise OSError(errno.EINVAL, "not a host name") from None
    return str(min(found, key=lambda entry: entry[0] != socket.AF_INET)[4][0])


def family_of(host: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in host else socket.AF_INET


def host_towards(peer: str) -> str:
    """This machine's address on its route to `peer`. No packet is sent."""
    with socket.socket(family_of(peer), socket.SOCK_DGRAM) as probe:
        probe.connect((peer, _DEFAULT_PORTS["udp"]))
        return str(probe.getsockname()[0])


async def _servers(uri: Uri) -> list[tuple[str, str, int]]:
    """The transport, name and port of each SRV record, for the first transport that has any."""
    with suppress(ValueError):
        ipaddress.ip_address(uri.host)
        return []
    if uri.port or uri.transport not in _SERVICES or uri.host.lower() == "localhost":
        return []
    transports = [uri.transport] if uri.names_transport else _SERVICES
    found = await asyncio.gather(*(_look_up(uri.host, transport) for transport in transports))
    return next(filter(None, found), [])[:_MAX_SERVERS]


async def _look_up(domain: str, transport: str) -> list[tuple[str, str, int]]:
    try:
        answer = await dns.asyncresolver.resolve(
            f"{_SERVICES[transport]}.{domain}", "SRV", lifetime=_SRV_SECONDS
        )
    except dns.exception.DNSException:
        return []
    records: list[Any] = answer.rrset.processing_order() if answer.rrset else []  # By priority and weight.
    return [(transport, r.target.to_text(True), r.port) for r in records if r.target != dns.name.root]
