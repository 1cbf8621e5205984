"""Every reference that a stream may carry: the prompts, and the other streams."""

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

from monitor.errors import InputError
from monitor.quality.frames import FRAME_MS, Floats
from monitor.quality.matching.fingerprint import Index, add_keys, best_offset, contour_of, find_places
from monitor.quality.track import QUIETEST_LEVEL, Track

# Enough for the last five seconds of 5,000 streams.
_LEG_ENTRIES = 1 << 19
# A hop seldom does much damage and there are many legs, so they are indexed and searched more sparsely.
_LEG_STRIDE = 2
_LEG_DOUBTFUL_BITS = 1
_PROMPT_DOUBTFUL_BITS = 4
_NUMBERS = 1 << 31


class Match(NamedTuple):
    track: Track
    lag: int
    """What to add to a time in the stream, in milliseconds, to get the time in the track."""
    correlation: float
    certainty: float


class Library:
    """Shared by the scorers of one engine, and used by one thread at a time."""

    def __init__(self, prompts: Mapping[str, tuple[Floats, int] | Track], *, pair_legs: bool = False) -> None:
        self.prompts = [
            prompt if isinstance(prompt, Track) else Track.of(name, [prompt[0]], prompt[1])
            for name, prompt in prompts.items()
        ]
        for prompt in self.prompts:
            if prompt.level < QUIETEST_LEVEL:
                raise InputError(f"{prompt.name} is silent, and a reference must hold speech")
        self.pair_legs = pair_legs
        self._legs: dict[int, Track] = {}
        self._numbers: dict[Track, int] = {}
        self._last_number = 0

    @cached_property
    def _prompt_index(self) -> Index:
        index = Index.empty(sum(len(prompt.frames) for prompt in self.prompts))
        for number, prompt in enumerate(self.prompts):
            add_keys(index, contour_of(prompt.frames), number, 0, 1)
        return index

    @cached_property
    def _leg_index(self) -> Index:
        return Index.empty(_LEG_ENTRIES)

    def publish(self, leg: Track, contour: Floats, first_frame: int) -> None:
        """Let later streams find this stretch of a leg."""
        if leg not in self._numbers:
            self._numbers[leg] = self._last_number = (self._last_number + 1) % _NUMBERS
            self._legs[self._last_number] = leg
        add_keys(self._leg_index, contour, self._numbers[leg], first_frame, _LEG_STRIDE)

    def withdraw(self, leg: Track) -> None:
        self._legs.pop(self._numbers.pop(leg, -1), None)

    def prompt_places(self, contour: Floats, first_frame: int) -> list[tuple[Track, int]]:
        """The tracks and lags at which a stream's contour, which starts at its `first_frame`, may occur."""
        if not self.prompts:
            return []
        places = find_places(self._prompt_index, contour, -1, _PROMPT_DOUBTFUL_BITS).tolist()
        return [(self.prompts[number], (frame - first_frame) * FRAME_MS) for number, frame in places]

    def leg_places(self, own: Track, contour: Floats, first_frame: int) -> list[tuple[Track, int]]:
        """The same among the legs other than the stream's own."""
        places = find_places(
            self._leg_index, contour, self._numbers.get(own, -1), _LEG_DOUBTFUL_BITS
        ).tolist()
        return [
            (self._legs[number], (frame - first_frame) * FRAME_MS)
            for number, frame in places
            if number in self._legs
        ]


def match_near(track: Track, lag: int, reach: int, contour: Floats, first_frame: int) -> Match:
    """The best place for a stream's contour within `reach` frames of a lag."""
    row = first_frame + round(lag / FRAME_MS) - track.first
    first = max(row - reach - 1, 0)
    reference = contour_of(track.frames[first : max(row + len(contour) + reach + 1, 0)])
    offset, correlation, certainty = best_offset(contour, reference, row - first - reach, row - first + reach)
    return Match(track, (track.first + first + offset - first_frame) * FRAME_MS, correlation, certainty)
