"""The recent levels of one direction's audio, every 20 ms of the capture's clock.

All directions share that grid, so a row's number is the same moment in each of them.
"""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from monitor.jit import vector_kernel
from monitor.jit.vectors import dot
from monitor.quality.frames import CENTRES_HZ, NARROW_BANDS, Floats
from monitor.quality.gammatone import band_powers, band_weights, power_spectra

ROWS_PER_SECOND = 50
KEPT_ROWS = 640

BANDS = 13
"""The first columns: the level of each gammatone band from 300 Hz up."""
LEVEL, EDGES, CONCENTRATION, COLUMNS = range(BANDS, BANDS + 4)
"""The level from 300 to 3,400 Hz; the level that the weaker end of the spectrum, under 200 Hz or over
3.7 kHz, would give if it filled that band; and how much of the power lies in a few FFT bins from 300 Hz up
(a pure tone gives -3 dB, and white noise -18 dB)."""
SILENCE_DB = -100.0
"""Levels are in dB relative to full scale, from here up."""
_STEPS_PER_DB = 2.5
_WINDOW_SECONDS = 0.032
_FLOOR_ROWS = 5
_RANGES_HZ = ((300, 3400), (60, 200), (3700, 3950))

Steps = NDArray[np.uint8]


class Envelope:
    def __init__(self) -> None:
        self._ring = np.zeros((KEPT_ROWS, COLUMNS), np.uint8)
        self._tail = np.empty(0, np.float32)
        self._end = 0

    @property
    def end(self) -> int:
        """The number of the row after the latest."""
        return self._end

    def add(self, samples: Floats, sample_rate: int, time: float) -> None:
        """Take the next audio, whose first sample arrived at `time`."""
        window, weights = _tables(sample_rate)
        joined = np.concatenate((self._tail, samples))
        first_row = (time - len(self._tail) / sample_rate) * ROWS_PER_SECOND
        per_row = sample_rate / ROWS_PER_SECOND
        self._end = _extend(self._ring, self._end, joined, first_row, per_row, window, weights)
        self._tail = joined[-2 * len(window) :].copy()

    def rows(self, first: int, end: int) -> Floats:
        """Rows x `COLUMNS`, in dB. Time for which there was no audio is silence."""
        return _read(self._ring, self._end, first, end)


@vector_kernel
def noise_floor(rows: Floats) -> float:
    """The level of the quietest 100 ms."""
    lowest = total = 0.0
    for t in range(len(rows)):
        total += rows[t, LEVEL] - (rows[t - _FLOOR_ROWS, LEVEL] if t >= _FLOOR_ROWS else 0.0)
        lowest = min(lowest, total / _FLOOR_ROWS) if t >= _FLOOR_ROWS - 1 else lowest
    return lowest


@lru_cache(maxsize=16)
def _tables(sample_rate: int) -> tuple[Floats, Floats]:
    """The window, and the weights (bins x columns) that turn its power spectrum into mean squares."""
    length = round(_WINDOW_SECONDS * sample_rate)
    size = 1 << (length - 1).bit_length()
    window = np.sin(np.pi * (np.arange(length) + 0.5) / length) ** 2
    hz = np.fft.rfftfreq(size, 1 / sample_rate)
    bands = band_weights(sample_rate, size, CENTRES_HZ[NARROW_BANDS - BANDS : NARROW_BANDS])
    ranges = [(low <= hz) & (hz <= high) for low, high in _RANGES_HZ]
    ranges = [bins * ranges[0].sum() / max(bins.sum(), 1) for bins in ranges]
    weights = np.column_stack((bands * (hz < 3700)[:, np.newaxis], *ranges)) * 2 / (size * (window @ window))
    return window.astype(np.float32), np.asfortranarray(weights, np.float32)


@vector_kernel
def _extend(
    ring: Steps, end: int, samples: Floats, first_row: float, per_row: float, window: Floats, weights: Floats
) -> int:
    """Write the rows after `end` that lie whole in the samples, and return the new end."""
    last = math.floor(first_row + (len(samples) - len(window)) / per_row)
    first = max(math.ceil(first_row), end, last + 1 - KEPT_ROWS)
    if last < first:
        return end
    for row in range(max(end, first - KEPT_ROWS), first):
        for column in range(COLUMNS):
            ring[row % KEPT_ROWS, column] = 0
    starts = np.empty(last + 1 - first, np.int64)
    for t in range(len(starts)):
        starts[t] = (first + t - first_row) * per_row
    spectra = np.empty((len(starts), len(weights)), np.float32)
    powers = np.empty((len(starts), COLUMNS), np.float32)
    power_spectra(samples, window, starts, spectra)
    band_powers(spectra, weights, powers)
    lowest_bin = round(_RANGES_HZ[0][0] * 2 * (len(weights) - 1) / (per_row * ROWS_PER_SECOND)) - 1
    for t in range(len(starts)):
        spectrum, below, total = spectra[t][lowest_bin:], np.float32(0), np.float32(1e-12)
        for power in spectra[t][:lowest_bin]:
            below += power
        for power in spectrum:
            total += power
        powers[t, EDGES] = min(powers[t, LEVEL + 1], powers[t, LEVEL + 2])
        powers[t, CONCENTRATION] = dot(spectrum, spectrum) / (total * (total + below))
        for column in range(COLUMNS):
            decibels = 10 * np.log10(powers[t, column] + np.float32(1e-10))
            ring[(first + t) % KEPT_ROWS, column] = min((decibels - SILENCE_DB) * _STEPS_PER_DB + 0.5, 255)
    return last + 1


@vector_kernel
def _read(ring: Steps, ring_end: int, first: int, end: int) -> Floats:
    rows = np.empty((end - first, COLUMNS), np.float32)
    for t in range(len(rows)):
        is_kept = ring_end - KEPT_ROWS <= first + t < ring_end
        steps, step_db = ring[(first + t) % KEPT_ROWS], np.float32(is_kept / _STEPS_PER_DB)
        for column in range(COLUMNS):
            rows[t, column] = np.float32(steps[column]) * step_db + np.float32(SILENCE_DB)
    return rows
