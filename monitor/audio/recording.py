"""A file or an array whose audio can be read again and again, one channel at a time."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from monitor.audio.files import (
    Samples,
    check_channel,
    check_rate,
    check_samples,
    mono,
    open_audio,
    resample_blocks,
)
from monitor.errors import InputError

_BLOCK = 1 << 19
_MOST_ARRAY_CHANNELS = 64
# Channels that stay within 40 dB of their mean hold the same audio. So do those that differ only by dither.
_SAME_POWER_RATIO, _DITHER_POWER = 1e-4, 1e-8


@dataclass(frozen=True)
class Recording:
    name: str
    """For messages."""
    rate: int
    channels: int
    frames: Callable[[], Iterator[Samples]]
    """Reads it from the start, as checked blocks of samples x channels."""
    path: Path | None = None
    """Of a file that can be opened again."""
    channel: int | None = None
    """The one that `blocks` gives, counted from 1. `None` is the mean of all."""

    @classmethod
    def of_file(cls, path: Path) -> "Recording":
        with open_audio(path) as reader:
            if not path.is_fifo():
                return cls(str(path), reader.rate, reader.channels, partial(_file_frames, path), path)
            with tempfile.TemporaryFile() as spool:  # A pipe can be read only once.
                spool.writelines(frames.tobytes() for frames in reader.frames())
                spool.flush()
                samples = np.memmap(spool, np.float32, "c").reshape(-1, reader.channels)
        return cls.of_array(samples, reader.rate, str(path))

    @classmethod
    def of_array(cls, audio: ArrayLike, rate: int, name: str) -> "Recording":
        """Floats with a full scale of 1, or integers that fill their type."""
        samples = np.asarray(audio)
        if samples.dtype.kind not in "fiu":
            raise InputError(f"{name} must be an array of numbers")
        if samples.dtype.kind != "f" and samples.itemsize > 4 and samples.size:
            raise InputError(f"{name} holds 64-bit integers, whose full scale is unknown: convert it")
        if not (samples.ndim == 1 or (samples.ndim == 2 and 0 < samples.shape[1] <= _MOST_ARRAY_CHANNELS)):
            raise InputError(f"{name} must be samples, or samples x channels; its shape is {samples.shape}")
        check_rate(rate, name)
        frames = samples if samples.ndim == 2 else samples[:, np.newaxis]
        return cls(name, rate, frames.shape[1], partial(_array_frames, frames, name))

    def pick(self, channel: int | None) -> "Recording":
        check_channel(channel, self.channels, self.name)
        return replace(self, channel=channel)

    def blocks(self, rate: int | None = None) -> Iterator[Samples]:
        """Mono audio a few seconds at a time, at `rate` if one is given."""
        return resample_blocks((mono(frames, self.channel) for frames in self.frames()), self.rate, rate)

    def split(self) -> list["Recording"]:
        """One for each channel if they differ anywhere and none has been picked. Otherwise only itself."""
        if self.channel or self.channels == 1 or all(map(_are_alike, self.frames())):
            return [self]
        return [self.pick(channel) for channel in range(1, self.channels + 1)]


def _are_alike(frames: Samples) -> bool:
    mean = mono(frames)
    differences = (frames - mean[:, np.newaxis]).ravel()
    allowed = _SAME_POWER_RATIO * (mean @ mean) + _DITHER_POWER * len(mean)
    return bool(differences @ differences <= allowed * frames.shape[1])


def _file_frames(path: Path) -> Iterator[Samples]:
    with open_audio(path) as reader:
        yield from reader.frames()


def _array_frames(samples: NDArray[np.generic], name: str) -> Iterator[Samples]:
    for start in range(0, len(samples), _BLOCK):
        block = np.ascontiguousarray(samples[start : start + _BLOCK], np.float32)
        if samples.dtype.kind != "f":
            block = block / np.float32(1 << 8 * samples.itemsize - 1) - (samples.dtype.kind == "u")
        check_samples(block, name)
        yield block
