"""An endless RTP stream of one recording, as it leaves an impaired path."""

import bisect
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.synth.encode import Encoded
from monitor.synth.network import CLEAN, Impairments, Path, Times
from monitor.wire.batch import Bytes, Records

HEADER = np.dtype(
    [("version", "u1"), ("type", "u1"), ("sequence", ">u2"), ("timestamp", ">u4"), ("ssrc", ">u4")]
)


class Phase(NamedTuple):
    """Impairments that last for a time."""

    seconds: float
    impairments: Impairments


def phase_at(phases: Sequence[Phase], seconds: float) -> tuple[int, float]:
    """The index of the phase at a time, and the seconds left of it. After the last, the first comes again."""
    ends = list(itertools.accumulate(phase.seconds for phase in phases))
    seconds %= ends[-1]
    index = bisect.bisect_right(ends, seconds)
    return index, ends[index] - seconds


def phases_between(phases: Sequence[Phase], start: float, end: float) -> Iterator[tuple[int, float, float]]:
    """The index, start and end of each phase's share of a stretch of time."""
    while start < end:
        index, left = phase_at(phases, start + 1e-6)
        yield index, start, (start := min(start + 1e-6 + left, end))


class Sent(NamedTuple):
    """What a sender report says of a stream (RFC 3550, section 6.4.1). The numbers do not wrap."""

    ssrc: int
    timestamp: int
    packets: int
    octets: int


class Packets(NamedTuple):
    """A stretch of a stream: what was sent, and which of it arrives when."""

    rows: Bytes
    """Each packet that was sent, with its header, in a row padded with zeros."""
    lengths: NDArray[np.int64]
    arrivals: NDArray[np.int64]
    """The row of each packet that arrives, in order of arrival."""
    times: Times
    """Of each arrival, from the start of the stream."""

    def datagrams(self) -> list[bytes]:
        return [self.rows[row, : self.lengths[row]].tobytes() for row in self.arrivals]


class Source:
    """Plays `encoded` in a loop, from packet `first` on. The `seed` fixes the SSRC and the impairments."""

    batch_packets, ahead_seconds = 100, 0.5
    """A `Sender` takes so many packets at a time, this long before the first of them is due."""

    def __init__(
        self,
        encoded: Encoded,
        impairments: Impairments | Sequence[Phase] = CLEAN,
        *,
        seed: int = 0,
        payload_type: int | None = None,
        first: int = 0,
        seconds: float = 0.0,
    ) -> None:
        self.encoded = encoded
        self.payload_type = encoded.payload_type if payload_type is None else payload_type
        self.seconds = seconds
        """When the next packet is sent, on the clock of the phases."""
        self.lead_seconds = first * encoded.packet_seconds - seconds
        """How far the place in the recording is ahead of that clock. Drift changes it."""
        self._phases = [Phase(math.inf, impairments)] if isinstance(impairments, Impairments) else impairments
        self._path = Path(seed)
        numbers = np.random.default_rng([seed, 1]).integers(2**32, size=3)
        self.ssrc, self._sequence, self._timestamp = numbers.tolist()
        self._first, self._sent = first, 0

    def take(self, count: int) -> Packets:
        """The next `count` packets."""
        encoded, numbers = self.encoded, self._sent + np.arange(count)
        header = np.empty(count, HEADER)
        header["version"], header["type"] = 0x80, self.payload_type | (numbers == 0) << 7
        header["sequence"], header["ssrc"] = self._sequence + numbers, self.ssrc
        header["timestamp"] = self._timestamp + numbers * encoded.packet_ticks
        payloads, lengths = self._payloads(numbers, header)
        rows = np.hstack([header.view(np.uint8).reshape(count, -1), payloads])
        self._sent += count
        return Packets(rows, HEADER.itemsize + lengths, *self._carry(count))

    def sent_by(self, seconds: float) -> Sent:
        """How far it is at a time on the clock of the phases, whatever has been taken ahead."""
        encoded = self.encoded
        packets = max((seconds + self.lead_seconds) / encoded.packet_seconds - self._first, 0)
        timestamp = self._timestamp + round(packets * encoded.packet_ticks)
        return Sent(
            self.ssrc, timestamp, math.ceil(packets), int(math.ceil(packets) * encoded.lengths.mean())
        )

    def _payloads(self, numbers: NDArray[np.int64], header: Records) -> tuple[Bytes, NDArray[np.int64]]:
        """Padded rows, and their lengths. It may amend the `header`s."""
        played = (self._first + numbers) % len(self.encoded)
        return self.encoded.payloads[played], self.encoded.lengths[played]

    def _carry(self, count: int) -> tuple[NDArray[np.int64], Times]:
        parts, done = [], 0
        while done < count:
            index, left = phase_at(self._phases, self.seconds + 1e-9)
            impairments = self._phases[index].impairments
            interval = self.encoded.packet_seconds / (1 + impairments.drift_ppm * 1e-6)
            part = math.ceil(min(left / interval, count - done))
            arrivals, times = self._path.carry(
                self.seconds + interval * np.arange(part), interval, impairments
            )
            parts.append((done + arrivals, times))
            self.seconds += interval * part
            self.lead_seconds += (self.encoded.packet_seconds - interval) * part
            done += part
        arrivals, times = map(np.concatenate, zip(*parts, strict=True))
        by_time = times.argsort(kind="stable")
        return arrivals[by_time], times[by_time]
