"""What the network reads of each frame. A row depends on the past alone, so it is computed once."""

import numpy as np

from monitor.jit import vector_kernel
from monitor.quality.frames import (
    FIRST_BAND,
    FIRST_SLICE,
    HIGH_HARMONICITY,
    LOW_HARMONICITY,
    NARROW_BANDS,
    PEAK,
    PEAK_SHARE,
    SLICES,
    Floats,
)
from monitor.quality.measures.cells import ONE, decibels
from monitor.quality.periodicity import LAG, PER_HALF
from monitor.quality.texture import PERIOD, PERIODICITY, SIGNS, Textures
from monitor.quality.track import frame_power

ROW_BANDS = 20
# The columns of a row, after one for each band. The first ones are levels, in units of 20 dB.
_SLICES = ROW_BANDS
_POWER, _CREST, _LEVEL = range(_SLICES + SLICES, _SLICES + SLICES + 3)
_TOP, _FLATTOP, _LOW_COMB, _HIGH_COMB, _CHANGE, _GLIDE, _JITTER = range(_LEVEL + 1, _LEVEL + 8)
_TEXTURE = _JITTER + 2
ROW = _TEXTURE + SIGNS

# What is carried from frame to frame, after the last frame's band levels.
RECENT_POWER, RECENT_PEAK, _LAST_PERIOD, _LAST_LAG, CARRIED = range(NARROW_BANDS, NARROW_BANDS + 5)
# Levels are taken against the loudest recent frame, which is forgotten at 3 dB a second.
_POWER_DECAY, _PEAK_DECAY = np.float32(10 ** (-0.3 / 50)), np.float32(10 ** (-0.15 / 50))
_SPEECH_UNDER_LOUDEST, _FAINTEST_POWER = np.float32(0.15), np.float32(1e-8)
NOTHING = np.float32(3e-7)
"""Powers more than 65 dB under the speech count as nothing."""


@vector_kernel
def rows_of(frames: Floats, textures: Textures, carried: Floats) -> Floats:
    """Frames x `ROW`. `carried` holds `CARRIED` zeros at a stream's start, and is updated."""
    rows, present = np.zeros((len(frames), ROW), np.float32), min(frames.shape[1] - FIRST_BAND, ROW_BANDS)
    for t in range(len(frames)):
        frame, row, power = frames[t], rows[t], frame_power(frames[t])
        carried[RECENT_POWER] = max(carried[RECENT_POWER] * _POWER_DECAY, power, _FAINTEST_POWER)
        carried[RECENT_PEAK] = max(carried[RECENT_PEAK] * _PEAK_DECAY, frame[PEAK], np.float32(1e-5))
        gain = ONE / (_SPEECH_UNDER_LOUDEST * carried[RECENT_POWER])
        for band in range(present):
            row[band] = frame[FIRST_BAND + band]
        for part in range(SLICES):
            row[_SLICES + part] = frame[FIRST_SLICE + part]
        row[_POWER], row[_CREST] = power, frame[PEAK] ** 2
        for column in range(_LEVEL):
            row[column] = decibels(gain * row[column] + NOTHING) / np.float32(20)
        row[_LEVEL] = decibels(carried[RECENT_POWER]) / np.float32(20)
        _contrast(row, present, carried)
        row[_TOP] = (frame[PEAK] / carried[RECENT_PEAK]) ** 4
        row[_FLATTOP] = np.sqrt(frame[PEAK_SHARE]) * row[_TOP]
        row[_LOW_COMB], row[_HIGH_COMB] = frame[LOW_HARMONICITY], frame[HIGH_HARMONICITY]
        _add_texture(textures[t], row, carried)
    return rows


@vector_kernel
def _contrast(row: Floats, present: int, carried: Floats) -> None:
    """Take what the levels of a row have in common out of them, and note how far the bands have moved."""
    change = slices = np.float32(0)
    for band in range(NARROW_BANDS):
        change += abs(row[band] - carried[band])
        carried[band] = row[band]
    for band in range(ROW_BANDS):
        row[band] = row[band] - row[_POWER] if band < present else np.float32(-3)
    for part in range(SLICES):
        slices += row[_SLICES + part] / np.float32(SLICES)
    for part in range(SLICES):
        row[_SLICES + part] -= slices
    row[_CREST] -= row[_POWER]
    row[_CHANGE] = np.sqrt(change / np.float32(NARROW_BANDS))


@vector_kernel
def _add_texture(texture: Textures, row: Floats, carried: Floats) -> None:
    for column in range(SIGNS):
        row[_TEXTURE + column] = np.float32(texture[column]) / np.float32(255)
    period = np.float32(texture[PERIOD])
    row[_GLIDE] = np.sqrt(min(abs(period - carried[_LAST_PERIOD]) / np.float32(30), ONE))
    carried[_LAST_PERIOD] = period
    for half in range(2):
        lag = np.float32(texture[PERIODICITY + half * PER_HALF + LAG])
        row[_JITTER + half] = np.sqrt(min(abs(lag - carried[_LAST_LAG]) / np.float32(8), ONE))
        carried[_LAST_LAG] = lag
