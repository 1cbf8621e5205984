"""RTP sent to the monitor's own ports. On Linux it is received in batches, with the kernel's timestamps."""

import asyncio
import contextlib
import errno
import socket
import sys
import time
from collections.abc import Callable
from typing import Any

from monitor.errors import InputError
from monitor.settings import Address
from monitor.taps.tap import POLL_SECONDS, DatagramQueue, poll
from monitor.wire.batch import Datagram, Endpoint, PacketBatch

MAX_PORTS = 32_768
_BUFFER_BYTES = 128 << 20
"""Shared among the ports. The kernel takes it only as packets wait."""
_LEAST_BUFFER_BYTES = 1 << 20
_BUSIEST_BUFFER_BYTES_PER_SECOND = 200e6  # 4,000 streams, as the kernel accounts for them.
_SO_RCVBUFFORCE = 33
_SPARE_FILES = 1024
_HAS_RECVMMSG = sys.platform == "linux" and sys.maxsize > 2**32 and sys.byteorder == "little"


class UdpTap:
    """Listens on one port or a range of them. No packet waits longer than `poll_seconds`."""

    def __init__(
        self, address: Address, batched: bool = _HAS_RECVMMSG, poll_seconds: float = POLL_SECONDS
    ) -> None:
        if len(address.ports) > (MAX_PORTS if address.port else 1):
            raise InputError(f"cannot listen on {address}: a range has at most {MAX_PORTS} ports, from 1 up")
        self._batched, self._poll_seconds = batched, poll_seconds
        self.sockets: list[socket.socket] = []
        try:
            self._bind(address)
        except (OSError, UnicodeError) as error:
            self.close()
            cause = getattr(error, "strerror", None) or error
            if getattr(error, "errno", None) == errno.EADDRINUSE:
                cause = f"port {address.ports[len(self.sockets) - 1]} is in use"
            raise InputError(f"cannot listen on UDP {address}: {cause}") from None
        first = self.sockets[0].getsockname()[1]
        self.address = Address(address.host, range(first, first + len(address.ports)))
        """With the port that the system chose, if it was given as 0."""
        self.name = f"udp:{self.address}"
        if batched:
            from monitor.taps.recvmmsg import Receiver

            self._receiver = Receiver(self.name, self.sockets)

    def _bind(self, address: Address) -> None:
        allow_open_files(len(address.ports))
        found = socket.getaddrinfo(address.host, None, type=socket.SOCK_DGRAM)
        family, *_, (host, _, *scope) = min(found, key=lambda entry: entry[0] != socket.AF_INET)
        for port in address.ports:
            self.sockets.append(sock := socket.socket(family, socket.SOCK_DGRAM))
            sock.setblocking(False)
            _enlarge_buffer(sock, max(_BUFFER_BYTES // len(address.ports), _LEAST_BUFFER_BYTES))
            sock.bind((host, port, *scope))

    async def run(self, deliver: Callable[[PacketBatch], None]) -> None:
        if self._batched:
            await poll(self._receiver.read, deliver, min(self._safe_seconds(), self._poll_seconds))
            return
        queue = DatagramQueue(self.name)
        loop = asyncio.get_running_loop()
        with contextlib.ExitStack() as stack:
            for sock in self.sockets:
                transport, _ = await loop.create_datagram_endpoint(lambda: _Port(queue), sock=sock.dup())
                stack.callback(transport.close)
            await poll(queue.read, deliver, self._poll_seconds)

    def _safe_seconds(self) -> float:
        """How soon the buffers that the system granted could fill."""
        granted = self.sockets[0].getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF) * len(self.sockets)
        return max(granted / _BUSIEST_BUFFER_BYTES_PER_SECOND, 0.002)

    def close(self) -> None:
        for sock in self.sockets:
            sock.close()


class _Port(asyncio.DatagramProtocol):
    def __init__(self, queue: DatagramQueue) -> None:
        self._queue = queue

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._local = Endpoint.of(*transport.get_extra_info("sockname")[:2])

    def datagram_received(self, data: bytes, addr: Any) -> None:
        self._queue.add(Datagram(time.time(), Endpoint.of(*addr[:2]), self._local, data))


def _enlarge_buffer(sock: socket.socket, size: int) -> None:
    """Linux cuts the size down to its limit unless it is forced, which takes privilege; others refuse it."""
    forced = [(_SO_RCVBUFFORCE, size)] if sys.platform == "linux" else []
    for option, value in (*forced, (socket.SO_RCVBUF, size), (socket.SO_RCVBUF, _LEAST_BUFFER_BYTES)):
        with contextlib.suppress(OSError):
            sock.setsockopt(socket.SOL_SOCKET, option, value)
            return


def allow_open_files(count: int) -> None:
    """Raise the limit, as far as that is allowed, so that a tap can have so many sockets."""
    count += _SPARE_FILES
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < count:
            with contextlib.suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (min(count, hard) if hard >= 0 else count, hard))
