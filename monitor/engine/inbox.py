"""Where batches wait between the taps' thread and the next tick."""

import threading
import time
from collections import Counter

from monitor.wire.batch import PacketBatch, SampleBatch
from monitor.wire.feed import CallAudio, Feed, Mirrored

MAX_BYTES = 256 << 20
_OVERHEAD_BYTES = 1024


class Inbox:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._batches: list[Feed] = []
        self._size = 0
        self._dropped: Counter[str] = Counter()
        # When the oldest batch was put, of those that wait and of those that are taken but not yet scored.
        self._waiting_since: float | None = None
        self._taken_since: float | None = None

    @property
    def lag_seconds(self) -> float:
        with self._lock:
            since = self._taken_since or self._waiting_since
        return time.monotonic() - since if since else 0.0

    def mark_scored(self) -> None:
        """All that has been taken is done with."""
        self._taken_since = None

    def put(self, batch: Feed) -> None:
        """When it is full, packets count as dropped by their tap, and audio is left unjudged."""
        with self._lock:
            if self._size < MAX_BYTES or not isinstance(
                batch, PacketBatch | SampleBatch | CallAudio | Mirrored
            ):
                self._batches.append(batch)
                self._size += (size := _size(batch))
                if size > _OVERHEAD_BYTES:  # An idle tap's empty batches are no backlog.
                    self._waiting_since = self._waiting_since or time.monotonic()
            elif isinstance(batch, PacketBatch):
                self._dropped[batch.tap] += len(batch.packets) + batch.dropped
            elif isinstance(batch, Mirrored):
                self._dropped[batch.tap] += len(batch.sip) + len(batch.rtcp)

    def drop_packets(self) -> None:
        with self._lock:
            self._batches = [batch for batch in self._batches if not isinstance(batch, PacketBatch)]

    def take(self) -> list[Feed]:
        with self._lock:
            batches = self._batches + [PacketBatch.of(tap, [], count) for tap, count in self._dropped.items()]
            self._batches, self._size = [], 0
            self._taken_since, self._waiting_since = self._taken_since or self._waiting_since, None
            self._dropped.clear()
        return batches


def _size(batch: Feed) -> int:
    if isinstance(batch, PacketBatch):
        return _OVERHEAD_BYTES + batch.data.nbytes + batch.packets.nbytes
    if isinstance(batch, Mirrored):
        return _OVERHEAD_BYTES * (1 + len(batch.rtcp)) + sum(len(message.payload) for message in batch.sip)
    if isinstance(batch, CallAudio):
        return _OVERHEAD_BYTES + sum(samples.nbytes for samples in batch.sides.values())
    return _OVERHEAD_BYTES + (batch.samples.nbytes if isinstance(batch, SampleBatch) else 0)
