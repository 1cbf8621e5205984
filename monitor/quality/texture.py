"""The fine structure of each frame, which stands in for a reference where there is none.

Band levels cannot tell a voice from noise of the same shape. A texture is a row of bytes that can: how the
spectrum ripples, how peaky the waveform is, how exactly it repeats, how the envelope moves, and the signs of
the samples.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.jit import vector_kernel
from monitor.jit.vectors import dot
from monitor.quality import periodicity
from monitor.quality.frames import (
    FIRST_BAND,
    FRAME_MS,
    LOWEST_BIN,
    NARROW_BANDS,
    WINDOW_MS,
    Floats,
    halved,
    ripples_of,
    stretch_of,
)
from monitor.quality.gammatone import band_powers as multiply
from monitor.quality.periodicity import HISTORY_MS, measure_periodicity

Textures = NDArray[np.uint8]

# Seven ranges of FFT bins from 125 Hz to 7.4 kHz. The first five are the telephone band.
_EDGES = np.array([4, 16, 32, 56, 84, 116, 172, 236]) - LOWEST_BIN
RANGES, NARROW_RANGES = 7, 5
# Pitch is looked for from 70 to 400 Hz, in the 64 bins up to 2.1 kHz.
_PERIODS_MS, _PITCH_BINS = np.geomspace(2.5, 14.3, 160), 64
_ORDER = 10
_REPEAT_MS = 60
SIGNS_PER_MS = 4

DEPTH, STEADINESS, COMB_FIT = 0, RANGES, 2 * RANGES
"""For each range: how deep the ripple is, how like the last frame's, and how like the pitch's comb."""
PERIOD = COMB_FIT + NARROW_RANGES
_VOICING, _CREST, _SPARSENESS, _PREDICTION, _TROUGH, _PEAK, _RISE, _FALL, _ROUGHNESS, _NOVELTY = range(
    PERIOD + 1, PERIOD + 11
)
PERIODICITY = _NOVELTY + 1
"""The first of the columns that `periodicity.measure_periodicity` fills."""
SIGNS = PERIODICITY + periodicity.COLUMNS
"""What lies before `SIGNS` are amounts, and the rest are bits."""
WIDTH = SIGNS + SIGNS_PER_MS * FRAME_MS // 8


class Excerpt(NamedTuple):
    frames: Floats
    textures: Textures

    def part(self, first: int, last: int) -> "Excerpt":
        return Excerpt(self.frames[first:last], self.textures[first:last])

    def in_telephone_band(self) -> "Excerpt":
        textures = self.textures.copy()
        for first in DEPTH, STEADINESS:
            textures[:, first + NARROW_RANGES : first + RANGES] = 0
        return Excerpt(self.frames[:, : FIRST_BAND + NARROW_BANDS].copy(), textures)


class Tables(NamedTuple):
    combs: Floats
    """Bins x pitch periods, in Fortran order."""
    pitch_combs: Floats
    cosines: Floats
    """Bins x lags: they turn a power spectrum into an autocorrelation."""


@cache
def tables_for(bins: int) -> Tables:
    combs = np.cos(
        2 * np.pi * np.outer(LOWEST_BIN + np.arange(_EDGES[NARROW_RANGES]), _PERIODS_MS / WINDOW_MS)
    )
    cosines = np.cos(np.outer(np.linspace(0, np.pi, bins), np.arange(_ORDER + 1)))
    cosines[[0, -1]] /= 2
    return Tables(*(np.asfortranarray(table, np.float32) for table in (combs, combs[:_PITCH_BINS], cosines)))


@vector_kernel
def textures_of(
    tables: Tables, samples: Floats, envelope: Floats, spectra: Floats, start_ms: int
) -> Textures:
    """Of the frames from `start_ms` on. `spectra` has theirs, after that of the frame before them."""
    count, per_ms = len(spectra) - 1, (spectra.shape[1] - 1) * 2 // WINDOW_MS
    amounts = np.zeros((count, SIGNS), np.float32)
    _ripples(tables, spectra, amounts)
    signal = stretch_of(samples, start_ms * per_ms - _ORDER, count * FRAME_MS * per_ms + _ORDER)
    _residuals(tables.cosines, spectra[1:], signal, amounts)
    _movements(stretch_of(envelope, start_ms - _REPEAT_MS, count * FRAME_MS + _REPEAT_MS), amounts)
    signal = stretch_of(
        samples, (start_ms - HISTORY_MS) * per_ms, (count * FRAME_MS + HISTORY_MS + 1) * per_ms
    )
    while per_ms > 8:
        signal, per_ms = halved(signal), per_ms // 2
    slow = halved(signal)
    measure_periodicity(signal, slow, amounts[:, PERIODICITY:])
    textures = np.empty((count, WIDTH), np.uint8)
    for t in range(count):
        for column in range(SIGNS):
            textures[t, column] = np.int32(min(max(255 * amounts[t, column] + 0.5, 0), 255))
    _signs(slow[(HISTORY_MS - 1) * SIGNS_PER_MS :], textures)
    return textures


@vector_kernel
def _ripples(tables: Tables, spectra: Floats, amounts: Floats) -> None:
    ranges = NARROW_RANGES if spectra.shape[1] < _EDGES[-1] else RANGES
    ripples, count = ripples_of(spectra, _EDGES[ranges]), len(amounts)
    fits = np.empty((count, len(_PERIODS_MS)), np.float32)
    lowest = np.empty((count, _PITCH_BINS), np.float32)
    for t in range(count):
        for i in range(_PITCH_BINS):
            lowest[t, i] = ripples[t + 1, i]
    multiply(lowest, tables.pitch_combs, fits)
    for t in range(count):
        period, row = _highest(fits[t]), amounts[t]
        row[PERIOD], row[_VOICING] = period / len(_PERIODS_MS), 2 * fits[t, period] / _PITCH_BINS
        for part in range(ranges):
            first, size = _EDGES[part], _EDGES[part + 1] - _EDGES[part]
            now, before = ripples[t + 1][first : first + size], ripples[t][first:]
            row[DEPTH + part] = np.sqrt(_mean_product(now, now)) / 1.5
            row[STEADINESS + part] = _squashed(_mean_product(now, before))
            if part < NARROW_RANGES:
                row[COMB_FIT + part] = _squashed(_mean_product(now, tables.combs[:, period][first:]))


@vector_kernel
def _highest(fits: Floats) -> int:
    """The place of the highest of up to 256 values. It rides in the last byte of a SIMD maximum."""
    bits, best = fits.view(np.int32), np.int32(0)
    for place in range(len(bits)):
        best = max(best, np.int32(bits[place] & ~0xFF | 0xFF - place))
    return 0xFF - int(best & 0xFF) if best else 0


@vector_kernel
def _mean_product(these: Floats, those: Floats) -> float:
    return dot(these, those) / len(these)


@vector_kernel
def _squashed(value: float) -> float:
    return 0.5 + 0.5 * value / (abs(value) + 0.5)


@vector_kernel
def _residuals(cosines: Floats, spectra: Floats, samples: Floats, amounts: Floats) -> None:
    """What linear prediction leaves: pulses in a clear voice, one spike at a splice, and hiss otherwise."""
    size = (len(samples) - _ORDER) // len(amounts)
    correlations, residual = np.empty((len(amounts), _ORDER + 1), np.float32), np.empty(size, np.float32)
    multiply(spectra, cosines, correlations)
    taps, powers = np.empty(_ORDER + 1, np.float32), residual.view(np.int32)
    for t in range(len(amounts)):
        amounts[t, _PREDICTION] = -np.log(_predictor(correlations[t], taps)) / 12
        frame = samples[t * size :]
        for i in range(size):
            error = np.float32(0)
            for lag in range(_ORDER + 1):
                error += taps[lag] * frame[i + (_ORDER - lag)]
            residual[i] = error * error + np.float32(1e-12)
        energy, magnitude, highest = np.float32(0), np.float32(0), np.int32(0)
        for i in range(size):
            energy += residual[i]
            magnitude += np.sqrt(residual[i])
            highest = max(highest, powers[i])  # Positive floats order as their bits do.
        amounts[t, _CREST] = np.log(size * np.int32(highest).view(np.float32) / energy) / 6
        amounts[t, _SPARSENESS] = 1 - magnitude * magnitude / (size * energy)


@vector_kernel
def _predictor(correlation: Floats, taps: Floats) -> float:
    """Levinson and Durbin's recursion. It fills `taps`, and returns the share of the power that is left."""
    whole = left = 1.00001 * correlation[0] + 1e-12
    taps[0] = 1
    for order in range(1, _ORDER + 1):
        reflection = taps[order] = 0.0
        for lag in range(order):
            reflection -= taps[lag] * correlation[order - lag] / left
        reflection = min(max(reflection, -0.9999), 0.9999)
        for lag in range(order // 2 + 1):
            low, high = taps[lag], taps[order - lag]
            taps[lag], taps[order - lag] = low + reflection * high, high + reflection * low
        left *= 1 - reflection * reflection
    return float(left / whole)


@vector_kernel
def _movements(envelope: Floats, amounts: Floats) -> None:
    """The millisecond envelope's range and steepest steps, and how far it is from repeating itself."""
    for i in range(len(envelope)):
        envelope[i] += np.float32(1e-5)
    levels, bits = np.empty(len(envelope), np.float32), envelope.view(np.int32)
    for i in range(len(levels)):
        levels[i] = np.float32(bits[i] - 0x3F800000) * np.float32(2**-23)  # Within 0.09 of log2, and in SIMD.
    distances = np.empty(_REPEAT_MS - 4, np.float32)
    for t in range(len(amounts)):
        past, now, row = levels[t * FRAME_MS :], levels[t * FRAME_MS + _REPEAT_MS - 2 :], amounts[t]
        lowest = highest = now[2]
        total = rise = fall = roughness = np.float32(0)
        for i in range(FRAME_MS):
            level, step = now[i + 2], now[i + 2] - now[i]
            lowest, highest, total = min(lowest, level), max(highest, level), total + level
            rise, fall, roughness = max(rise, step), max(fall, -step), roughness + abs(step)
        for lag in range(len(distances)):
            distance = np.float32(0)
            for i in range(FRAME_MS):
                distance += abs(now[i + 2] - past[lag + i])
            distances[lag] = distance
        nearest = distances[0]
        for distance in distances:
            nearest = min(nearest, distance)
        row[_TROUGH], row[_PEAK] = (total / FRAME_MS - lowest) / 12, (highest - total / FRAME_MS) / 12
        row[_RISE], row[_FALL], row[_ROUGHNESS] = rise / 12, fall / 12, roughness / (4 * FRAME_MS)
        row[_NOVELTY] = nearest / (2 * FRAME_MS)
        for column in range(_TROUGH, PERIODICITY):
            row[column] = np.sqrt(max(row[column], np.float32(0)))


@vector_kernel
def _signs(samples: Floats, textures: Textures) -> None:
    """Whether the waveform bends up or down. Signs have no level, so a faint echo shows in pauses."""
    for t in range(len(textures)):
        for byte in range(WIDTH - SIGNS):
            near, bits = samples[t * FRAME_MS * SIGNS_PER_MS + 8 * byte :], 0
            for i in range(8):
                bits |= int(near[i] + near[i + 2] > 2 * near[i + 1]) << i
            textures[t, SIGNS + byte] = bits
