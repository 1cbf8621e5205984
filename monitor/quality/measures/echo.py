"""Echo: the power that the reference does not explain, correlated with the reference of a moment earlier."""

import numpy as np

from monitor.jit import vector_kernel
from monitor.quality.frames import FRAME_MS, Floats
from monitor.quality.measures.cells import ZERO, mean, ramp
from monitor.quality.measures.comparison import HEARING, Comparison

NAMES = ("echo_delay_seconds", "echo_level_db", "echo_correlation", "echo_loudness", "echo_annoyance")
_LONGEST_FRAMES = 600 // FRAME_MS
# Every other band from 220 Hz to 2.9 kHz is plenty.
_BANDS = (2, 4, 6, 8, 10, 12, 14)
# Unexplained amplitude under this is a codec's noise at most.
_FAINTEST = 0.02


@vector_kernel
def measure_echo(window: Comparison, out: Floats) -> None:
    """The delay and level are NaN where there is no echo."""
    count = len(window.speech)
    # Each cell is scaled by what masks it, so that the cells in which an echo can be heard decide.
    surplus, scale, source = np.empty((3, len(_BANDS), count), np.float32)
    energy = ZERO
    for row, band in enumerate(_BANDS):
        heard, expected, nearby, noise = (
            window.heard[band],
            window.expected[band],
            window.nearby[band],
            window.noise[band],
        )
        floor = noise + np.float32(1e-3) * mean(expected, window.speech) + np.float32(1e-6) * HEARING[band]
        total = ZERO
        for t in range(count):
            scale[row, t] = np.float32(1) / np.sqrt(nearby[t] + floor)
            source[row, t] = np.sqrt(expected[t])
        for t in range(count):
            surplus[row, t] = np.sqrt(max(heard[t] - expected[t] - noise, ZERO)) * scale[row, t]
            total += surplus[row, t]
        for t in range(count):
            surplus[row, t] -= total / np.float32(count)
            energy += surplus[row, t] ** 2

    delay, correlation, amplitude = 0, 0.0, 0.0
    if energy > _FAINTEST * surplus.size:
        for lag in range(1, min(_LONGEST_FRAMES, count // 2)):
            product, variance = _covariance(surplus, scale, source, lag)
            if product / np.sqrt(variance * energy) > correlation:
                delay, correlation, amplitude = lag, product / np.sqrt(variance * energy), product / variance
    heard_as_echo = np.sqrt(min(amplitude, 1.0)) * ramp(correlation, 0.4, 0.7)
    found = correlation > 0.55
    out[0] = delay * FRAME_MS / 1000 if found else np.nan
    out[1] = 20 * np.log10(amplitude) if found else np.nan
    out[2], out[3], out[4] = correlation, heard_as_echo, heard_as_echo * np.sqrt(delay)


@vector_kernel
def _covariance(surplus: Floats, scale: Floats, source: Floats, lag: int) -> tuple[float, float]:
    product, variance = 0.0, 1e-9
    for row in range(len(surplus)):
        degraded, scales, earlier = surplus[row, lag:], scale[row, lag:], source[row]
        total = square = cross = ZERO
        for t in range(len(degraded)):
            echo = earlier[t] * scales[t]
            total += echo
            square += echo * echo
            cross += echo * degraded[t]
        product += float(cross)
        variance += max(float(square - total * total / len(degraded)), 0.0)
    return product, variance
