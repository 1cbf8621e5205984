"""Where a stream's samples wait for its next hop. They are most of the memory that it takes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.jit import vector_kernel
from monitor.quality.frames import Floats

_STEP = np.float32(2**-15)  # The decoders' own. With one bit less, scores without a reference move by 0.1.
# Memory comes in a few sizes and is used again. Exact sizes would shred the heap, and slow every allocation.
_UNIT_SAMPLES = 4096


class SampleStore:
    """A `compact` one keeps 16 bits a sample, which is all that a call has."""

    def __init__(self, compact: bool) -> None:
        self._count, self._compact = 0, compact
        self._memory: NDArray[Any] = np.empty(0, np.int16 if compact else np.float32)

    def __len__(self) -> int:
        return self._count

    def add(self, samples: Floats) -> None:
        start, self._count = self._count, self._count + len(samples)
        if not 0 <= len(self._memory) - self._count < 2 * _UNIT_SAMPLES:
            old, size = self._memory, -(-self._count // _UNIT_SAMPLES) * _UNIT_SAMPLES
            self._memory = np.empty(size, old.dtype)
            self._memory[:start] = old[:start]
        if self._compact:
            _to_steps(samples, self._memory[start:])
        else:
            self._memory[start : self._count] = samples

    def take(self) -> Floats:
        """All the samples. They are good until the next `add`."""
        kept, self._count = self._memory[: self._count], 0
        return _from_steps(kept) if self._compact else kept


@vector_kernel
def _to_steps(samples: Floats, steps: NDArray[np.int16]) -> None:
    for i in range(len(samples)):
        steps[i] = min(max(np.int32(np.rint(samples[i] / _STEP)), np.int32(-32768)), np.int32(32767))


@vector_kernel
def _from_steps(steps: NDArray[np.int16]) -> Floats:
    samples = np.empty(len(steps), np.float32)
    for i in range(len(steps)):
        samples[i] = np.float32(steps[i]) * _STEP
    return samples
