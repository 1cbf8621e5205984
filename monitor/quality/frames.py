"""The front end: samples become a millisecond envelope and 20 ms frames, which is all that estimators read.

A frame is one row of float32: its peak sample, the share of samples at that peak, how clearly its lowest
harmonics stand out, the power of each 5 ms of it, and then the power in each gammatone band. A band means the
same at every sample rate, and a lower rate merely has fewer, so two signals are limited to their common band
by cutting columns off.
"""

from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.jit import vector_kernel
from monitor.quality.gammatone import band_powers, band_weights, centre_frequencies, power_spectra
from monitor.results import Scale

Floats = NDArray[np.float32]

FRAME_MS = 20
FRAMES_PER_SECOND = 1000 // FRAME_MS
SLICE_MS = 5
SLICES = FRAME_MS // SLICE_MS
WINDOW_MS = 32
MARGIN_MS = (WINDOW_MS - FRAME_MS) // 2
"""How far a frame's window reaches into its neighbours."""

PEAK, PEAK_SHARE, LOW_HARMONICITY, HIGH_HARMONICITY, FIRST_SLICE = range(5)
FIRST_BAND = FIRST_SLICE + SLICES

# ViSQOL's speech bands from 99 Hz up, continued at the same spacing to 13.1 kHz.
CENTRES_HZ = centre_frequencies(25, 50, 15464.5)[1:]
RATES: dict[Scale, int] = {"narrowband": 8000, "wideband": 16000, "fullband": 32000}
NARROW_BANDS = 16
# Each band stops short of the lowest Nyquist frequency that it is used under, clear of a resampler's slope.
_CUT_OFF_HZ = np.select([CENTRES_HZ < 3700, CENTRES_HZ < 7400], [3700, 7400], 14800)
# Harmonics are looked for from 94 to 720 Hz, and from 375 Hz to 1 kHz for channels that cut the bass. Each
# FFT bin is set against the mean of the nine around it.
_BINS, _COMB_BINS, _SPREAD = 30, 21, 4
LOWEST_BIN = _SPREAD - 1
_SMOOTHING = (np.bartlett(26)[1:-1] / np.bartlett(26).sum() / 27).astype(np.float32)  # 27: the filter's gain.
_PITCH_PERIODS_MS = np.arange(2.5, 14.5, 0.25)
_COMBS = len(_PITCH_PERIODS_MS)


class FrontEnd(NamedTuple):
    samples_per_ms: int
    window: Floats
    weights: Floats
    combs: Floats


def scale_of(sample_rate: float) -> Scale:
    """The widest scale that audio of this rate can be rated on."""
    return "narrowband" if sample_rate < 16000 else "wideband" if sample_rate == 16000 else "fullband"


@lru_cache(maxsize=32)
def band_count(sample_rate: float) -> int:
    """How many bands audio of this rate is rated in.

    Never fewer than the telephone band's, which every kernel reads. Under 8 kHz the highest are empty.
    """
    return int(np.searchsorted(CENTRES_HZ, 0.44 * (8000 if sample_rate < 16000 else min(sample_rate, 32000))))


@cache
def front_end(scale: Scale) -> FrontEnd:
    rate = RATES[scale]
    size, bands = rate * WINDOW_MS // 1000, band_count(rate)
    window = np.sin(np.pi * (np.arange(size) + 0.5) / size) ** 2
    weights = band_weights(32000, 32000 * WINDOW_MS // 1000, CENTRES_HZ[:bands])[: size // 2 + 1]
    weights = weights * (np.fft.rfftfreq(size, 1 / rate)[:, np.newaxis] <= _CUT_OFF_HZ[:bands])
    weights *= 2 / (size * (window @ window))  # A sine at a band's centre reads as its mean square.
    combs = np.cos(2 * np.pi * np.outer(LOWEST_BIN + np.arange(_BINS), _PITCH_PERIODS_MS / WINDOW_MS))
    combs /= _COMB_BINS
    return FrontEnd(
        rate // 1000,
        window.astype(np.float32),
        np.asfortranarray(weights, np.float32),
        combs.astype(np.float32).ravel(),
    )


@vector_kernel
def envelope_of(samples: Floats, samples_per_ms: int) -> Floats:
    """The RMS at each whole millisecond, around 1.3 kHz, which every codec and sample rate passes alike."""
    milliseconds = len(samples) // samples_per_ms
    while samples_per_ms > 8:
        samples, samples_per_ms = halved(samples), samples_per_ms // 2
    power = np.zeros(8 * milliseconds + 16, np.float32)
    centred = power[10:]
    for i in range(8 * milliseconds - 4):
        value = samples[i + 4] - samples[i] + np.float32(2) * (samples[i + 3] - samples[i + 1])
        centred[i] = value * value
    # A triangle 3 ms wide. With a sharper window, a lag of half a millisecond would fit worse than a pitch
    # period.
    thirds = np.empty((3, milliseconds + 2), np.float32)
    for i in range(milliseconds + 2):
        rising = top = falling = np.float32(0)
        for j in range(8):
            rising += _SMOOTHING[j] * power[8 * i + j]
            top += _SMOOTHING[8 + j] * power[8 * i + j]
            falling += _SMOOTHING[16 + j] * power[8 * i + j]
        thirds[0, i], thirds[1, i], thirds[2, i] = rising, top, falling
    envelope = np.empty(milliseconds, np.float32)
    for i in range(milliseconds):
        envelope[i] = np.sqrt(thirds[0, i] + thirds[1, i + 1] + thirds[2, i + 2])
    return envelope


@vector_kernel
def halved(samples: Floats) -> Floats:
    half = np.zeros(len(samples) // 2, np.float32)
    for i in range(len(half) - 1):
        half[i] = (
            np.float32(0.25) * (samples[2 * i] + samples[2 * i + 2]) + np.float32(0.5) * samples[2 * i + 1]
        )
    return half


@vector_kernel
def stretch_of(values: Floats, start: int, length: int) -> Floats:
    """A copy of a part, with zeros for what lies outside."""
    part = np.zeros(length, np.float32)
    source, target = values[max(start, 0) :], part[max(-start, 0) :]
    for i in range(min(len(source), len(target))):
        target[i] = source[i]
    return part


@vector_kernel
def spectra_at(front: FrontEnd, samples: Floats, starts_ms: NDArray[np.int64]) -> Floats:
    """Of the frames that start at the given times. Whatever lies outside the samples counts as silence."""
    starts = np.empty(len(starts_ms), np.int64)
    for t in range(len(starts)):
        starts[t] = (starts_ms[t] - MARGIN_MS) * front.samples_per_ms
    spectra = np.empty((len(starts), len(front.weights)), np.float32)
    power_spectra(samples, front.window, starts, spectra)
    return spectra


@vector_kernel
def frames_at(
    front: FrontEnd, samples: Floats, envelope: Floats, starts_ms: NDArray[np.int64], spectra: Floats
) -> Floats:
    count, per_ms, bands = len(starts_ms), front.samples_per_ms, front.weights.shape[1]
    powers = np.empty((count, bands), np.float32)
    band_powers(spectra, front.weights, powers)
    harmonicities = _harmonicities(spectra, front.combs)

    frames = np.zeros((count, FIRST_BAND + bands), np.float32)
    for t in range(count):
        frame, first, last = frames[t], max(starts_ms[t], 0), max(starts_ms[t] + FRAME_MS, 0)
        frame[PEAK], frame[PEAK_SHARE] = _peak(samples[first * per_ms : last * per_ms])
        frame[LOW_HARMONICITY], frame[HIGH_HARMONICITY] = harmonicities[0, t], harmonicities[1, t]
        levels = envelope[first:last]
        if len(levels) == FRAME_MS:
            for part in range(SLICES):
                total = np.float32(0)
                for i in range(SLICE_MS):
                    total += levels[part * SLICE_MS + i] ** 2
                frame[FIRST_SLICE + part] = total / np.float32(SLICE_MS)
        for band in range(bands):
            frame[FIRST_BAND + band] = powers[t, band]
    return frames


@vector_kernel
def _peak(samples: Floats) -> tuple[np.float32, np.float32]:
    """The largest magnitude, and the share of samples within 4% of it."""
    # Magnitudes order as their bit patterns do, and an integer maximum is vectorised where a float one is
    # not.
    bits = samples.view(np.int32)
    largest = np.int32(0)
    for i in range(len(bits)):
        largest = max(largest, np.int32(bits[i] & 0x7FFFFFFF))
    peak = np.int32(largest).view(np.float32)
    near = np.float32(0)
    for i in range(len(samples)):
        near += np.float32(1) if abs(samples[i]) > np.float32(0.96) * peak else np.float32(0)
    return peak, near / np.float32(max(len(samples), 1))


@vector_kernel
def ripples_of(spectra: Floats, bins: int) -> Floats:
    """By what share each of so many bins from `LOWEST_BIN` on exceeds its neighbours. Rows end in padding."""
    # The frames lie end to end, each with its margins, so that one loop serves all of them.
    width = bins + 2 * _SPREAD
    magnitudes = np.empty(len(spectra) * width, np.float32)
    for t in range(len(spectra)):
        row, spectrum = magnitudes[t * width :], spectra[t]
        row[0], row = spectrum[1], row[1:]  # The bin under the first is the second's mirror image.
        for i in range(width - 1):
            row[i] = spectrum[i]
    for i in range(len(magnitudes)):
        magnitudes[i] = np.sqrt(magnitudes[i] + np.float32(1e-14))
    ripples = np.empty((len(spectra), width), np.float32)
    ripple = ripples.ravel()
    for i in range(len(ripple) - 2 * _SPREAD):
        around = np.float32(0)
        for offset in range(2 * _SPREAD + 1):
            around += magnitudes[i + offset]
        ripple[i] = np.float32(2 * _SPREAD + 1) * magnitudes[i + _SPREAD] / around - np.float32(1)
    return ripples


@vector_kernel
def _harmonicities(spectra: Floats, combs: Floats) -> Floats:
    """How well the best comb matches the ripple of each spectrum, in the low and the high range."""
    ripple, width = ripples_of(spectra, _BINS).ravel(), _BINS + 2 * _SPREAD
    best = np.empty((2, len(spectra)), np.float32)
    for side in range(2):
        first = side * (_BINS - _COMB_BINS)
        teeth, ripples = combs[first * _COMBS :], ripple[first:]
        for t in range(len(spectra)):
            bits = np.int32(0)  # As in `_peak`.
            for comb in range(_COMBS):
                fit = np.float32(0)
                for i in range(_COMB_BINS):
                    fit += teeth[i * _COMBS + comb] * ripples[t * width + i]
                bits = max(bits, np.float32(fit).view(np.int32))
            best[side, t] = np.int32(bits).view(np.float32)
    return best
