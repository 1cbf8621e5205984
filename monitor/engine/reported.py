"""Streams that no tap sees, known only from the reception reports that HEP brings."""

from collections.abc import Callable, Iterator
from typing import Any

from monitor.calls.dialog import CALLEE, CALLER, Dialog
from monitor.calls.reports import ReportedLoss
from monitor.engine.calls import Calls
from monitor.engine.guard import GuardedListener
from monitor.engine.loss_window import network_scores, reported_conditions
from monitor.engine.registry import StreamRegistry
from monitor.engine.scoring import Scoring
from monitor.engine.snapshot import PacketCounts
from monitor.engine.streams import AudioStream
from monitor.engine.totals import Totals
from monitor.verdict.flow import Loss, Place
from monitor.verdict.spans import extend
from monitor.wire.batch import Endpoint
from monitor.wire.feed import MirroredRtcp
from monitor.wire.formats import PayloadFormat
from monitor.wire.rtcp import ReceptionReport, SenderReport

TIMEOUT_SECONDS = 30.0
"""A call without reports for this long has ended. RFC 3550 gives up on a sender after 25 s."""
_ADMISSION_SECONDS = 3.0  # A tap that does see the stream has recognised it by then.
_LAST_REPORT_SECONDS = 1.0  # One may follow the BYE.
_MAX_STREAMS = 16
_MAX_STAMPS = 16


class _ReportedStream(AudioStream):
    def __init__(
        self,
        id: int,
        ends: tuple[Place, Place],
        ssrc: int,
        dialog: Dialog,
        side: int,
        payload: PayloadFormat,
        started_at: float,
    ) -> None:
        super().__init__(id, ends[0].address, ends[1].address, ends[0].group, started_at, _no_listener)
        self.ends, self.side, self.payload, self.dialog = ends, side, payload, dialog
        self.codec, self.loss = payload.name or None, ReportedLoss(started_at, payload.clock_rate)
        self.unscored: list[Loss] = []
        self.loop_seconds: float | None = None
        self.round_trip_seconds: float | None = None
        self.network_mos: float | None = None
        self._names["ssrc"] = f"0x{ssrc:08X}"

    def update_flow(self) -> None:
        super().update_flow()
        extend(self.flow.unheard, self.started_at, self.fed_until)

    def rate(self, lost: float, expected: float) -> float:
        return network_scores([reported_conditions(self.payload, lost, expected, self.round_trip_seconds)])[0]

    def _live_details(self) -> dict[str, Any]:
        dialog = self.dialog
        return {
            "network_mos": self.network_mos,
            "reported": self.loss.latest,
            "round_trip_seconds": self.round_trip_seconds,
            "call_id": dialog.id,
            "caller": dialog.caller,
            "callee": dialog.callee,
            "user_agent": dialog.user_agents[self.side],
        }

    def _details(self, in_progress: bool) -> dict[str, Any]:
        whole = {"reported": self.loss.whole(), "network_mos": self.rate(self.loss.lost, self.loss.expected)}
        return (
            super()._details(in_progress)
            | self._live_details()
            | whole
            | {"end_reason": self.dialog.end_reason}
        )


def _no_listener(stream: AudioStream) -> GuardedListener:
    return GuardedListener(lambda rate, time: NotImplemented, is_on=False)


class _ReportedCall:
    def __init__(self, dialog: Dialog, has_sip: bool, time: float) -> None:
        self.dialog, self.has_sip = dialog, has_sip
        self.opened_at = self.reported_at = time
        self.streams: dict[tuple[Endpoint, int], _ReportedStream] = {}
        """By reporter and SSRC."""
        self.sent_at: dict[int, float] = {}
        """When each of the latest sender reports passed, by its stamp."""
        self.first_report: MirroredRtcp | None = None


class ReportedStreams:
    """`conclude` ends a stream and makes its record."""

    def __init__(
        self,
        capacity: int,
        ids: Iterator[int],
        registry: StreamRegistry,
        scoring: Scoring,
        calls: Calls,
        totals: Totals,
        conclude: Callable[[AudioStream], None],
    ) -> None:
        self._capacity, self._ids, self._registry = capacity, ids, registry
        self._scoring, self._calls, self._totals, self._conclude = scoring, calls, totals, conclude
        self._by_call_id: dict[str, _ReportedCall] = {}

    def streams(self) -> Iterator[AudioStream]:
        return (stream for call in self._by_call_id.values() for stream in call.streams.values())

    def take(self, rtcp: MirroredRtcp) -> None:
        """Take RTCP that is about no stream of the taps'."""
        if not (call := self._call_of(rtcp)):
            return
        call.reported_at = max(call.reported_at, rtcp.time)
        for report in rtcp.reports:
            if isinstance(report, SenderReport):
                call.sent_at.setdefault(report.stamp, rtcp.time)
                if len(call.sent_at) > _MAX_STAMPS:
                    del call.sent_at[next(iter(call.sent_at))]
            elif isinstance(report, ReceptionReport) and report.highest_sequence:
                stream = call.streams.get((rtcp.src, report.ssrc)) or self._open(call, rtcp, report.ssrc)
                if stream:
                    _receive(call, stream, report, rtcp.time)

    def check(self, now: float) -> None:
        """Rate the reports that have come, and end the calls that are over."""
        rated: list[tuple[_ReportedStream, Loss]] = []
        ended = []
        for call in self._by_call_id.values():
            dialog = call.dialog
            is_hung_up = dialog.ended_at is not None and now - dialog.ended_at > _LAST_REPORT_SECONDS
            is_over = is_hung_up or now - call.reported_at > TIMEOUT_SECONDS
            is_seen = bool(dialog.stream_count) or self._is_seen(call)
            if is_over or is_seen:
                ended.append(call)
            if is_seen:
                dialog.expect_packets(call.reported_at)
            elif is_over or now - call.opened_at > _ADMISSION_SECONDS:
                for stream in call.streams.values():
                    self._place(stream)
                    rated += ((stream, loss) for loss in stream.unscored)
                    stream.unscored = []
        self._rate(rated)
        for call in ended:
            self._end(self._by_call_id.pop(call.dialog.id))

    def _is_seen(self, call: _ReportedCall) -> bool:
        """Whether a tap has turned out to see the stream of its first report."""
        rtcp = call.first_report
        return bool(
            rtcp and any(self._registry.with_ssrc(own.ssrc, rtcp.dst, rtcp.src) for own in rtcp.reports)
        )

    def _call_of(self, rtcp: MirroredRtcp) -> _ReportedCall | None:
        dialogs = self._registry.dialogs
        if not (dialog := dialogs.by_call_id.get(rtcp.call_id)):
            binding = dialogs.bind(_rtp_port(rtcp.dst), _rtp_port(rtcp.src), rtcp.time)
            dialog = binding.dialog if binding and not rtcp.call_id else None
        if call := self._by_call_id.get(call_id := dialog.id if dialog else rtcp.call_id):
            return call
        if not call_id or (dialog and (dialog.stream_count or dialog.ended_at or dialog.is_judged)):
            return None
        if len(self._by_call_id) >= self._capacity:
            self._totals.refused_streams += 1
            return None
        own = dialog or Dialog(call_id, rtcp.time, answered_at=rtcp.time)
        call = self._by_call_id[call_id] = _ReportedCall(own, bool(dialog), rtcp.time)
        return call

    def _open(self, call: _ReportedCall, rtcp: MirroredRtcp, ssrc: int) -> _ReportedStream | None:
        dialog = call.dialog
        src, dst = (end if end in dialog.media else _rtp_port(end) for end in (rtcp.dst, rtcp.src))
        binding = dialog.bind(src, dst)
        if len(call.streams) >= _MAX_STREAMS or (binding and not binding.media.is_audio):
            return None
        call.first_report = first = call.first_report or rtcp
        side = binding.side if binding else CALLER if rtcp.src == first.src else CALLEE
        payload = (binding and binding.agreed_format()) or PayloadFormat("", 8000)
        ends = self._calls.locate(src), self._calls.locate(dst)
        is_first = not any(own.side == side for own in call.streams.values())
        started_at = min(dialog.answered_at or rtcp.time, rtcp.time) if is_first else rtcp.time
        stream = _ReportedStream(next(self._ids), ends, ssrc, dialog, side, payload, started_at)
        call.streams[rtcp.src, ssrc] = stream
        return stream

    def _place(self, stream: _ReportedStream) -> None:
        if not stream.placement:
            stream.dialog.expect_no_packets()
            self._calls.place_between(stream, stream.ends, stream.dialog, stream.side)

    def _rate(self, rated: list[tuple[_ReportedStream, Loss]]) -> None:
        conditions = [
            reported_conditions(stream.payload, loss.missing, loss.expected, stream.round_trip_seconds)
            for stream, loss in rated
        ]
        for (stream, loss), mos in zip(rated, network_scores(conditions), strict=True):
            stream.network_mos, lost = mos, round(loss.missing)
            stream.flow.add_loss(loss, is_reported=True)
            if stream.loop_seconds is not None:
                stream.flow.add_loop(loss.end, stream.loop_seconds)
            middle_seconds = (loss.start + loss.end) / 2 - stream.started_at
            stream.timeline.add_packets(middle_seconds, lost, round(loss.expected), mos)
            self._totals.add_packets(stream.group, stream.codec, PacketCounts(0, 0, 0, lost, 0), mos)
            self._scoring.windows.append(self._scoring.publish(stream))

    def _end(self, call: _ReportedCall) -> None:
        dialog = call.dialog
        for stream in call.streams.values():
            if stream.placement:
                stream.fed_until = max(stream.fed_until, dialog.ended_at or 0.0)
                self._conclude(stream)
        if not call.has_sip:
            dialog.end("timeout", max(call.reported_at, call.opened_at))


def _receive(call: _ReportedCall, stream: _ReportedStream, report: ReceptionReport, time: float) -> None:
    call.dialog.active_at = max(call.dialog.active_at, time)
    if sent_at := report.last_stamp and call.sent_at.get(report.last_stamp):
        stream.loop_seconds = max(time - sent_at - report.held_seconds, 0.0)
        others = (own.loop_seconds or 0.0 for own in call.streams.values() if own.side != stream.side)
        stream.round_trip_seconds = stream.loop_seconds + max(others, default=0.0)
    start = stream.fed_until
    if counts := stream.loss.add(report, time):
        stream.fed_until = max(start, time)
        stream.unscored.append(Loss(start, stream.fed_until, *counts))


def _rtp_port(rtcp_end: Endpoint) -> Endpoint:
    return rtcp_end._replace(port=rtcp_end.port & ~1)
