"""What RTCP says of one stream: its receiver's reports, and the round trip."""

from dataclasses import replace

from monitor.calls.table import StreamTable
from monitor.results import EndpointReport
from monitor.wire.rtcp import ReceptionReport, SenderReport, VoipMetrics

_MAX_STAMPS = 4
_MAX_ROUND_TRIP_SECONDS = 10.0
_LOSSY_CAPTURE_RATIO = 0.01


class Feedback:
    def __init__(self, table: StreamTable, slot: int) -> None:
        self._table, self._slot = table, slot
        self._sent_at: dict[int, float] = {}
        self._gaps = 0, 0
        self._compared_lost = self._expected = 0
        self._stated_round_trip_seconds: float | None = None
        self.report: EndpointReport | None = None
        self.reported_lost = 0
        """By the receiver, while it was watched. Never falls."""
        self.capture_is_lossy = False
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

    def received(self, report: ReceptionReport, time: float, clock_rate: int) -> None:
        if report.last_stamp and report.last_stamp in self._sent_at:
            loop_seconds = time - self._sent_at[report.last_stamp] - report.held_seconds
            if abs(loop_seconds) < _MAX_ROUND_TRIP_SECONDS:
                self.loop_seconds = max(loop_seconds, 0.0)
        expected = self._table.counts(self._slot).expected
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
        if reported > 0 or (reported == 0 and report.loss_ratio == 0):
            if self.capture_is_lossy:
                moved = max(lost - reported, -max(uncaptured, 0))
                self.capture_is_lossy = 2 * reported < lost + uncaptured
            elif 2 * reported < lost:
                moved = lost - reported
                self.capture_is_lossy = moved > _LOSSY_CAPTURE_RATIO * (expected - self._expected)
            self._table.blame_capture(self._slot, moved, self.capture_is_lossy)
        self._gaps = gaps[0] - moved, gaps[1] + moved
        self._compared_lost, self._expected = report.lost, expected
