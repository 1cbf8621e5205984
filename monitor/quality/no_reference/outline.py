"""The outline of a window: its spectrum, its spread of levels and its signs of echo.

Levels are taken against the window's own speech, whose level is in the outline too.
"""

import numpy as np
from numpy.typing import NDArray

from monitor.jit import vector_kernel
from monitor.quality.frames import CENTRES_HZ, FIRST_BAND, NARROW_BANDS, PEAK, Floats
from monitor.quality.measures.cells import decibels
from monitor.quality.no_reference.echo import LEVEL_CLUES, WAVEFORM_CLUES, level_clues, waveform_clues
from monitor.quality.no_reference.rows import NOTHING, ROW_BANDS
from monitor.quality.texture import Textures
from monitor.quality.track import frame_power

_BANDS = len(CENTRES_HZ)
# Each band's level is given at these quantiles, and so is its share of the loud frames' power.
_LEVEL_QUANTILES, _SHARE_QUANTILES = np.array([0.1, 0.3, 0.6, 0.95]), np.array([0.08, 0.4])
_LOUD = np.float32(np.log(0.1))
# The parts of the outline.
_LEVEL, _PEAK, _WIDTH, _NARROW, _LENGTH, _SPECTRUM = range(6)
_FLOOR, _LEVELS = _SPECTRUM + _BANDS, _SPECTRUM + 2 * _BANDS
_SHARES = _LEVELS + len(_LEVEL_QUANTILES) * ROW_BANDS
_LEVEL_CLUES = _SHARES + len(_SHARE_QUANTILES) * ROW_BANDS
_WAVEFORM_CLUES = _LEVEL_CLUES + LEVEL_CLUES
OUTLINE = _WAVEFORM_CLUES + WAVEFORM_CLUES

_LN_20_DB, _LN_PER_DB = np.float32(4.6), np.float32(np.log(10) / 10)
# Quantiles are read off histograms of natural logarithms, with this lowest edge, step and size.
_LOWEST, _STEP, _STEPS = np.float32(-16), np.float32(0.5), 40


@vector_kernel
def outline_of(frames: Floats, textures: Textures, bands: int, level: float) -> Floats:
    """Of frames whose active level is `level`, on a scale of so many bands."""
    outline, highest = np.zeros(OUTLINE, np.float32), np.float32(1e-9)
    logs = _logarithms(frames, bands, level, outline[_SPECTRUM:_FLOOR])
    for t in range(len(frames)):
        highest = max(highest, frames[t, PEAK])
    outline[_LEVEL], outline[_PEAK] = np.log(level) / _LN_20_DB, np.log(highest) / _LN_20_DB
    outline[_WIDTH], outline[_NARROW] = bands / _BANDS, bands == NARROW_BANDS
    outline[_LENGTH] = min(len(frames), 200) / 200
    _floors(logs, outline[_FLOOR:])
    _spreads(logs, outline)
    level_clues(logs, outline[_LEVEL_CLUES:])
    waveform_clues(textures, outline[_WAVEFORM_CLUES:])
    return outline


@vector_kernel
def _logarithms(frames: Floats, bands: int, level: float, spectrum: Floats) -> Floats:
    """Frames x (bands, and then the whole frame): ln of power over `level`. Also fills the mean spectrum."""
    count, gain, present = len(frames), np.float32(1 / level), min(bands, frames.shape[1] - FIRST_BAND)
    logs = np.full((count, _BANDS + 1), NOTHING)
    for t in range(count):
        frame, row = frames[t], logs[t]
        for band in range(present):
            row[band] += gain * frame[FIRST_BAND + band]
            spectrum[band] += row[band] / np.float32(count)
        row[_BANDS] += gain * frame_power(frame)
    for band in range(_BANDS):
        spectrum[band] = np.log(spectrum[band] + NOTHING) / _LN_20_DB
    values = logs.ravel()
    for i in range(len(values)):
        values[i] = decibels(values[i]) * _LN_PER_DB
    return logs


@vector_kernel
def _floors(logs: Floats, floors: Floats) -> None:
    """Each band's lowest level over any 100 ms, which is the noise under the speech."""
    for t in range(0, len(logs) - 4, 2):
        for band in range(_BANDS):
            total = np.float32(0)
            for step in range(5):
                total += logs[t + step, band]
            floors[band] = min(floors[band], total / (5 * _LN_20_DB))


@vector_kernel
def _spreads(logs: Floats, outline: Floats) -> None:
    """Steady noise raises a band's lowest levels, and noise that follows the speech its lowest shares."""
    levels, shares = np.zeros((ROW_BANDS, _STEPS), np.int32), np.zeros((ROW_BANDS, _STEPS), np.int32)
    loud = 0
    for now in logs:
        _count(now, np.float32(0), levels)
        if now[_BANDS] > _LOUD:
            _count(now, now[_BANDS], shares)
            loud += 1
    _quantiles(levels, len(logs), _LEVEL_QUANTILES, outline[_LEVELS:])
    _quantiles(shares, loud, _SHARE_QUANTILES, outline[_SHARES:])


@vector_kernel
def _count(logs: Floats, origin: np.float32, histograms: NDArray[np.int32]) -> None:
    for band in range(ROW_BANDS):
        histograms[band, min(max(int((logs[band] - origin - _LOWEST) / _STEP), 0), _STEPS - 1)] += 1


@vector_kernel
def _quantiles(histograms: NDArray[np.int32], total: int, shares: NDArray[np.float64], out: Floats) -> None:
    for band in range(ROW_BANDS):
        counts, step, below = histograms[band], 0, 0
        for number in range(len(shares)):
            wanted = shares[number] * total
            while below + counts[step] < wanted:
                below, step = below + counts[step], step + 1
            place = step + (wanted - below) / max(counts[step], 1)
            out[number * ROW_BANDS + band] = (_LOWEST + _STEP * place) / _LN_20_DB
