"""Scores one stream, window by window. Files go through the same code."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from monitor.errors import InputError
from monitor.quality.frames import FRAME_MS, RATES, Floats, band_count, scale_of
from monitor.quality.matching.alignment import BLOCK_MS
from monitor.quality.matching.follower import Follower, Lock
from monitor.quality.matching.library import Library, Match
from monitor.quality.matching.method import Fit, choose, is_mended
from monitor.quality.matching.other_sounds import has_other_talk, has_progress_tone, is_fainter, is_music
from monitor.quality.matching.pairs import halves, unpaired
from monitor.quality.matching.search import Searcher
from monitor.quality.measures.comparison import speech_frames
from monitor.quality.model import Model, load_model
from monitor.quality.no_reference.activations import Activations
from monitor.quality.no_reference.background import BackgroundTalk
from monitor.quality.no_reference.bandwidth import BandWatch
from monitor.quality.no_reference.estimate import Unrated, after, listen
from monitor.quality.no_reference.network import shipped_network
from monitor.quality.pauses import without_longer_pauses
from monitor.quality.pooling import GOOD_MOS, Summary
from monitor.quality.sample_buffer import SampleBuffer
from monitor.quality.track import Peer, Track, excerpt_of
from monitor.quality.window_score import Evidence, judge
from monitor.results import Scale, Score, Window

OnWindow = Callable[[Window, Evidence], None]
"""Is shown each window that is scored against a reference. The next window overwrites the pairs."""

_LONGEST_WINDOW_SECONDS = 60
# A last window is worth adding for this much audio.
_SHORTEST_REST_MS = 200
# Without a reference, a shorter window is heard together with what came before it.
_LEAST_CONTEXT_MS = 2000


class Scorer:
    """`started_at` is when the first sample arrived, on a clock that the library's legs share.

    `known` says where the stream starts in a prompt, and the stream is then always scored against that.
    `compact` is for the audio of a call: see `SampleStore`.
    """

    def __init__(
        self,
        library: Library,
        sample_rate: float,
        *,
        window_seconds: float = 4.0,
        hop_seconds: float = 1.0,
        scale: Scale | None = None,
        model: Model | None = None,
        started_at: float | None = None,
        peer: Peer | None = None,
        known: Match | None = None,
        on_window: OnWindow | None = None,
        compact: bool = False,
    ) -> None:
        if not BLOCK_MS / 1000 <= hop_seconds <= window_seconds <= _LONGEST_WINDOW_SECONDS:
            raise InputError(
                f"the hop must be from {BLOCK_MS / 1000} s to the window's length, "
                f"and the window at most {_LONGEST_WINDOW_SECONDS} s"
            )
        self._library, self._sample_rate, self._scale = library, sample_rate, scale
        self._model, self._started_at, self._compact = model or load_model(), started_at, compact
        self._peer = peer
        self._hop_ms = round(hop_seconds * 1000 / BLOCK_MS) * BLOCK_MS
        self._window_ms = round(window_seconds * 1000 / BLOCK_MS) * BLOCK_MS
        self._summary, self._band_watch, self._on_window = Summary(), BandWatch(), on_window
        self._background = BackgroundTalk()
        self._windows: list[Window] = []
        self._is_due = False  # Whether the window that ends at the follower's cursor is yet to be judged.
        self._begin(0.0, known)

    def push(self, samples: Floats) -> list[Window]:
        """Take the next samples, and return the windows that they complete."""
        self.hear(samples)
        return self.take_windows()

    def hear(self, samples: Floats) -> None:
        """The first half of `push`. With many streams, it is faster to do each half for all of them."""
        self._buffer.append(samples)
        while self._follower.ready(self._hop_ms):
            self._step(self._hop_ms)
        self._buffer.unload(self._follower.needed_from)

    def take_windows(self) -> list[Window]:
        """The second half of `push`."""
        self._judge()
        windows, self._windows = self._windows, []
        return windows

    def skip(self, seconds: float) -> list[Window]:
        """Let time pass unjudged. The stream finds its place anew afterwards."""
        windows = self.finish()
        self._begin(self._origin + self._buffer.end / 1000 + seconds, None)
        return windows

    def finish(self) -> list[Window]:
        """Score what is left, and leave the library."""
        self._buffer.close()
        follower = self._follower
        while (rest := (self._buffer.end - follower.cursor) // FRAME_MS * FRAME_MS) >= self._hop_ms:
            self._step(self._hop_ms)
        if rest >= _SHORTEST_REST_MS or (rest and follower.cursor < self._window_ms):
            self._step(rest)
        self._is_due |= 0 < follower.cursor < self._window_ms
        return self.stop()

    def stop(self) -> list[Window]:
        """Leave the library. The rest goes unscored: with nothing after it, its alignment is less sure."""
        self._searcher.close()
        return self.take_windows()

    def summary(self) -> Score:
        """The windows that have been taken, pooled."""
        return self._summary.score()

    def _begin(self, origin: float, known: Match | None) -> None:
        self._origin = origin
        self._buffer = SampleBuffer(
            self._sample_rate, self._scale or scale_of(self._sample_rate), self._compact
        )
        started_at = None if self._started_at is None else self._started_at + origin
        alone_ms = 0 if known else self._window_ms
        self._searcher = Searcher(self._library, self._buffer, self._sample_rate, started_at, alone_ms)
        self._searcher.own.peer = self._peer
        self._follower = Follower(self._buffer, self._searcher, self._window_ms, self._hop_ms, known)
        self._activations = self._searcher.own.activations = Activations(shipped_network(), self._window_ms)

    def _step(self, step_ms: int) -> None:
        self._judge()
        self._follower.advance(step_ms)
        if self._model.uses_network and (self._follower.track or self._follower.last_track):
            self._run_network(self._follower.cursor, step_ms)
        self._is_due = self._follower.cursor >= self._window_ms

    def _run_network(self, end: int, step_ms: int) -> None:
        """For the score against a reference. While a prompt is followed, only the buffer has the audio."""
        self._activations.catch_up(self._searcher.own, end - self._window_ms, end)
        if end - (start := max(end - step_ms, self._activations.end)) >= BLOCK_MS:
            self._activations.extend(self._buffer.aligned_excerpt(start, end), start)

    def _judge(self) -> None:
        if self._is_due:
            self._windows.append(window := self._window())
            self._summary.add(window)
            self._is_due = False

    def _window(self) -> Window:
        follower = self._follower
        pairs, track = follower.pairs[-self._window_ms // FRAME_MS :], follower.last_track
        end, seconds = self._origin + follower.cursor / 1000, min(follower.cursor, self._window_ms) / 1000
        timed = partial(Window, start_seconds=round(end - seconds, 6), end_seconds=end)
        if track is None:
            return self._alone(timed)
        has_diverged, is_mix = (
            follower.lock is Lock.DIVERGED,
            track.is_leg and has_other_talk(pairs, track.level),
        )
        alone = self._alone(timed) if has_diverged or is_mix else None
        pairs = without_longer_pauses(pairs, track.level)
        speech = speech_frames(pairs, track.level)
        reason = choose(
            Fit(len(pairs), speech, track.is_leg, track is follower.track, has_diverged, is_mix), alone
        )
        if reason == "matched":
            return self._against(track, pairs, speech, partial(timed, reason=reason), alone)
        if reason == "prompt_pauses":
            return timed(state="silent", sound="speech" if speech else "silence", reason=reason)
        if reason == "moved_on":
            follower.note_clear_talk(self._hop_ms)
        return replace(alone or self._alone(timed), reason=reason)

    def _against(
        self, track: Track, pairs: Floats, speech: int, timed: partial[Window], alone: Window | None
    ) -> Window:
        """`alone` is the same window scored without a reference, if that has been done."""
        follower, shared_rate = self._follower, min(self._sample_rate, track.sample_rate)
        rate, upstream = RATES[self._scale] if self._scale else shared_rate, None
        if track.is_leg:
            rate = self._rate_of(rate)
            estimate = listen(track, *self._span(follower.lag), band_count(rate))
            if isinstance(estimate, Unrated):
                return timed(**estimate._asdict())
            upstream = estimate
        pooled = self._activations.pooled(follower.cursor - self._window_ms, follower.cursor)
        evidence = Evidence.of(
            pairs, band_count(rate), band_count(min(rate, shared_rate)), track.level, speech, pooled
        )
        fields = judge(evidence, self._model)
        if upstream and max(fields["mos"], before := upstream.ratings["mos"]) < GOOD_MOS:
            alone = alone or self._alone(timed)
            if is_mended(alone, before):
                return replace(alone, reason="mended")
        window = timed(
            state="scored",
            sound=alone.sound if alone else "silence" if evidence.is_all_dead else "speech",
            method="reference",
            scale=scale_of(rate),
            reference=track.name,
            leg=track.peer.label if track.peer else None,
            hop_mos=fields["mos"] if upstream else None,
            delay_seconds=self._searcher.delay(track, follower.lag),
            reference_seconds=None if upstream else (follower.cursor + follower.lag) / 1000,
            **(after(upstream, fields) if upstream else fields),
        )
        if self._on_window:
            self._on_window(window, evidence)
        return window

    def _alone(self, timed: partial[Window]) -> Window:
        rate = self._rate_of(RATES[self._scale] if self._scale else self._sample_rate)
        estimate = listen(self._searcher.own, *self._span(), band_count(rate))
        estimate = self._background.checked(estimate, self._origin + self._follower.cursor / 1000)
        if isinstance(estimate, Unrated):
            return timed(**estimate._asdict())
        return timed(state="scored", method="no_reference", scale=scale_of(rate), **estimate.fields())

    def _span(self, lag: int = 0) -> tuple[int, int]:
        end = self._follower.cursor + lag
        return end - max(self._window_ms, _LEAST_CONTEXT_MS), end

    def _rate_of(self, rate: float) -> float:
        """A call is not blamed for a telephone at its far end, unless a scale is forced."""
        if self._scale or rate < RATES["wideband"]:
            return rate
        frames = self._searcher.own.excerpt(*self._span()).frames
        is_narrow = self._activations.is_telephone_band = self._band_watch.is_telephone_band(frames)
        return RATES["narrowband"] if is_narrow else rate


def compile_kernels() -> None:
    """Compile or load every kernel, by scoring a few seconds of bursts of noise."""
    random = np.random.default_rng(0)
    bursts = (random.normal(0, 0.05, 48000) * np.repeat(random.random(60) ** 4, 800)).astype(np.float32)
    scorer = Scorer(Library({"noise": (bursts, 8000)}, pair_legs=True), 8000, started_at=0.0, compact=True)
    scorer.push(bursts)
    scorer.finish()
    excerpt = excerpt_of(bursts, RATES["wideband"])
    alone = Scorer(Library({}), 8000)
    alone.push(bursts)
    alone.finish()
    BandWatch().is_telephone_band(excerpt.frames)
    pairs = unpaired(1, excerpt.frames.shape[1])
    halves(pairs)
    is_fainter(pairs, 1.0, 1.0)
    has_other_talk(pairs, 1.0)
    is_music(*excerpt)
    has_progress_tone(excerpt.frames)
