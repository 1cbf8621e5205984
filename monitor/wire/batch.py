"""What taps hand to the engine. Times are seconds since the epoch, on the capture's clock."""

import ipaddress
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.wire.formats import PayloadFormat
from monitor.wire.srtp import SrtpKey

Bytes = NDArray[np.uint8]
Records = NDArray[Any]
"""A structured array."""
Row = Any
"""One element of a structured array, as a kernel sees it."""

TCP = 6
UDP = 17
IPV4_MAPPED = 0xFFFF << 32

# One UDP datagram or TCP segment. An address is the two halves of its IPv6 form (IPv4 is mapped).
PACKET = np.dtype(
    [
        ("time", "f8"),
        ("src_high", "i8"),
        ("src_low", "i8"),
        ("dst_high", "i8"),
        ("dst_low", "i8"),
        ("offset", "i8"),
        ("length", "i4"),
        ("cut", "i4"),  # Bytes that the capture's snap length left out.
        ("tcp_sequence", "u4"),
        ("src_port", "u2"),
        ("dst_port", "u2"),
        ("protocol", "u1"),
    ],
    align=True,
)


class Endpoint(NamedTuple):
    """An address and port, in the form that `PACKET` holds them."""

    high: int
    low: int
    port: int

    @classmethod
    def of(cls, host: str, port: int) -> "Endpoint":
        """Raises `ValueError` unless `host` is an IP address."""
        return cls(*_halves(host), port)

    @property
    def host(self) -> tuple[int, int]:
        return self.high, self.low

    @property
    def address(self) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
        return _address(self.high, self.low)

    @property
    def host_text(self) -> str:
        return _host_text(self.high, self.low)

    def __str__(self) -> str:
        host = self.host_text
        return f"[{host}]:{self.port}" if ":" in host else f"{host}:{self.port}"


@lru_cache(maxsize=4096)
def _host_text(high: int, low: int) -> str:
    return str(_address(high, low))


@lru_cache(maxsize=4096)
def _address(high: int, low: int) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
    address = ipaddress.IPv6Address(high % 2**64 << 64 | low % 2**64)
    return address.ipv4_mapped or address


@lru_cache(maxsize=4096)
def _halves(host: str) -> tuple[int, int]:
    address = ipaddress.ip_address(host)
    if address.version == 4:
        return 0, IPV4_MAPPED | int(address)
    packed = address.packed
    return int.from_bytes(packed[:8], signed=True), int.from_bytes(packed[8:], signed=True)


class Datagram(NamedTuple):
    time: float
    src: Endpoint
    dst: Endpoint
    payload: bytes


def datagrams(packets: Records, data: Bytes) -> Iterator[Datagram]:
    """`PACKET` rows one at a time, for the few that Python reads."""
    for time, *addresses, offset, length, _, _, src_port, dst_port, _ in packets.tolist():
        src, dst = (
            Endpoint(addresses[0], addresses[1], src_port),
            Endpoint(addresses[2], addresses[3], dst_port),
        )
        yield Datagram(time, src, dst, data[offset : offset + length].tobytes())


@dataclass(frozen=True, slots=True)
class PacketBatch:
    """Packets in order of arrival. The engine keeps the arrays, so a tap never reuses them."""

    tap: str
    packets: Records
    """`PACKET` rows, whose payloads lie in `data`."""
    data: Bytes
    dropped: int = 0
    """Packets that this tap lost since its last batch. They are never blamed on the network."""
    malformed: int = 0
    interrupted: bool = False
    """Whether the tap cannot see at present, so that it loses packets without a count."""
    calls_only: bool = False
    """Whether the tap should see nothing but calls, so that any other packet is malformed."""
    links: tuple[NDArray[np.int64], NDArray[np.int64]] | None = None
    """From a tap on several links: where each frame starts in `data`, and its link's interface index."""
    lost_links: frozenset[int] = frozenset()
    """The interface indexes of those that have gone down since the last batch."""

    def links_at(self, offsets: NDArray[np.int64]) -> NDArray[np.int64] | int:
        """The link that carried each of these places in `data`."""
        if self.links is None:
            return 0
        starts, indexes = self.links
        return indexes[np.searchsorted(starts, offsets, side="right") - 1]

    @classmethod
    def of(cls, tap: str, datagrams: Sequence[Datagram], dropped: int = 0) -> "PacketBatch":
        """The slow way in, for taps that get their packets one at a time."""
        rows, offset = [], 0
        for time, src, dst, payload in datagrams:
            rows.append((time, *src.host, *dst.host, offset, len(payload), 0, 0, src.port, dst.port, UDP))
            offset += len(payload)
        data = bytearray().join(datagram.payload for datagram in datagrams)
        return cls(tap, np.array(rows, PACKET), np.frombuffer(data, np.uint8), dropped, calls_only=True)


@dataclass(frozen=True, slots=True)
class SampleBatch:
    """Audio from a sound device. Each `tap` is one stream, which ends when its batches stop."""

    tap: str
    time: float
    """When the first sample was captured."""
    samples: NDArray[np.float32]
    """Mono, from -1 to 1."""
    sample_rate: int
    dropped_seconds: float = 0.0
    """Audio lost to an overrun just before these samples. It is not judged."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ExpectedMedia:
    """What SDP would say, from a tap that is itself a party to the call. A later one replaces it."""

    time: float
    call_id: str
    dst: Endpoint
    """Where the RTP arrives."""
    formats: Mapping[int, PayloadFormat]
    srtp_keys: tuple[SrtpKey, ...] = ()
    on_hold: bool = False
    caller: str | None = None
    callee: str | None = None
    user_agent: str | None = None
    from_callee: bool = False
    """Whether the RTP, and the `user_agent`, are the callee's."""


@dataclass(frozen=True, slots=True)
class CallEnded:
    """Ends the call of an `ExpectedMedia`, and its streams."""

    time: float
    call_id: str
    reason: str


Batch = PacketBatch | SampleBatch | ExpectedMedia | CallEnded
