"""SIP over UDP and TCP, on one port."""

import asyncio
import errno
import socket
from collections.abc import Callable
from typing import Any, NamedTuple

from sipmessage import Request, Response

from monitor.errors import InputError
from monitor.settings import Address
from monitor.sip.uri import Uri
from monitor.wire.sip import MAX_MESSAGE_BYTES, SipFramer, parse_sip

SIP_PORT = 5060
MAX_CONNECTIONS = 500
_MAX_UNSENT_BYTES = 1 << 20
_PORT_ATTEMPTS = 20
_DATAGRAMS_A_TURN = 100


class Hop(NamedTuple):
    """Where a message goes next, or came from."""

    host: str
    """An IP address."""
    port: int
    is_tcp: bool = False


async def resolve(uri: Uri, family: int = socket.AF_UNSPEC) -> Hop:
    """Raises `OSError` for a name that has no address. IPv4 is preferred."""
    try:
        found = await asyncio.get_running_loop().getaddrinfo(uri.host, None, family=family)
    except UnicodeError:
        raise OSError(errno.EINVAL, "not a host name") from None
    address = min(found, key=lambda entry: entry[0] != socket.AF_INET)[4]
    return Hop(str(address[0]), uri.port or SIP_PORT, uri.transport == "tcp")


def family_of(host: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in host else socket.AF_INET


def host_towards(peer: str) -> str:
    """This machine's address on its route to `peer`. No packet is sent."""
    with socket.socket(family_of(peer), socket.SOCK_DGRAM) as probe:
        probe.connect((peer, SIP_PORT))
        return str(probe.getsockname()[0])


class Transport(asyncio.DatagramProtocol):
    """Hands messages from the hosts that it `allows` to `deliver`. Other hosts get no reply at all."""

    host: str
    port: int

    def __init__(
        self, deliver: Callable[[Request | Response, Hop], None], allows: Callable[[str], bool]
    ) -> None:
        self._deliver, self.allows = deliver, allows
        self.connections: dict[Hop, asyncio.Transport] = {}
        self._connecting = asyncio.Lock()

    async def open(self, address: Address) -> None:
        loop = asyncio.get_running_loop()
        for attempts_left in reversed(range(_PORT_ATTEMPTS if address.port == 0 else 1)):
            try:
                host = (await resolve(Uri(address.host))).host
                self._udp, _ = await loop.create_datagram_endpoint(lambda: self, (host, address.port))
                self.host, self.port = self._udp.get_extra_info("sockname")[:2]
                try:
                    self._server = await loop.create_server(lambda: _Connection(self), self.host, self.port)
                except OSError:  # A port that is free for UDP may be taken for TCP.
                    self._udp.close()
                    raise
                self._socket = self._udp.get_extra_info("socket").dup()
                return
            except OSError as error:
                if not attempts_left:
                    cause = "the port is in use" if error.errno == errno.EADDRINUSE else error.strerror
                    raise InputError(f"cannot listen for SIP on {address}: {cause}") from None

    def close(self) -> None:
        self._server.close()
        self._socket.close()
        for transport in (self._udp, *self.connections.values()):
            transport.close()

    def local_host(self, peer: Hop) -> str:
        """The address by which `peer` reaches this port."""
        return host_towards(peer.host) if self.host in ("0.0.0.0", "::") else self.host

    async def connect(self, hop: Hop) -> None:
        """Make sure that `send` can reach `hop`, or raise `OSError`."""
        if hop.is_tcp and hop not in self.connections:
            async with self._connecting:
                if hop not in self.connections:
                    await asyncio.get_running_loop().create_connection(
                        lambda: _Connection(self), hop.host, hop.port, local_addr=(self.host, 0)
                    )

    def send(self, message: Request | Response, hop: Hop) -> None:
        message.content_length = len(message.body)
        if not hop.is_tcp:
            self._udp.sendto(bytes(message), hop[:2])
        elif connection := self.connections.get(hop):
            connection.write(bytes(message))
            if connection.get_write_buffer_size() > _MAX_UNSENT_BYTES:
                connection.abort()

    def datagram_received(self, data: bytes, addr: tuple[Any, ...]) -> None:
        """asyncio reads one datagram a turn, which on a busy loop is too few, so this takes the rest."""
        for read in range(_DATAGRAMS_A_TURN):
            if read:
                try:
                    data, addr = self._socket.recvfrom(MAX_MESSAGE_BYTES)
                except OSError:
                    return
            if self.allows(addr[0]):
                self.receive(data, Hop(*addr[:2]))

    def receive(self, data: bytes, hop: Hop) -> None:
        if message := parse_sip(data):
            self._deliver(message, hop)


class _Connection(asyncio.Protocol):
    def __init__(self, owner: Transport) -> None:
        self._owner, self._framer = owner, SipFramer()
        self._hop = Hop("", 0)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.Transport)
        peer, owner = transport.get_extra_info("peername"), self._owner
        if peer and owner.allows(peer[0]) and len(owner.connections) < MAX_CONNECTIONS:
            self._hop = Hop(peer[0], peer[1], is_tcp=True)
            owner.connections[self._hop] = transport
        else:
            transport.abort()

    def data_received(self, data: bytes) -> None:
        for message in self._framer.feed(data):
            self._owner.receive(message, self._hop)

    def connection_lost(self, exc: Exception | None) -> None:
        self._owner.connections.pop(self._hop, None)
