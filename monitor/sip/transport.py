"""One SIP address: its listening sockets, and its connections of every kind."""

import asyncio
import errno
import ssl
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from sipmessage import Request, Response

from monitor.errors import InputError
from monitor.settings import Address
from monitor.sip import connection, websocket
from monitor.sip.connection import MAX_CONNECTIONS, Connection, Listener
from monitor.sip.locate import Hop, address_of, host_towards
from monitor.sip.tls import client_context
from monitor.wire.sip import MAX_MESSAGE_BYTES, parse_sip

_PORT_ATTEMPTS = 20
_DATAGRAMS_A_TURN = 100
_ENCRYPTED = ("tls", "wss")
_WEBSOCKETS = ("ws", "wss")


class Transport(asyncio.DatagramProtocol):
    """Hands messages from the hosts that it `allows` to `deliver`. Other hosts get no reply at all.

    `trust` verifies the servers that it connects to. By default it has the system's authorities.
    """

    host: str
    port: int

    def __init__(
        self,
        deliver: Callable[[Request | Response, Hop], None],
        allows: Callable[[str], bool],
        trust: ssl.SSLContext | None = None,
    ) -> None:
        self._deliver, self.allows, self._trust = deliver, allows, trust
        self.connections: dict[Hop, Connection] = {}
        self.public: dict[Hop, Address] = {}
        """Our address as each registrar sees it, where NAT makes that another."""
        self._connecting: defaultdict[Hop, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._udp: asyncio.DatagramTransport | None = None
        self._server: asyncio.Server | None = None

    async def open(self, address: Address, kind: str = "udp", identity: ssl.SSLContext | None = None) -> None:
        """Listen on UDP and TCP, or on another `kind` alone. `tls` and `wss` need our `identity`."""
        assert (kind in _ENCRYPTED) == bool(identity)
        listen = websocket.listen if kind in _WEBSOCKETS else connection.listen
        for attempts_left in reversed(range(_PORT_ATTEMPTS if address.port == 0 else 1)):
            try:
                listener = Listener(await address_of(address.host), address.port, self.allows)
                self._server = await listen(self, listener, identity)
                self.host, self.port = self._server.sockets[0].getsockname()[:2]
                if kind in ("udp", "tcp"):  # A port that is free for TCP may be taken for UDP.
                    self._udp, _ = await asyncio.get_running_loop().create_datagram_endpoint(
                        lambda: self, (self.host, self.port)
                    )
                    self._socket = self._udp.get_extra_info("socket").dup()
                return
            except OSError as error:
                self.close()
                if not attempts_left:
                    cause = (
                        "the port is in use"
                        if error.errno == errno.EADDRINUSE
                        else str(error.strerror).partition(" (while")[0]
                    )
                    raise InputError(f"cannot listen for SIP on {address}: {cause}") from None

    def close(self) -> None:
        if self._udp:
            self._socket.close()
        for each in filter(None, (self._server, self._udp, *self.connections.values())):
            each.close()
        self._server = self._udp = None

    def local_host(self, peer: Hop) -> str:
        """This machine's address towards `peer`."""
        return host_towards(peer.host) if self.host in ("0.0.0.0", "::") else self.host

    def local_address(self, peer: Hop) -> Address:
        """Where `peer` can reach us. Over TLS and WebSocket, that is only through the open connection."""
        own = self.connections.get(peer) if peer.transport != "tcp" else None
        return Address.at(self.local_host(peer), own.local_port if own else self.port)

    async def connect(self, hop: Hop) -> None:
        """Make sure that `send` can reach `hop`, or raise `OSError`."""
        if not hop.is_reliable and not self._udp:
            raise OSError(errno.EPROTONOSUPPORT, "not listening on UDP")
        if not hop.is_reliable or hop in self.connections:
            return
        try:
            async with self._connecting[hop]:
                if hop not in self.connections:
                    tls = (self._trust or client_context()) if hop.transport in _ENCRYPTED else None
                    connect = websocket.connect if hop.transport in _WEBSOCKETS else connection.connect
                    await connect(self, hop, self.host, tls)
        finally:
            self._connecting.pop(hop, None)

    def send(self, message: Request | Response, hop: Hop) -> None:
        message.content_length = len(message.body)
        if own := self.connections.get(hop):
            own.send(bytes(message))
        elif self._udp and not hop.is_reliable:
            self._udp.sendto(bytes(message), hop[:2])

    def ping(self, hop: Hop) -> bool:
        """Keep the way from `hop` to us open. False if its connection has closed."""
        if own := self.connections.get(hop):
            own.ping()
        elif self._udp and not hop.is_reliable and hop in self.public:
            self._udp.sendto(b"\r\n\r\n", hop[:2])
        return bool(own) or not hop.is_reliable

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

    def adopt(self, hop: Hop, connection: Connection) -> bool:
        if is_welcome := self.allows(hop.host) and len(self.connections) < MAX_CONNECTIONS:
            self.connections[hop] = connection
        return is_welcome

    def forget(self, hop: Hop, connection: Connection) -> None:
        if self.connections.get(hop) is connection:
            del self.connections[hop]
            self.public.pop(hop, None)
