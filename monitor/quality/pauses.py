"""A pause that is longer than the reference's is no damage, though its silence comes to face speech."""

import numpy as np

from monitor.jit import kernel
from monitor.quality.frames import Floats
from monitor.quality.matching.pairs import FACED, NUMBER, halves
from monitor.quality.track import SPEECH_RANGE, active_level, frame_power

# In frames. A smaller step back needs no help, and a shorter hush is part of a word.
_SMALLEST_STEP, _SHORTEST_PAUSE = 5, 6
# Speech that is this late at a window's end may yet come. If it does not, the next window counts all of it.
_LATEST = 38
_OVER_NOISE = 4


@kernel
def without_longer_pauses(pairs: Floats, level: float) -> Floats:
    """A window's pairs, in which the time that was added to a pause faces nothing.

    Where the speech has resumed, `pairs` itself is changed, so that later windows know too.
    """
    reference, degraded = halves(pairs)
    noise = np.inf
    for t in range(len(pairs)):
        noise = min(noise, float(frame_power(degraded[t])))
    own_level = active_level(degraded)
    quiet, start = max(SPEECH_RANGE * own_level, min(_OVER_NOISE * noise, 0.1 * own_level)), 0
    for end in range(len(pairs) + 1):
        if end < len(pairs) and frame_power(degraded[end]) <= quiet:
            continue
        if _SHORTEST_PAUSE <= end - start < len(pairs):  # A window with no sound at all has no pause.
            added = _steps_back(pairs[max(start - _SMALLEST_STEP, 0) : end + _SMALLEST_STEP])
            if added and (end - start >= added + _SHORTEST_PAUSE or end == len(pairs)):
                _excuse(pairs[start:end], added, level)
            late = _late_frames(reference[start:], level) if start and end == len(pairs) else 0
            if late:
                pairs = pairs.copy()
                _excuse(pairs[-late:], late, level)
        start = end + 1
    return pairs


@kernel
def _steps_back(pairs: Floats) -> int:
    """By how many frames the stream falls behind its reference in these rows."""
    total = 0
    for t in range(1, len(pairs)):
        step = int(pairs[t - 1, NUMBER] - pairs[t, NUMBER]) + 1
        if pairs[t, NUMBER] and step >= _SMALLEST_STEP:
            total += step
    return total


@kernel
def _late_frames(reference: Floats, level: float) -> int:
    """For how long the reference has been speaking again after a pause, if that is not too long."""
    hushed = 0
    for t in range(len(reference)):
        if frame_power(reference[t]) <= SPEECH_RANGE * level:
            hushed += 1
        elif hushed >= _SHORTEST_PAUSE and len(reference) - t <= _LATEST:
            return len(reference) - t
        else:
            hushed = 0
    return 0


@kernel
def _excuse(pairs: Floats, count: int, level: float) -> None:
    """Up to so many rows in which the reference speaks no longer face it."""
    reference = halves(pairs)[0]
    for t in range(len(pairs)):
        if count and frame_power(reference[t]) > 0.1 * SPEECH_RANGE * level:
            pairs[t, FACED], count = 0, count - 1
