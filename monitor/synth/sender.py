"""Sends many streams over UDP, each packet at its time, from one thread."""

import ctypes
import heapq
import itertools
import socket
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from monitor.jit import kernel
from monitor.synth.encode import to_rows
from monitor.synth.source import Packets, Source
from monitor.wire.batch import Bytes, Records, Row

_MAX_PLANNED = 512  # Of one stream. Enough for 10 ms packets, all duplicated, with a second of jitter.
_PAUSE_SECONDS = 0.002
_MAX_PLANNING_SECONDS = 0.02  # Else, past capacity, every round would be longer than the last.
_BEHIND_SECONDS = 0.05
_STALL_SECONDS = 0.25

_ADDRESS_BYTES = 28  # Of a `sockaddr_in6`.
_ROUTE = np.dtype(
    [
        ("socket", "i8"),
        ("address", "u1", _ADDRESS_BYTES),
        ("address_size", "i8"),
        ("next", "i8"),
        ("planned", "i8"),
    ],
    align=True,
)
_DEPARTURE = np.dtype([("time", "f8"), ("pointer", "u8"), ("length", "i8")])


@dataclass(eq=False, slots=True)
class Sending:
    """One stream of a `Sender`."""

    source: Source
    started_at: float
    """On the clock of `time.monotonic`."""
    protect: Callable[[bytes], bytes] | None
    descriptor: int
    address: bytes
    is_over: bool = False
    slot: int | None = None
    buffers: list[tuple[float, Bytes]] = field(default_factory=list)
    """The memory that planned packets point to, and when the last of them leaves."""


class Sender:
    """A context manager. A kernel makes the system calls, so other threads cannot hold up a round of them."""

    def __init__(self, capacity: int) -> None:
        self.packets = 0
        self.packets_behind = 0
        """Those that left over 50 ms after their time, because this process could not keep pace."""
        self.stalls: deque[tuple[float, float]] = deque(maxlen=100)
        """When the latest times began and ended, by the system's clock, in which it could not run at all."""
        self._routes = np.zeros(capacity, _ROUTE)
        self._plans = np.zeros((capacity, _MAX_PLANNED), _DEPARTURE)
        self._free = list(reversed(range(capacity)))
        self._agenda: list[tuple[float, int, Sending]] = []  # A heap, by when each stream needs planning.
        self._tickets = itertools.count()
        self._sendto = _system_sendto()
        self._changes: deque[Sending] = deque()  # With a lock, a busy sender would hold its callers up.
        self._stopping = False
        self._thread = threading.Thread(target=self._run, name="sender", daemon=True)

    def __enter__(self) -> Self:
        _send_due(self._sendto, self._routes, self._plans, 0.0)  # Compile before anything is due.
        _merge(self._routes[0], self._plans[0], self._plans[0, :0])
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping = True
        self._thread.join()

    def add(
        self,
        source: Source,
        via: socket.socket,
        to: tuple[str, int],
        *,
        after_seconds: float = 0.0,
        protect: Callable[[bytes], bytes] | None = None,
    ) -> Sending:
        """Start a stream to an IP address and port. `protect` turns each packet into SRTP."""
        started_at = time.monotonic() + after_seconds - source.seconds
        sending = Sending(source, started_at, protect, via.fileno(), _socket_address(via.family, *to))
        self._changes.append(sending)
        return sending

    def remove(self, sending: Sending) -> None:
        """End a stream. It stops with the next round of sending, so its socket must stay open."""
        sending.is_over = True
        self._changes.append(sending)

    def _apply_changes(self) -> None:
        while self._changes:
            sending = self._changes.popleft()
            if not sending.is_over:
                sending.slot, padded = self._free.pop(), list(sending.address.ljust(_ADDRESS_BYTES, b"\0"))
                self._routes[sending.slot] = sending.descriptor, padded, len(sending.address), 0, 0
                self._schedule(sending)
            elif sending.slot is not None:
                self._routes["planned"][sending.slot] = 0
                self._free.append(sending.slot)
                sending.slot = None

    def _schedule(self, sending: Sending) -> None:
        when = sending.started_at + sending.source.seconds - sending.source.ahead_seconds
        heapq.heappush(self._agenda, (when, next(self._tickets), sending))

    def _run(self) -> None:
        now = time.monotonic()
        while not self._stopping:
            before, now = now, time.monotonic()
            if now - before > _STALL_SECONDS:
                self.stalls.append((time.time() - (now - before), time.time()))
            self._apply_changes()
            # Planning takes a share of each round, so that neither it nor sending starves the other.
            until = time.monotonic() + min(max((now - before) / 3, _PAUSE_SECONDS), _MAX_PLANNING_SECONDS)
            while self._agenda and self._agenda[0][0] <= now and time.monotonic() < until:
                self._plan(heapq.heappop(self._agenda)[2])
            sent, behind = _send_due(self._sendto, self._routes, self._plans, time.monotonic())
            self.packets += sent
            self.packets_behind += behind
            time.sleep(_PAUSE_SECONDS)

    def _plan(self, sending: Sending) -> None:
        if sending.slot is None:
            return
        packets = sending.source.take(sending.source.batch_packets)
        if sending.protect:
            packets = _protected(packets, sending.protect)
        new = np.empty(len(packets.times), _DEPARTURE)
        new["time"], new["length"] = sending.started_at + packets.times, packets.lengths[packets.arrivals]
        new["pointer"] = packets.rows.ctypes.data + packets.arrivals * packets.rows.shape[1]
        earliest = _merge(self._routes[sending.slot], self._plans[sending.slot], new)
        sending.buffers = [buffer for buffer in sending.buffers if buffer[0] >= earliest]
        if len(new):
            sending.buffers.append((new["time"][-1], packets.rows))
        self._schedule(sending)


def _protected(packets: Packets, protect: Callable[[bytes], bytes]) -> Packets:
    sealed = [
        protect(row[:length].tobytes()) for row, length in zip(packets.rows, packets.lengths, strict=True)
    ]
    rows, lengths = to_rows(sealed)
    return packets._replace(rows=rows, lengths=lengths)


def _system_sendto() -> Any:
    sendto = (ctypes.CDLL("ws2_32") if sys.platform == "win32" else ctypes.CDLL(None)).sendto
    size, pointer, number = ctypes.c_ssize_t, ctypes.c_void_p, ctypes.c_int
    sendto.argtypes = [size, pointer, size, number, pointer, number]
    return sendto


def _socket_address(family: socket.AddressFamily, host: str, port: int) -> bytes:
    """C's `sockaddr_in` or `sockaddr_in6`."""
    packed = socket.inet_pton(family, host)
    rest = port.to_bytes(2) + (
        packed + bytes(8) if family == socket.AF_INET else bytes(4) + packed + bytes(4)
    )
    has_length = sys.platform not in ("linux", "win32")
    return (bytes([2 + len(rest), family]) if has_length else family.to_bytes(2, sys.byteorder)) + rest


@kernel
def _merge(route: Row, plan: Records, new: Records) -> float:
    """Merge `new` departures into those not yet sent, by time, and return the time of the first."""
    count = 0
    for index in range(route["next"], route["planned"]):
        plan[count] = plan[index]
        count += 1
    for index in range(min(len(new), len(plan) - count)):
        at = count
        while at and plan[at - 1]["time"] > new[index]["time"]:
            plan[at] = plan[at - 1]
            at -= 1
        plan[at] = new[index]
        count += 1
    route["next"], route["planned"] = 0, count
    return float(plan[0]["time"]) if count else np.inf


@kernel
def _send_due(sendto: Any, routes: Records, plans: Records, now: float) -> tuple[int, int]:
    """Returns how many packets were due, and how many of them long ago. One that is refused is lost."""
    sent = behind = 0
    for slot in range(len(routes)):
        route = routes[slot]
        while route["next"] < route["planned"] and plans[slot, route["next"]]["time"] <= now:
            packet = plans[slot, route["next"]]
            sendto(
                route["socket"],
                packet["pointer"],
                packet["length"],
                0,
                route["address"].ctypes,
                route["address_size"],
            )
            route["next"] += 1
            sent += 1
            behind += now - packet["time"] > _BEHIND_SECONDS
    return sent, behind
