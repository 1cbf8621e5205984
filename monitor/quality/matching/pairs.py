"""Aligned frames. A row holds a few notes, a reference frame, and the stream's frame that faces it."""

import numpy as np

from monitor.jit import kernel
from monitor.quality.frames import FRAME_MS, MARGIN_MS, Floats
from monitor.quality.matching.alignment import BLOCK_FRAMES, BLOCK_MS, Lags, follow_lag, frame_changes
from monitor.quality.sample_buffer import SampleBuffer
from monitor.quality.track import Track

FACED, MATCH, LAG_CHANGE, NUMBER, _NOTES = range(5)
"""Whether the row has a reference frame at all; how well its block matched; by how many ms the lag moved;
which of the reference's frames it has."""
# Under any match, so that frames which face something are never traded for frames which face nothing.
_NO_MATCH = -0.03


@kernel
def halves(pairs: Floats) -> tuple[Floats, Floats]:
    """Views of the reference's frames and the stream's."""
    middle = (pairs.shape[1] + _NOTES) // 2
    return pairs[:, _NOTES:middle], pairs[:, middle:]


def unpaired(count: int, columns: int) -> Floats:
    pairs = np.zeros((count, _NOTES + 2 * columns), np.float32)
    pairs[:, MATCH] = _NO_MATCH
    return pairs


def align(
    buffer: SampleBuffer, start: int, end: int, track: Track, lag: int, loudness: Floats, *, anchored: bool
) -> tuple[Floats, int]:
    """Pair the buffer from `start` to `end` with a track.

    `lag` holds at the start; the lag at the end is returned.
    """
    envelope, first = buffer.envelope[start - buffer.start :], track.first
    numbers, starts, changes, matches = _places(
        envelope, track.envelope, first, track.level, start, end, lag, loudness, anchored
    )
    degraded = buffer.frames(starts)
    if start == 0 or end + 2 * FRAME_MS > buffer.end:  # Joining or leaving in mid-word is no click.
        numbers[np.flatnonzero((starts < MARGIN_MS) | (starts + FRAME_MS + MARGIN_MS > buffer.end))] = -1
    return _paired(degraded, track.frames, numbers, first, changes, matches), lag + int(changes[-1])


@kernel
def _places(
    degraded: Floats,
    reference: Floats,
    first: int,
    level: float,
    start: int,
    end: int,
    lag: int,
    loudness: Floats,
    anchored: bool,
) -> tuple[Lags, Lags, Lags, Floats]:
    """For each frame, the reference frame that it faces and where ours must then start; then `follow_lag`'s.

    The stream's frames are shifted by up to half a frame, so that a reference is analysed on one grid only.
    """
    # A stream may end in mid-block. That stump would fit anywhere, so it keeps the lag of the block before.
    offset, blocks = start + lag - first * FRAME_MS, max((end - start) // BLOCK_MS, 1)
    changes, matches = follow_lag(degraded, reference, offset, blocks, level, loudness, anchored)
    shifts, count = frame_changes(degraded, reference, offset, changes), (end - start) // FRAME_MS
    numbers, starts = np.empty(count, np.int64), np.empty(count, np.int64)
    for t in range(count):
        own_lag = lag + shifts[min(t, len(shifts) - 1)]
        numbers[t] = (start + t * FRAME_MS + own_lag + FRAME_MS // 2) // FRAME_MS
        starts[t] = numbers[t] * FRAME_MS - own_lag
    return numbers, starts, changes, matches


@kernel
def _paired(
    degraded: Floats, reference: Floats, numbers: Lags, first: int, changes: Lags, matches: Floats
) -> Floats:
    count, columns = degraded.shape
    pairs = np.zeros((count, _NOTES + 2 * columns), np.float32)
    for t in range(count):
        row, block, number = pairs[t], min(t // BLOCK_FRAMES, len(changes) - 1), numbers[t] - first
        row[MATCH] = _NO_MATCH
        if 0 <= number < len(reference):
            row[FACED], row[MATCH], row[NUMBER] = 1, matches[block], numbers[t]
            if t == block * BLOCK_FRAMES:
                row[LAG_CHANGE] = changes[block] - changes[block - 1] if block else changes[0]
            their_half, our_half, their_frame, our_frame = (
                row[_NOTES:],
                row[_NOTES + columns :],
                reference[number],
                degraded[t],
            )
            for column in range(min(columns, len(their_frame))):
                their_half[column] = their_frame[column]
            for column in range(columns):
                our_half[column] = our_frame[column]
    return pairs


def splice(old: Floats, new: Floats) -> Floats:
    """Two pairings of the same frames, joined where that matches best: at the stream's jump."""
    gain = np.concatenate(([0], np.cumsum(old[:, MATCH] - new[:, MATCH])))
    split = int(np.argmax(gain))
    pairs = np.concatenate((old[:split], new[split:]))
    pairs[split : split + 1, LAG_CHANGE] = 0
    return pairs
