"""What the engine knows of one stream, and the live and final records made from that."""

import math
from collections.abc import Mapping
from dataclasses import fields
from datetime import UTC, datetime
from typing import Any

from monitor.audio.codecs import is_decodable
from monitor.calls.dialog import CallBinding
from monitor.calls.evidence import Evidence
from monitor.calls.feedback import Feedback
from monitor.calls.table import StreamTable
from monitor.engine.guard import GuardedListener
from monitor.engine.loss_window import LossWindow
from monitor.engine.snapshot import LiveStream
from monitor.engine.timeline import Timeline
from monitor.results import Score, State, Stream, Window
from monitor.wire.batch import Endpoint
from monitor.wire.decryptor import Decryptor
from monitor.wire.formats import PayloadFormat

ACQUIRING, SILENT, FAILED = Score(state="acquiring"), Score(state="silent"), Score(state="scoring_failed")
_STRAGGLER_SECONDS = 0.5
_COUNT_FIELDS = ("packets", "duplicates", "lost", "late", "capture_lost")
_SCORE_FIELDS = [field.name for field in fields(Score)]


def utc(time: float) -> datetime:
    return datetime.fromtimestamp(time, UTC)


class AudioStream:
    """A stream of audio, such as a sound device gives."""

    def __init__(
        self, id: int, src: str, dst: str, group: str, started_at: float, listener: GuardedListener
    ) -> None:
        self.id, self.group, self.started_at = id, group, started_at
        self.listener, self.timeline = listener, Timeline()
        self.codec: str | None = None
        self.skipped_for: State | None = None
        """Why its audio is not being scored, if it is not."""
        self.silent_seconds = 0.0
        """For how long its audio has been digital silence."""
        self.on_dead_line = False
        self.has_failed = False
        """Whether an exception in its decoder or scorer has been reported."""
        self.score = ACQUIRING
        self.scored_at = self.fed_until = started_at
        self._names: dict[str, Any] = {"src": src, "dst": dst, "ssrc": None, "group": group}
        self._names["started_at"] = utc(started_at)

    @property
    def label(self) -> str:
        return " ".join(filter(None, (self._names["src"], self._names["dst"], self._names["ssrc"])))

    def live(self) -> LiveStream:
        score = self.score
        return LiveStream(
            id=self.id,
            codec=self.codec,
            score=score,
            heard_at=self.listener.origin + score.end_seconds if isinstance(score, Window) else None,
            timeline=self.timeline.moments(),
            **self._names,
            **self._live_details(),
        )

    def record(self, with_audio: bool) -> Stream:
        """Call it once the listener has finished."""
        score = self.listener.summary()
        if self.listener.error:
            score = FAILED
        elif score is None or (score.mos is None and self.skipped_for):
            score = Score(state=self.skipped_for or "acquiring")
        scores = {name: getattr(score, name) for name in _SCORE_FIELDS}
        if not with_audio and not self.skipped_for:
            scores["state"] = None
        return Stream(
            codec=self.codec,
            timeline=tuple(self.timeline.moments(exact=True)),
            **scores,
            **self._names,
            **self._details(),
        )

    def _live_details(self) -> dict[str, Any]:
        return {}

    def _details(self) -> dict[str, Any]:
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
        listener: GuardedListener,
        network: LossWindow,
    ) -> None:
        self.src, self.dst, self.ssrc = identity
        super().__init__(id, str(self.src), str(self.dst), group, table.last_time(slot), listener)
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
        self.is_one_way = self.was_one_way = False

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
            "audio_fault": "one_way" if self.is_one_way else None,
            **self._call_details(),
        }

    def _details(self) -> dict[str, Any]:
        counts = self._table.counts(self.slot)
        jitter_mean, jitter_max = self._table.jitter(self.slot)
        return {
            **{name: getattr(counts, name) for name in _COUNT_FIELDS},
            "ended_at": utc(max(counts.time, self.started_at)),
            "jitter_mean_seconds": jitter_mean,
            "jitter_max_seconds": jitter_max,
            "network_mos": self.network.overall_mos if self.is_voice else None,
            "audio_fault": "one_way" if self.was_one_way else None,
            "end_reason": self.binding.dialog.end_reason if self.binding else None,
            **self._call_details(),
        }
