"""The test's RTP ports, as one tap that passes on only what belongs to a call."""

import math
import random
import socket
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from monitor.errors import InputError
from monitor.settings import Address
from monitor.synth.source import HEADER
from monitor.taps.tap import Deliver
from monitor.taps.udp import UdpTap
from monitor.wire.batch import Batch, Datagram, Endpoint, PacketBatch, Records, datagrams

_SEARCHED_PORTS = range(10_000, 32_000)  # Below those that systems give out themselves.
_ATTEMPTS = 30
_SHORTEST_BYTES = 8  # An empty receiver report.

RTCP_TYPES = range(192, 224)
ECHO_POLL_SECONDS = 0.004
"""How long a packet may wait that is to be sent back."""
REACTION_POLL_SECONDS = 0.02
"""How long one may wait that ICE, DTLS or a script may have to act on."""


class Latest(NamedTuple):
    """The last RTP packet that a call has received."""

    time: float
    ssrc: int
    sequence: int
    timestamp: int


class Ports:
    """Pairs of ports for RTP and RTCP. There are twice as many as calls, so that each rests before reuse."""

    def __init__(
        self,
        host: str,
        calls: int,
        ports: range | None,
        poll_seconds: float,
        allows: Callable[[str], bool] | None = None,
    ) -> None:
        self._tap = _open_tap(host, calls, ports, poll_seconds)
        self.name, self._allows = self._tap.name, allows
        self._first = self._tap.address.port
        pairs = len(self._tap.sockets) // 2
        self._free = deque(range(self._first, self._first + 2 * pairs, 2))
        self._spans = np.zeros((pairs, 2))  # When each pair's audio began and ended.
        self._heard_at, self._headers = np.zeros(pairs), np.zeros((pairs, HEADER.itemsize), np.uint8)
        self._controls: dict[int, Callable[[Datagram], None]] = {}
        self.takers: dict[int, Callable[[bytes], None]] = {}
        """What takes each RTP packet that arrives, by port, for the calls that must see them all."""

    def take(self, control: Callable[[Datagram], None]) -> int:
        """An even port and the next. `control` gets what arrives there and is not RTP."""
        port = self._free.popleft()
        self._controls[port], self._heard_at[self._pair(port)] = control, 0
        return port

    def allows(self, host: str) -> bool:
        return not self._allows or self._allows(host)

    def socket(self, port: int) -> socket.socket:
        return self._tap.sockets[port - self._first]

    def listen(self, port: int) -> None:
        self._spans[self._pair(port)] = time.time(), math.inf

    def latest(self, port: int) -> Latest | None:
        if not (heard_at := float(self._heard_at[self._pair(port)])):
            return None
        _, _, sequence, timestamp, ssrc = self._headers[self._pair(port)].view(HEADER).item()
        return Latest(heard_at, ssrc, sequence, timestamp)

    def mute(self, port: int) -> None:
        span = self._spans[self._pair(port)]
        span[1] = min(span[1], time.time())
        self.takers.pop(port, None)

    def release(self, port: int) -> None:
        self.mute(port)
        del self._controls[port]
        self._free.append(port)

    async def run(self, deliver: Deliver) -> None:
        def take(batch: Batch) -> None:
            assert isinstance(batch, PacketBatch)
            if len(batch.packets) or batch.dropped:
                deliver(self._admit(batch))

        await self._tap.run(take)

    def close(self) -> None:
        self._tap.close()

    def _pair(self, port: int) -> int:
        return (port - self._first) // 2

    def _admit(self, batch: PacketBatch) -> PacketBatch:
        packets, data = self._allowed(batch.packets[batch.packets["length"] >= _SHORTEST_BYTES]), batch.data
        is_media, kinds = data[packets["offset"]] >> 6 == 2, data[packets["offset"] + 1]
        is_control = ~is_media | ((kinds >= RTCP_TYPES[0]) & (kinds <= RTCP_TYPES[-1]))
        for datagram in datagrams(packets[is_control], data):
            if control := self._controls.get(datagram.dst.port & ~1):
                control(datagram)
        began, ended = self._spans[(packets["dst_port"] - self._first) // 2].T
        is_media &= (began <= packets["time"]) & (packets["time"] < ended)
        is_whole = (packets["dst_port"] % 2 == 0) & (packets["length"] >= HEADER.itemsize)
        rtp = packets[is_media & ~is_control & is_whole]
        pairs = (rtp["dst_port"] - self._first) // 2
        self._heard_at[pairs] = rtp["time"]
        self._headers[pairs] = data[rtp["offset"][:, np.newaxis] + np.arange(HEADER.itemsize)]
        if self.takers:
            for port, offset, length in rtp[["dst_port", "offset", "length"]].tolist():
                if taker := self.takers.get(port):
                    taker(data[offset : offset + length].tobytes())
        return replace(batch, packets=packets[is_media])

    def _allowed(self, packets: Records) -> Records:
        if not self._allows:
            return packets
        hosts = packets[["src_high", "src_low"]].tolist()
        allowed = {host: self._allows(str(Endpoint(host[0], host[1], 0).address)) for host in set(hosts)}
        return packets[np.array([allowed[host] for host in hosts], np.bool_)]


def _open_tap(host: str, calls: int, ports: range | None, poll_seconds: float) -> UdpTap:
    count = 4 * calls + 4
    if ports is not None:
        ports = ports[ports[0] % 2 :][:count]
        if len(ports) < 2 * calls:
            raise InputError(f"--rtp-ports needs an even and an odd port for each of {calls} calls")
        return UdpTap(Address(host, ports[: len(ports) // 2 * 2]), poll_seconds=poll_seconds)

    def anywhere() -> UdpTap:
        first = random.choice(_SEARCHED_PORTS[:-count:2])
        return UdpTap(Address(host, range(first, first + count)), poll_seconds=poll_seconds)

    for _ in range(_ATTEMPTS - 1):
        with suppress(InputError):
            return anywhere()
    return anywhere()
