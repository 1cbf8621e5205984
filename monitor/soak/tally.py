"""Adds up a run's calls and windows, in memory that does not grow with its length."""

import heapq
import math
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from monitor.engine.snapshot import LiveStream, Progress
from monitor.results import Cause, Stream, Window
from monitor.sip.failure import Failure
from monitor.soak.clips import Clips
from monitor.soak.leg import Leg, Prompt
from monitor.soak.pace import Pace
from monitor.soak.plan import Stage
from monitor.soak.series import Distribution, Series
from monitor.synth.source import phase_at

AudioPath = Literal["rtp", "speaker"]
"""Where audio is heard: in the RTP that comes to us, or on the softphone's own output."""

MAX_KINDS_OF_FAILURE = 50
MAX_WORST_STREAMS = 50
_SETTLE_SECONDS = 5.0  # A call's last windows have come by this long after its end.
_EDGE_SECONDS = 0.5  # The damage of a phase takes a moment to come back.
_AUDIBLE_CALL_SECONDS = 5.0  # Of a call this long, something must have been heard.


@dataclass(slots=True)
class CallCounts:
    total: int = 0
    answered: int = 0
    failed: int = 0
    dropped: int = 0


class Sound:
    """The windows of a run, or of one phase and path."""

    def __init__(self) -> None:
        self.mos, self.delay_seconds = Distribution(2), Distribution(3)
        self.causes: Counter[Cause] = Counter()
        self.dead_air_seconds = 0.0

    def add(self, window: Window, mos: float, delay_seconds: float | None, dead_air_seconds: float) -> None:
        self.mos.add(mos)
        if delay_seconds is not None:
            self.delay_seconds.add(delay_seconds)
        if window.cause:
            self.causes[window.cause] += 1
        self.dead_air_seconds = max(self.dead_air_seconds, dead_air_seconds)


@dataclass(slots=True)
class _Hearing:
    """What has been heard of one call on one path."""

    until: float = -math.inf
    speech_seconds: float = 0.0
    dead_since: float = math.inf


@dataclass(slots=True)
class _OpenCall:
    leg: Leg
    paths: dict[AudioPath, _Hearing]
    codecs: set[str] = field(default_factory=set)
    failure: Failure | None = None
    had_rtp: bool = True
    closed_at: float = math.inf


class Tally:
    """`prompt` is what must come back on each of `paths`. Without one, any speech is scored.

    `looped_path` is the one that carries our own audio, and so has a delay.
    """

    def __init__(
        self,
        stages: Sequence[Stage],
        paths: Sequence[AudioPath],
        prompt: Prompt | None,
        looped_path: AudioPath | None,
        codecs: Sequence[str],
        pace: Pace,
        clips: Clips | None,
    ) -> None:
        self._phases, self._prompt, self._codecs = [stage.phase for stage in stages], prompt, codecs
        self.paths, self.looped_path, self.pace, self._clips = paths, looped_path, pace, clips
        self.started_at = time.time()
        self.calls, self.setup_seconds = CallCounts(), Distribution(3)
        self.failures: Counter[Failure] = Counter()
        self.codecs: set[str] = set()
        self.sound, self.series = Sound(), Series()
        self.parts = {(index, path): Sound() for index in range(len(stages)) for path in paths}
        self.worst_streams: list[Stream] = []
        self._sent_seconds = self._scored_seconds = 0.0
        self._open: dict[str, _OpenCall] = {}

    @property
    def scored_share(self) -> float | None:
        """Of the speech that ended calls have sent."""
        return self._scored_seconds / self._sent_seconds if self._sent_seconds else None

    @property
    def legs_up(self) -> list[Leg]:
        legs = (call.leg for call in self._open.values())
        return [leg for leg in legs if leg.terms and leg.ended_at == math.inf]

    def fail_call(self, failure: Failure) -> None:
        """Count a call that was never up."""
        self.calls.total += 1
        self._count_failure(failure)

    def open_call(self, leg: Leg, setup_seconds: float | None) -> None:
        self.calls.total += 1
        self.calls.answered += 1
        if setup_seconds is not None:
            self.setup_seconds.add(setup_seconds)
        if earlier := self._open.get(leg.call_id):  # A caller that uses a Call-ID again.
            self._settle(earlier)
        self._open[leg.call_id] = _OpenCall(leg, {path: _Hearing() for path in self.paths})

    def close_call(self, leg: Leg, failure: Failure | None) -> None:
        if failure:
            self._count_failure(failure)
        if (call := self._open.get(leg.call_id)) and call.leg is leg:
            call.failure, call.had_rtp, call.closed_at = failure, leg.heard_at > 0, time.time()

    def add(self, progress: Progress) -> None:
        for stream in progress.windows:
            path: AudioPath = "rtp" if stream.ssrc else "speaker"
            if (call := self._call_of(stream)) and path in call.paths:
                call.codecs.update([stream.codec] if stream.codec else [])
                if isinstance(stream.score, Window):
                    self._add_window(call, path, stream, stream.score)
        if progress.finished:
            streams = [*self.worst_streams, *progress.finished]
            self.worst_streams = heapq.nsmallest(MAX_WORST_STREAMS, streams, lambda stream: stream.mos or 0)
        self.settle(time.time() - _SETTLE_SECONDS)

    def settle(self, closed_before: float) -> None:
        for call in [call for call in self._open.values() if call.closed_at < closed_before]:
            self._settle(call)

    def _call_of(self, stream: LiveStream) -> _OpenCall | None:
        if stream.ssrc:
            return self._open.get(stream.call_id or "")
        heard_at = stream.heard_at or 0.0  # With a sound device there is one call at a time.
        return next((c for c in reversed(self._open.values()) if c.leg.started_at < heard_at - 1), None)

    def _add_window(self, call: _OpenCall, path: AudioPath, stream: LiveStream, window: Window) -> None:
        place, end = window.reference_seconds, stream.heard_at
        if window.mos is None or end is None or (self._prompt and place is None):
            return
        hearing, start, delay = call.paths[path], end - (window.end_seconds - window.start_seconds), None
        if self._prompt and place is not None:
            new_seconds = end - max(start, hearing.until)
            hearing.speech_seconds += self._prompt.speech_seconds(place - new_seconds, place)
            delay = call.leg.delay_seconds(place, end) if path == self.looped_path else None
        hearing.until = end
        if self.pace.spoils(start, end):
            return
        # A window sees no more dead air than its own length, so those that are all dead are added up.
        is_dead = window.cause == "dead_air" and window.mos == 1
        hearing.dead_since = min(hearing.dead_since, end) if is_dead else math.inf
        dead_air = (window.measures.get("dead_air_seconds") or 0.0) + max(end - hearing.dead_since, 0)
        sounds = [self.sound]
        index, left = phase_at(self._phases, max(start - _EDGE_SECONDS - self.started_at, 0))
        if end - start + _EDGE_SECONDS <= left or len(self._phases) == 1:
            sounds.append(self.parts[index, path])
        for sound in sounds:
            sound.add(window, window.mos, delay, dead_air)
        seconds = (start + end) / 2 - self.started_at
        self.series.add(seconds, "mos", window.mos)
        if delay is not None:
            self.series.add(seconds, "delay_seconds", delay)
        if self._clips:
            self._clips.consider(stream.id, window.mos, window.cause, seconds)

    def _settle(self, call: _OpenCall) -> None:
        leg = self._open.pop(call.leg.call_id).leg
        self.codecs |= call.codecs | leg.codecs
        if self._prompt:
            for hearing in call.paths.values():
                self._sent_seconds += leg.sent_speech_seconds
                self._scored_seconds += min(hearing.speech_seconds, leg.sent_speech_seconds)
        if not call.failure and (failure := self._audio_failure(call)):
            self._count_failure(failure)

    def _audio_failure(self, call: _OpenCall) -> Failure | None:
        if others := call.codecs.difference(self._codecs):
            return Failure("wrong_codec", f"the far end sent {', '.join(sorted(others))}, unasked")
        if call.leg.ended_at - call.leg.started_at >= _AUDIBLE_CALL_SECONDS:
            if "rtp" in call.paths and not call.had_rtp:
                return Failure("no_audio", "no RTP came from the far end")
            unheard = [path for path, hearing in call.paths.items() if not hearing.speech_seconds]
            if self._prompt and call.leg.sent_speech_seconds and unheard and not self.pace.complaint():
                where = "in the far end's RTP" if unheard[0] == "rtp" else "on the sound device"
                return Failure("no_audio", f"the prompt was not heard {where}")
        return None

    def _count_failure(self, failure: Failure) -> None:
        self.calls.dropped += failure.reason == "dropped"
        self.calls.failed += failure.reason != "dropped"
        is_listed = failure in self.failures or len(self.failures) < MAX_KINDS_OF_FAILURE
        self.failures[failure if is_listed else failure._replace(detail="others")] += 1
