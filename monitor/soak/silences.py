"""When a call brought no sound: no packets, zeros, or noise far below its own speech."""

import numpy as np

from monitor.audio.files import Samples
from monitor.synth.damage import BLOCK_SECONDS

_RANGE = 10 ** (-35 / 10)  # Below the loud blocks of the same call.
_FLOOR = 10 ** (-70 / 10)  # Just above A-law's idle code.
_LOUD_PERCENTILE = 95
_SHORTEST_SECONDS = 0.3


def block_powers(samples: Samples, rate: int) -> Samples:
    """The variance of each whole 20 ms, which leaves a constant offset out."""
    size = round(rate * BLOCK_SECONDS)
    return np.asarray(samples[: len(samples) // size * size].reshape(-1, size).var(axis=1))


class Silences:
    """Finds them some seconds late, when it knows how loud the call is."""

    def __init__(self, start: float) -> None:
        self._start = self.quiet_since = start
        self._powers, self._level = np.zeros(0, np.float32), 0.0
        self.first_sound_at: float | None = None

    def hear(self, time: float, powers: Samples) -> None:
        first = round((time - self._start) / BLOCK_SECONDS)
        powers, first = powers[max(-first, 0) :], max(first, 0)
        if (missing := first + len(powers) - len(self._powers)) > 0:
            self._powers = np.concatenate([self._powers, np.zeros(missing, np.float32)])
        self._powers[first : first + len(powers)] = powers

    def take(self, until: float, is_last: bool = False) -> list[tuple[float, float]]:
        """The start and end of each that has ended by a time, and if `is_last` of one that has not."""
        if len(audible := self._powers[self._powers > _FLOOR]):
            self._level = max(self._level, float(np.percentile(audible, _LOUD_PERCENTILE)))
        count = max(int((until - self._start) / BLOCK_SECONDS), 0)
        is_sound = self._powers[:count] > max(self._level * _RANGE, _FLOOR)
        sounds = self._start + np.flatnonzero(is_sound) * BLOCK_SECONDS
        self._powers, self._start = self._powers[count:], self._start + count * BLOCK_SECONDS
        if self.first_sound_at is None and len(sounds):
            self.first_sound_at = float(sounds[0])
        starts, ends = np.r_[self.quiet_since, sounds + BLOCK_SECONDS], np.r_[sounds, until * is_last]
        self.quiet_since = float(starts[-1])
        long = ends - starts > _SHORTEST_SECONDS
        return list(zip(starts[long].tolist(), ends[long].tolist(), strict=True))
