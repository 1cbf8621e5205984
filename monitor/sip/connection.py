"""What every connection offers to the transport, and connections over TCP and TLS."""

import asyncio
import socket
import ssl
from collections.abc import Callable
from typing import Any, Protocol

from monitor.sip.locate import Hop, family_of
from monitor.wire.sip import SipFramer

MAX_CONNECTIONS = 500
MAX_UNSENT_BYTES = 1 << 20
HANDSHAKE_SECONDS = 10.0
_PING, _PONG = b"\r\n\r\n", b"\r\n"  # RFC 5626, section 3.5.1


class Connection(Protocol):
    local_port: int

    def send(self, message: bytes) -> None: ...
    def ping(self) -> None:
        """Keep NAT bindings, and the server's interest, alive."""

    def close(self) -> None: ...


class Owner(Protocol):
    """What a connection tells the transport."""

    def adopt(self, hop: Hop, connection: Connection) -> bool:
        """Whether the connection may stay."""

    def receive(self, data: bytes, hop: Hop) -> None: ...
    def forget(self, hop: Hop, connection: Connection) -> None: ...


class Listener(socket.socket):
    """Turns away other hosts than it `allows`, and connections past the limit, before any handshake."""

    def __init__(self, host: str, port: int, allows: Callable[[str], bool]) -> None:
        super().__init__(fileno=socket.create_server((host, port), family=family_of(host)).detach())
        self._allows, self._accepted = allows, list[socket.socket]()

    def accept(self) -> tuple[socket.socket, Any]:
        accepted, address = super().accept()
        self._accepted = [each for each in self._accepted if each.fileno() >= 0]
        if not self._allows(address[0]) or len(self._accepted) >= MAX_CONNECTIONS:
            accepted.close()
            raise ConnectionAbortedError  # asyncio then waits for the next.
        self._accepted.append(accepted)
        return accepted, address


class Stream(asyncio.Protocol):
    """Without a `hop`, the peer has opened it."""

    def __init__(self, owner: Owner, hop: Hop | None = None) -> None:
        self._owner, self._hop, self._framer = owner, hop or Hop("", 0), SipFramer()
        self.local_port, self._is_between_messages = 0, True

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.Transport)
        self._socket, about = transport, transport.get_extra_info
        if peer := about("peername"):
            self.local_port = about("sockname")[1]
            if not self._hop.host:
                self._hop = Hop(peer[0], peer[1], "tls" if about("ssl_object") else "tcp")
        if not peer or not self._owner.adopt(self._hop, self):
            transport.abort()

    def data_received(self, data: bytes) -> None:
        if data == _PING and self._is_between_messages:
            self.send(_PONG)
            return
        messages = self._framer.feed(data)
        self._is_between_messages = bool(messages) and data.endswith(messages[-1][-len(data) :])
        for message in messages:
            self._owner.receive(message, self._hop)

    def connection_lost(self, exc: Exception | None) -> None:
        self._owner.forget(self._hop, self)

    def send(self, message: bytes) -> None:
        self._socket.write(message)
        if self._socket.get_write_buffer_size() > MAX_UNSENT_BYTES:
            self._socket.abort()

    def ping(self) -> None:
        self.send(_PING)

    def close(self) -> None:
        self._socket.close()


async def connect(owner: Owner, hop: Hop, local_host: str, tls: ssl.SSLContext | None) -> None:
    await asyncio.get_running_loop().create_connection(
        lambda: Stream(owner, hop),
        hop.host,
        hop.port,
        local_addr=(local_host, 0),
        ssl=tls,
        server_hostname=(hop.name or hop.host) if tls else None,
        ssl_handshake_timeout=HANDSHAKE_SECONDS if tls else None,
    )


async def listen(owner: Owner, listener: Listener, tls: ssl.SSLContext | None) -> asyncio.Server:
    return await asyncio.get_running_loop().create_server(
        lambda: Stream(owner),
        sock=listener,
        ssl=tls,
        ssl_handshake_timeout=HANDSHAKE_SECONDS if tls else None,
    )
