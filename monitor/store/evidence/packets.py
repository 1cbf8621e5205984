"""Packets in the form that a pcap file holds them, with the means to choose some and put them in order."""

import struct
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.jit import kernel
from monitor.settings import Address
from monitor.wire.batch import IPV4_MAPPED, UDP, Bytes, Datagram, Endpoint, PacketBatch, Records
from monitor.wire.octets import be16

Integers = NDArray[np.int64]

_LINK_TYPE_RAW_IP = 101
FILE_HEADER = struct.pack(">IHH8xII", 0xA1B2C3D4, 2, 4, 1 << 18, _LINK_TYPE_RAW_IP)
MAX_PAYLOAD_BYTES = 65_507
_RECORD_BYTES, _IPV4_BYTES, _IPV6_BYTES, _UDP_BYTES = 16, 20, 40, 8
_HOP_LIMIT = 64
_PORT = 0xFFFF  # As a mask, it also widens a port to 64 bits.
_MIX = 0x2545F4914F6CDD1D  # Any large odd number.


class Packets(NamedTuple):
    """Each is a pcap record of a UDP datagram. Its link, IP and UDP headers are made anew."""

    times: NDArray[np.float64]
    paths: Integers
    """A hash of the two addresses and ports, the same for both directions."""
    ends: Integers
    """Of each record in `data`."""
    data: Bytes

    @classmethod
    def of(cls, rows: Records, data: Bytes) -> "Packets":
        """A copy of these `PACKET` rows."""
        return cls(*_to_records(rows, data))

    @classmethod
    def of_datagrams(cls, datagrams: Sequence[Datagram]) -> "Packets":
        batch = PacketBatch.of("evidence", datagrams)
        return cls.of(batch.packets, batch.data)

    @classmethod
    def joined(cls, parts: Sequence["Packets"]) -> "Packets":
        starts = np.cumsum([0, *(len(part.data) for part in parts)])
        return cls(
            np.concatenate([part.times for part in parts]),
            np.concatenate([part.paths for part in parts]),
            np.concatenate([part.ends + start for part, start in zip(parts, starts, strict=False)]),
            np.concatenate([part.data for part in parts]),
        )

    def merge(self, datagrams: Sequence[Datagram]) -> "Packets":
        """With these too, in order of time. Its own packets must be in order."""
        if not datagrams:
            return self
        whole = Packets.joined([Packets.of_datagrams(datagrams), self])
        return whole.take(np.argsort(whole.times, kind="stable"))

    @property
    def size_bytes(self) -> int:
        return sum(array.nbytes for array in self)

    def take(self, indexes: NDArray[np.intp]) -> "Packets":
        return Packets(self.times[indexes], self.paths[indexes], *_gather(self.ends, self.data, indexes))


def paths_of(pairs: Iterable[tuple[str, str]]) -> set[int]:
    """The `paths` of the RTP between each stream's `src` and `dst`, and of the RTCP on the ports above."""
    return {path for pair in pairs for path in _paths_between(*pair)}


@lru_cache(maxsize=16_384)
def _paths_between(*addresses: str) -> list[int]:
    try:
        src, dst = (Endpoint.of(own.host, own.port) for own in map(Address.parse, addresses))
    except ValueError:  # A sound device, or another source of samples.
        return []
    return [_path(*src.host, src.port + step, *dst.host, dst.port + step) for step in (0, 1)]


@kernel
def media_rows(rows: Records, data: Bytes) -> Records:
    """Those that hold RTP or RTCP, by their version bits, or that a TURN server relays."""
    is_media = np.zeros(len(rows), np.bool_)
    for index in range(len(rows)):
        row = rows[index]
        if row["protocol"] == UDP and row["length"] >= 8:
            at = row["offset"]
            is_channel_data = data[at] >> 4 == 4 and 0 <= row["length"] - 4 - be16(data, at + 2) < 4
            is_media[index] = data[at] >> 6 == 2 or is_channel_data
    return rows[is_media]


@kernel
def _path(src_high: int, src_low: int, src_port: int, dst_high: int, dst_low: int, dst_port: int) -> int:
    return _end(src_high, src_low, src_port) + _end(dst_high, dst_low, dst_port)


@kernel
def _end(high: int, low: int, port: int) -> int:
    mixed = ((high * _MIX + low) * _MIX + port) * _MIX
    return (mixed ^ mixed >> 32) * _MIX


@kernel
def _put(out: Bytes, at: int, value: int, size: int) -> int:
    """Write a big-endian number, and return where it ends."""
    for index in range(size):
        out[at + index] = value >> 8 * (size - 1 - index) & 0xFF
    return at + size


@kernel
def _is_ipv4(high: int, low: int) -> bool:
    return high == 0 and low >> 32 == IPV4_MAPPED >> 32


@kernel
def _to_records(rows: Records, data: Bytes) -> tuple[NDArray[np.float64], Integers, Integers, Bytes]:
    times, paths, ends = np.empty(len(rows)), np.empty(len(rows), np.int64), np.empty(len(rows), np.int64)
    at = 0
    for index in range(len(rows)):
        row = rows[index]
        ip_bytes = _IPV4_BYTES if _is_ipv4(row["src_high"], row["src_low"]) else _IPV6_BYTES
        ends[index] = at = at + _RECORD_BYTES + ip_bytes + _UDP_BYTES + row["length"]
    out, at = np.zeros(at, np.uint8), 0
    for index in range(len(rows)):
        row = rows[index]
        src_high, src_low, dst_high, dst_low = (
            row["src_high"],
            row["src_low"],
            row["dst_high"],
            row["dst_low"],
        )
        src_port, dst_port = row["src_port"] & _PORT, row["dst_port"] & _PORT
        times[index], paths[index] = (
            row["time"],
            _path(src_high, src_low, src_port, dst_high, dst_low, dst_port),
        )
        microseconds, kept = round(row["time"] * 1e6), ends[index] - at - _RECORD_BYTES
        udp_bytes = _UDP_BYTES + row["length"] + row["cut"]
        for value in (microseconds // 1_000_000, microseconds % 1_000_000, kept, kept + row["cut"]):
            at = _put(out, at, value, 4)
        if _is_ipv4(src_high, src_low):
            first_word, third_word = 0x45 << 24 | _IPV4_BYTES + udp_bytes, _HOP_LIMIT << 24 | UDP << 16
            src_low, dst_low = src_low & 0xFFFFFFFF, dst_low & 0xFFFFFFFF
            checksum = 0xFFFF - (first_word + third_word + src_low + dst_low - 1) % 0xFFFF - 1  # RFC 1071.
            for value in (first_word, 0, third_word | checksum, src_low, dst_low):
                at = _put(out, at, value, 4)
        else:
            for value in (
                6 << 60 | udp_bytes << 16 | UDP << 8 | _HOP_LIMIT,
                src_high,
                src_low,
                dst_high,
                dst_low,
            ):
                at = _put(out, at, value, 8)
        at = _put(out, at, src_port << 48 | dst_port << 32 | udp_bytes << 16, _UDP_BYTES)
        _copy(data[row["offset"] :], out[at : ends[index]])
        at = ends[index]
    return times, paths, ends, out


@kernel
def _copy(source: Bytes, target: Bytes) -> None:
    """Many times faster than Numba's assignment to a slice."""
    for index in range(len(target)):
        target[index] = source[index]


@kernel
def _gather(ends: Integers, data: Bytes, indexes: NDArray[np.intp]) -> tuple[Integers, Bytes]:
    new_ends, size = np.empty(len(indexes), np.int64), 0
    for place, index in enumerate(indexes):
        new_ends[place] = size = size + ends[index] - (ends[index - 1] if index else 0)
    out, at = np.empty(size, np.uint8), 0
    for place, index in enumerate(indexes):
        _copy(data[ends[index - 1] if index else 0 :], out[at : new_ends[place]])
        at = new_ends[place]
    return new_ends, out
