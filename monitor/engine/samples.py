"""The streams that come as samples and not as packets: sound devices, recordings and media streams."""

from collections.abc import Callable, Iterator
from typing import Any

from monitor.audio.playout import STREAMS_AT_ONCE
from monitor.calls.dialog import Dialog
from monitor.calls.groups import Groups
from monitor.calls.progress import Agreement
from monitor.engine.calls import Calls
from monitor.engine.scoring import Scoring
from monitor.engine.streams import AudioStream, NewListener
from monitor.engine.totals import Totals
from monitor.settings import Settings
from monitor.verdict.flow import Place
from monitor.verdict.spans import extend
from monitor.wire.batch import SampleBatch
from monitor.wire.feed import AudioCall, CallAudio, CallAudioEnded

DEVICE_GROUP = "device"
_GAP_SECONDS = 0.5


class _Channel(AudioStream):
    """One party's voice in an `AudioCall`."""

    def __init__(
        self, id: int, ends: tuple[Place, Place], call: AudioCall, dialog: Dialog, new_listener: NewListener
    ) -> None:
        src, dst = ends
        super().__init__(id, src.address, dst.address, src.group, dialog.active_at, new_listener)
        self.codec, self._dialog = call.codec, dialog
        self._names |= {"call_id": call.call_id, "caller": call.caller, "callee": call.callee}

    def update_flow(self) -> None:
        """There are no packets to judge it by, so it is evidence only if it is listened to."""
        super().update_flow()
        self.flow.is_voice = self.listener.is_on

    def weakest_leg(self, earlier: AudioStream) -> float | None:
        """Its source has said which call it is, so the same speech elsewhere makes no leg of it."""
        return super().weakest_leg(earlier) if self.shares_call(earlier) else None

    def _details(self, in_progress: bool) -> dict[str, Any]:
        return {**super()._details(in_progress), "end_reason": self._dialog.end_reason}


class _Session:
    """An `AudioCall` in progress. The verdict's rules read its dialog as they read one of SIP."""

    def __init__(self, call: AudioCall, time: float) -> None:
        self.dialog = Dialog(call.call_id or call.origin, time, call.caller, call.callee, answered_at=time)
        self.channels: dict[int, _Channel] = {}


class SampleStreams:
    """`conclude` ends a stream and makes its record."""

    def __init__(
        self,
        settings: Settings,
        ids: Iterator[int],
        groups: Groups,
        scoring: Scoring,
        calls: Calls,
        totals: Totals,
        conclude: Callable[[AudioStream], None],
    ) -> None:
        self._settings, self._ids, self._groups = settings, ids, groups
        self._scoring, self._calls, self._totals, self._conclude = scoring, calls, totals, conclude
        self._devices: dict[str, AudioStream] = {}
        self._sessions: dict[AudioCall, _Session] = {}
        self._unscored: dict[_Session, None] = {}

    def channels(self) -> Iterator[AudioStream]:
        return (own for session in self._sessions.values() for own in session.channels.values())

    def take(self, feed: SampleBatch | CallAudio | CallAudioEnded, now: float) -> None:
        """Call `score` after the last of a tick."""
        if isinstance(feed, SampleBatch):
            self._take_device(feed, now)
            return
        session = self._sessions.get(feed.call)
        if session in self._unscored or 2 * len(self._unscored) >= STREAMS_AT_ONCE:
            self.score(now)
        if isinstance(feed, CallAudio):
            self._take_call(feed)
        elif session:
            self._end(feed.call, feed.reason)

    def score(self, now: float) -> None:
        """Score the calls' new audio, and judge each call as far as its audio has come."""
        sessions, self._unscored = self._unscored, {}
        self._scoring.take_windows([own for session in sessions for own in session.channels.values()], now)
        for session in sessions:
            self._advance(session)

    def check(self, now: float) -> None:
        """End the devices that have stopped. A call that has stalled waits, since its audio may yet come."""
        for tap, device in list(self._devices.items()):
            if now - device.fed_until > self._settings.stream_timeout_seconds:
                self._conclude(self._devices.pop(tap))
        for stream in (*self._devices.values(), *self.channels()):
            if self._scoring.withdraw_stale(stream, now):
                self._scoring.publish(stream)

    def end_all(self) -> None:
        while self._devices:
            self._conclude(self._devices.pop(next(iter(self._devices))))
        for call in list(self._sessions):
            self._end(call, None)

    def _take_device(self, batch: SampleBatch, now: float) -> None:
        scoring = self._scoring
        if not (stream := self._devices.get(batch.tap)):
            stream = AudioStream(
                next(self._ids), batch.tap, "", DEVICE_GROUP, batch.time, scoring.new_listener
            )
            ends = Place(stream.label, stream.label, DEVICE_GROUP), Place("", "", DEVICE_GROUP)
            self._calls.place_between(stream, ends)
            self._devices[batch.tap] = stream
            scoring.publish(stream)
        if batch.dropped_seconds or batch.time - stream.fed_until > _GAP_SECONDS:
            stream.listener.interrupt()
        stream.fed_until = batch.time + len(batch.samples) / batch.sample_rate
        self._totals.add_tap(batch.tap, 1, batch.dropped_seconds > 0, 0)
        if self._settings.audio:
            scoring.hear(stream, batch.samples, batch.sample_rate, batch.time)
            scoring.take_windows([stream], now)

    def _take_call(self, audio: CallAudio) -> None:
        call, time = audio.call, audio.time
        if not (session := self._sessions.get(call)):
            session = self._sessions[call] = _Session(call, time)
        for side, samples in audio.sides.items():
            stream = session.channels.get(side) or self._open(call, session, side, time)
            if time - stream.fed_until > _GAP_SECONDS:  # The inbox was full.
                stream.listener.interrupt()
                extend(stream.flow.unheard, stream.fed_until, time)
                self._totals.add_tap(call.tap, 0, 1, 0)
            session.dialog.active_at = stream.fed_until = time + len(samples) / audio.sample_rate
            if self._settings.audio:
                self._scoring.hear(stream, samples, audio.sample_rate, time)
            else:
                extend(stream.flow.unheard, time, stream.fed_until, _GAP_SECONDS)
        self._unscored[session] = None

    def _open(self, call: AudioCall, session: _Session, side: int, time: float) -> _Channel:
        group = call.group if isinstance(call.group, str) else self._groups.name(call.group)
        src, dst = (
            Place(f"{call.origin}#{call.hosts[at]}", call.hosts[at], group) for at in (side, 1 - side)
        )
        dialog, dialog.active_at = session.dialog, time
        stream = _Channel(next(self._ids), (src, dst), call, dialog, self._scoring.new_listener)
        session.channels[side] = stream
        dialog.progress.note_agreement(Agreement(time, len(session.channels) == 2, frozenset(), None))
        self._calls.place_between(stream, (src, dst), dialog, side)
        self._scoring.publish(stream)
        return stream

    def _advance(self, session: _Session) -> None:
        placement = next(iter(session.channels.values())).placement
        assert placement
        self._calls.tracker.check_on_own_clock(placement.leg.call, session.dialog.active_at)

    def _end(self, call: AudioCall, reason: str | None) -> None:
        session = self._sessions.pop(call)
        session.dialog.ended_at, session.dialog.end_reason = session.dialog.active_at, reason
        for stream in session.channels.values():
            self._conclude(stream)
        self._advance(session)
