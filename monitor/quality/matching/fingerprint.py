"""Finds a stretch of frames among the references, at a cost that does not grow with their number.

Both steps work on the contour, the rise or fall of each band from frame to frame, which gain and filtering
leave alone. Short keys of its signs vote for places through a hash table; its correlation then judges them.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.jit import kernel, vector_kernel
from monitor.quality.frames import FIRST_BAND, NARROW_BANDS, Floats

Ints = NDArray[np.int32]

# The bands from 300 Hz up, which a telephone channel passes.
_LOWEST_BAND = 3
_BANDS = NARROW_BANDS - _LOWEST_BAND
# A key has a bit for each two neighbouring bands, and for the lower and upper half at three moments.
_KEY_BITS = _BANDS - 1 + 6
_MOMENT_FRAMES = 4
KEY_REACH = _MOMENT_FRAMES + 2
"""How many frames on either side a key depends on."""
_LONGEST_CHAIN = 12
_BALLOTS = 4096
CANDIDATES = 6

# An entry's columns. Entries of one key form a chain, newest first.
_TRACK, _FRAME, _OLDER, _KEY = range(4)


class Index(NamedTuple):
    """A hash table over a ring of entries: once it is full, new entries replace the oldest."""

    newest: Ints
    entries: Ints
    added: NDArray[np.int64]

    @classmethod
    def empty(cls, capacity: int) -> "Index":
        return cls(
            np.zeros(1 << _KEY_BITS, np.int32), np.zeros((capacity + 1, 4), np.int32), np.zeros(1, np.int64)
        )


@vector_kernel
def contour_of(frames: Floats) -> Floats:
    """For each frame and band, the change between the frames on either side, from -1 to 1."""
    count = len(frames)
    magnitude = np.empty(count * _BANDS, np.float32)
    for t in range(count):
        for band in range(_BANDS):
            magnitude[t * _BANDS + band] = frames[t, FIRST_BAND + _LOWEST_BAND + band]
    total = np.float32(0)
    for i in range(len(magnitude)):
        magnitude[i] = np.sqrt(magnitude[i])
        total += magnitude[i]
    floor = np.float32(0.22 * total / max(len(magnitude), 1) + 1e-5)
    contour = np.zeros(count * _BANDS, np.float32)
    middle, later = contour[_BANDS:], magnitude[2 * _BANDS :]
    for i in range(len(later)):
        middle[i] = (later[i] - magnitude[i]) / (later[i] + magnitude[i] + floor)
    return contour.reshape(count, _BANDS)


@vector_kernel
def likeness(degraded: Floats, reference: Floats, offset: int) -> tuple[float, float]:
    """The correlation of two contours where they overlap, `degraded[0]` lying on `reference[offset]`.

    Also the evidence: the energy of the flatter contour, which is about 80 for a second of speech.
    """
    a, b = degraded[max(-offset, 0) :].ravel(), reference[max(offset, 0) :].ravel()
    aa = ab = bb = np.float32(0)
    for i in range(min(len(a), len(b))):
        aa += a[i] * a[i]
        ab += a[i] * b[i]
        bb += b[i] * b[i]
    return float(ab / np.sqrt(aa * bb + 1e-6)), float(min(aa, bb))


@vector_kernel
def certainty(correlation: float, evidence: float) -> float:
    """Over 1 for the same audio. Short stretches of different speech can correlate well by chance."""
    return float(np.arctanh(min(max(correlation, 0.0), 0.97)) * np.sqrt(min(evidence, 400.0)) / 10.0)


@vector_kernel
def best_offset(degraded: Floats, reference: Floats, lowest: int, highest: int) -> tuple[int, float, float]:
    """The most certain of a range of offsets, with its correlation and certainty."""
    best = (lowest, 0.0, 0.0)
    for offset in range(lowest, highest + 1):
        correlation, evidence = likeness(degraded, reference, offset)
        if correlation > 0.2 and certainty(correlation, evidence) > best[2]:
            best = (offset, correlation, certainty(correlation, evidence))
    return best


@vector_kernel
def _margins(contour: Floats, t: int, margins: Floats) -> bool:
    """Write the values whose signs make frame t's key. False where too little happens for a key."""
    activity = np.float32(0)
    for band in range(_BANDS - 1):
        margins[band] = (contour[t - 1, band] + contour[t, band] + contour[t + 1, band]) - (
            contour[t - 1, band + 1] + contour[t, band + 1] + contour[t + 1, band + 1]
        )
        activity += abs(margins[band])
    for moment in range(3):
        row = contour[t + (moment - 1) * _MOMENT_FRAMES]
        lower = upper = np.float32(0)
        for band in range(_BANDS // 2):
            lower += row[band]
            upper += row[_BANDS // 2 + band]
        margins[_BANDS - 1 + 2 * moment], margins[_BANDS + 2 * moment] = lower, upper
    return bool(activity > 1.5)


@kernel
def _key(margins: Floats) -> int:
    key = 0
    for bit in range(_KEY_BITS):
        key |= int(margins[bit] > 0) << bit
    return key


@kernel
def add_keys(index: Index, contour: Floats, track: int, first_frame: int, stride: int) -> None:
    """Enter every `stride`-th frame of a contour that starts at `first_frame` of a track."""
    margins = np.empty(_KEY_BITS, np.float32)
    for t in range(KEY_REACH, len(contour) - KEY_REACH, stride):
        if _margins(contour, t, margins):
            key, slot = _key(margins), 1 + index.added[0] % (len(index.entries) - 1)
            entry = index.entries[slot]
            entry[_TRACK], entry[_FRAME], entry[_KEY] = track, first_frame + t, key
            entry[_OLDER] = index.newest[key] if index.newest[key] != slot else 0
            index.newest[key] = slot
            index.added[0] += 1


@kernel
def find_places(index: Index, contour: Floats, own_track: int, doubtful_bits: int) -> Ints:
    """The likeliest places of `contour[0]`, best first, as rows of track and frame.

    Each key is also tried with its `doubtful_bits` least certain bits flipped, which finds damaged audio.
    """
    hits = np.empty((len(contour) * _LONGEST_CHAIN << doubtful_bits, 2), np.int32)
    margins, keys = np.empty(_KEY_BITS, np.float32), np.empty(1 << doubtful_bits, np.int64)
    count = 0
    for t in range(KEY_REACH, len(contour) - KEY_REACH):
        if not _margins(contour, t, margins):
            continue
        _likely_keys(margins, keys)
        for key in keys:
            slot = index.newest[key]
            for _ in range(_LONGEST_CHAIN):
                entry = index.entries[slot]
                if slot == 0 or entry[_KEY] != key:  # The chain ends, or its tail has been replaced.
                    break
                if entry[_TRACK] != own_track:
                    hits[count, 0], hits[count, 1] = entry[_TRACK], entry[_FRAME] - t
                    count += 1
                slot = entry[_OLDER]
    return _winners(hits[:count])


@kernel
def _likely_keys(margins: Floats, keys: NDArray[np.int64]) -> None:
    keys[0], known = _key(margins), 1
    while known < len(keys):
        weakest = 0
        for bit in range(1, _KEY_BITS):
            if abs(margins[bit]) < abs(margins[weakest]):
                weakest = bit
        margins[weakest] = np.inf
        for i in range(known):
            keys[known + i] = keys[i] ^ (1 << weakest)
        known *= 2


@kernel
def _winners(hits: Ints) -> Ints:
    """The places with most votes, and at least three. A vote for a neighbouring frame counts too."""
    ballots, votes = np.zeros(_BALLOTS + 2, np.int32), np.empty(len(hits), np.int32)
    for i in range(len(hits)):
        votes[i] = 1 + (hits[i, 0] * 1031 + hits[i, 1]) % _BALLOTS
        ballots[votes[i]] += 1
    for i in range(len(hits)):
        votes[i] = ballots[votes[i] - 1] + ballots[votes[i]] + ballots[votes[i] + 1]
    winners = np.empty((CANDIDATES, 2), np.int32)
    for place in range(CANDIDATES):
        best, most = -1, 2
        for i in range(len(hits)):
            if votes[i] > most:
                best, most = i, votes[i]
        if best < 0:
            return winners[:place]
        winners[place, 0], winners[place, 1] = hits[best, 0], hits[best, 1]
        for i in range(len(hits)):
            if hits[i, 0] == winners[place, 0] and abs(hits[i, 1] - winners[place, 1]) <= 2:
                votes[i] = 0
    return winners
