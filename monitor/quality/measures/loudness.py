"""Loudness: the speech level, and the clipping that too much of it brings."""

import numpy as np

from monitor.jit import vector_kernel
from monitor.quality.frames import PEAK, PEAK_SHARE, Floats
from monitor.quality.matching.pairs import halves
from monitor.quality.measures.cells import ZERO, decibels, mean
from monitor.quality.measures.comparison import BANDS_TO_DBOV, Comparison

NAMES = ("speech_level_dbov", "too_quiet_db", "too_loud_db", "clipped_ratio", "peak_compression_db")
_TOLERANCE_DB = 3.0


@vector_kernel
def measure_loudness(window: Comparison, out: Floats) -> None:
    reference, degraded = halves(window.pairs)
    speech = 0.0
    for weight in window.speech:
        speech += weight
    out[0] = decibels(window.level * window.gain) + BANDS_TO_DBOV
    out[1], out[2] = (
        max(-window.level_error_db - _TOLERANCE_DB, 0),
        max(window.level_error_db - _TOLERANCE_DB, 0),
    )
    out[3] = max(_frames_at_peak(degraded) - _frames_at_peak(reference), 0) / speech

    count = len(reference)
    gain, usual, highest = (
        np.empty(count, np.float32),
        np.empty(count, np.float32),
        np.empty(count, np.float32),
    )
    for t in range(count):
        sent, heard = (
            reference[t, PEAK] ** 2 / window.level,
            degraded[t, PEAK] ** 2 / (window.level * window.gain),
        )
        gain[t] = decibels((heard + 1e-4) / (sent + 1e-4))
        usual[t], highest[t] = window.emphasis[t], sent * sent
    out[4] = max(mean(gain, usual) - mean(gain, highest), ZERO)


@vector_kernel
def _frames_at_peak(frames: Floats) -> float:
    """For how long the signal sits at its highest value, in frames."""
    highest = total = 0.0
    for t in range(len(frames)):
        highest = max(highest, frames[t, PEAK])
    for t in range(len(frames)):
        if frames[t, PEAK] > 0.9 * highest:
            total += frames[t, PEAK_SHARE]
    return total
