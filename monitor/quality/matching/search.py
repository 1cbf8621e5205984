"""Looks for a stream's recent audio among the references."""

from collections.abc import Iterator

import numpy as np

from monitor.quality.frames import FIRST_BAND, FRAME_MS, FRAMES_PER_SECOND, RATES, Floats, scale_of
from monitor.quality.matching.fingerprint import KEY_REACH, contour_of
from monitor.quality.matching.library import Library, Match, match_near
from monitor.quality.sample_buffer import SampleBuffer
from monitor.quality.sliding import slide
from monitor.quality.track import Track, active_level, lively_frames

LONGEST_HOP_MS = 2500
"""A stream that lags another by more is not taken for its next leg."""
_SHORT_SPAN = 2 * FRAMES_PER_SECOND
_LONG_SPAN = 6 * FRAMES_PER_SECOND
_KEPT_FRAMES = 8 * FRAMES_PER_SECOND
_SPEECH_FRAMES = FRAMES_PER_SECOND // 2
_PLAUSIBLE = 0.45  # A match is sure from a certainty of 1.
_TIE_SECONDS = 0.003
_FILE_REACH = 5 * FRAMES_PER_SECOND // 2


class Searcher:
    """Keeps the stream's last few seconds as a track of its own, which later legs may follow in turn.

    If windows of `window_ms` may have to be scored without a reference, the track holds textures too.
    """

    def __init__(
        self,
        library: Library,
        buffer: SampleBuffer,
        sample_rate: float,
        started_at: float | None,
        window_ms: int = 0,
    ) -> None:
        self._library, self._buffer = library, buffer
        self._pairs_legs = library.pair_legs and started_at is not None
        frames = np.empty((0, FIRST_BAND + buffer.front.weights.shape[1]), np.float32)
        self.own = Track(
            "leg", sample_rate, frames, buffer.envelope, is_leg=True, growing=True, started_at=started_at
        )
        self._published, self._is_textured = 0, window_ms > 0
        self._kept_frames = max(_KEPT_FRAMES, window_ms // FRAME_MS + _KEPT_FRAMES // 2)

    def listen(self, end: int) -> None:
        """Extend the stream's own track to `end`."""
        own, buffer = self.own, self._buffer
        if own.end < buffer.start:
            self.forget()
        if end - own.end < FRAME_MS:
            return
        if self._is_textured:
            new, textures = buffer.excerpt(own.end, end)
            own.textures = slide(own.textures, textures, self._kept_frames)
        else:
            new = buffer.grid_frames(own.end, end)
        envelope = buffer.envelope[own.end - buffer.start :][: len(new) * FRAME_MS]
        count = len(own.frames) + len(new)
        own.frames = slide(own.frames, new, self._kept_frames)
        own.envelope = slide(own.envelope, envelope, self._kept_frames * FRAME_MS)
        own.first += count - len(own.frames)
        recent = own.frames[-2 * _SHORT_SPAN :]
        if self._pairs_legs and lively_frames(recent) >= _SPEECH_FRAMES:  # A long pause leaves the level be.
            own.level += (active_level(recent) - own.level) * (0.2 if own.level else 1)

    def forget(self) -> None:
        """Free the track while a prompt is being followed, and so stop offering it to other streams."""
        own = self.own
        own.first = -(-self._buffer.start // FRAME_MS)
        if len(own.frames):
            own.frames, own.envelope = own.frames[:0].copy(), own.envelope[:0].copy()
            own.textures = own.textures[:0].copy()
            self._library.withdraw(own)

    def close(self) -> None:
        self.own.growing = False
        self._library.withdraw(self.own)

    def publish(self) -> None:
        own = self.own
        if self._pairs_legs and own.level:
            first = max(self._published - 2 * KEY_REACH, own.first)
            self._library.publish(own, contour_of(own.frames[first - own.first :]), first)
            self._published = own.first + len(own.frames)

    def correlation_at(self, track: Track, lag: int) -> float:
        return match_near(track, lag, 1, *self.contour(_SHORT_SPAN)).correlation

    def seems_near(self, track: Track, lag: int) -> bool:
        """Whether the last second may lie within two of that place, as it does after a jump."""
        return match_near(track, lag, _SHORT_SPAN, *self.contour(FRAMES_PER_SECOND)).certainty > _PLAUSIBLE

    def find(self, *, legs: bool) -> Match | None:
        """The surest place in a prompt; else, if `legs`, the nearest earlier leg, of its own call first."""
        contour, first = self.contour(_SHORT_SPAN)
        matches = list(self._confirmed(self._library.prompt_places(contour, first), contour, first))
        if matches or not (legs and self._pairs_legs):
            return max(matches, key=lambda match: match.certainty, default=None)
        places = [
            place for place in self._library.leg_places(self.own, contour, first) if self._precedes(*place)
        ]
        matches = list(self._confirmed(places, contour, first))
        return min(matches, key=self._remoteness, default=None)

    def _remoteness(self, match: Match) -> tuple[bool, float]:
        peer = self.own.peer
        return bool(peer and not peer.shares_call(match.track.peer)), self.delay(match.track, match.lag) or 0

    def weakest_leg(self, leg: Track) -> float | None:
        """As `Peer` says. Streams that have none are all of one call."""
        return self.own.peer.weakest_leg(leg.peer) if self.own.peer else 0.0

    def delay(self, track: Track, lag: int) -> float | None:
        """Seconds by which the stream trails a track, where the two share a clock."""
        if track.started_at is None or self.own.started_at is None:
            return None
        return self.own.started_at - track.started_at - lag / 1000

    def trails(self, leg: Track, lag: int) -> bool:
        """Whether the stream is later than a leg. Across a plain relay only the first packets tell."""
        delay = self.delay(leg, lag) or 0
        return (self.delay(leg, 0) or 0) > 0 if abs(delay) < _TIE_SECONDS else delay > 0

    def _precedes(self, track: Track, lag: int) -> bool:
        """Whether a leg may be earlier, as far as a lag in whole frames can tell, and does not follow us."""
        source: Track | None = track
        while source is not None and source is not self.own:
            source = source.follows
        return source is None and -2 * FRAME_MS <= 1000 * (self.delay(track, lag) or 0) <= LONGEST_HOP_MS

    def contour(self, span: int) -> tuple[Floats, int]:
        frames = self.own.frames[-span:]
        return contour_of(frames), self.own.first + len(self.own.frames) - len(frames)

    def _confirmed(self, places: list[tuple[Track, int]], contour: Floats, first: int) -> Iterator[Match]:
        for track, lag in places:
            match = match_near(track, lag, 1, contour, first)
            if _PLAUSIBLE < match.certainty <= 1 and len(self.own.frames) > _SHORT_SPAN:
                match = match_near(track, lag, 1, *self.contour(_LONG_SPAN))  # Noise takes longer.
            if match.certainty > 1:
                yield match


def locate(library: Library, head: Floats, sample_rate: float) -> Match:
    """Where the start of a file lies in the library's only prompt, which it is known to be a recording of.

    The first sure match wins, and without one the likeliest lag that two files commonly have.
    """
    (track,) = library.prompts
    buffer = SampleBuffer(sample_rate, scale_of(min(sample_rate, RATES["wideband"])))
    searcher, second = Searcher(library, buffer, sample_rate, None), int(sample_rate)
    best = Match(track, 0, 0.0, 0.0)
    for start in range(0, len(head), 2 * second):
        buffer.append(head[start : start + 2 * second])
        buffer.load(searcher.own.end - FRAME_MS, buffer.end)
        searcher.listen(buffer.end)
        match = match_near(track, 0, _FILE_REACH, *searcher.contour(2 * _SHORT_SPAN))
        if match.certainty > 1:
            return match
        if found := searcher.find(legs=False):
            return found
        best = max(best, match, key=lambda match: match.certainty)
    return best if best.correlation > 0.3 else Match(track, 0, 0.0, 0.0)
