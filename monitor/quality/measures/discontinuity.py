"""Discontinuity: gaps, concealed frames, sudden changes of level, and speech cut out or repeated."""

import numpy as np

from monitor.jit import vector_kernel
from monitor.quality.frames import CENTRES_HZ, FIRST_SLICE, FRAMES_PER_SECOND, NARROW_BANDS, SLICES, Floats
from monitor.quality.matching.alignment import STRETCH_MS
from monitor.quality.matching.pairs import LAG_CHANGE, halves
from monitor.quality.measures.cells import (
    ONE,
    ZERO,
    decibels,
    frame_means,
    loudness,
    mean,
    neighbourhood,
    ramp,
    root_mean_square,
    typical,
    weighted_sums,
)
from monitor.quality.measures.comparison import Comparison, excess_db
from monitor.quality.track import SPEECH_RANGE, frame_power

NAMES = (
    "gaps_per_second",
    "gap_ratio",
    "dips_per_second",
    "dip_ratio",
    "click_db",
    "glitch_db",
    "concealed_ratio",
    "level_flutter_db",
    "jumps_per_second",
    "dead_air_ratio",
    "dead_air_seconds",
)
# A gap is 25 dB deep, a dip 10 dB, and dead air 30 dB.
_GAP, _DIP, _DEAD = 3e-3, 0.1, 1e-3
_AUDIBLE = np.float32(1e-4)
# The power that the envelope's filter passes in each band.
_ANGLES = np.pi * np.minimum(CENTRES_HZ / 4000, 1)
_ENVELOPE_RESPONSE = ((np.sin(2 * _ANGLES) + 2 * np.sin(_ANGLES)) ** 2).astype(np.float32)
_CLEAR_SPEECH = 0.02
# Powers of -77 and -48 dBov: under the first a line is dead, and up to the second if it holds only noise.
_SILENCE, _COMFORT_NOISE = 1.5e-8, 1e-5


@vector_kernel
def measure_discontinuity(window: Comparison, out: Floats) -> None:
    """Rates are per second of speech."""
    sent, heard = _slices(window)
    out[0], out[1] = _drops(sent, heard, _GAP, window.inaudible)
    out[2], out[3] = _drops(sent, heard, _DIP, window.inaudible)

    excess = excess_db(window, window.expected, 1.0, 3e-5, 0)
    added, error = frame_means(excess, 1.0, 0.0), frame_means(excess, -1.0, 0.0)
    for t in range(len(error)):
        error[t] += added[t]
    out[4], out[5] = _spikes(added, window.speech), _spikes(error, window.speech)
    usual = np.float32(2) * typical(error, window.speech)
    for t in range(
        len(error)
    ):  # A concealed frame is 3 dB or more further off than the codec leaves the rest.
        beyond = max(error[t] - usual, ZERO) ** 2
        error[t] = beyond / (beyond + np.float32(9))
    out[6] = mean(error, window.speech)
    out[7] = _flutter(window)
    out[8] = _jumps(window)
    out[9], out[10] = _dead_air(window)


@vector_kernel
def _slices(window: Comparison) -> tuple[Floats, Floats]:
    """Both signals' power every 5 ms, at one level.

    The reference's is the least nearby, to forgive shifts.
    """
    reference, degraded = halves(window.pairs)
    count = len(reference) * SLICES
    sent, heard, least = np.empty(count, np.float32), np.empty(count, np.float32), np.empty(count, np.float32)
    filtered, whole = (
        weighted_sums(window.expected, _ENVELOPE_RESPONSE),
        weighted_sums(window.sent, _ENVELOPE_RESPONSE),
    )
    for t in range(len(reference)):
        passed = filtered[t] / (whole[t] + np.float32(1e-12))  # A filter is no dropout.
        for part in range(SLICES):
            sent[t * SLICES + part] = reference[t, FIRST_SLICE + part] * np.float32(passed / window.level)
            heard[t * SLICES + part] = degraded[t, FIRST_SLICE + part] * np.float32(
                1 / (window.level * window.gain)
            )
    neighbourhood(sent, -1.0, least)
    return least, heard


@vector_kernel
def _drops(sent: Floats, heard: Floats, depth: float, inaudible: float) -> tuple[float, float]:
    """How often the stream falls under `depth` times the reference, and for what share.

    Loud speech counts more.
    """
    dropped, weight = np.empty(len(sent), np.float32), np.float32(1e-9)
    for i in range(len(sent)):
        audible = sent[i] / (sent[i] + np.float32(_AUDIBLE * inaudible))
        shortfall = (heard[i] / (np.float32(depth) * sent[i] + np.float32(1e-12))) ** 4
        dropped[i] = audible * loudness(sent[i]) / (ONE + shortfall)
        weight += sent[i] / (sent[i] + _AUDIBLE) * loudness(sent[i])
    # Weighting makes a long drop rise and fall with the speech, so it counts as several.
    onsets = total = ZERO
    for i in range(len(sent) - 1):
        onsets += max(dropped[i + 1] - dropped[i], ZERO)
        total += dropped[i]
    return float(onsets / weight * SLICES * FRAMES_PER_SECOND), float(total / weight)


@vector_kernel
def _spikes(error: Floats, speech: Floats) -> np.float32:
    """How far frames stand out over those 40 ms before and after."""
    spikes = np.zeros(len(error), np.float32)
    middle = spikes[2:]
    for t in range(len(error) - 4):
        middle[t] = max(error[t + 2] - max(error[t], error[t + 4]), ZERO)
    return root_mean_square(spikes, speech)


@vector_kernel
def _flutter(window: Comparison) -> np.float32:
    """The change of the channel's gain from frame to frame."""
    count = len(window.speech)
    heard, expected = np.zeros(count, np.float32), np.zeros(count, np.float32)
    for band in range(len(window.heard)):
        degraded, reference, noise = window.heard[band], window.expected[band], window.noise[band]
        for t in range(count):
            heard[t] += np.sqrt(degraded[t])
            expected[t] += np.sqrt(reference[t] + noise)
    for t in range(count):
        heard[t] = decibels((heard[t] ** 2 + np.float32(1e-3)) / (expected[t] ** 2 + np.float32(1e-3)))
    for t in range(count - 1):
        expected[t] = heard[t + 1] - heard[t]
    return root_mean_square(expected[:-1], window.emphasis[1:])


@vector_kernel
def _jumps(window: Comparison) -> float:
    """Steps of the lag in the middle of speech. Stretching and steps in pauses are not heard."""
    jumps = speech = 0.0
    for t in range(len(window.pairs)):
        speech += window.speech[t]
        step = ramp(abs(window.pairs[t, LAG_CHANGE]), 1.0 * STRETCH_MS, 1.5 * STRETCH_MS)
        if step > 0:
            faintest = window.power[t]
            for near in range(max(t - 2, 0), min(t + 3, len(window.power))):
                faintest = min(faintest, window.power[near])
            jumps += step * faintest / (faintest + SPEECH_RANGE)
    return jumps / max(speech, 1.0) * FRAMES_PER_SECOND


@vector_kernel
def _dead_air(window: Comparison) -> tuple[float, float]:
    """The share of the speech that meets with silence, and the longest such stretch, with its pauses."""
    degraded, floor = halves(window.pairs)[1], 0.0
    for band in range(NARROW_BANDS):
        floor += (window.noise[band] + window.residue[band]) * window.level * window.gain
    silence = max(min(2 * floor, _COMFORT_NOISE), _SILENCE)
    dead, since, longest = np.zeros(len(degraded), np.float32), -1, 0
    for t in range(len(degraded)):
        if window.power[t] < _CLEAR_SPEECH:
            continue
        if frame_power(degraded[t]) < max(silence, _DEAD * window.power[t] * window.level * window.gain):
            dead[t], since = 1, since if since >= 0 else t
            longest = max(longest, t + 1 - since)
        else:
            since = -1
    return float(mean(dead, window.power)), longest / FRAMES_PER_SECOND
