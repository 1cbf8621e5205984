"""Finds a delayed copy of one direction's speech in the other direction.

Codecs, clipping and rooms destroy the waveform, but each band still rises and falls as the talker's did. So
the delay is where those movements correlate best, and the level is the commonest difference of levels there.
"""

from typing import NamedTuple

import numpy as np

from monitor.jit import vector_kernel
from monitor.jit.vectors import dot
from monitor.quality.frames import Floats
from monitor.verdict.hearing.envelope import BANDS, COLUMNS, LEVEL, ROWS_PER_SECOND, noise_floor

LAGS = 80
"""Delays of up to 1.6 s are tried."""
_SPEECH_DB, _SPEECH_RANGE_DB, _LOUD_RANGE_DB = -52.0, 25.0, 14.0
_BAND_RANGE_DB, _STEEPEST_DB = 35.0, 9.0
_FEWEST_ROWS = 20
_LOWEST_GAIN_DB, _GAINS, _MODE_WIDTH_DB, _SPREAD_DB = -70, 100, 3, 9.0
# The other side's own talk only adds to the echo, so the echo's level lies near the lowest differences.
_LOWEST_SHARE, _ABOVE_LOWEST_DB = 0.1, 7
_NOISE_OVER_FLOOR_DB = 1.5
_LOOPBACK_LEVEL_DB, _LOOPBACK_COLORATION_DB = 3.0, 1.5
LIKELY = 2.8
"""The significance that unrelated speech reaches in under one of a thousand tries."""


class Echo(NamedTuple):
    delay_seconds: float
    level_db: float
    """Relative to the talker, from 300 to 3,400 Hz."""
    coloration_db: float
    """How much that level differs from band to band."""
    significance: float
    """The correlation, in standard errors."""

    @property
    def is_loopback(self) -> bool:
        """An echo service returns the audio as it came. No line or room does that."""
        return abs(self.level_db) < _LOOPBACK_LEVEL_DB and self.coloration_db < _LOOPBACK_COLORATION_DB


def find_echo(sent: Floats, returned: Floats) -> Echo | None:
    """Takes envelope rows of the same time. The first `LAGS` rows of `returned` are not examined."""
    echo = Echo(*_find(sent, returned))
    # Where both directions hold the same audio at once, as in a load test, neither is the other's echo.
    is_simultaneous = echo.is_loopback and echo.delay_seconds < 1 / ROWS_PER_SECOND
    return echo if echo.significance > LIKELY and not is_simultaneous else None


@vector_kernel
def _find(sent: Floats, returned: Floats) -> tuple[float, float, float, float]:
    loudest = np.float32(_SPEECH_DB)
    for t in range(len(sent)):
        loudest = max(loudest, sent[t, LEVEL])
    least = max(loudest - _SPEECH_RANGE_DB, _SPEECH_DB)
    if loudest == _SPEECH_DB:
        return 0.0, 0.0, 0.0, 0.0
    spoken, answered = _movements(sent, loudest - _BAND_RANGE_DB), _movements(returned, np.float32(-np.inf))
    # For each lag: the products of the movements, each side's squares, and the rows that hold speech.
    products, sent_squares, returned_squares, counts = np.zeros((4, LAGS), np.float32)
    energies = np.empty(len(sent), np.float32)
    for t in range(len(sent)):
        energies[t] = dot(answered[t], answered[t])
    for t in range(len(sent)):
        first, end = max(LAGS - t, 0), min(LAGS, len(sent) - t)
        if sent[t, LEVEL] > least:
            energy = np.float32(dot(spoken[t], spoken[t]))
            for lag in range(first, end):
                sent_squares[lag] += energy
                returned_squares[lag] += energies[t + lag]
                counts[lag] += 1
        else:
            spoken[t, :] = 0
    examined, flat = answered[LAGS:].ravel(), spoken.ravel()
    for lag in range(LAGS):
        if counts[lag] >= _FEWEST_ROWS:
            scale = np.sqrt(sent_squares[lag] * returned_squares[lag] + 1)
            products[lag] = dot(examined, flat[(LAGS - lag) * COLUMNS :]) / scale
    best = 0
    for lag in range(LAGS):
        best = lag if products[lag] * np.sqrt(counts[lag]) > products[best] * np.sqrt(counts[best]) else best
    correlation, shift = float(products[best]), 0.0
    significance = np.arctanh(min(correlation, 0.95)) * np.sqrt(counts[best])
    if significance <= LIKELY:
        return 0.0, 0.0, 0.0, 0.0
    if 0 < best < LAGS - 1:
        before, after = products[best - 1], products[best + 1]
        shift = min(max(0.5 * (after - before) / max(2 * correlation - before - after, 1e-6), -0.5), 0.5)
    level_db, coloration_db = _gain(sent[LAGS - best :], returned[LAGS:], float(loudest) - _LOUD_RANGE_DB)
    return (best + shift) / ROWS_PER_SECOND, level_db, coloration_db, significance


@vector_kernel
def _movements(rows: Floats, floor_db: np.float32) -> Floats:
    """How each band's level changes across a row, less half of what all bands share. Other columns are 0."""
    movements = np.zeros((len(rows), COLUMNS), np.float32)
    for t in range(1, len(rows) - 1):
        total = np.float32(0)
        for band in range(COLUMNS):
            change = max(rows[t + 1, band], floor_db) - max(rows[t - 1, band], floor_db)
            change = change / (np.float32(_STEEPEST_DB) + abs(change)) if band < BANDS else np.float32(0)
            movements[t, band] = change
            total += change
        for band in range(BANDS):
            movements[t, band] -= total * np.float32(0.5 / BANDS)
    return movements


@vector_kernel
def _gain(sent: Floats, returned: Floats, loud_db: float) -> tuple[float, float]:
    """The ratio of powers in the talker's loud rows, and its spread over the bands, in dB."""
    highest_db = _commonest_difference(sent, returned, loud_db) + _SPREAD_DB
    noise = 10 ** ((noise_floor(returned) + _NOISE_OVER_FLOOR_DB) / 10)
    sent_power = returned_power = 1e-12
    differences, count = np.zeros(BANDS, np.float32), 0
    for t in range(len(returned)):
        if sent[t, LEVEL] > loud_db and returned[t, LEVEL] - sent[t, LEVEL] < highest_db:
            power = 10 ** (returned[t, LEVEL] / 10)
            sent_power += 10 ** (sent[t, LEVEL] / 10)
            returned_power += max(power - noise, 0.1 * power)
            count += 1
            for band in range(BANDS):
                differences[band] += returned[t, band] - sent[t, band]
    # The top band is left out, since the filters of codecs and resamplers differ there.
    total = squares = 0.0
    for band in range(BANDS - 1):
        total += differences[band] / max(count, 1)
        squares += (differences[band] / max(count, 1)) ** 2
    variance = max(squares / (BANDS - 1) - (total / (BANDS - 1)) ** 2, 0.0)
    return float(10 * np.log10(returned_power / sent_power)), float(np.sqrt(variance))


@vector_kernel
def _commonest_difference(sent: Floats, returned: Floats, loud_db: float) -> int:
    counts, total = np.zeros(_GAINS, np.int32), 0
    for t in range(len(returned)):
        if sent[t, LEVEL] > loud_db:
            counts[min(max(int(returned[t, LEVEL] - sent[t, LEVEL] - _LOWEST_GAIN_DB), 0), _GAINS - 1)] += 1
            total += 1
    lowest, below = 0, int(counts[0])
    while below < _LOWEST_SHARE * total:
        lowest += 1
        below += counts[lowest]
    mode = most = 0
    for place in range(min(lowest + _ABOVE_LOWEST_DB, _GAINS)):
        votes = 0
        for near in range(max(place - _MODE_WIDTH_DB, 0), min(place + _MODE_WIDTH_DB + 1, _GAINS)):
            votes += counts[near] * (_MODE_WIDTH_DB + 1 - abs(near - place))
        mode, most = (place, votes) if votes > most else (mode, most)
    return mode + _LOWEST_GAIN_DB
