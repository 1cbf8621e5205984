"""The recent samples of one signal, at the rate of its scale, with their envelope."""

from typing import NamedTuple

import numpy as np
import soxr
from numpy.typing import NDArray

from monitor.quality.frames import FRAME_MS, RATES, Floats, envelope_of, frames_at, front_end, spectra_at
from monitor.quality.sample_store import SampleStore
from monitor.quality.texture import WIDTH, Excerpt, tables_for, textures_of
from monitor.results import Scale

_EMPTY = np.empty(0, np.float32)
CONTEXT_MS = 2
"""A millisecond's envelope needs this much on either side of it."""
_JITTER_MS = 4  # Frames whose spacing is off by this much in all still count as one after another.


class _Analysis(NamedTuple):
    starts: NDArray[np.int64]
    spectra: Floats
    """Of the frame before the first, and then of each frame."""
    frames: Floats


class SampleBuffer:
    """Times are milliseconds from the first sample. Only what lies from `start` to `end` is kept."""

    def __init__(self, sample_rate: float, scale: Scale, compact: bool = False) -> None:
        self.front = front_end(scale)
        self.start = self.end = 0
        self.envelope: Floats = _EMPTY
        # The samples are either loaded or in the store, and then come the new chunks.
        self._loaded: Floats = _EMPTY
        self._store = SampleStore(
            compact and sample_rate == RATES[scale]
        )  # A resampler overshoots full scale.
        self._chunks: list[Floats] = []
        self._length = 0
        self._latest: _Analysis | None = None
        self._resampler = None
        if sample_rate != RATES[scale]:
            self._resampler = soxr.ResampleStream(sample_rate, RATES[scale], 1)

    def append(self, samples: Floats) -> None:
        """The samples must stay as they are until the next `load` or `unload`."""
        chunk = self._resampler.resample_chunk(samples) if self._resampler else samples
        self._chunks.append(chunk)
        self._length += len(chunk)
        self.end = self._length // self.front.samples_per_ms

    def close(self) -> None:
        """Take what the resampler still holds."""
        if self._resampler:
            rest, self._resampler = self._resampler.resample_chunk(_EMPTY, last=True), None
            self.append(rest)

    def load(self, start: int, end: int) -> None:
        """Forget what lies before `start`, and bring the envelope up to `end` or the last sample."""
        if self._chunks or self._store:
            self._loaded, self._chunks = np.concatenate((self._loaded, self._store.take(), *self._chunks)), []
        self._forget(start)
        per_ms, known, wanted = self.front.samples_per_ms, len(self.envelope), end - self.start
        first = max(known - CONTEXT_MS, 0)
        new = envelope_of(self._loaded[first * per_ms : (wanted + CONTEXT_MS) * per_ms], per_ms)
        self.envelope = np.concatenate((self.envelope, new[known - first : wanted - first]))

    def unload(self, start: int) -> None:
        """Put the samples away until the next `load`, less those that were loaded from before `start`."""
        if len(self._loaded):
            self._forget(start)
            self._store.add(self._loaded)
        for chunk in self._chunks:
            self._store.add(chunk)
        self._loaded, self._chunks, self._latest = _EMPTY, [], None

    def _forget(self, start: int) -> None:
        if (dropped := start - self.start) > 0:
            self.start, self.envelope = start, self.envelope[dropped:]
            self._loaded = self._loaded[dropped * self.front.samples_per_ms :]

    def frames(self, starts: NDArray[np.int64]) -> Floats:
        self._latest = self._analysed(starts)
        return self._latest.frames

    def grid_frames(self, start: int, end: int) -> Floats:
        """One frame after another, from `start` for as long as they fit before `end`."""
        return self._analysed(np.arange(start, end - FRAME_MS + 1, FRAME_MS)).frames

    def excerpt(self, start: int, end: int) -> Excerpt:
        """`grid_frames`, with their textures."""
        return self._textured(self._analysed(np.arange(start, end - FRAME_MS + 1, FRAME_MS)), start)

    def aligned_excerpt(self, start: int, end: int) -> Excerpt:
        """`excerpt`, shifted by up to half a frame if that lets it reuse the latest `frames`."""
        if (latest := self._latest) and len(latest.starts) == (end - start) // FRAME_MS:
            first, steps = int(latest.starts[0]), latest.starts[1:] - latest.starts[:-1]
            if abs(first - start) <= FRAME_MS // 2 and abs(steps - FRAME_MS).sum() <= _JITTER_MS:
                return self._textured(latest, first)
        return self.excerpt(start, end)

    def _analysed(self, starts: NDArray[np.int64]) -> _Analysis:
        places = np.concatenate((starts[:1] - FRAME_MS, starts)) - self.start
        spectra = spectra_at(self.front, self._loaded, places)
        frames = frames_at(self.front, self._loaded, self.envelope, places[1:], spectra[1:])
        return _Analysis(starts, spectra, frames)

    def _textured(self, analysis: _Analysis, start: int) -> Excerpt:
        if not len(analysis.frames):
            return Excerpt(analysis.frames, np.empty((0, WIDTH), np.uint8))
        tables, signals = tables_for(analysis.spectra.shape[1]), (self._loaded, self.envelope)
        return Excerpt(analysis.frames, textures_of(tables, *signals, analysis.spectra, start - self.start))
