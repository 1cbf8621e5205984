"""What RTCP says of one stream: its receiver's reports, and the round trip."""

from dataclasses import replace
from typing import NamedTuple

from monitor.calls.statistics import Counts
from monitor.calls.table import StreamTable
from monitor.results import EndpointReport
from monitor.wire.rtcp import ReceptionReport, SenderReport, VoipMetrics

_MAX_STAMPS = 4
_MAX_ROUND_TRIP_SECONDS = 10.0
_LOSSY_CAPTURE_RATIO = 0.01
_HEAVY_RATIO, _CLEAN_RATIO, _FEWEST_PACKETS = 0.07, 0.005, 50


class Interval(NamedTuple):
    """The time since a receiver's report before."""

    start: float
    expected: float
    lost_beyond: float
    """Packets that passed the tap and did not arrive."""
    loop_seconds: float | None


class Feedback:
    def __init__(self, table: StreamTable, slot: int) -> None:
        self._table, self._slot = table, slot
        self._sent_at: dict[int, float] = {}
        self._gaps = 0, 0
        self._started_at = self._reported_at = table.last_time(slot)
        self._compared_lost = self._expected = self._reported_gaps = 0
        self._stated_round_trip_seconds: float | None = None
        self.report: EndpointReport | None = None
        self.reported_lost = 0
        """By the receiver, while it was watched. Never falls."""
        self.capture_is_lossy = self._has_denied = False
        self.agreed_at = 0.0
        """When a report last left the capture in no doubt."""
        self.loop_seconds: float | None = None
        """From the capture point to the receiver and back."""
        self.opposite: Feedback | None = None
        """Of the stream that the receiver sends."""

    @property
    def round_trip_seconds(self) -> float | None:
        """Between the two ends: the sum of the loops on either side of the capture point."""
        if self.loop_seconds is None:
            return self._stated_round_trip_seconds
        return self.loop_seconds + ((self.opposite.loop_seconds or 0.0) if self.opposite else 0.0)

    def sent(self, report: SenderReport, time: float) -> None:
        self._sent_at.setdefault(report.stamp, time)
        if len(self._sent_at) > _MAX_STAMPS:
            del self._sent_at[next(iter(self._sent_at))]

    def received(self, report: ReceptionReport, time: float, clock_rate: int) -> Interval:
        loop_seconds = None
        if report.last_stamp and report.last_stamp in self._sent_at:
            measured = time - self._sent_at[report.last_stamp] - report.held_seconds
            if abs(measured) < _MAX_ROUND_TRIP_SECONDS:
                self.loop_seconds = loop_seconds = max(measured, 0.0)
        counts, reported_before = self._table.counts(self._slot), self.reported_lost
        expected = counts.expected
        before = self.report.lost if self.report else None
        if before is None:  # It may count from long before the capture began.
            self.reported_lost = min(max(report.lost, 0), round(report.loss_ratio * expected) + 1)
        else:
            self.reported_lost += min(max(report.lost - before, 0), expected)
        self.report = replace(
            self.report or EndpointReport(),
            lost=report.lost,
            loss_ratio=report.loss_ratio,
            jitter_seconds=report.jitter_ticks / clock_rate,
        )
        self._compare(report, expected)
        if not self.capture_is_lossy:
            self.agreed_at = time
        start, self._reported_at = self._reported_at, time
        sent = expected * (time - start) / max(counts.time - self._started_at, 1.0)
        ratio = report.loss_ratio * self._share_beyond(report, self.reported_lost - reported_before)
        return Interval(start, sent, ratio * sent, loop_seconds)

    def _share_beyond(self, report: ReceptionReport, newly_lost: int) -> float:
        """How much of the loss that is new in a report the tap did not see, up to the same packet."""
        counts = self.counts()
        gaps = sum(
            self._table.gaps_up_to(self._slot, report.highest_sequence) or (counts.lost, counts.capture_lost)
        )
        seen, self._reported_gaps = max(gaps - self._reported_gaps, 0), gaps
        return max(newly_lost - seen, 0) / max(newly_lost, 1)

    def extended(self, metrics: VoipMetrics) -> None:
        self.report = replace(self.report or EndpointReport(), mos=metrics.mos)
        self._stated_round_trip_seconds = metrics.round_trip_seconds

    def _compare(self, report: ReceptionReport, expected: int) -> None:
        """A packet that the receiver got, and the capture did not, was lost by the capture."""
        gaps = self._table.gaps_up_to(self._slot, report.highest_sequence)
        if gaps is None or expected == self._expected:
            return
        lost, uncaptured = gaps[0] - self._gaps[0], gaps[1] - self._gaps[1]
        reported, moved = report.lost - self._compared_lost, 0
        # A count that falls, or that disagrees with its own ratio, is no evidence.
        if self._is_denial(report, gaps[0] + gaps[1], lost + uncaptured, expected):
            moved, self.capture_is_lossy = -max(uncaptured, 0) * self.capture_is_lossy, False
            self._table.blame_capture(self._slot, moved, False)
        elif reported > 0 or (reported == 0 and report.loss_ratio == 0):
            if self.capture_is_lossy:
                moved = max(lost - reported, -max(uncaptured, 0))
                self.capture_is_lossy = 2 * reported < lost + uncaptured
            elif 2 * reported < lost:
                moved = lost - reported
                self.capture_is_lossy = moved > _LOSSY_CAPTURE_RATIO * (expected - self._expected)
            self._table.blame_capture(self._slot, moved, self.capture_is_lossy)
        self._gaps = gaps[0] - moved, gaps[1] + moved
        self._compared_lost, self._expected = report.lost, expected

    def _is_denial(self, report: ReceptionReport, gaps: int, recent_gaps: int, expected: int) -> bool:
        """Whether a receiver that has never counted a loss denies a heavy one, on a tap that is sound.

        Some always report zero. A mirror port that drops packets drops those of the opposite direction too.
        """
        is_heavy = gaps > _HEAVY_RATIO * expected or recent_gaps > 1.5 * _HEAVY_RATIO * (
            expected - self._expected
        )
        if report.lost or not self.opposite or not (is_heavy or self._has_denied):
            return False
        other = self.opposite.counts()
        self._has_denied = (
            other.expected >= _FEWEST_PACKETS
            and other.lost + other.capture_lost < _CLEAN_RATIO * other.expected
        )
        return self._has_denied

    def counts(self) -> Counts:
        return self._table.counts(self._slot)
