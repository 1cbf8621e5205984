"""Each stream's latest window of packet counts, and its `network_mos`."""

from collections import deque
from collections.abc import Sequence
from operator import sub

import numpy as np

from monitor.calls.statistics import Counts
from monitor.engine.snapshot import PacketCounts
from monitor.quality import emodel
from monitor.wire.formats import PayloadFormat

_ENDPOINT_DELAY_SECONDS = 0.1  # Packetising and a jitter buffer.

Conditions = tuple[float, ...]
"""A codec's rating, then packets missing, their runs, packets expected, and the delay in seconds."""


class LossWindow:
    """Windows are differences of counts, so a stream recovers as soon as its loss has left the window."""

    def __init__(self, started_at: float, window_seconds: float, hop_seconds: float) -> None:
        self._reach_seconds = window_seconds + hop_seconds / 2
        self._rating = emodel.rating("")
        self._earlier: deque[Counts] = deque()
        self._counted = PacketCounts()
        self.latest = Counts(time=started_at)
        self.loss_ratio: float | None = None
        self.mos: float | None = None
        self.overall_mos: float | None = None

    def use_format(self, payload: PayloadFormat) -> None:
        self._rating = _rating(payload)

    def advance(self, counts: Counts, round_trip_seconds: float | None) -> Conditions:
        """Move the window on to `counts`."""
        earlier = self._earlier
        earlier.append(self.latest)
        while len(earlier) > 1 and counts.time - earlier[0].time > self._reach_seconds:
            earlier.popleft()
        self.latest, first = counts, earlier[0]
        expected = counts.expected - first.expected
        self.loss_ratio = min(max(counts.lost - first.lost, 0) / expected, 1.0) if expected > 0 else 0.0
        return self.conditions(first, round_trip_seconds)

    def restart(self, counts: Counts) -> None:
        """Begin the next window at `counts`."""
        self._earlier.clear()
        self.latest, self.mos, self.loss_ratio = counts, None, None

    def conditions(self, first: Counts, round_trip_seconds: float | None) -> Conditions:
        """From `first` until the latest counts."""
        last = self.latest
        missing = max(last.missing - first.missing, 0)
        delay_seconds = _delay_seconds(round_trip_seconds)
        return *self._rating, missing, last.runs - first.runs, last.expected - first.expected, delay_seconds

    def uncounted(self, reported_lost: int) -> PacketCounts:
        """What the fleet's counters have yet to add. They cannot fall when a packet turns up after all."""
        before, last = self._counted, self.latest
        counts = last.packets, last.lost, last.late, reported_lost, last.capture_lost
        self._counted = PacketCounts(*map(max, counts, before))
        return PacketCounts(*map(sub, self._counted, before))


def reported_conditions(
    payload: PayloadFormat, lost: float, expected: float, round_trip_seconds: float | None
) -> Conditions:
    """RTCP does not say how long the runs of lost packets were, so the loss is taken to be random."""
    return *_rating(payload), lost, lost, expected, _delay_seconds(round_trip_seconds)


def _rating(payload: PayloadFormat) -> emodel.Rating:
    """Of a codec that is not known, the clock rate does not tell the bandwidth."""
    return emodel.rating(payload.name, payload.clock_rate if payload.name else 8000)


def _delay_seconds(round_trip_seconds: float | None) -> float:
    return 0.0 if round_trip_seconds is None else round_trip_seconds / 2 + _ENDPOINT_DELAY_SECONDS


def network_scores(conditions: Sequence[Conditions]) -> list[float]:
    """The E-model's MOS for each."""
    if not conditions:
        return []
    table = np.array(conditions, np.float64)
    missing, runs, expected, delay_seconds = table[:, 3:].T
    bursts = emodel.burst_ratio(missing, runs, expected)
    scores: list[float] = emodel.network_mos(
        table[:, :3], missing / np.maximum(expected, 1), bursts, delay_seconds
    ).tolist()
    return scores
