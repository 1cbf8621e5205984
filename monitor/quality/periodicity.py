"""How exactly each 10 ms of the waveform repeats the pitch period before it.

A voice never quite repeats itself. A codec's concealment of loss does, while it fades, and a splice breaks
the repetition for one period.
"""

import numpy as np

from monitor.jit import vector_kernel
from monitor.quality.frames import Floats

LAG, LOW_MATCH, HIGH_MATCH, GAIN, PER_HALF = range(5)
"""For each half of a frame: the period, the correlation at it under 2 kHz and with the treble raised, and the
change of level over it. Each runs from 0 to 1."""
COLUMNS = 2 * PER_HALF
HISTORY_MS = 18
# In samples at 4 kHz: a half frame, and periods from 2.5 to 14.25 ms.
_SPAN, _SHORTEST, _LAGS = 40, 10, 48
_LONGEST = _SHORTEST + _LAGS - 1
LAG_SCALE = 255
"""`LAG` times this is the period in samples at 8 kHz."""
_TINY, _AT_ONCE = np.float32(1e-12), 4
_SHORT_LAG_BONUS = 0.001  # So that a period wins over its multiples.


@vector_kernel
def measure_periodicity(samples: Floats, slow: Floats, out: Floats) -> None:
    """Fill `out`, frames x `COLUMNS`. The samples, at 8 and at 4 kHz, start `HISTORY_MS` earlier."""
    high, found = _emphasised(samples, 0.95), _search(_emphasised(slow, 0.6), 2 * len(out))
    for half in range(len(found)):
        start, lag, column = 8 * HISTORY_MS + 2 * half * _SPAN, 2 * int(found[half, 0]), half % 2 * PER_HALF
        step, match = _refined(high[start:], high[start - lag - 1 :])
        row = out[half // 2]
        row[column + LAG], row[column + GAIN] = (
            (lag + step) / LAG_SCALE,
            found[half, 2] / (1 + found[half, 2]),
        )
        row[column + LOW_MATCH], row[column + HIGH_MATCH] = _stretched(found[half, 1]), _stretched(match)


@vector_kernel
def _emphasised(samples: Floats, factor: float) -> Floats:
    out = np.zeros(len(samples), np.float32)
    later = out[1:]
    for i in range(len(later)):
        later[i] = samples[i + 1] - np.float32(factor) * samples[i]
    return out


@vector_kernel
def _search(samples: Floats, halves: int) -> Floats:
    """For each half frame: the best lag at 4 kHz, the correlation at it, and the ratio of energy over it."""
    # A column for each half frame and what came before it, so that SIMD runs across the half frames.
    columns, first = np.empty((_LONGEST + _SPAN, halves), np.float32), 4 * HISTORY_MS - _LONGEST
    for half in range(halves):
        source = samples[first + half * _SPAN :]
        for i in range(_LONGEST + _SPAN):
            columns[i, half] = source[i]
    matches, energies = np.empty((_LAGS + 1, halves), np.float32), np.empty((_LAGS + 1, halves), np.float32)
    own, best = energies[_LAGS], np.zeros(halves, np.int32)
    _correlate(columns, _LONGEST, matches[_LAGS], own)
    for place in range(_LAGS):
        match, energy, preference = matches[place], energies[place], np.float32(1 + _SHORT_LAG_BONUS * place)
        _correlate(columns, place, match, energy)
        for half in range(halves):
            match[half] /= np.sqrt(energy[half] * own[half])
        for half in range(
            halves
        ):  # Positive floats order as their bits do. The place rides in the last byte.
            bits = np.float32(preference * match[half]).view(np.int32)
            best[half] = max(best[half], np.int32(bits & ~0xFF | 0xFF - place))
    found = np.empty((halves, 3), np.float32)
    for half in range(halves):
        place = 0xFF - (best[half] & 0xFF) if best[half] else 0
        found[half, 0], found[half, 1] = _LONGEST - place, matches[place, half]
        found[half, 2] = own[half] / energies[place, half]
    return found


@vector_kernel
def _correlate(columns: Floats, place: int, products: Floats, energies: Floats) -> None:
    """Each half frame's product with its column from `place` on, and the energy of that stretch."""
    for half in range(len(products)):
        products[half], energies[half] = 0, _TINY
    for i in range(0, _SPAN, _AT_ONCE):
        now, past = columns[_LONGEST + i :], columns[place + i :]
        for half in range(len(products)):
            product, energy = products[half], energies[half]
            for j in range(_AT_ONCE):
                product += now[j, half] * past[j, half]
                energy += past[j, half] * past[j, half]
            products[half], energies[half] = product, energy


@vector_kernel
def _refined(now: Floats, past: Floats) -> tuple[int, np.float32]:
    """Of a lag at 8 kHz and its two neighbours, the best, from -1 to 1, and its correlation."""
    longer = same = shorter = np.float32(0)
    energy = earlier = _TINY
    for i in range(2 * _SPAN):
        longer, same, shorter = (
            longer + now[i] * past[i],
            same + now[i] * past[i + 1],
            shorter + now[i] * past[i + 2],
        )
        energy, earlier = energy + now[i] * now[i], earlier + past[i + 1] * past[i + 1]
    longer /= np.sqrt(max(earlier + past[0] ** 2 - past[2 * _SPAN] ** 2, _TINY))
    shorter /= np.sqrt(max(earlier + past[2 * _SPAN + 1] ** 2 - past[1] ** 2, _TINY))
    same /= np.sqrt(earlier)
    best = max(longer, same, shorter)
    step = 0 if best <= 0 else -1 if shorter == best else 0 if same == best else 1
    return step, np.float32(max(best, np.float32(0)) / np.sqrt(energy))


@vector_kernel
def _stretched(correlation: np.float32) -> np.float32:
    """What tells a copy from a voice lies close to 1."""
    return np.float32(1 - np.sqrt(max(np.float32(1) - correlation, np.float32(0))))
