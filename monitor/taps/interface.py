"""Packets from a network interface, through a TPACKET_V3 ring that Linux fills while the monitor works."""

import ctypes
import errno
import logging
import mmap
import socket
import struct
import sys
from contextlib import ExitStack, suppress
from dataclasses import replace

import numpy as np

from monitor.errors import InputError
from monitor.jit import kernel
from monitor.taps.bpf import compile_filter
from monitor.taps.links import IFF_RUNNING, LinkEvents
from monitor.taps.tap import Deliver, poll
from monitor.wire.batch import Bytes, PacketBatch, Records
from monitor.wire.frames import FRAME, LINK_ETHERNET, FrameDecoder
from monitor.wire.octets import copy_bytes, u8, u16, u32

# A block is handed over when it is full or after its timeout, so the ring lasts for the shorter of
# 512 x 20 ms and 128 MiB: two seconds of 4,500 G.711 streams.
_BLOCKS, _BLOCK_BYTES, _BLOCK_TIMEOUT_MILLISECONDS = 512, 1 << 18, 20
_BLOCKS_PER_BATCH = 16
_FRAME_BYTES = 2048

# From linux/if_packet.h, if_arp.h, if_ether.h, if.h and sockios.h.
_SOL_PACKET, _ADD_MEMBERSHIP, _RX_RING, _STATISTICS, _VERSION = 263, 1, 5, 6, 10
_TPACKET_V3, _PROMISCUOUS, _OUTGOING, _SO_ATTACH_FILTER = 2, 1, 4, 26
_ETHERNET_HARDWARE, _LOOPBACK_HARDWARE = 1, 772
_ALL_PROTOCOLS = 3
_GET_FLAGS, _FLAGS_REQUEST = 0x8913, struct.Struct("16sH22x")
_BLOCK_STATUS, _BLOCK_PACKETS, _BLOCK_FIRST, _BLOCK_LENGTH = 2, 3, 4, 5  # In 32-bit words.
_BIG_ENDIAN = sys.byteorder == "big"

_log = logging.getLogger(__name__)


class InterfaceTap:
    """Captures on one interface, in promiscuous mode, or on all of them if the name is `any`."""

    def __init__(self, interface: str, expression: str | None = None) -> None:
        if sys.platform != "linux":
            raise InputError(
                "capturing on an interface needs Linux; pipe `tcpdump -U -w -` into `callscope analyze -`"
            )
        self.name = f"interface:{interface}"
        self._interface, self._expression = interface, expression
        self._decoder = FrameDecoder(self.name)
        self._down = False
        try:
            self._open()
            self._link_events = LinkEvents() if interface == "any" else None
        except PermissionError:
            raise InputError(
                f"capturing on {interface} needs the CAP_NET_RAW capability: run as root, or grant it with "
                "systemd's AmbientCapabilities=CAP_NET_RAW or Docker's --cap-add NET_RAW"
            ) from None
        except OSError as error:
            raise InputError(f"cannot capture on {interface}: {error.strerror}") from None
        # Compile ahead of the first packet.
        self._take(np.empty(0, np.int64), 0)

    def _open(self) -> None:
        index = _indexes().get(self._interface)
        if index is None:
            raise OSError(errno.ENODEV, f"there is no such interface, only {', '.join(_indexes())}")
        # Without their link headers, the packets of all kinds of interface look alike to a filter.
        is_ethernet = index > 0 and _hardware(self._interface) in (_ETHERNET_HARDWARE, _LOOPBACK_HARDWARE)
        with ExitStack() as on_failure:
            # Protocol 0 receives nothing until the filter and the ring are in place.
            sock = socket.socket(socket.AF_PACKET, socket.SOCK_RAW if is_ethernet else socket.SOCK_DGRAM, 0)
            on_failure.callback(sock.close)
            if self._expression:
                _attach_filter(sock, compile_filter(self._expression, is_ethernet))
            ring = _map_ring(sock)
            if index:
                sock.setsockopt(_SOL_PACKET, _ADD_MEMBERSHIP, struct.pack("iHH8x", index, _PROMISCUOUS, 0))
            _bind(sock, index)
            on_failure.pop_all()
        self._socket, self._ring, self._index, self._next_block = sock, ring, index, 0
        self._headers = self._ring.view(np.uint32).reshape(_BLOCKS, -1)

    async def run(self, deliver: Deliver) -> None:
        await poll(self.read, deliver)

    def read(self) -> list[PacketBatch]:
        """The packets of every block that the kernel has handed over."""
        order = (self._next_block + np.arange(_BLOCKS)) % _BLOCKS
        ready = order[: np.argmin(np.append(self._headers[order, _BLOCK_STATUS] & 1, 0))]
        self._next_block = (self._next_block + len(ready)) % _BLOCKS
        _, dropped, _ = struct.unpack("3I", self._socket.getsockopt(_SOL_PACKET, _STATISTICS, 12))
        batches = []
        for start in range(0, max(len(ready), 1), _BLOCKS_PER_BATCH):
            is_last = start + _BLOCKS_PER_BATCH >= len(ready)  # A full ring drops what comes after it.
            batches.append(self._take(ready[start : start + _BLOCKS_PER_BATCH], dropped if is_last else 0))
        if self._link_events:
            lost = self._link_events.take_lost()
            batches[0] = replace(batches[0], interrupted=lost is None, lost_links=lost or frozenset())
        else:
            batches[0] = replace(batches[0], interrupted=self._down)
            self._follow_link()
        return batches

    def _take(self, blocks: Records, dropped: int) -> PacketBatch:
        frames = np.empty(int(self._headers[blocks, _BLOCK_PACKETS].sum()), FRAME)
        data = np.empty(int(self._headers[blocks, _BLOCK_LENGTH].sum()), np.uint8)
        links = np.empty(len(frames), np.int64)
        count = _index_blocks(self._ring, blocks, frames, links, data)
        self._headers[blocks, _BLOCK_STATUS] = 0
        batch = self._decoder.decode(frames[:count], data, dropped)
        return replace(batch, links=(frames["offset"][:count], links[:count])) if self._link_events else batch

    def _follow_link(self) -> None:
        """Linux resumes by itself when a link comes back up, but not when the interface is made anew."""
        if self._down and _indexes().get(self._interface, self._index) != self._index:
            old = self._socket
            with suppress(OSError):  # It may be gone again.
                self._open()
                old.close()
            return
        was_taken_down = self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) != 0
        was_down, self._down = self._down, was_taken_down or not self._has_carrier()
        if self._down and not was_down:
            _log.warning("interface %s is down; capture resumes when it is back", self._interface)

    def _has_carrier(self) -> bool:
        """A cable that is pulled gives the socket no error."""
        import fcntl  # Windows has none.

        try:
            reply = fcntl.ioctl(self._socket, _GET_FLAGS, _FLAGS_REQUEST.pack(self._interface.encode(), 0))
        except OSError:
            return False
        return bool(_FLAGS_REQUEST.unpack(reply)[1] & IFF_RUNNING)

    def close(self) -> None:
        self._socket.close()
        if self._link_events:
            self._link_events.close()
        del self._ring, self._headers  # Unmaps the ring.


def _indexes() -> dict[str, int]:
    return {"any": 0} | {name: index for index, name in socket.if_nameindex()}


def _hardware(interface: str) -> int:
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0) as probe:
        probe.bind((interface, 0))
        return int(probe.getsockname()[3])


def _map_ring(sock: socket.socket) -> Bytes:
    size = _BLOCKS * _BLOCK_BYTES
    request = _BLOCK_BYTES, _BLOCKS, _FRAME_BYTES, size // _FRAME_BYTES, _BLOCK_TIMEOUT_MILLISECONDS, 0, 0
    sock.setsockopt(_SOL_PACKET, _VERSION, _TPACKET_V3)
    sock.setsockopt(_SOL_PACKET, _RX_RING, struct.pack("7I", *request))
    return np.frombuffer(mmap.mmap(sock.fileno(), size), np.uint8)


def _bind(sock: socket.socket, index: int) -> None:
    """Through libc, since Python's own `bind` has no way to name every interface."""
    address = struct.pack("HHi12x", socket.AF_PACKET, socket.htons(_ALL_PROTOCOLS), index)
    if ctypes.CDLL(None, use_errno=True).bind(sock.fileno(), address, len(address)):
        raise OSError(ctypes.get_errno(), errno.errorcode[ctypes.get_errno()])


def _attach_filter(sock: socket.socket, program: bytes) -> None:
    instructions = ctypes.create_string_buffer(program)
    description = struct.pack("HP", len(program) // 8, ctypes.addressof(instructions))
    sock.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, description)


@kernel
def _index_blocks(ring: Bytes, blocks: Records, frames: Records, links: Records, data: Bytes) -> int:
    """Copy each packet out of the ring. It follows a `tpacket3_hdr` and, at byte 48, a `sockaddr_ll`."""
    count = size = 0
    for block in blocks:
        base = block * _BLOCK_BYTES
        at = base + u32(ring, base + 4 * _BLOCK_FIRST, _BIG_ENDIAN)
        for _ in range(u32(ring, base + 4 * _BLOCK_PACKETS, _BIG_ENDIAN)):
            link, network = u16(ring, at + 24, _BIG_ENDIAN), u16(ring, at + 26, _BIG_ENDIAN)
            # Loopback shows each packet twice: as it leaves and as it arrives.
            is_echo = u16(ring, at + 56, _BIG_ENDIAN) == _LOOPBACK_HARDWARE and u8(ring, at + 58) == _OUTGOING
            if not is_echo:
                frame, start = frames[count], at + link
                frame["time"] = u32(ring, at + 4, _BIG_ENDIAN) + 1e-9 * u32(ring, at + 8, _BIG_ENDIAN)
                frame["offset"], frame["link_type"] = size, LINK_ETHERNET
                if link == network:  # No link header. These 14 bytes end in the type, as one would.
                    size = copy_bytes(ring, at + 38, at + 52, data, size)
                size = copy_bytes(ring, start, start + u32(ring, at + 12, _BIG_ENDIAN), data, size)
                frame["length"] = size - frame["offset"]
                links[count] = u32(ring, at + 52, _BIG_ENDIAN)  # `sll_ifindex`
                count += 1
            at += u32(ring, at, _BIG_ENDIAN)
    return count
