"""What the listeners of many streams hear: packets in, continuous audio out."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.audio.codecs import CODEC_NUMBERS, CODEC_TABLE, CODECS, find_codec
from monitor.audio.files import Samples
from monitor.audio.jitter import BUFFER, QUEUED, TICKS_PER_SECOND, admit
from monitor.audio.redundancy import MAX_REPAIRS
from monitor.audio.render import Renderer
from monitor.audio.schedule import CURSOR, RUN, STEP, order, schedule
from monitor.jit import kernel
from monitor.wire.batch import Bytes, Records
from monitor.wire.formats import STATIC_FORMATS, PayloadFormat
from monitor.wire.octets import copy_bytes
from monitor.wire.rtp import RTP_PACKET

MIN_BUFFER_SECONDS = 0.08
_OVERDUE_TICKS = TICKS_PER_SECOND // 25  # Overdue time comes in units that are whole samples at every rate.
STREAMS_AT_ONCE = 128
"""Each stage takes so many in a row: enough for the processor to learn its code, and few enough to cache."""


class Heard(NamedTuple):
    """The next stretch of one stream's audio."""

    slot: int
    samples: Samples
    """A view of an array that several streams share: copy what you keep."""
    sample_rate: int
    arrived_at: float
    """When the first sample arrived, or would have without jitter."""
    skipped_seconds: float
    """Time before these samples, in a gap too long to fill."""
    error: Exception | None = None
    """What the stream's decoder raised. The samples are then undefined."""


class Playout:
    """Jitter buffers, decoders and concealment for the slots `0` to `capacity - 1`.

    Audio comes out as soon as everything before it has arrived or is too late, so the buffer adds no delay
    to a stream without loss. One thread at a time may use a playout.
    """

    def __init__(self, capacity: int, max_buffer_seconds: float = 0.2) -> None:
        self._depths = float(min(MIN_BUFFER_SECONDS, max_buffer_seconds)), float(max_buffer_seconds)
        self._buffers = np.zeros(capacity, BUFFER)
        self._cursors = np.zeros(capacity, CURSOR)
        self._renderer = Renderer(capacity)
        # Packets that wait, of all streams, with their payloads in `_data[:_size]`.
        self._queues = [np.empty(0, QUEUED)]
        self._data = np.empty(0, np.uint8)
        self._size = 0

    def open(self, slot: int, formats: Mapping[int, PayloadFormat]) -> None:
        """Start a stream in a slot that is new or closed."""
        self._buffers[slot] = 0
        self._buffers["decoding"][slot] = True
        self.set_formats(slot, formats)

    def set_formats(self, slot: int, formats: Mapping[int, PayloadFormat]) -> None:
        """Say what the stream's payload types are. Packets of any other type are taken as DTMF is."""
        numbers = self._buffers["codecs"][slot]
        numbers[:] = 0
        for payload_type, payload in formats.items():
            numbers[payload_type] = CODEC_NUMBERS[find_codec(payload)]

    def set_decoding(self, slot: int, decoding: bool) -> None:
        """Without decoding a stream gives no audio, then or later. `push` still finds late packets."""
        if not decoding and self._buffers["decoding"][slot] and self._buffers["clock_rate"][slot]:
            self._take(slot)
            self._stop(slot)
        self._buffers["decoding"][slot] = decoding

    def push(self, packets: Records, data: Bytes) -> NDArray[np.bool_]:
        """Take `RTP_PACKET` rows, each stream's in order of arrival, and return which came too late.

        It also sets their `repairs`.
        """
        late, queue = np.zeros(len(packets), np.bool_), np.empty(len(packets) * (1 + MAX_REPAIRS), QUEUED)
        queue = queue[: admit(self._buffers, CODEC_TABLE, self._depths, packets, data, late, queue)]
        self._enqueue(queue, data)
        return late

    def pull(self, now: float, overdue: Sequence[int] | NDArray[np.integer] = ()) -> Iterator[Heard]:
        """The audio that is settled, in order of slots, once all packets up to `now` have been pushed.

        The time after a stream's last packet may be the end of its call. It comes out when packets resume,
        or for the `overdue` slots. It is decoded as it is taken: take it before any other call, or else stop
        decoding the streams that were left.
        """
        if len(overdue):
            self._queues.append(self._overdue(overdue, now))
        queue, data = self._queue(), self._data[: self._size]
        self._queues, self._data, self._size = [], np.empty(len(data), np.uint8), 0
        heard, waiting = self._play(queue, data, now)
        self._enqueue(waiting, data)
        return heard

    def close(self, slot: int) -> list[Heard]:
        """End a stream, and return the audio that was waiting for a missing packet."""
        queue = self._take(slot)
        heard = list(self._play(queue, self._data[: self._size], np.inf)[0]) if len(queue) else []
        self._stop(slot)
        return heard

    def _enqueue(self, queue: Records, data: Bytes) -> None:
        needed = self._size + int(queue["length"].sum())
        if needed > len(self._data):
            self._data = np.concatenate([self._data[: self._size], np.empty(needed, np.uint8)])
        _copy_payloads(queue, data, self._data, self._size)
        self._size = needed
        self._queues.append(queue)

    def _queue(self) -> Records:
        # As bytes, since NumPy takes long to agree on the type of structured arrays.
        return np.concatenate([part.view(np.uint8) for part in self._queues]).view(QUEUED)

    def _take(self, slot: int) -> Records:
        queue = self._queue() if len(self._queues) > 1 else self._queues[0]
        own: NDArray[np.bool_] = queue["slot"] == slot
        self._queues = [queue[~own] if own.any() else queue]
        return queue[own]

    def _stop(self, slot: int) -> None:
        self._cursors[slot] = 0
        self._renderer.reset(slot)

    def _overdue(self, overdue: Sequence[int] | NDArray[np.integer], now: float) -> Records:
        """An entry without audio for each slot, at the position before which nothing can come in time."""
        slots = np.asarray(overdue, np.int64)
        slots = slots[self._cursors["codec"][slots] > 0]
        buffers, cursors, entries = self._buffers[slots], self._cursors[slots], np.zeros(len(slots), QUEUED)
        ticks = (now - self._depths[1] - buffers["origin"]) * TICKS_PER_SECOND - cursors["position"]
        entries["position"] = cursors["position"] + ticks // _OVERDUE_TICKS * _OVERDUE_TICKS
        entries["slot"], entries["codec"], entries["sequence"] = slots, cursors["codec"], cursors["sequence"]
        entries["origin"], entries["noise_level"] = buffers["origin"], buffers["noise_level"]
        entries["follows"] = cursors["sequence"] + (buffers["signals"] == 0)  # Unannounced, it is loss.
        return entries.compress(ticks >= _OVERDUE_TICKS)

    def _play(self, queue: Records, data: Bytes, now: float) -> tuple[Iterator[Heard], Records]:
        """The audio of `queue`, and the packets that still wait."""
        if not len(queue):
            return iter(()), queue
        queue = queue.take(order(queue, int(queue["slot"].max()) + 1))
        waiting = np.empty(len(queue), np.bool_)
        steps, runs = np.empty(len(queue), STEP), np.empty(len(queue), RUN)
        runs = runs[: schedule(self._cursors, CODEC_TABLE, queue, float(now), waiting, steps, runs)]
        return self._render(runs, steps, data), queue[waiting]

    def _render(self, runs: Records, steps: Records, data: Bytes) -> Iterator[Heard]:
        for first in range(0, len(runs), STREAMS_AT_ONCE):
            some = runs[first : first + STREAMS_AT_ONCE]
            samples = self._renderer.render(some, steps, data)
            errors = self._renderer.errors
            for slot, codec, _, _, start, end, arrived_at, skipped_seconds in some.tolist():
                rate = CODECS[codec].sample_rate
                yield Heard(slot, samples[start:end], rate, arrived_at, skipped_seconds, errors.get(slot))


@kernel
def _copy_payloads(queue: Records, data: Bytes, out: Bytes, at: int) -> None:
    for entry in queue:
        start, entry["offset"] = entry["offset"], at
        at = copy_bytes(data, start, start + entry["length"], out, at)


def compile_kernels() -> None:
    """Compile or load every kernel of playout, so that the first packet does not wait for it."""
    playout = Playout(1)
    playout.open(0, STATIC_FORMATS)
    packets = np.zeros(1, RTP_PACKET)
    packets["length"], packets["payload_type"] = 160, 9  # G.722 needs every kernel.
    playout.push(packets, np.zeros(160, np.uint8))
    playout.close(0)
