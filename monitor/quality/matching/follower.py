"""Keeps a stream paired with its reference: finds it, follows it, and finds it again."""

from enum import Enum, auto

import numpy as np

from monitor.jit import vector_kernel
from monitor.quality.frames import FRAME_MS, FRAMES_PER_SECOND, Floats
from monitor.quality.matching.alignment import LOOKAHEAD_MS, REACH_MS
from monitor.quality.matching.fingerprint import contour_of, likeness
from monitor.quality.matching.library import Match
from monitor.quality.matching.other_sounds import has_progress_tone, is_fainter, is_music
from monitor.quality.matching.pairs import FACED, MATCH, align, halves, splice, unpaired
from monitor.quality.matching.search import Searcher
from monitor.quality.sample_buffer import CONTEXT_MS, SampleBuffer
from monitor.quality.sliding import slide
from monitor.quality.track import SPEECH_RANGE, frame_power, lively_frames

# Audio that matched nothing is kept this long, to be paired once its place is found.
_BACKLOG_MS = 2000
_LONGEST_WAIT_MS = 2000
# A match less certain than this is not reported until the speech after it fits too.
_BEYOND_DOUBT = 1.4
_GOOD_FIT, _FAIR_FIT, _NO_FIT = 0.7, 0.42, 0.28
_SPEECH_FRAMES = 10
# Adrift for this long when a prompt ends, a stream is in an outage, and the prompt is taken to loop.
_OUTAGE_MS = 2000
# In doubt for this long, with talk or music in its recent audio, a stream has moved on.
_MOVED_ON_MS, _RECENT_MS = 6000, 2000
# Music, and talk that sounds good by itself, are not the reference in ruins. They count this many times more.
_CLEAR_WEIGHT = 2
# A new leg is compared with others for this long, in case a nearer one is found.
_SETTLING_MS = 4000
# Most streams never match. After this long, one that has not is looked for only this often, and keeps no
# backlog: that would be a third of its memory, for audio that has had its score without a reference.
_EAGER_MS, _PATIENCE_MS = 8000, 3000


class Lock(Enum):
    """How well a stream fits the track that it follows."""

    FITS = auto()
    DOUBTFUL = auto()
    """Its latest stretch did not fit, as in an outage."""
    DIVERGED = auto()
    """It has since made sounds of its own."""


class Follower:
    """Times are milliseconds from the buffer's first sample.

    While there is a `track` or a `last_track`, `pairs` holds the frames up to `cursor`.
    """

    def __init__(
        self, buffer: SampleBuffer, searcher: Searcher, kept_ms: int, step_ms: int, known: Match | None
    ) -> None:
        self._buffer, self._searcher = buffer, searcher
        self._columns = searcher.own.frames.shape[1]
        self._kept_frames = max(kept_ms, _BACKLOG_MS + step_ms) // FRAME_MS
        self.pairs = unpaired(0, self._columns)
        self.cursor = 0
        self.track = known.track if known else None
        self.lag = known.lag if known else 0
        self.last_track = self.track
        """What the pairs are to be scored against: the track being followed, or one that has just ended."""
        self._is_pinned = known is not None
        """Whether the caller named the reference, which is then never left."""
        self.lock = Lock.FITS
        self._loudness, self._has_aligned_speech = np.zeros(2, np.float32), False
        self._unsure_from = self._adrift_ms = self._talked_ms = self._found_at = 0

    @property
    def needed_from(self) -> int:
        """The earliest time on the buffer that a later step may look at."""
        return self._unsure_from - 2 * FRAME_MS

    def ready(self, step_ms: int) -> bool:
        """Whether the buffer, and the leg being followed, reach far enough for another step."""
        horizon = self.cursor + step_ms + LOOKAHEAD_MS
        spare = self._buffer.end - CONTEXT_MS - horizon
        if spare < 0:
            return False
        leg = self.track
        if (
            leg
            and leg.growing
            and leg.end < self.cursor + step_ms + self.lag + REACH_MS
            and spare < _LONGEST_WAIT_MS
        ):
            horizon += spare // step_ms * step_ms  # Later legs that follow this one need not wait too.
            if self._searcher.own.end < horizon - FRAME_MS:
                self._buffer.load(0, horizon)
                self._searcher.listen(horizon - FRAME_MS)
            return False
        return True

    def advance(self, step_ms: int) -> None:
        """Pair the next stretch of the buffer."""
        start, end = self.cursor, self.cursor + step_ms
        horizon = min(end + LOOKAHEAD_MS, self._buffer.end)
        self._buffer.load(self.needed_from, horizon)
        self.cursor = end
        holding = self._follow(start, end)
        on_prompt = self.track is not None and not self.track.is_leg
        if holding and on_prompt:
            self._searcher.forget()
        else:
            self._searcher.listen(horizon - FRAME_MS)
            if not on_prompt:
                self._searcher.publish()
            if self._should_search(holding, step_ms):
                self._search(legs=not on_prompt)
        backlog_ms = _BACKLOG_MS if self._is_eager and not holding else 0
        self._unsure_from = max(self._unsure_from, end - backlog_ms)
        self._review(step_ms)

    def note_clear_talk(self, step_ms: int) -> None:
        """The last step, which had diverged, sounded like good speech."""
        self._talked_ms += _CLEAR_WEIGHT * step_ms

    def _should_search(self, holding: bool, step_ms: int) -> bool:
        if holding:
            return self.cursor - self._found_at < _SETTLING_MS
        return self._is_eager or self.cursor % _PATIENCE_MS < step_ms

    @property
    def _is_eager(self) -> bool:
        return self.last_track is not None or self.cursor < _EAGER_MS

    def _follow(self, start: int, end: int) -> bool:
        """Add the step's pairs, and say whether they leave no doubt about the stream's place."""
        if self.track is None:
            if self.last_track:
                self._add(unpaired((end - start) // FRAME_MS, self._columns))
            return False
        pairs, self.lag = align(
            self._buffer, start, end, self.track, self.lag, self._loudness, anchored=self._has_aligned_speech
        )
        self._add(pairs)
        speech, fit = _fit(pairs, self.track.level)
        if speech < _SPEECH_FRAMES:
            return bool(pairs[-1, FACED]) and lively_frames(halves(pairs)[1].copy()) < _SPEECH_FRAMES
        self._has_aligned_speech = True
        if self.last_track is not self.track:
            if fit < _FAIR_FIT:
                self._release()
                return False
            self.last_track = self.track
        self._adrift_ms = 0 if fit > _NO_FIT else self._adrift_ms + end - start
        self._talked_ms = 0 if fit > _FAIR_FIT else self._talked_ms
        self.lock = Lock.FITS if fit > _FAIR_FIT else Lock.DOUBTFUL if self.lock is Lock.FITS else self.lock
        return fit > _GOOD_FIT and bool(pairs[-1, FACED])

    def _add(self, pairs: Floats) -> None:
        self.pairs = slide(self.pairs, pairs, self._kept_frames)

    def _search(self, *, legs: bool) -> None:
        match = self._searcher.find(legs=legs)
        if match is None or not self._improves(match):
            return
        start, loudness = self._unsure_from, np.zeros(2, np.float32)
        pairs, lag = align(self._buffer, start, self.cursor, match.track, match.lag, loudness, anchored=False)
        if match.track.is_leg and not self._is_reference(match, lag, pairs):
            return
        kept = min(self.cursor // FRAME_MS, self._kept_frames) - len(pairs)
        if match.track is self.last_track:
            self.pairs[kept:] = splice(self.pairs[kept:], pairs)
        else:
            self.pairs = np.concatenate((unpaired(kept, self._columns), pairs))
            self.last_track = match.track if match.certainty > _BEYOND_DOUBT else None
            self._found_at = self.cursor
        self.track = self._searcher.own.follows = match.track
        self.lag, self._loudness, self._has_aligned_speech = lag, loudness, True
        self._adrift_ms = self._talked_ms = 0
        self.lock = Lock.FITS

    def _is_reference(self, match: Match, lag: int, pairs: Floats) -> bool:
        """Whether a stream with the same speech is an earlier leg, not another call or an echo's source."""
        leg, searcher = match.track, self._searcher
        # The lag to a millisecond can be far out on little speech, and would then put the legs in reverse.
        is_later = searcher.trails(leg, lag) and abs(lag - match.lag) <= FRAME_MS
        weakest = searcher.weakest_leg(leg) if is_later else None
        return weakest is not None and not is_fainter(pairs, leg.level, weakest)

    def _improves(self, match: Match) -> bool:
        track, delay = self.track, self._searcher.delay
        if track is None or (track.is_leg and not match.track.is_leg):
            return True
        if match.track is track and abs(match.lag - self.lag) < (
            REACH_MS if not self._adrift_ms else FRAME_MS
        ):
            return False
        margin = match.correlation - self._searcher.correlation_at(track, self.lag)
        nearer = (delay(match.track, match.lag) or 0) < (delay(track, self.lag) or 0) - FRAME_MS / 1000
        return margin > (-0.1 if nearer and track.is_leg else 0.15)

    def _review(self, step_ms: int) -> None:
        """Let go of a track that has ended or that the stream has left, but never of one in an outage."""
        if (track := self.track) is None:
            return
        if self.lock is not Lock.FITS and not self._is_pinned:
            own = self._searcher.own
            recent, textures = own.excerpt(own.end - _RECENT_MS, own.end)
            if is_music(recent, textures):
                self._talked_ms += (1 + _CLEAR_WEIGHT) * step_ms
            elif lively_frames(recent) > len(recent) // 4:
                self._talked_ms += step_ms
            if self._talked_ms >= _MOVED_ON_MS or has_progress_tone(recent):
                self._release()
                return
            is_talking = lively_frames(recent[-FRAMES_PER_SECOND:]) >= _SPEECH_FRAMES
            has_diverged = (self.lock is Lock.DIVERGED or is_talking) and not self._searcher.seems_near(
                track, self.lag
            )
            self.lock = Lock.DIVERGED if has_diverged else Lock.DOUBTFUL
        if self.cursor + self.lag >= track.end and not track.growing:
            if self._adrift_ms >= _OUTAGE_MS and not track.is_leg:
                self.lag -= track.end
            elif not self._is_pinned:
                self.track = self._searcher.own.follows = None
                self.lock = Lock.FITS

    def _release(self) -> None:
        self.track = self.last_track = self._searcher.own.follows = None
        self.lock = Lock.FITS
        self.pairs = unpaired(0, self._columns)


@vector_kernel
def _fit(pairs: Floats, level: float) -> tuple[int, float]:
    """How many of the reference's frames hold speech, and how surely the stream carries it, from 0 to 1."""
    reference, degraded = halves(pairs)
    speech, match = 0, 0.0
    for t in range(len(pairs)):
        if frame_power(reference[t]) > SPEECH_RANGE * level:
            speech += 1
            match += pairs[t, MATCH]
    if match > _GOOD_FIT * speech:
        return speech, match / speech
    return speech, likeness(contour_of(degraded), contour_of(reference), 0)[0]
