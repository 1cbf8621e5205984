"""What every estimator starts from: a window's two spectrograms, and the steady channel between them.

The channel is a gain, a frequency response and a noise floor. Each is an impairment of its own, and what it
does not explain is distortion. Powers are relative to the reference's active speech level.
"""

from typing import NamedTuple

import numpy as np

from monitor.jit import vector_kernel
from monitor.quality.frames import CENTRES_HZ, FIRST_BAND, NARROW_BANDS, Floats
from monitor.quality.matching.pairs import FACED, halves
from monitor.quality.measures.cells import ONE, ZERO, decibels, loudness, mean, neighbourhood
from monitor.quality.track import SPEECH_RANGE, frame_power

_KHZ = CENTRES_HZ / 1000
HEARING = (10 ** ((3.64 * _KHZ**-0.8 - 6.5 * np.exp(-0.6 * (_KHZ - 3.3) ** 2) + 1e-3 * _KHZ**4) / 10)).astype(
    np.float32
)
"""The shape of the threshold of hearing over the bands (Terhardt's formula), about 1 from 1 to 2 kHz."""
# Above 7 kHz listeners notice that speech is missing, but hardly how it is distorted.
_DETAILED_BANDS = 20
# A codec's idle noise is part of a perfect call: white, at -70 dBov for G.711 and -78 dBov for G.722.
_BAND_WIDTHS_HZ = 24.7 + CENTRES_HZ / 9.26
_NARROW_IDLE_PER_HZ, _WIDE_IDLE_PER_HZ = 1e-7 / 4000, 1.6e-8 / 8000
_MASKING = np.float32(0.02)
_SPEECH = np.float32(SPEECH_RANGE)
NOMINAL_DBOV = -26.0
BANDS_TO_DBOV = 1.7
"""The bands leave gaps between them, and so hold this much less than the signal's power."""


class Comparison(NamedTuple):
    pairs: Floats
    """The rows that face a reference frame. The other arrays have a value for each of them."""
    sent: Floats
    heard: Floats
    """The stream, with its gain undone."""
    expected: Floats
    """The reference through the channel's response."""
    nearby: Floats
    """The most that is expected in a frame or its neighbours, which forgives small shifts in time."""
    power: Floats
    """The reference's power in the telephone band."""
    speech: Floats
    emphasis: Floats
    pause: Floats
    """Weights of frames: 1 in speech; the speech's loudness; near 1 where the reference is quiet."""
    response: Floats
    noise: Floats
    """For each band: its gain beyond the overall gain, and the steady noise that was added."""
    residue: Floats
    """For each band, what the reference's own background leaves in the pauses."""
    level: float
    gain: float
    inaudible: float
    """Raises the threshold of hearing where the stream is too quiet for its faults to be heard."""
    level_error_db: float
    """How far the level lies from both the nominal level and the reference's: either may be intended."""


@vector_kernel
def speech_frames(pairs: Floats, level: float) -> int:
    """In how many of the frames that face it the reference speaks."""
    reference, count = halves(pairs)[0], 0
    for t in range(len(pairs)):
        count += int(pairs[t, FACED] > 0 and frame_power(reference[t]) > SPEECH_RANGE * level)
    return count


@vector_kernel
def compare(window: Floats, bands: int, level: float) -> Comparison:
    pairs = _faced(window)
    count, (reference, degraded) = len(pairs), halves(pairs)
    sent, heard = _cells(reference, bands, 1 / level), _cells(degraded, bands, 1 / level)
    power, speech, emphasis, pause = _weights(sent)
    response, noise, residue, gain = _channel(sent, heard, speech)

    detailed = min(bands, _DETAILED_BANDS)
    idle_per_hz = _NARROW_IDLE_PER_HZ if bands == NARROW_BANDS else _WIDE_IDLE_PER_HZ
    expected, nearby = np.empty((detailed, count), np.float32), np.empty((detailed, count), np.float32)
    for band in range(detailed):
        ours_row, their_row, row, band_gain = heard[band], sent[band], expected[band], response[band]
        idle = np.float32(min(noise[band], idle_per_hz * _BAND_WIDTHS_HZ[band] / (level * gain)))
        noise[band] -= idle
        residue[band] += idle
        for t in range(count):
            row[t] = their_row[t] * band_gain + idle
        for t in range(count):
            ours_row[t] *= np.float32(1 / gain)
        neighbourhood(row, 1.0, nearby[band])

    from_nominal, from_reference = (
        float(decibels(level * gain)) + BANDS_TO_DBOV - NOMINAL_DBOV,
        float(decibels(gain)),
    )
    error = max(min(from_nominal, from_reference), 0.0) + min(max(from_nominal, from_reference), 0.0)
    return Comparison(
        pairs,
        sent[:detailed],
        heard[:detailed],
        expected,
        nearby,
        power,
        speech,
        emphasis,
        pause,
        response,
        noise,
        residue,
        level,
        gain,
        max(10 ** (-error / 10), 1.0),
        error,
    )


@vector_kernel
def _faced(window: Floats) -> Floats:
    count = 0
    for t in range(len(window)):
        count += window[t, FACED] > 0
    if count == len(window):
        return window
    pairs, count = np.empty((count, window.shape[1]), np.float32), 0
    for t in range(len(window)):
        if window[t, FACED] > 0:
            for column in range(window.shape[1]):
                pairs[count, column] = window[t, column]
            count += 1
    return pairs


@vector_kernel
def _cells(frames: Floats, bands: int, scale: float) -> Floats:
    cells = np.empty((bands, len(frames)), np.float32)
    for band in range(bands):
        for t in range(len(frames)):
            cells[band, t] = frames[t, FIRST_BAND + band] * np.float32(scale)
    return cells


@vector_kernel
def _weights(sent: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    count = sent.shape[1]
    weights = np.zeros((4, count), np.float32)
    power, speech, emphasis, pause = weights[0], weights[1], weights[2], weights[3]
    for band in range(NARROW_BANDS):
        for t in range(count):
            power[t] += sent[band, t]
    neighbourhood(power, 1.0, pause)
    for t in range(count):
        speech[t] = ONE if power[t] > _SPEECH else ZERO
        emphasis[t] = speech[t] * loudness(power[t])
        pause[t] = _SPEECH / (_SPEECH + pause[t]) + np.float32(1e-4)
    return power, speech, emphasis, pause


@vector_kernel
def _channel(sent: Floats, heard: Floats, speech: Floats) -> tuple[Floats, Floats, Floats, float]:
    """In each band, the line through two points: the means where the reference is strongest and faintest."""
    bands, count = sent.shape
    sent_rise, heard_rise = np.empty(bands, np.float32), np.empty(bands, np.float32)
    residue, noise, weights = (
        np.empty(bands, np.float32),
        np.empty(bands, np.float32),
        np.empty(count, np.float32),
    )
    for band in range(bands):
        reference, degraded = sent[band], heard[band]
        usual = mean(reference, speech) + np.float32(1e-9)
        faint = np.float32(2e-4) * usual + np.float32(1e-7)
        neighbourhood(reference, 1.0, weights)
        for t in range(count):
            weights[t] = (faint / (weights[t] + faint)) ** 2
        residue[band], noise[band] = mean(reference, weights), mean(degraded, weights)
        for t in range(count):
            weights[t] = reference[t] / (reference[t] + usual)
        sent_rise[band] = max(mean(reference, weights) - residue[band], ZERO) + np.float32(1e-9)
        heard_rise[band] = max(mean(degraded, weights) - noise[band], ZERO)

    amplitude = reference_amplitude = 0.0
    for band in range(1, NARROW_BANDS):
        amplitude += np.sqrt(heard_rise[band])
        reference_amplitude += np.sqrt(sent_rise[band])
    gain = max((amplitude / reference_amplitude) ** 2, 1e-9)
    response = np.empty(bands, np.float32)
    for band in range(bands):
        rise, floor = heard_rise[band] / gain, noise[band] / gain
        # A band that noise drowns, or that the reference leaves empty, is taken to pass unchanged.
        doubt = 0.5 * max(floor - residue[band] * rise / sent_rise[band], 0.0) + 3e-7 * HEARING[band]
        response[band] = (rise + doubt) / (sent_rise[band] + doubt)
        residue[band] = min(residue[band] * response[band], floor)
        noise[band] = max(floor - residue[band], 0.0)
    return response, noise, residue, gain


@vector_kernel
def excess_db(
    window: Comparison, expected: Floats, noise_share: float, threshold: float, first_band: int
) -> Floats:
    """By how much each cell from `first_band` up exceeds `expected` plus a share of the steady noise.

    Nothing counts that lies under `threshold`, or that the frames on either side mask.
    """
    excess = np.empty((len(expected) - first_band, expected.shape[1]), np.float32)
    for band in range(first_band, len(expected)):
        floor, noise = (
            np.float32(threshold * window.inaudible) * HEARING[band],
            np.float32(noise_share) * window.noise[band],
        )
        degraded, reference, nearby, row = (
            window.heard[band],
            expected[band],
            window.nearby[band],
            excess[band - first_band],
        )
        for t in range(len(row)):
            masked = floor + _MASKING * nearby[t]
            row[t] = decibels((degraded[t] + masked) / (reference[t] + noise + masked))
    return excess
