"""Faults of the far end's clocks: drift, and a sample rate taken for another."""

import numpy as np

from monitor.audio.files import Audio, resample
from monitor.soak.ports import Latest
from monitor.soak.series import Trend
from monitor.soak.spectra import Pattern, spectra_of

# For each factor by which two common sample rates differ, the commonest such pair.
_PAIRS = ((8000, 16000), (44100, 48000), (16000, 48000), (8000, 48000), (32000, 48000), (8000, 32000))
_MIX_UPS = [*_PAIRS, *((high, low) for low, high in _PAIRS)]
_TOLERANCE = 0.02
_RATE_SECONDS, _DRIFT_SECONDS = 3.0, 15.0
_RATE = 8000
_PIECE_SECONDS, _PIECES, _SURE_FIT = 1.0, 4, 0.75


class RtpClock:
    """Follows the far end's RTP timestamps against our own clock, over its longest unbroken stretch."""

    def __init__(self) -> None:
        self._trend = self._longest = Trend()
        self._last: Latest | None = None
        self._seconds = 0.0

    def sample(self, latest: Latest | None, clock_rate: int) -> None:
        """Call it about once a second."""
        if not latest or latest == self._last:
            return
        last, self._last = self._last, latest
        if last and last.ssrc == latest.ssrc and latest.time - last.time < _RATE_SECONDS:
            self._seconds += ((latest.timestamp - last.timestamp + 2**31) % 2**32 - 2**31) / clock_rate
        else:
            self._trend = Trend()
        self._trend.add(latest.time, self._seconds)
        self._longest = max(self._longest, self._trend, key=_length)

    @property
    def drift_ppm(self) -> float | None:
        """How much faster it runs."""
        if _length(self._longest) < _DRIFT_SECONDS:
            return None
        return 1e6 * (self._speeds()[1] - 1)

    def wrong_rate(self, clock_rate: int) -> str | None:
        if _length(self._longest) >= _RATE_SECONDS:
            for true, taken in _MIX_UPS:
                if all(abs(speed * true / taken - 1) < _TOLERANCE for speed in self._speeds()):
                    rate = clock_rate * taken / true
                    return (
                        f"the far end's RTP clock runs at {rate:.0f} Hz, and its codec's is {clock_rate} Hz"
                    )
        return None

    def _speeds(self) -> list[float]:
        """The quartiles of the slopes between samples half the stretch apart."""
        times, values, half = (
            np.array(self._longest.times),
            np.array(self._longest.values),
            len(self._longest.times) // 2,
        )
        slopes = (values[half:] - values[:-half]) / (times[half:] - times[:-half])
        return [float(speed) for speed in np.percentile(slopes, [25, 50, 75])]


def _length(trend: Trend) -> float:
    return trend.times[-1] - trend.times[0] if trend.times else 0.0


def wrong_speed(prompt: Audio, heard: Audio) -> str | None:
    """Whether what was heard is the prompt, too fast or too slow by the ratio of two sample rates.

    It is compared in short pieces, since a phone that plays at the wrong speed also drops or inserts audio.
    """
    known = spectra_of(resample(*prompt, _RATE), _RATE)

    def fit(true: int, taken: int) -> float:
        spectra = spectra_of(resample(heard.samples, heard.rate * true // taken, _RATE), _RATE)
        pieces = np.array_split(spectra, max(len(spectra) // round(100 * _PIECE_SECONDS), 1))
        liveliest = sorted(filter(len, pieces), key=lambda piece: -piece.std(axis=0).mean())[:_PIECES]
        matches = filter(None, (Pattern(piece).find(known) for piece in liveliest))
        return float(np.median([match.fit for match in matches] or [0]))

    best, true, taken = max((fit(*pair), *pair) for pair in [(1, 1), *_MIX_UPS])
    if best < _SURE_FIT or true == taken:
        return None
    speed = f"{taken / true:.3g} times its speed"
    return f"the prompt came at {speed}, as when {true} Hz audio is played at {taken} Hz"
