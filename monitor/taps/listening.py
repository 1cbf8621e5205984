"""What the taps that listen on a socket share: whom they serve, and their bounds."""

import asyncio
import errno
import ipaddress
import logging
import socket
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from monitor.errors import InputError
from monitor.settings import Address, Network
from monitor.taps.tap import Deliver
from monitor.taps.udp import allow_open_files
from monitor.wire.batch import Endpoint, Records
from monitor.wire.feed import Feed, Tally

MAX_CONNECTIONS = 2000
"""Of one tap."""
MAX_LEAD_SECONDS = 900
"""How far a call's audio may run ahead of real time."""
GREETING_SECONDS = 10.0
"""A connection has this long to say which call it carries."""
IDLE_SECONDS = 3600.0
_LOOPBACK = ipaddress.ip_network("127.0.0.0/8"), ipaddress.ip_network("::1")
_BATCH_BYTES = 8192
_CHECK_SECONDS, _STEADY_MESSAGES = 1.0, 10
_BUSY_CONNECTIONS = 20  # With fewer, reads are not batched: that delays a stream's last messages.
_MAX_WARNINGS = 32

_log = logging.getLogger(__name__)


class Access:
    """The hosts that a listener serves without a secret: those of `allow`, or else its own on loopback."""

    def __init__(
        self, option: str, address: Address, allow: Sequence[Network], has_secret: bool = False
    ) -> None:
        is_local = address.host.lower() == "localhost" or is_in(address.host, _LOOPBACK)
        if not (allow or is_local or has_secret):
            raise InputError(f"{option} {address} is off loopback, so say who may send: --allow NETWORK")
        self.networks = tuple(allow) or _LOOPBACK * is_local

    def allows(self, host: str) -> bool:
        return is_in(host, self.networks)

    def allows_senders(self, packets: Records) -> NDArray[np.bool_]:
        """For each `PACKET` row."""
        allowed = np.zeros(len(packets), np.bool_)
        for network in self.networks:
            first, last = (Endpoint.of(str(network[at]), 0) for at in (0, -1))
            in_high = (packets["src_high"] ^ first.high) & ~(first.high ^ last.high) == 0
            allowed |= in_high & ((packets["src_low"] ^ first.low) & ~(first.low ^ last.low) == 0)
        return allowed


@lru_cache(maxsize=4096)
def is_in(host: str, networks: tuple[Network, ...]) -> bool:
    try:
        address = Endpoint.of(host.partition("%")[0], 0).address
    except ValueError:
        return False
    return any(address in network for network in networks)


def listen_on(address: Address, what: str) -> socket.socket:
    """A listening TCP socket. Raises `InputError`."""
    allow_open_files(MAX_CONNECTIONS)
    try:
        found = socket.getaddrinfo(address.host, address.port, type=socket.SOCK_STREAM)
        family, *_, place = min(found, key=lambda entry: entry[0] != socket.AF_INET)
        return socket.create_server(place, family=family, backlog=MAX_CONNECTIONS)
    except (OSError, UnicodeError) as error:
        is_taken = getattr(error, "errno", None) == errno.EADDRINUSE
        cause = "the port is in use" if is_taken else getattr(error, "strerror", None) or error
        raise InputError(f"cannot listen for {what} on {address}: {cause}") from None


class Link:
    """One sender's TCP connection. `on_close` is called once, when either end closes it."""

    def __init__(self, transport: asyncio.Transport, on_close: Callable[[], None]) -> None:
        self.transport, self.on_close = transport, on_close
        host, port, *_ = transport.get_extra_info("peername")
        self.peer = Endpoint.of(host.partition("%")[0], port)
        self.messages = 0
        """Since the last check."""
        self.is_greeted, self.may_batch = False, True
        self.active_at = time.monotonic()
        self._is_batching = False

    def batch_reads(self, is_on: bool) -> None:
        """Waking for each 20 ms of audio costs more than scoring it, so the kernel gathers several."""
        if is_on != self._is_batching:
            self._is_batching = is_on
            with suppress(OSError):  # Windows has no such option.
                sock = self.transport.get_extra_info("socket")
                sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, _BATCH_BYTES if is_on else 1)


class ConnectionTap:
    """A tap with a connection from each sender. It counts their messages, and closes the idle ones."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.links: dict[asyncio.BaseTransport, Link] = {}
        self._deliver: Deliver | None = None
        self._messages = self._malformed = 0
        self._warnings: set[str] = set()

    @property
    def has_room(self) -> bool:
        return self._deliver is not None and len(self.links) < MAX_CONNECTIONS

    def deliver(self, feed: Feed) -> None:
        if self._deliver:
            self._deliver(feed)

    def add(self, transport: asyncio.Transport, on_close: Callable[[], None]) -> Link:
        link = self.links[transport] = Link(transport, on_close)
        return link

    def remove(self, link: Link) -> None:
        if self.links.pop(link.transport, None):
            self._messages += link.messages
            link.on_close()

    def note_malformed(self, cause: str) -> None:
        """`cause` is logged once. It must quote nothing that the sender wrote."""
        self._malformed += 1
        self._warn(f"skipped a message: {cause}")

    def note_refused(self, cause: str) -> None:
        self._malformed += 1
        self._warn(f"refused a sender: {cause}")

    async def run(self, deliver: Deliver) -> None:
        self._deliver = deliver
        try:
            while True:
                self._check(time.monotonic())
                await asyncio.sleep(_CHECK_SECONDS)
        finally:
            for link in list(self.links.values()):
                self._drop(link)
            self._check(time.monotonic())
            self._deliver = None

    def close(self) -> None:
        """Its connections have ended with `run`."""

    def _check(self, now: float) -> None:
        is_busy = len(self.links) >= _BUSY_CONNECTIONS
        for link in list(self.links.values()):
            link.batch_reads(is_busy and link.may_batch and link.messages >= _STEADY_MESSAGES)
            if link.messages and link.is_greeted:
                link.active_at = now
            elif now - link.active_at > (IDLE_SECONDS if link.is_greeted else GREETING_SECONDS):
                self._drop(link)
                continue
            self._messages, link.messages = self._messages + link.messages, 0
        self.deliver(Tally(self.name, self._messages, 0, self._malformed))
        self._messages = self._malformed = 0

    def _drop(self, link: Link) -> None:
        self.remove(link)
        link.transport.abort()

    def _warn(self, text: str) -> None:
        if text not in self._warnings and len(self._warnings) < _MAX_WARNINGS:
            self._warnings.add(text)
            _log.warning("%s %s", self.name, text)


class TcpTap(ConnectionTap):
    """One that has a port of its own."""

    def __init__(self, kind: str, address: Address, connect: Callable[[], asyncio.Protocol]) -> None:
        self._socket, self._connect = listen_on(address, kind), connect
        self.address = Address.at(address.host, self._socket.getsockname()[1])
        super().__init__(f"{kind.lower()}:{self.address}")

    def admit(
        self, transport: asyncio.BaseTransport, allows: Callable[[str], bool], on_close: Callable[[], None]
    ) -> Link | None:
        """The link of a new connection, unless that is refused."""
        assert isinstance(transport, asyncio.Transport)
        if not (peer := transport.get_extra_info("peername")) or not allows(peer[0]):
            self.note_refused("it is in no --allow network")
        elif not self.has_room:
            self.note_refused(f"{MAX_CONNECTIONS} are connected already")
        else:
            transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            return self.add(transport, on_close)
        transport.abort()
        return None

    async def run(self, deliver: Deliver) -> None:
        self._deliver = deliver
        loop = asyncio.get_running_loop()
        server = await loop.create_server(self._connect, sock=self._socket, backlog=MAX_CONNECTIONS)
        try:
            await super().run(deliver)
        finally:
            server.close()

    def close(self) -> None:
        self._socket.close()
