"""The pcap and pcapng file formats: finds the frames in successive pieces of a file."""

import struct

import numpy as np

from monitor.jit import kernel
from monitor.wire.batch import Bytes, Records
from monitor.wire.frames import FRAME
from monitor.wire.octets import u16, u32

MAX_RECORD_BYTES = 1 << 24
MAX_INTERFACES = 4096
_LATEST_TIME = 2.0**32  # The year 2106, where pcap's seconds end.

# Each magic number's unit of a timestamp's fraction, and the size of a record's header.
_PCAP_KINDS = {
    0xA1B2C3D4: (1e-6, 16),
    0xA1B23C4D: (1e-9, 16),
    0xA1B2CD34: (1e-6, 24),  # "Modified" pcap, as a FRITZ!Box writes it.
}
# The same by the file's first bytes, after whether it is big-endian.
_PCAP_MAGIC = {
    magic.to_bytes(4, "big" if big_endian else "little"): (big_endian, *kind)
    for magic, kind in _PCAP_KINDS.items()
    for big_endian in (False, True)
}
_PCAP_HEADER_BYTES = 24
_SECTION, _INTERFACE, _OBSOLETE_PACKET, _ENHANCED_PACKET = 0x0A0D0D0A, 1, 2, 6
_BYTE_ORDERS = {b"\x4d\x3c\x2b\x1a": False, b"\x1a\x2b\x3c\x4d": True}
_RESOLUTION_OPTION, _OFFSET_OPTION = 9, 14
_INTERFACE_ROW = np.dtype([("link_type", "i8"), ("tick_seconds", "f8"), ("offset_seconds", "f8")])
_SMALLEST_RECORD_BYTES = 16

# Why a kernel stopped.
_NEEDS_MORE, _DESCRIPTION, _DAMAGED = range(3)


class Pcap:
    def __init__(self, header: bytes) -> None:
        self._big_endian, self._tick_seconds, self._header_bytes = _PCAP_MAGIC[header[:4]]
        self._link_type = int.from_bytes(header[20:24], "big" if self._big_endian else "little") & 0xFFFF
        self._start = _PCAP_HEADER_BYTES
        self.link_types = {self._link_type}
        self.damaged = False

    def read(self, data: Bytes) -> tuple[Records, int]:
        """The whole frames at the start of `data`, and the number of bytes that they take."""
        frames = np.empty(len(data) // _SMALLEST_RECORD_BYTES, FRAME)
        count, used, reason = _read_records(
            data,
            self._start,
            self._big_endian,
            self._tick_seconds,
            self._header_bytes,
            self._link_type,
            frames,
        )
        self._start, self.damaged = 0, reason == _DAMAGED
        return frames[:count], used


class PcapNg:
    def __init__(self) -> None:
        self._big_endian = False
        self._interfaces = np.zeros(MAX_INTERFACES, _INTERFACE_ROW)
        self._interface_count = 0
        self.link_types: set[int] = set()
        self.damaged = False

    def read(self, data: Bytes) -> tuple[Records, int]:
        """The whole frames at the start of `data`, and the number of bytes that they take."""
        frames = np.empty(len(data) // _SMALLEST_RECORD_BYTES, FRAME)
        count = at = 0
        while True:
            interfaces = self._interfaces[: self._interface_count]
            count, at, reason = _read_blocks(data, at, self._big_endian, interfaces, frames, count)
            self.damaged = reason == _DAMAGED
            if reason != _DESCRIPTION or not (size := self._read_description(data[at:])):
                return frames[:count], at
            at += size

    def _read_description(self, data: Bytes) -> int:
        """Read a section's or an interface's block. Returns its size, or 0 if it is not whole."""
        head = data[:12].tobytes()
        is_section = int.from_bytes(head[:4]) == _SECTION
        if is_section:
            self._big_endian, self._interface_count = _BYTE_ORDERS.get(head[8:], False), 0
        order = ">" if self._big_endian else "<"
        size: int = struct.unpack_from(order + "I", head, 4)[0]
        self.damaged = not 20 <= size <= MAX_RECORD_BYTES or (is_section and head[8:] not in _BYTE_ORDERS)
        if self.damaged or size > len(data):
            return 0
        if not is_section and self._interface_count < MAX_INTERFACES:
            self._add_interface(data[8 : size - 4].tobytes(), order)
        return size

    def _add_interface(self, body: bytes, order: str) -> None:
        (link_type,), tick_seconds, offset_seconds = struct.unpack_from(order + "H", body), 1e-6, 0
        at = 8
        while at + 4 <= len(body):
            code, length = struct.unpack_from(order + "HH", body, at)
            value = body[at + 4 : at + 4 + length]
            if code == _RESOLUTION_OPTION and len(value) == 1:
                tick_seconds = (2.0 if value[0] & 0x80 else 10.0) ** -(value[0] & 0x7F)
            elif code == _OFFSET_OPTION and len(value) == 8:
                (offset_seconds,) = struct.unpack(order + "q", value)
            at += 4 + (length + 3) // 4 * 4
        self._interfaces[self._interface_count] = link_type, tick_seconds, offset_seconds
        self._interface_count += 1
        self.link_types.add(link_type)


def reader_for(beginning: bytes) -> Pcap | PcapNg | None:
    """The reader for a file that begins so, or `None` if it is no capture."""
    if len(beginning) < _PCAP_HEADER_BYTES:
        return None
    if beginning[:4] in _PCAP_MAGIC:
        return Pcap(beginning)
    return PcapNg() if int.from_bytes(beginning[:4]) == _SECTION and beginning[8:12] in _BYTE_ORDERS else None


@kernel
def _read_records(
    data: Bytes,
    at: int,
    big_endian: bool,
    tick_seconds: float,
    header_bytes: int,
    link_type: int,
    frames: Records,
) -> tuple[int, int, int]:
    count = 0
    while at + header_bytes <= len(data):
        length = u32(data, at + 8, big_endian)
        if length > MAX_RECORD_BYTES:
            return count, at, _DAMAGED
        if at + header_bytes + length > len(data):
            break
        frame = frames[count]
        frame["time"] = u32(data, at, big_endian) + u32(data, at + 4, big_endian) * tick_seconds
        frame["offset"], frame["length"], frame["link_type"] = at + header_bytes, length, link_type
        count += 1
        at += header_bytes + length
    return count, at, _NEEDS_MORE


@kernel
def _read_blocks(
    data: Bytes, at: int, big_endian: bool, interfaces: Records, frames: Records, count: int
) -> tuple[int, int, int]:
    while at + 12 <= len(data):
        kind, size = u32(data, at, big_endian), u32(data, at + 4, big_endian)
        if kind in (_SECTION, _INTERFACE):
            return count, at, _DESCRIPTION
        if not 12 <= size <= MAX_RECORD_BYTES:
            return count, at, _DAMAGED
        if at + size > len(data):
            break
        if kind in (_ENHANCED_PACKET, _OBSOLETE_PACKET) and size >= 32:
            index = (
                u32(data, at + 8, big_endian) if kind == _ENHANCED_PACKET else u16(data, at + 8, big_endian)
            )
            length = u32(data, at + 20, big_endian)
            if index >= len(interfaces) or length > size - 32:
                return count, at, _DAMAGED
            interface, frame = interfaces[index], frames[count]
            ticks = u32(data, at + 12, big_endian) * 2.0**32 + u32(data, at + 16, big_endian)
            frame["time"] = ticks * interface["tick_seconds"] + interface["offset_seconds"]
            frame["offset"], frame["length"], frame["link_type"] = at + 28, length, interface["link_type"]
            count += 0 <= frame["time"] < _LATEST_TIME
        at += size
    return count, at, _NEEDS_MORE
