"""A stream's loss from its receiver's reports alone (RFC 3550, 6.4.4)."""

from dataclasses import replace

from monitor.results import EndpointReport
from monitor.wire.rtcp import ReceptionReport

_USUAL_PACKET_RATE = 50
_HIGHEST_PACKET_RATE = 500
_USUAL_INTERVAL_SECONDS = 5.0


class ReportedLoss:
    def __init__(self, started_at: float, clock_rate: int) -> None:
        self._time, self._clock_rate = started_at, clock_rate
        self._before: ReceptionReport | None = None
        self.lost = self.expected = 0.0
        self.latest = EndpointReport()

    def add(self, report: ReceptionReport, time: float) -> tuple[float, float] | None:
        """The packets lost and expected since the report before, or `None` if it has no news."""
        before, seconds = self._before, max(time - self._time, 0.0)
        expected = float(report.highest_sequence - before.highest_sequence if before else 0)
        is_in_step = abs(expected) <= _HIGHEST_PACKET_RATE * (seconds + _USUAL_INTERVAL_SECONDS)
        if before and is_in_step:
            if expected <= 0:  # It was overtaken, or the sender has paused.
                return None
            lost = float(min(max(report.lost - before.lost, 0), expected))
        else:  # Its counts start at a point that is not known.
            expected = _USUAL_PACKET_RATE * max(min(seconds, _USUAL_INTERVAL_SECONDS), 1.0)
            lost = min(report.loss_ratio * expected, max(report.lost, 0))
        self._before, self._time = report, time
        self.lost, self.expected = self.lost + lost, self.expected + expected
        jitter_seconds = report.jitter_ticks / self._clock_rate
        self.latest = EndpointReport(
            lost=report.lost, loss_ratio=lost / expected, jitter_seconds=jitter_seconds
        )
        return lost, expected

    def whole(self) -> EndpointReport:
        """The latest report, with the loss ratio of all."""
        return replace(self.latest, loss_ratio=self.lost / self.expected if self.expected else None)
