"""Sends many streams over UDP, each packet at its time."""

import heapq
import itertools
import math
import socket
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from monitor.synth.encode import to_rows
from monitor.synth.source import Packets, Source
from monitor.synth.timetable import DEPARTURE, Timetable, socket_address
from monitor.wire.batch import Bytes

_PAUSE_SECONDS = 0.004
_MAX_PLANNING_SECONDS = 0.02  # In one round, so that past capacity streams can still be added and removed.
_STALL_SECONDS = 0.25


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
    """A context manager. Its thread makes packets ahead of their time, and a `Timetable` sends them."""

    def __init__(self, capacity: int) -> None:
        self.stalls: deque[tuple[float, float]] = deque(maxlen=100)
        """When the latest times began and ended, by the system's clock, in which it was held up."""
        self._timetable = Timetable(capacity)
        self._free = list(reversed(range(capacity)))
        self._agenda: list[tuple[float, int, Sending]] = []  # A heap, by when each stream needs planning.
        self._tickets = itertools.count()
        self._changes: deque[Sending] = deque()  # With a lock, a busy sender would hold its callers up.
        self._stopping, self._least_ahead_seconds = False, math.inf
        self._thread = threading.Thread(target=self._run, name="sender", daemon=True)

    @property
    def packets(self) -> int:
        return int(self._timetable.counts[0])

    @property
    def packets_behind(self) -> int:
        """Those that left over 50 ms after their time, because this process could not keep pace."""
        return int(self._timetable.counts[1])

    def __enter__(self) -> Self:
        self._timetable.start()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping = True
        self._thread.join()
        self._timetable.stop()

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
        sending = Sending(source, started_at, protect, via.fileno(), socket_address(via.family, *to))
        self._least_ahead_seconds = min(self._least_ahead_seconds, source.ahead_seconds)
        self._changes.append(sending)
        return sending

    def remove(self, sending: Sending) -> None:
        """End a stream. It stops with the next round of planning, so its socket must stay open."""
        sending.is_over = True
        self._changes.append(sending)

    def _apply_changes(self) -> None:
        while self._changes:
            sending = self._changes.popleft()
            if not sending.is_over:
                sending.slot = self._free.pop()
                self._timetable.open(sending.slot, sending.descriptor, sending.address)
                self._schedule(sending)
            elif sending.slot is not None:
                self._timetable.clear(sending.slot)
                self._free.append(sending.slot)
                sending.slot = None

    def _schedule(self, sending: Sending) -> None:
        when = sending.started_at + sending.source.seconds - sending.source.ahead_seconds
        heapq.heappush(self._agenda, (when, next(self._tickets), sending))

    def _run(self) -> None:
        now, behind = time.monotonic(), 0
        while not self._stopping:
            before, now, behind_before, behind = now, time.monotonic(), behind, self.packets_behind
            self._apply_changes()
            until = time.monotonic() + _MAX_PLANNING_SECONDS
            while self._agenda and self._agenda[0][0] <= now and time.monotonic() < until:
                self._plan(heapq.heappop(self._agenda)[2])
            if now - before > _STALL_SECONDS:
                self._note_stall(now - before, behind_before)
            time.sleep(_PAUSE_SECONDS)

    def _note_stall(self, seconds: float, behind_before: int) -> None:
        """One does no harm if the packets that were planned ahead have left on time."""
        is_covered = self._agenda and seconds < self._least_ahead_seconds
        if not is_covered or self.packets_behind > behind_before:
            self.stalls.append((time.time() - seconds, time.time()))

    def _plan(self, sending: Sending) -> None:
        if sending.slot is None:
            return
        packets = sending.source.take(sending.source.batch_packets)
        if sending.protect:
            packets = _protected(packets, sending.protect)
        new = np.empty(len(packets.times), DEPARTURE)
        new["time"], new["length"] = sending.started_at + packets.times, packets.lengths[packets.arrivals]
        new["pointer"] = packets.rows.ctypes.data + packets.arrivals * packets.rows.shape[1]
        earliest = self._timetable.add(sending.slot, new)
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
