"""Follows a stream's lag against its reference to the millisecond, through drift, stretching and steps.

Each 100 ms block of the envelope is correlated with the reference's at every nearby lag, and Viterbi's
algorithm picks the path. A block without speech, or whose speech is missing, correlates with nothing, so the
path runs straight through an outage and the outage is scored.
"""

import numpy as np
from numpy.typing import NDArray

from monitor.jit import kernel, vector_kernel
from monitor.quality.frames import FRAME_MS, MARGIN_MS, Floats, stretch_of

Lags = NDArray[np.int64]
Flags = NDArray[np.bool_]

BLOCK_MS = 100
BLOCK_FRAMES = BLOCK_MS // FRAME_MS
LOOKAHEAD_MS = 400
REACH_MS = 256
"""The largest step that is followed at once. A larger one is found by fingerprint."""
_NEAR_MS = 16
# What a change of lag costs, in units of one perfectly matching block: the cheaper of a slide and a step.
_SLIDE_COST_PER_MS = np.float32(0.025)
_STEP_COST, _STEP_COST_PER_MS = np.float32(0.35), np.float32(0.002)
_WAIT_COST = np.float32(0.15)  # For falling behind by any time in a pause. That skips none of the reference.
# Of two paths that correlate alike, prefer the one that lays pauses on pauses.
_MISMATCH_COST = np.float32(0.02)
_CLEAR_MATCH, _SURE_MATCH, _LOST_MATCH = 0.6, 0.5, 0.4
# Variation under this share of the speech power is noise, and counts for little.
_FAINT = 1e-5
_BUSY = 40  # A block with this many times as much holds speech.
_LOUD = 0.005  # From this share of the speech power, it is clear speech.
_MEMORY = np.float32(0.6)
_SHIFT_COST = 0.002
STRETCH_MS = 12
"""A change of lag up to this, from one block to the next, is time-stretching rather than a step."""


@kernel
def follow_lag(
    degraded: Floats,
    reference: Floats,
    offset: int,
    blocks: int,
    level: float,
    loudness: Floats,
    anchored: bool,
) -> tuple[Lags, Floats]:
    """For each of the first `blocks` blocks of our envelope, its change of lag and how well it matches.

    `degraded[0]` is expected at `reference[offset]`: surely if `anchored`, else only roughly. What `degraded`
    holds
    after the blocks serves as a look ahead. `level` is the reference's speech power. `loudness` carries the
    two signals' recent level from call to call: a match must agree with it, so an echo is not taken for the
    talker.
    """
    ahead, shared, sent = max(blocks, len(degraded) // BLOCK_MS), loudness[0], loudness[1]
    scale = _scale(
        stretch_of(degraded, 0, ahead * BLOCK_MS), stretch_of(reference, offset, ahead * BLOCK_MS), loudness
    )
    known_scale = float(((sent + 1e-9) / (shared + 1e-9)) ** 2) if sent else scale
    paused = _quiet_blocks(degraded, 0, ahead, _BUSY * _FAINT * level / known_scale**2)
    if sent and _is_late(paused, _quiet_blocks(reference, offset, ahead, _LOUD * level)):
        scale, loudness[0], loudness[1] = known_scale, shared, sent  # Silence says nothing of our level.
    no_pauses = np.zeros(ahead, np.bool_)
    if anchored:
        fits, busy = _fits(degraded, scale, reference, offset, blocks, _NEAR_MS, level)
        changes, matches = _best_path(fits, anchored, no_pauses)
        sure = True
        for block in range(blocks):
            sure &= matches[block] > _SURE_MATCH or not busy[block]
        if sure:
            return changes, matches
    fits, busy = _fits(degraded, scale, reference, offset, ahead, REACH_MS, level)
    changes, matches = _best_path(fits, anchored, no_pauses)
    if abs(changes[-1]) > REACH_MS // 3:  # On the move, the path may have run out of room.
        fits, _ = _fits(degraded, scale, reference, offset, ahead, 3 * REACH_MS, level)
        changes, matches = _best_path(fits, anchored, no_pauses)
    if _has_odd_pause(paused, busy, matches):
        fits, _ = _fits(degraded, known_scale, reference, offset, ahead, 3 * REACH_MS, level)
        other_changes, other_matches = _best_path(fits, anchored, paused)
        if _is_clearly_better(other_changes, other_matches, changes, matches):
            changes, matches, loudness[0], loudness[1] = other_changes, other_matches, shared, sent
    return changes[:blocks], matches[:blocks]


@kernel
def _is_clearly_better(changes: Lags, matches: Floats, old_changes: Lags, old_matches: Floats) -> bool:
    """Whether a path matches surely where it goes another way. In noise, some path always fits a bit."""
    gain = best = 0.0
    for block in range(len(changes)):
        if abs(changes[block] - old_changes[block]) > STRETCH_MS:
            gain, best = gain + matches[block] - old_matches[block], max(best, float(matches[block]))
    return gain > _SURE_MATCH and best > _CLEAR_MATCH


@vector_kernel
def _quiet_blocks(envelope: Floats, start: int, blocks: int, power: float) -> Flags:
    """Which blocks vary by less than that power."""
    quiet, stretch = np.empty(blocks, np.bool_), stretch_of(envelope, start, blocks * BLOCK_MS)
    for block in range(blocks):
        quiet[block] = _centre(stretch[block * BLOCK_MS :], 1.0) <= power * BLOCK_MS
    return quiet


@kernel
def _is_late(paused: Flags, reference_quiet: Flags) -> bool:
    """Whether we speak at all, and yet are silent for two blocks in a row of the reference's clear speech."""
    speaks = is_late = False
    for block in range(len(paused)):
        speaks |= not paused[block]
        if _may_wait(paused, block):
            is_late |= not (reference_quiet[block] or reference_quiet[block + 1])
    return speaks and is_late


@kernel
def _has_odd_pause(paused: Flags, busy: Flags, matches: Floats) -> bool:
    """Whether the reference speaks in a pause of ours, or our speech since a pause matches nothing."""
    speaks, spoken, total = False, 0, 0.0
    for is_paused in paused:
        speaks |= not is_paused
    for block in range(len(matches) - 1, -1, -1):
        if not paused[block]:
            spoken, total = spoken + 1, total + matches[block]
            continue
        is_late = speaks and block > 0 and paused[block - 1] and busy[block]
        if is_late or (spoken >= 2 and total < _LOST_MATCH * spoken):
            return True
    return False


@vector_kernel
def _scale(degraded: Floats, reference: Floats, loudness: Floats) -> float:
    """What brings us to the reference's level.

    Only its speech counts, and softly, so a click cannot mislead.
    """
    loudness[0], loudness[1] = _MEMORY * loudness[0], _MEMORY * loudness[1]
    for start in range(0, len(degraded), BLOCK_MS):
        our_spread = np.sqrt(_centre(degraded[start : start + BLOCK_MS], 1.0))
        their_spread = np.sqrt(_centre(reference[start : start + BLOCK_MS], 1.0))
        loudness[0] += np.sqrt(their_spread * our_spread)
        loudness[1] += their_spread
    return float(((loudness[1] + 1e-9) / (loudness[0] + 1e-9)) ** 2)


@vector_kernel
def _centre(block: Floats, scale: float) -> np.float32:
    """Take the mean out of a block, scale it, and give its energy."""
    mean = energy = np.float32(0)
    for i in range(BLOCK_MS):
        mean += block[i]
    for i in range(BLOCK_MS):
        block[i] = (block[i] - mean / np.float32(BLOCK_MS)) * np.float32(scale)
        energy += block[i] * block[i]
    return energy


@vector_kernel
def _fits(
    degraded: Floats, scale: float, reference: Floats, offset: int, blocks: int, reach: int, level: float
) -> tuple[Floats, Flags]:
    """Each block's fit at each lag within `reach`, up to 1, and whether either signal is busy in it."""
    lags, length = 2 * reach, blocks * BLOCK_MS
    degraded, reference = (
        stretch_of(degraded, 0, length),
        stretch_of(reference, offset - reach, length + lags),
    )
    energies = _moving_energy(reference)
    floor = np.float32(_FAINT * level * BLOCK_MS + 1e-12)
    fits, busy = np.zeros((blocks, lags), np.float32), np.empty(blocks, np.bool_)
    for block in range(blocks):
        start, fit = block * BLOCK_MS, fits[block]
        our_energy, their_energies = _centre(degraded[start : start + BLOCK_MS], scale), energies[start:]
        _correlate(degraded[start:], reference[start:], fit)
        for lag in range(lags):
            inverse = np.float32(1) / (our_energy + their_energies[lag] + floor)
            agreement = np.float32(2) * max(fit[lag], np.float32(0)) * inverse
            balance = np.float32(4) * our_energy * their_energies[lag] * inverse * inverse
            mismatch = abs(our_energy - their_energies[lag]) * inverse
            fit[lag] = agreement * agreement * balance - _MISMATCH_COST * mismatch
        busy[block] = our_energy + their_energies[reach] > _BUSY * floor
    return fits, busy


@vector_kernel
def _moving_energy(envelope: Floats) -> Floats:
    """The energy about its own mean of the block that starts at each millisecond."""
    energies = np.empty(len(envelope) - BLOCK_MS, np.float32)
    total = square = 0.0
    for i in range(BLOCK_MS):
        total += envelope[i]
        square += np.float64(envelope[i]) ** 2
    entering = envelope[BLOCK_MS:]
    for i in range(len(energies)):
        energies[i] = max(square - total * total / BLOCK_MS, 0.0)
        total += np.float64(entering[i]) - envelope[i]
        square += np.float64(entering[i]) ** 2 - np.float64(envelope[i]) ** 2
    return energies


@vector_kernel
def _correlate(block: Floats, reference: Floats, out: Floats) -> None:
    """Add the block's product with `reference` at each lag to `out`."""
    for i in range(0, BLOCK_MS, 10):  # Ten products for each load and store of `out`.
        weights, shifted = block[i:], reference[i:]
        for lag in range(len(out)):
            total = out[lag]
            for j in range(10):
                total += weights[j] * shifted[lag + j]
            out[lag] = total


@vector_kernel
def _best_path(fits: Floats, anchored: bool, paused: Flags) -> tuple[Lags, Floats]:
    blocks, lags = fits.shape
    reach = lags // 2
    totals = np.empty((blocks, lags), np.float32)
    arrival = np.empty(lags, np.float32)
    for lag in range(lags):
        arrival[lag] = -_change_cost(lag - reach) * np.float32(1 if anchored else 0.02)
    for block in range(blocks):
        total, fit = totals[block], fits[block]
        for lag in range(lags):
            total[lag] = arrival[lag] + fit[lag]
        _spread(total, arrival)
        if _may_wait(paused, block):
            best = np.float32(-1e9)
            for lag in range(lags - 1, -1, -1):
                best = max(best, total[lag])
                arrival[lag] = max(arrival[lag], best - _WAIT_COST)

    changes, matches = np.empty(blocks, np.int64), np.empty(blocks, np.float32)
    chosen = reach
    for block in range(blocks - 1, -1, -1):
        total, pull = totals[block], np.float32(1 if block < blocks - 1 else 0.001)
        for lag in range(lags):
            arrival[lag] = total[lag] - pull * _change_cost(lag - chosen)
        if block < blocks - 1 and _may_wait(paused, block):
            for lag in range(chosen, lags):
                arrival[lag] = max(arrival[lag], total[lag] - _WAIT_COST)
        for lag in range(lags):
            if arrival[lag] > arrival[chosen]:
                chosen = lag
        changes[block], matches[block] = chosen - reach, fits[block, chosen]
    return changes, matches


@kernel
def _may_wait(paused: Flags, block: int) -> bool:
    return block + 1 < len(paused) and paused[block] and paused[block + 1]


@vector_kernel
def _change_cost(change: int) -> np.float32:
    size = abs(np.float32(np.int32(change)))
    return min(_SLIDE_COST_PER_MS * size, _STEP_COST + _STEP_COST_PER_MS * size)


@vector_kernel
def _spread(totals: Floats, arrival: Floats) -> None:
    """For each lag, the best total from which to come, less the cost of the change."""
    slide = step = np.float32(-1e9)
    for lag in range(len(totals)):
        slide = max(slide - _SLIDE_COST_PER_MS, totals[lag])
        step = max(step - _STEP_COST_PER_MS, totals[lag])
        arrival[lag] = max(slide, step - _STEP_COST)
    slide = step = np.float32(-1e9)
    for lag in range(len(totals) - 1, -1, -1):
        slide = max(slide - _SLIDE_COST_PER_MS, totals[lag])
        step = max(step - _STEP_COST_PER_MS, totals[lag])
        arrival[lag] = max(arrival[lag], slide, step - _STEP_COST)


@kernel
def frame_changes(degraded: Floats, reference: Floats, offset: int, changes: Lags) -> Lags:
    """The blocks' changes of lag for each frame.

    Where time is stretched, a frame lies between its neighbours.
    """
    result = np.empty(len(changes) * BLOCK_FRAMES, np.int64)
    for block in range(len(changes)):
        lowest = highest = changes[block]
        for neighbour in changes[max(block - 1, 0) : block + 2]:
            if abs(neighbour - changes[block]) <= STRETCH_MS:
                lowest, highest = min(lowest, neighbour), max(highest, neighbour)
        for t in range(block * BLOCK_FRAMES, (block + 1) * BLOCK_FRAMES):
            result[t] = changes[block]
            if highest - lowest > 1:
                start, length = t * FRAME_MS - MARGIN_MS, FRAME_MS + 2 * MARGIN_MS
                around = stretch_of(reference, offset + start + lowest, length + highest - lowest)
                result[t] = lowest + _closest(
                    stretch_of(degraded, start, length), around, changes[block] - lowest
                )
    return result


@vector_kernel
def _closest(frame: Floats, around: Floats, expected: int) -> int:
    """The shift at which a frame's envelope is most nearly proportional to the one `around` it."""
    best, closest = 0.0, expected
    for shift in range(len(around) - len(frame) + 1):
        product, energy, shifted = np.float32(0), np.float32(1e-20), around[shift:]
        for i in range(len(frame)):
            product += frame[i] * shifted[i]
            energy += shifted[i] * shifted[i]
        fit = float(product * product / energy) * (1 - _SHIFT_COST * abs(shift - expected))
        if fit > best:
            best, closest = fit, shift
    return closest
