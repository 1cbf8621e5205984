"""What the engine knows of one stream, and the live and final records made from that."""

import math
from collections.abc import Callable, Mapping
from dataclasses import fields
from typing import Any

from monitor.audio.codecs import is_decodable
from monitor.calls.dialog import CallBinding
from monitor.calls.evidence import Evidence
from monitor.calls.feedback import Feedback
from monitor.calls.statistics import Counts
from monitor.calls.table import StreamTable
from monitor.engine.guard import GuardedListener
from monitor.engine.loss_window import LossWindow, network_scores
from monitor.engine.snapshot import LiveStream
from monitor.engine.timeline import Timeline
from monitor.results import Score, State, Stream, Window
from monitor.verdict.call import Placement
from monitor.verdict.flow import Flow
from monitor.verdict.record import utc
from monitor.verdict.spans import extend
from monitor.verdict.tracker import CallTracker
from monitor.wire.batch import Endpoint
from monitor.wire.decryptor import Decryptor
from monitor.wire.formats import PayloadFormat

ACQUIRING, SILENT, FAILED = Score(state="acquiring"), Score(state="silent"), Score(state="scoring_failed")
NewListener = Callable[["AudioStream"], GuardedListener]

_STRAGGLER_SECONDS = 0.5
_BLIND_SECONDS = 1.0
_WEAKEST_LOOPBACK = 10 ** (-4 / 10)
_ERROR_CORRECTING = ("opus", "EVS")
_COUNT_FIELDS = ("packets", "duplicates", "lost", "late", "capture_lost")
_SCORE_FIELDS = [field.name for field in fields(Score)]


class AudioStream:
    """A stream of audio, such as a sound device gives."""

    def __init__(
        self, id: int, src: str, dst: str, group: str, started_at: float, new_listener: NewListener
    ) -> None:
        self.id, self.group, self.started_at = id, group, started_at
        self.listener, self.timeline = new_listener(self), Timeline()
        self.codec: str | None = None
        self.skipped_for: State | None = None
        """Why its audio is not being scored, if it is not."""
        self.has_failed = False
        """Whether an exception in its decoder or scorer has been reported."""
        self.score = ACQUIRING
        self.scored_at = self.fed_until = self._sending_since = started_at
        self.placement: Placement | None = None
        self._tracker: CallTracker | None = None
        self._names: dict[str, Any] = {"src": src, "dst": dst, "ssrc": None, "group": group}
        self._names["started_at"] = utc(started_at)

    @property
    def label(self) -> str:
        return " ".join(filter(None, (self._names["src"], self._names["dst"], self._names["ssrc"])))

    @property
    def flow(self) -> Flow:
        assert self.placement
        return self.placement.flow

    def enter(self, tracker: CallTracker, placement: Placement, time: float) -> None:
        self._tracker, self.placement, self._sending_since = tracker, placement, time

    def update_flow(self) -> None:
        self.flow.is_voice = True
        extend(self.flow.flowing, self._sending_since, self.fed_until)

    def shares_call(self, other: "AudioStream") -> bool:
        return bool(
            self.placement and other.placement and self.placement.leg.call is other.placement.leg.call
        )

    def weakest_leg(self, earlier: "AudioStream") -> float | None:
        """The same voice on an earlier hop is a reference at any level. The opposite direction is one only
        if it comes back whole, as from an echo service."""
        assert self._tracker and self.placement and earlier.placement
        self._tracker.note_same_speech(self.placement, earlier.placement)
        if not self.shares_call(earlier):
            return None
        return 0.0 if self.placement.side == earlier.placement.side else _WEAKEST_LOOPBACK

    def live(self) -> LiveStream:
        score, status = self.score, self.flow.status
        return LiveStream(
            id=self.id,
            codec=self.codec,
            score=score,
            heard_at=self.listener.origin + score.end_seconds if isinstance(score, Window) else None,
            timeline=self.timeline.moments(),
            call=status.call,
            side=status.side,
            severity=status.severity,
            audio_fault=status.audio_fault,
            **self._names,
            **self._live_details(),
        )

    def record(self, in_progress: bool) -> Stream:
        """Unless it is `in_progress`, the listener must have finished."""
        score = self.listener.summary()
        if self.listener.error:
            score = FAILED
        elif score is None or (score.mos is None and self.skipped_for):
            score = Score(state=self.skipped_for or "acquiring")
        scores = {name: getattr(score, name) for name in _SCORE_FIELDS}
        if not self.listener.is_on and not self.skipped_for:
            scores["state"] = None
        moments = self.timeline.moments(exact=True)
        timeline = moments if in_progress else tuple(moments)
        return Stream(
            codec=self.codec, timeline=timeline, **scores, **self._names, **self._details(in_progress)
        )

    def _live_details(self) -> dict[str, Any]:
        return {}

    def _details(self, in_progress: bool) -> dict[str, Any]:
        return {"ended_at": utc(self.fed_until)}


class RtpStream(AudioStream):
    """A stream with a slot in the stream table."""

    def __init__(
        self,
        id: int,
        identity: tuple[Endpoint, Endpoint, int],
        group: str,
        table: StreamTable,
        slot: int,
        new_listener: NewListener,
        network: LossWindow,
    ) -> None:
        self.src, self.dst, self.ssrc = identity
        super().__init__(id, str(self.src), str(self.dst), group, table.last_time(slot), new_listener)
        self._names["ssrc"] = f"0x{self.ssrc:08X}"
        self._table, self.slot, self.network = table, slot, network
        self.feedback = Feedback(table, slot)
        self.binding: CallBinding | None = None
        self.guesses: Mapping[int, PayloadFormat] = {}
        """What its payload types seem to be, for those that nothing describes."""
        self.described: dict[int, PayloadFormat] = {}
        """By any SDP of its call so far."""
        self.evidence: Evidence | None = Evidence()
        """Until it has told all that it can."""
        self.formats: Mapping[int, PayloadFormat] = {}
        self.format: PayloadFormat | None = None
        self.is_voice = False
        self.decryptor: Decryptor | None = None
        """Present if the stream is SRTP."""
        self.is_cut = False
        """Whether the capture's snap length has cut its payloads short."""
        self.on_hold = False
        self.overloaded = False
        self.goodbye_at = -math.inf
        self._unheard_since: float | None = None

    @property
    def last_time(self) -> float:
        return self._table.last_time(self.slot)

    @property
    def blind_until(self) -> float:
        return self._table.blind_until(self.slot)

    @property
    def pauses(self) -> bool:
        return self._table.pauses(self.slot)

    @property
    def said_goodbye(self) -> bool:
        """In RTCP, and has not gone on since."""
        return self.last_time < self.goodbye_at + _STRAGGLER_SECONDS

    def note_pause(self, start: float, end: float) -> None:
        if not self._is_video:
            extend(self.flow.flowing, self._sending_since, start)
        self._sending_since = end

    def note_hearing(self, is_heard: bool, time: float) -> None:
        """Say whether its audio is decoded from this time on."""
        if is_heard and self._unheard_since is not None:
            extend(self.flow.unheard, self._unheard_since, time)
            self._unheard_since = None
        elif not is_heard and self._unheard_since is None:
            self._unheard_since = time

    def update_flow(self) -> None:
        if self._is_video:
            return
        flow, last_time, blind_until = self.flow, self.last_time, self.blind_until
        extend(flow.flowing, self._sending_since, last_time)
        if self._unheard_since is not None:
            extend(flow.unheard, self._unheard_since, max(last_time, self._unheard_since))
        if blind_until >= last_time:  # Its tap or link has missed packets since, and may be missing its own.
            extend(flow.unseen, last_time, blind_until + _BLIND_SECONDS)
        flow.is_voice |= self.is_voice
        flow.corrects_errors = self.codec in _ERROR_CORRECTING
        flow.suppresses_silence |= self.pauses
        flow.said_goodbye = self.said_goodbye

    @property
    def _is_video(self) -> bool:
        return bool(self.format and self.format.video)

    def use_format(self, payload: PayloadFormat) -> None:
        self.format, self.codec = payload, payload.name or None
        self.is_voice = not (payload.video or payload.is_signal)
        self.network.use_format(payload)

    def skip_reason(self) -> State | None:
        """The first reason that there is not to score its audio."""
        assert self.format
        if self.listener.error:
            return "scoring_failed"
        if self.on_hold:
            return "on_hold"
        if self.decryptor and not self.decryptor.has_key:
            return "encrypted"
        if self.format.is_signal:
            return "non_speech" if self.format.is_event else "silent"
        if self.is_cut or not is_decodable(self.format):
            return "unsupported_codec"
        return "overloaded" if self.overloaded else None

    def _call_details(self) -> dict[str, Any]:
        details = {"round_trip_seconds": self.feedback.round_trip_seconds, "reported": self.feedback.report}
        if not self.binding:
            return details
        dialog, side, _ = self.binding
        parties = {"caller": dialog.caller, "callee": dialog.callee, "user_agent": dialog.user_agents[side]}
        return {**details, **parties, "call_id": dialog.id}

    def _live_details(self) -> dict[str, Any]:
        network, counts = self.network, self.network.latest
        return {
            "network_mos": network.mos,
            "loss_ratio": network.loss_ratio,
            "jitter_seconds": None if network.mos is None else counts.jitter_seconds,
            "packets": counts.packets,
            "lost": counts.lost,
            "late": counts.late,
            **self._call_details(),
        }

    def _details(self, in_progress: bool) -> dict[str, Any]:
        counts = self._table.counts(self.slot)
        if in_progress:
            (self.network.overall_mos,) = network_scores(
                [self.network.conditions(Counts(), self.feedback.round_trip_seconds)]
            )
        jitter_mean, jitter_max = self._table.jitter(self.slot)
        return {
            **{name: getattr(counts, name) for name in _COUNT_FIELDS},
            "ended_at": utc(max(counts.time, self.started_at)),
            "jitter_mean_seconds": jitter_mean,
            "jitter_max_seconds": jitter_max,
            "network_mos": self.network.overall_mos if self.is_voice else None,
            "end_reason": self.binding.dialog.end_reason if self.binding else None,
            **self._call_details(),
        }
