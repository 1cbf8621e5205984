"""The calls in progress: gathers their legs, judges them as they go, and gives each a record at its end."""

import logging
import socket
from collections.abc import Callable, Mapping
from typing import NamedTuple

from monitor.calls.dialog import CALLER, Dialog
from monitor.results import Call, Finding, Stream
from monitor.verdict.call import MAX_FLOWS, MAX_STREAMS, Leg, Locate, OpenCall, Placement
from monitor.verdict.capture import CaptureCheck
from monitor.verdict.findings import find_faults, merge
from monitor.verdict.findings.fault import Context
from monitor.verdict.flow import Flow, Place, Source
from monitor.verdict.joining import Joiner, join
from monitor.verdict.lifetime import is_over
from monitor.verdict.live import LiveCall, news, show
from monitor.verdict.record import Report, talk_of
from monitor.verdict.route import trace
from monitor.verdict.suspicion import Suspicion

JUDGE_SECONDS, _JUDGE_CALM_SECONDS = 2.0, 5.0
"""A live call is judged this often while it is new or has a finding, and otherwise less often."""
SAVE_SECONDS = 22.0
"""A call in progress gets a record this often, so that a kill loses under 30 s of it."""
_LISTEN_SECONDS, _AUDIO_LAG_SECONDS = 4.0, 1.5
_SETTLE_SECONDS, _CONTEXT_SECONDS = 240.0, 60.0
_MAX_SPURTS = 20_000
_HANG_UP_SECONDS = 3.0  # The streams of a call end within this of each other.
_MAX_DOUBTFUL_CALLS = 16

_log = logging.getLogger("monitor")


class Ended(NamedTuple):
    """A call that is over, with what the fleet's metrics need beyond its record."""

    record: Call
    dialogs: list[Dialog]
    waits_seconds: tuple[list[float], ...]
    """Before each answer of each party."""


class Output(NamedTuple):
    streams: list[Stream]
    ended: list[Ended]
    saved: list[Call]
    """Records of calls in progress."""
    opened: list[tuple[Call, Finding]]
    """Findings that are new, or have become worse."""


class CallTracker:
    """A `live` one judges calls as they go. Otherwise each is judged at its end, or waits for later ones."""

    def __init__(self, locate: Locate, name: str | None, *, live: bool, saves: bool) -> None:
        self._locate, self._name = locate, name or socket.gethostname()
        self._is_live, self._saves = live, saves
        self._joiner, self.capture = Joiner(), CaptureCheck()
        self._legs: dict[Dialog | str, Leg] = {}
        self._calls: dict[OpenCall, None] = {}
        self._doubtful: list[tuple[OpenCall, float]] = []
        self._suspicion = Suspicion()
        self._live: dict[OpenCall, LiveCall] = {}
        self._output = Output([], [], [], [])
        self.failed_calls = 0

    @property
    def live(self) -> Mapping[OpenCall, LiveCall]:
        return self._live

    def record_of(self, call_id: str) -> Call | None:
        call = next((call for call in self._live if call.id == call_id and call.legs), None)
        return self._judge(call, call.judged_at).record(self._name, in_progress=True) if call else None

    def take_output(self) -> Output:
        output, self._output = self._output, Output([], [], [], [])
        return output

    def follow(self, dialog: Dialog) -> None:
        """Take the news of a dialog. That of one whose call is over changes nothing."""
        if dialog in self._legs or not dialog.is_judged:
            self._joiner.follow_signalling(self._leg(dialog, dialog.id, dialog.started_at))

    def note_lone_packet(self, dialog: Dialog, side: int) -> None:
        if leg := self._legs.get(dialog):
            leg.sparse_sides.add(side)

    def note_same_speech(self, later: Placement, earlier: Placement) -> None:
        self._joiner.follow_speech(later, earlier)

    def place(
        self,
        id: int,
        source: Source,
        ends: tuple[Place, Place],
        time: float,
        dialog: Dialog | None,
        side: int = CALLER,
    ) -> Placement:
        """Put a new stream in its call. `side` is the sender's in the dialog."""
        src, dst = ends
        leg = self._leg(
            dialog, dialog.id if dialog else " ".join(sorted(filter(None, (src.address, dst.address)))), time
        )
        if not dialog and (opposite := leg.flows.get((dst.address, src.address))):
            side = 1 - opposite.side
        if not (flow := leg.flows.get(key := (src.address, dst.address))):
            flow = Flow(src, dst, side, time)
            if len(leg.flows) < MAX_FLOWS:
                leg.flows[key] = flow
        flow.sources[id] = source
        leg.running += 1
        self._note_flow(leg, flow)
        return Placement(leg, flow)

    def adopt(self, placement: Placement, dialog: Dialog, side: int) -> Placement:
        """A flow without SIP turns out to be of a dialog. Its evidence goes with it."""
        (old, flow), leg = placement, self._leg(dialog, dialog.id, dialog.started_at)
        join(old, leg)
        key = flow.src.address, flow.dst.address
        if old.flows.pop(key, None):
            leg.flows.setdefault(key, flow).side = side
        old.running, leg.running = old.running - 1, leg.running + 1
        if not (old.flows or old.running or (old.call.unpublished and old.call is not leg.call)):
            old.call.legs.remove(old)
            self._forget(old)
        self._note_flow(leg, flow)
        return Placement(leg, flow)

    def remove(self, id: int, placement: Placement, record: Stream | None) -> None:
        """A stream has ended with this record, or has gone on to another call."""
        leg, flow = placement
        flow.sources.pop(id).update_flow()
        leg.running -= 1
        if record:
            leg.call.unpublished.append((leg, flow, record))
            if len(leg.call.ended_streams) < MAX_STREAMS:
                leg.call.ended_streams.append((leg, flow, record))

    def check(self, now: float) -> None:
        """Call it about once a second, when all packets up to `now` have been heard."""
        for call in list(self._calls):
            self._contained(self._close if is_over(call, now) else self._advance, call, now)

    def check_on_own_clock(self, call: OpenCall, time: float) -> None:
        """`check` for a call whose audio may come early or late, once it has been heard up to `time`."""
        call.own_time = time if all(not leg.dialog or leg.dialog.is_up for leg in call.legs) else None
        self._contained(self._close if is_over(call, time) else self._advance, call, time)

    def finish(self, now: float) -> None:
        """End every call. Their streams must have been removed."""
        for call in list(self._calls):
            self._contained(self._close, call, now)
        doubtful, self._doubtful = self._doubtful, []
        for call, time in doubtful:
            self._contained(lambda call, now: self._publish(self._judge(call, now), now), call, time)

    def _contained(self, step: Callable[[OpenCall, float], None], call: OpenCall, now: float) -> None:
        """An exception in one call's rules costs that call its verdict, and nothing else."""
        try:
            step(call, call.own_time or now)
        except Exception as error:
            if not call.has_raised:
                _log.error("judging a call failed; others go on: %r", error, exc_info=not self.failed_calls)
                call.has_raised, self.failed_calls = True, self.failed_calls + 1
            self._output.streams.extend(stream for *_, stream in call.unpublished)
            call.unpublished = []

    def _leg(self, dialog: Dialog | None, key: str, time: float) -> Leg:
        if not (leg := self._legs.get(dialog or key)):
            call = OpenCall(time, listened_until=time, saved_at=time)
            leg = self._legs[dialog or key] = Leg(call, key, dialog, time)
            call.legs.append(leg)
            call.has_had_record = bool(dialog and dialog.is_judged and dialog.ended_at)
            self._calls[call] = None
        return leg

    def _note_flow(self, leg: Leg, flow: Flow) -> None:
        flow.status = flow.status._replace(call=flow.status.call or leg.call.legs[0].key)
        self.capture.disprove("no_media")
        if leg.dialog and any(other.side != flow.side for other in leg.flows.values()):
            self.capture.disprove("one_direction")

    def _forget(self, leg: Leg) -> None:
        del self._legs[leg.dialog or leg.key]
        self._joiner.forget(leg)
        if leg.dialog:
            leg.dialog.is_judged = True

    def _advance(self, call: OpenCall, now: float) -> None:
        while call.listened_until + _LISTEN_SECONDS <= now - _AUDIO_LAG_SECONDS:
            # Few steps cross a gap in a capture.
            steps = max((now - call.listened_until) // (2 * _LISTEN_SECONDS), 1)
            self._listen(call, call.listened_until + steps * _LISTEN_SECONDS)
        unsettled_seconds = call.listened_until - max(call.settled_until, call.opened_at)
        if unsettled_seconds >= _SETTLE_SECONDS + _CONTEXT_SECONDS:
            self._settle(call, now)
        has_waited = call.unpublished and now - call.unpublished[0][2].ended_at.timestamp() > _HANG_UP_SECONDS
        is_due = self._is_live and now - call.judged_at >= self._interval(call, now) and _is_answered(call)
        if not (has_waited or is_due):
            return
        report = self._judge(call, now)
        if has_waited and (self._is_live or not self.capture.may_yet_excuse(list(report.faults))):
            self._publish_streams(report)
        if self._is_live:
            self._live[call] = live = show(report, report.outline(self._name), now)
            self._output.opened.extend(news(report, live.record))
            if self._saves and now - call.saved_at >= SAVE_SECONDS:
                call.saved_at = now
                self._output.saved.append(report.record(self._name, in_progress=True))

    def _interval(self, call: OpenCall, now: float) -> float:
        live = self._live.get(call)
        is_calm = live and not live.open_findings and now - call.opened_at > 2 * _JUDGE_CALM_SECONDS
        return _JUDGE_CALM_SECONDS if is_calm else JUDGE_SECONDS

    def _listen(self, call: OpenCall, until: float) -> None:
        call.listened_until = until
        self._update_flows(call)
        for leg, flow in call.flows():
            flow.listen(until, leg.opposite_of(flow))
        for _, flow in call.flows():
            if not flow.sources and flow.ended_at < until - _LISTEN_SECONDS:
                flow.envelope = None

    def _update_flows(self, call: OpenCall) -> None:
        for _, flow in call.flows():
            for source in flow.sources.values():
                source.update_flow()
            self._suspicion.note_packet(flow.src.group, flow.ended_at)

    def _judge(self, call: OpenCall, now: float) -> Report:
        self._update_flows(call)
        context = Context(now, call.listened_until, self._locate, self._suspicion, self.capture.blind)
        hops, call.judged_at = trace(call), now
        faults = self.capture.review(call, find_faults(call, hops, context) + call.settled_faults)
        return Report(call, hops, merge(faults), now, self._locate)

    def _settle(self, call: OpenCall, now: float) -> None:
        """Keep the findings of a long call's earlier part, and let go of their evidence."""
        report, until = self._judge(call, now), call.listened_until - _CONTEXT_SECONDS
        call.settled_faults = [fault for fault in report.faults if fault.start < until]
        for side, past in enumerate(call.settled_talk):
            if len(past) < 2 * _MAX_SPURTS:
                past.extend(
                    time for spurt in talk_of(report.hops, side) if spurt[1] < until for time in spurt
                )
        for _, flow in call.flows():
            flow.forget_before(until)
        call.settled_until = until

    def _close(self, call: OpenCall, now: float) -> None:
        del self._calls[call]
        self._live.pop(call, None)
        if not call.legs:  # It has become part of another.
            return
        for leg in call.legs:
            self._forget(leg)
        last_time = max((flow.ended_at for _, flow in call.flows()), default=now)
        while call.listened_until < last_time:
            self._listen(call, max(call.listened_until + _LISTEN_SECONDS, last_time - 2 * _LISTEN_SECONDS))
        report = self._judge(call, now)
        is_doubtful = not self._is_live and self.capture.may_yet_excuse(list(report.faults))
        if is_doubtful and len(self._doubtful) < _MAX_DOUBTFUL_CALLS:
            self._doubtful.append((call, now))
        else:
            self._publish(report, now)

    def _publish(self, report: Report, now: float) -> None:
        self._publish_streams(report)
        self._output.streams.extend(report.absent_streams())
        if not report.call.has_had_record:
            self._publish_call(report)
        report.call.release()

    def _publish_call(self, report: Report) -> None:
        record = report.record(self._name, in_progress=False)
        self._output.opened.extend(news(report, record))
        if record.streams:
            groups = {party.group for party in record.parties if party.group}
            self._suspicion.note_call(groups, record.audio_fault == "missing")
        waits = tuple(heard[1].waits_seconds if heard else [] for heard in report.turns)
        self._output.ended.append(Ended(record, report.call.dialogs(), waits))

    def _publish_streams(self, report: Report) -> None:
        self._output.streams.extend([report.stream(*each) for each in report.call.unpublished])
        report.call.unpublished = []


def _is_answered(call: OpenCall) -> bool:
    """Or has audio. Until then there is nothing to judge."""
    return any(leg.flows or (leg.dialog and leg.dialog.answered_at) for leg in call.legs)
