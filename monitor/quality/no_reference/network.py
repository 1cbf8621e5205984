"""The network's layers and arithmetic.

Its trunk is four causal convolutions: two over 20 ms frames, and two over blocks of 100 ms. A window pools
the blocks' activations, and one of two heads reads those: with the window's outline where there is no
reference, or with the measures against one.
"""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.jit import vector_kernel
from monitor.quality.frames import Floats
from monitor.quality.gammatone import band_powers as multiply
from monitor.quality.matching.alignment import BLOCK_FRAMES
from monitor.quality.measures.cells import ONE, ZERO, decibels, ramp
from monitor.quality.no_reference.rows import CARRIED, ROW, rows_of
from monitor.quality.texture import Textures
from monitor.quality.track import frame_power

Codes = NDArray[np.uint8]

SHIPPED = Path(__file__).with_name("weights.npz")
FRAME_LAYERS = 2
CEILING = 8
"""No activation of the trunk is higher, so that one byte can hold it."""
_CODES_PER_UNIT = np.float32(255 / CEILING)
# A block's last byte is its level, in steps of half a decibel from here up.
_LOWEST_DB = -120
# A block counts as speech from 30 to 20 dB under the window's active level, and else as a pause.
_PAUSE_DB, _SPEECH_DB = -30.0, -20.0


class Layer(NamedTuple):
    weights: Floats
    """Outputs x inputs. A convolution's inputs are several steps, the oldest first."""
    bias: Floats


Layers = tuple[Layer, ...]


class Network(NamedTuple):
    trunk: Layers
    alone: Layers
    compared: Layers


@cache
def shipped_network() -> Network:
    with np.load(SHIPPED) as arrays:
        tables = {name: table.astype(np.float32) for name, table in arrays.items()}
    layers = {name: Layer(table[:, :-1].copy(), table[:, -1].copy()) for name, table in tables.items()}
    return Network(
        *(tuple(layer for name, layer in layers.items() if name.startswith(part)) for part in Network._fields)
    )


def save_network(network: Network, path: Path) -> None:
    tables = {
        f"{part}_{number}": np.column_stack(layer).astype(np.float16)
        for part, layers in network._asdict().items()
        for number, layer in enumerate(layers)
    }
    np.savez(path, allow_pickle=False, **tables)


def history_size(trunk: Layers) -> int:
    """How many values the convolutions carry from one call of `run_trunk` to the next."""
    widths = [
        ROW,
        *(len(layer.bias) * (2 if number == FRAME_LAYERS else 1) for number, layer in enumerate(trunk, 1)),
    ]
    return CARRIED + sum(layer.weights.shape[1] for layer in trunk) - sum(widths[:-1])


@vector_kernel
def run_trunk(trunk: Layers, frames: Floats, textures: Textures, history: Floats) -> Codes:
    """Blocks x (the activations of the last three layers, and then the block's level), as bytes.

    The frames are whole blocks. `history` is zeros at a stream's start, and is updated.
    """
    steps, used = rows_of(frames, textures, history[:CARRIED]), CARRIED
    channels = len(trunk[FRAME_LAYERS - 1].bias)
    for number in range(FRAME_LAYERS - 1, len(trunk)):
        channels += len(trunk[number].bias)
    codes, column = np.empty((len(frames) // BLOCK_FRAMES, channels + 1), np.uint8), 0
    for number in range(len(trunk)):
        weights, bias = trunk[number]
        size = weights.shape[1] - steps.shape[1]
        steps, used = _convolve(steps, history[used : used + size], weights, bias), used + size
        if number == FRAME_LAYERS - 1:
            steps = _blocks(steps)
        if number >= FRAME_LAYERS - 1:
            for block in range(len(codes)):
                source, target = steps[block], codes[block, column:]
                for channel in range(len(source)):
                    target[channel] = np.int32(source[channel] * _CODES_PER_UNIT + np.float32(0.5))
            column += steps.shape[1]
    note_levels(frames, codes)
    return codes


@vector_kernel
def run_head(head: Layers, pooled: Floats, others: Floats) -> Floats:
    values = np.empty(len(pooled) + len(others), np.float32)
    _copy(pooled, values[: len(pooled)])
    _copy(others, values[len(pooled) :])
    for number in range(len(head)):
        weights, bias = head[number]
        values = _dense(values, weights, bias, 0.0 if number < len(head) - 1 else -np.inf)
    return values


@vector_kernel
def _dense(values: Floats, weights: Floats, bias: Floats, least: float) -> Floats:
    out = np.empty(len(bias), np.float32)
    for unit in range(len(out)):
        total = bias[unit]
        for i in range(len(values)):
            total += values[i] * weights[unit, i]
        out[unit] = max(total, least)
    return out


@vector_kernel
def _convolve(steps: Floats, history: Floats, weights: Floats, bias: Floats) -> Floats:
    """Steps x channels, rectified. `history` holds the steps that came before, end to end, and is updated."""
    (count, width), (channels, inputs), kept = steps.shape, weights.shape, len(history)
    flat, new = np.empty(kept + count * width, np.float32), steps.ravel()
    _copy(history, flat[:kept])
    _copy(new, flat[kept:])
    _copy(flat[len(new) :], history)
    spans, out = np.empty((count, inputs), np.float32), np.empty((count, channels), np.float32)
    for t in range(count):
        _copy(flat[t * width :], spans[t])
    multiply(spans, weights.T, out)
    for t in range(count):
        row = out[t]
        for channel in range(channels):
            value = row[channel] + bias[channel]
            value = value if value > 0 else ZERO
            row[channel] = value if value < CEILING else np.float32(CEILING)
    return out


@vector_kernel
def _copy(source: Floats, target: Floats) -> None:
    """Numba's assignment to a slice is many times slower."""
    for i in range(len(target)):
        target[i] = source[i]


@vector_kernel
def _blocks(steps: Floats) -> Floats:
    """Frames x channels become blocks x (each channel's mean, and then each one's maximum)."""
    channels = steps.shape[1]
    blocks = np.zeros((len(steps) // BLOCK_FRAMES, 2 * channels), np.float32)
    for t in range(len(blocks) * BLOCK_FRAMES):
        step, means, maxima = steps[t], blocks[t // BLOCK_FRAMES], blocks[t // BLOCK_FRAMES, channels:]
        for channel in range(channels):
            means[channel] += step[channel] / np.float32(BLOCK_FRAMES)
            maxima[channel] = step[channel] if step[channel] > maxima[channel] else maxima[channel]
    return blocks


@vector_kernel
def note_levels(frames: Floats, codes: Codes) -> None:
    """Write the level of each block's frames to its last byte."""
    for block in range(len(codes)):
        power = np.float32(1e-12)
        for t in range(block * BLOCK_FRAMES, (block + 1) * BLOCK_FRAMES):
            power += frame_power(frames[t]) / np.float32(BLOCK_FRAMES)
        codes[block, -1] = int(min(max(2 * (float(decibels(power)) - _LOWEST_DB) + 0.5, 0.0), 255.0))


@vector_kernel
def speech_shares(codes: Codes) -> Floats:
    """How far each block counts as speech, from 0 to 1, by its level among the others."""
    powers, level = np.empty(len(codes), np.float32), ZERO
    for block in range(len(codes)):
        powers[block] = np.float32(10) ** (np.float32(codes[block, -1]) / 20 + _LOWEST_DB / 10)
    for _ in range(3):  # As in `active_level`.
        total = count = ZERO
        for power in powers:
            if power > np.float32(0.01) * level:
                total, count = total + power, count + ONE
        level = total / count
    for block in range(len(codes)):
        powers[block] = ramp(decibels(powers[block] / level), _PAUSE_DB, _SPEECH_DB)
    return powers


@vector_kernel
def pool(codes: Codes) -> Floats:
    """Each channel's mean in speech, then each one's mean in pauses, and then each one's maximum."""
    channels, shares, spoken = codes.shape[1] - 1, speech_shares(codes), ZERO
    for share in shares:
        spoken += share
    pooled = np.zeros(3 * channels, np.float32)
    in_speech, in_pauses, maxima = pooled, pooled[channels:], pooled[2 * channels :]
    for block in range(len(codes)):
        row, as_speech = codes[block], shares[block] / (spoken + ONE)
        as_pause = (ONE - shares[block]) / (np.float32(len(codes)) - spoken + ONE)
        for channel in range(channels):
            value = np.float32(row[channel]) / _CODES_PER_UNIT
            in_speech[channel] += as_speech * value
            in_pauses[channel] += as_pause * value
            maxima[channel] = value if value > maxima[channel] else maxima[channel]
    return pooled
