"""Finding a known recording in a few seconds of a call.

The engine's own search needs 2 s of a prompt and lets a changed word pass. A menu's prompts are often
shorter than that, and differ in one word.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from monitor.audio.files import Audio, Samples

Spectra = NDArray[np.float32]
"""Frames by bands, in dB below full scale."""

FRAME_SECONDS = 0.01
SPAN_SECONDS = 0.032
"""Of the audio behind each frame."""

_EDGES_HZ = 700 * (np.geomspace(1 + 250 / 700, 1 + 3400 / 700, 17) - 1)  # Even on the mel scale.
_SILENT_DB, _RANGE_DB = -90.0, 35.0
_GOOD_FIT, _GOOD_WORD_FIT = 0.8, 0.6
_WORD_FRAMES, _SLIP_FRAMES = 24, 6


def spectra_of(samples: Samples, rate: int) -> Spectra:
    """The rate must be a multiple of 100."""
    window, bands = _analysis(rate)
    if len(samples) < len(window):
        return np.zeros((0, bands.shape[1]), np.float32)
    frames = sliding_window_view(samples, len(window))[:: round(rate * FRAME_SECONDS)]
    powers = np.abs(np.fft.rfft(frames * window)) ** 2 @ bands
    return np.asarray(10 * np.log10(powers + 10 ** (_SILENT_DB / 10)), np.float32)


@cache
def _analysis(rate: int) -> tuple[Samples, Samples]:
    window = np.hanning(round(rate * SPAN_SECONDS)).astype(np.float32)
    band = np.digitize(np.fft.rfftfreq(len(window), 1 / rate), _EDGES_HZ)
    scale = 2 / (len(window) * np.square(window).sum())
    return window, (scale * (band[:, np.newaxis] == np.arange(1, len(_EDGES_HZ)))).astype(np.float32)


class Match(NamedTuple):
    frame: int
    fit: float
    """The correlation of the whole."""
    word_fit: float
    """That of the worst 0.3 s."""

    @property
    def is_good(self) -> bool:
        return self.fit >= _GOOD_FIT and self.word_fit >= _GOOD_WORD_FIT


class Pattern:
    """A recording to be found, at any level, through a telephone's band."""

    def __init__(self, spectra: Spectra) -> None:
        self._spectra = _floored(spectra, float(spectra.max()))
        self.frames = len(spectra)

    @classmethod
    def of(cls, audio: Audio) -> "Pattern":
        return cls(spectra_of(*audio))

    def find(self, heard: Spectra) -> Match | None:
        """Its first good place, or else its best. `None` if too little has been heard."""
        if len(heard) < self.frames:
            return None
        fits = _fits(self._spectra, _floored(heard, float(heard.max())))
        matches = []
        for _ in range(3):
            matches.append(self._examine(heard, frame := int(fits.argmax())))
            fits[max(frame - self.frames // 2, 0) : frame + self.frames // 2 + 1] = -1
            if fits.max() < _GOOD_FIT / 2:
                break
        return min((match for match in matches if match.is_good), default=matches[0])

    def _examine(self, heard: Spectra, frame: int) -> Match:
        """Compare it word by word, each of which may have slipped a little in a jitter buffer."""
        own, peak = self._spectra, float(heard[frame : frame + self.frames].max())
        padding = ((_SLIP_FRAMES, _SLIP_FRAMES), (0, 0))
        near = np.pad(_floored(heard, peak), padding)[frame : frame + self.frames + 2 * _SLIP_FRAMES]
        fits = []
        for start in range(0, max(self.frames - _WORD_FRAMES // 2, 1), _WORD_FRAMES // 2):
            word = own[start : start + _WORD_FRAMES]
            if (word.max(axis=1) > _RANGE_DB / 3).mean() > 0.25:
                fits.append(_fits(word, near[start : start + len(word) + 2 * _SLIP_FRAMES]).max())
        whole = float(_fits(own, near).max())
        return Match(frame, float(np.mean(fits)) if fits else whole, float(min(fits, default=whole)))


def _floored(spectra: Spectra, peak: float) -> Spectra:
    """From 0 to `_RANGE_DB`, so that level and faint noise make no difference."""
    return (spectra - np.float32(peak - _RANGE_DB)).clip(0)


def _fits(pattern: Spectra, heard: Spectra) -> NDArray[np.float64]:
    """Their correlation at each lag, with the mean of each band taken out."""
    count, own, other = len(pattern), pattern - pattern.mean(axis=0), heard.astype(np.float64)
    size = 1 << (len(heard) - 1).bit_length()
    product = np.fft.rfft(other, size, axis=0) * np.fft.rfft(own, size, axis=0).conj()
    covariance = np.fft.irfft(product.sum(axis=1), size)[: len(heard) - count + 1]
    sums, squares = (np.pad(each.cumsum(axis=0), ((1, 0), (0, 0))) for each in (other, other**2))
    variance = (squares[count:] - squares[:-count] - (sums[count:] - sums[:-count]) ** 2 / count).sum(axis=1)
    return np.asarray(covariance / np.sqrt(np.maximum(variance, 1.0) * max(np.square(own).sum(), 1.0)))
