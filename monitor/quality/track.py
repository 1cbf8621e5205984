"""A reference: a sequence of frames, either fixed (a prompt) or growing (another stream)."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from monitor.jit import vector_kernel
from monitor.quality.frames import FIRST_BAND, FRAME_MS, NARROW_BANDS, Floats, scale_of
from monitor.quality.sample_buffer import SampleBuffer
from monitor.quality.texture import WIDTH, Excerpt, Textures

if TYPE_CHECKING:
    from monitor.quality.no_reference.activations import Activations

SPEECH_RANGE = 0.003
"""A frame holds speech if its power is over this share of the active level (25 dB under it)."""
# Audio whose active level stays under -70 dBov holds no speech.
QUIETEST_LEVEL = 1e-7
_BLOCK_MS = 10_000


class Peer(Protocol):
    """The stream that a leg's track belongs to. It knows which other streams are of its call."""

    @property
    def label(self) -> str: ...

    def shares_call(self, other: Any) -> bool: ...

    def weakest_leg(self, earlier: Any) -> float | None:
        """It carries the speech of `earlier`. Down to what ratio of powers is that its reference?"""


@dataclass(eq=False, slots=True)
class Track:
    name: str
    sample_rate: float
    frames: Floats
    envelope: Floats
    level: float = 0.0
    """The mean power of the frames that hold speech."""
    first: int = 0
    """The number of the first frame kept. The envelope starts at the same moment."""
    is_leg: bool = False
    growing: bool = False
    started_at: float | None = None
    """When the first sample arrived, where that is known on the clock of those who follow this track."""
    follows: "Track | None" = None
    peer: Peer | None = None
    textures: Textures = field(default_factory=lambda: np.empty((0, WIDTH), np.uint8))
    activations: "Activations | None" = None
    """Only a stream's own track has these two."""

    @property
    def end(self) -> int:
        """Milliseconds from the first sample to the end of the last frame."""
        return (self.first + len(self.frames)) * FRAME_MS

    def excerpt(self, start: int, end: int) -> Excerpt:
        """As much of that time as is kept."""
        first, last = (max(edge // FRAME_MS - self.first, 0) for edge in (start, end))
        return Excerpt(self.frames, self.textures).part(first, last)

    @classmethod
    def of(cls, name: str, blocks: Iterable[Floats], sample_rate: float) -> "Track":
        """Analyse a whole recording."""
        buffer = SampleBuffer(sample_rate, scale_of(sample_rate))
        frames, envelopes, done = [], [], 0

        def analyse(end: int) -> None:
            nonlocal done
            buffer.load(done - FRAME_MS, end + FRAME_MS)
            frames.append(buffer.grid_frames(done, end))
            envelopes.append(buffer.envelope[done - buffer.start : end - buffer.start])
            done = end

        for block in blocks:
            buffer.append(block)
            while buffer.end >= done + _BLOCK_MS + 2 * FRAME_MS:
                analyse(done + _BLOCK_MS)
        buffer.close()
        analyse(buffer.end)
        whole = np.concatenate(frames)
        return cls(name, sample_rate, whole, np.concatenate(envelopes), active_level(whole))


def excerpt_of(samples: Floats, sample_rate: float) -> Excerpt:
    """A short recording, whole."""
    buffer = SampleBuffer(sample_rate, scale_of(sample_rate))
    buffer.append(samples)
    buffer.close()
    buffer.load(0, buffer.end)
    return buffer.excerpt(0, buffer.end)


@vector_kernel
def frame_power(frame: Floats) -> np.float32:
    """A frame's power in the telephone band, which is the same on every scale."""
    total = np.float32(0)
    for band in range(NARROW_BANDS):
        total += frame[FIRST_BAND + band]
    return total


@vector_kernel
def active_level(frames: Floats) -> float:
    """The mean power of the frames that lie within 20 dB of that same mean, much as in ITU-T P.56."""
    powers = np.empty(len(frames), np.float32)
    for t in range(len(frames)):
        powers[t] = frame_power(frames[t])
    level = 0.0
    for _ in range(3):
        total = count = 0.0
        for power in powers:
            if power > 0.01 * level:
                total += float(power)
                count += 1
        level = total / max(count, 1.0)
    return level


@vector_kernel
def lively_frames(frames: Floats) -> int:
    """How many frames are audible and 12 dB over the quietest, as in speech and not in steady noise."""
    powers = np.empty(len(frames), np.float32)
    floor = np.inf
    for t in range(len(frames)):
        powers[t] = frame_power(frames[t])
        if t >= 2:
            floor = min(floor, (powers[t - 2] + powers[t - 1] + powers[t]) / 3)
    count = 0
    for power in powers:
        count += int(power > max(16 * floor, 10 * QUIETEST_LEVEL))
    return count
