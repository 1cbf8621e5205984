"""The core: NSIM, and the codec-like distortion that belongs to no one dimension."""

import numpy as np

from monitor.jit import vector_kernel
from monitor.quality.frames import HIGH_HARMONICITY, LOW_HARMONICITY, Floats
from monitor.quality.matching.pairs import halves
from monitor.quality.measures.cells import (
    ONE,
    ZERO,
    decibels,
    frame_means,
    mean,
    neighbourhood,
    ramp,
    root_mean_square,
)
from monitor.quality.measures.comparison import HEARING, Comparison, excess_db
from monitor.quality.nsim import nsim_map

NAMES = ("dissimilarity", "harmonicity_loss_ratio", "missing_speech_db", "added_peaks_db", "spectral_flux_db")
# As in ViSQOL, levels count from 45 dB under the speech, and in units of 2 dB.
_FLOOR = 3e-5
# Transparent codecs and mild filters cost this much harmonicity.
_UNHEARD_LOSS = 0.015


@vector_kernel
def measure_distortion(window: Comparison, out: Floats) -> None:
    bands, count = window.heard.shape
    out[0] = mean(frame_means(similarity_map(window)[2], -1.0, -1.0), window.speech)  # 1 - NSIM
    bass = ramp(decibels(min(window.response[1], window.response[2]) + 1e-9), -12.0, -4.0)
    low, high = _harmonicity_loss(window, LOW_HARMONICITY), _harmonicity_loss(window, HIGH_HARMONICITY)
    out[1] = max(float(bass * low + (1 - bass) * high) - _UNHEARD_LOSS, 0.0)

    least = np.empty((bands, count), np.float32)
    for band in range(bands):
        neighbourhood(window.expected[band], -1.0, least[band])
    out[2] = mean(frame_means(excess_db(window, least, 0.0, _FLOOR, 0), -1.0, 0.5), window.emphasis)

    excess = excess_db(window, window.expected, 1.0, 1e-6, 0)
    added, flux = np.zeros(count, np.float32), np.zeros(count, np.float32)
    for band in range(bands):
        row = excess[band]
        for t in range(count):
            added[t] += max(row[t], ZERO) ** 2 / np.float32(bands)
        for t in range(count - 1):
            flux[t] += abs(row[t + 1] - row[t]) / np.float32(bands)
    out[3] = np.sqrt(root_mean_square(added, window.emphasis))
    out[4] = mean(flux[:-1], window.emphasis[1:])


@vector_kernel
def similarity_map(window: Comparison) -> tuple[Floats, Floats, Floats]:
    """The reference's levels, the stream's, and their NSIM, each as bands x frames."""
    sent, heard = _levels(window.sent), _levels(window.heard)
    similarity = np.empty(sent.shape, np.float32)
    nsim_map(sent, heard, similarity)
    return sent, heard, similarity


@vector_kernel
def _levels(cells: Floats) -> Floats:
    levels = np.empty(cells.shape, np.float32)
    for band in range(len(cells)):
        powers, row, scale = cells[band], levels[band], np.float32(1 / (_FLOOR * HEARING[band]))
        for t in range(len(row)):
            row[t] = np.float32(0.5) * decibels(ONE + scale * powers[t])
    return levels


@vector_kernel
def _harmonicity_loss(window: Comparison, column: int) -> float:
    """How much of the voice's periodicity is gone.

    A vocoder may move the harmonics, so long as it keeps them.
    """
    reference, degraded = halves(window.pairs)
    sent, heard = 1e-12, 1e-12
    for t in range(len(reference)):
        weight = window.emphasis[t] ** 2
        sent += weight * reference[t, column] ** 2
        heard += weight * degraded[t, column] ** 2
    return max(1 - heard / sent, 0.0)
