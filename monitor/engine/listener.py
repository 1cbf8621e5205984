"""Feeds one stream's audio to its scorer, leaving out what must not be judged."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from monitor.quality.pooling import pool
from monitor.quality.sample_store import SampleStore
from monitor.quality.scorer import Scorer
from monitor.results import Score, Window

Samples = NDArray[np.float32]
NewScorer = Callable[[int, float], Scorer]
"""Takes the sample rate and the time of the first sample."""

_LEAST_STRETCH_SECONDS = 2.0
"""A scorer costs memory and has to find its place, so it gets no audio until there is this much."""
_MAX_BLIND_SPOTS = 64
_MAX_PARTS = 8


class Listener:
    def __init__(self, new_scorer: NewScorer, is_on: bool = True) -> None:
        self._new_scorer, self.is_on = new_scorer, is_on
        self._scorer: Scorer | None = None
        self._windows: list[Window] = []
        self._parts: list[Score] = []
        self._confirmed: list[Score] = []
        self._sample_rate = 0
        self._blind_spots: list[tuple[float, float]] = []
        # The start of an unbroken stretch, held back until it is long enough. None once it is.
        self._held: SampleStore | None = SampleStore(compact=True)
        self._held_from = 0.0
        self._was_broken = False
        self._scorer_seconds = 0.0
        self.origin = 0.0
        """The time from which the windows count. It follows the drift of the sender's clock."""

    @property
    def is_resuming(self) -> bool:
        """Whether it has been interrupted, and is waiting for enough audio to go on."""
        return self._was_broken and self._held is not None

    def hear(self, samples: Samples, sample_rate: int, time: float) -> None:
        """Take the next audio, whose first sample arrived at `time`."""
        if sample_rate != self._sample_rate:
            self.finish()
            self._sample_rate = sample_rate
        while self._blind_spots and self._blind_spots[0][0] < time + len(samples) / sample_rate:
            start, end = (max(round((edge - time) * sample_rate), 0) for edge in self._blind_spots[0])
            self._push(samples[:start], time)
            self.interrupt()
            if end >= len(samples):
                return
            samples, time = samples[end:], time + end / sample_rate
            del self._blind_spots[0]
        self._push(samples, time)

    def take_windows(self) -> list[Window]:
        """Those that have been completed since the last call."""
        windows, self._windows = self._windows, []
        return windows + self._scorer.take_windows() if self._scorer else windows

    def ignore(self, start: float, end: float) -> None:
        """Leave out a stretch that is still to be heard."""
        spots = self._blind_spots
        if spots and (start <= spots[-1][1] or len(spots) >= _MAX_BLIND_SPOTS):
            last = spots.pop()
            start, end = min(start, last[0]), max(end, last[1])
        spots.append((start, end))

    def interrupt(self) -> None:
        """The audio that comes next does not follow on from the audio so far."""
        if self._scorer and self._held is None:
            self._windows += self._scorer.skip(0.0)
        self._held, self._was_broken = SampleStore(compact=True), self._sample_rate > 0

    def rest(self) -> None:
        """An `interrupt` that also gives up the scorer's memory."""
        self._was_broken = self._sample_rate > 0
        self._close(Scorer.stop)

    def confirm(self) -> None:
        """Keep the scores so far, whatever `forget` withdraws later."""
        self._confirmed = self._scores()

    def forget(self) -> None:
        """Withdraw every score that has not been confirmed."""
        self.rest()
        self._windows, self._parts, self._was_broken = [], self._confirmed.copy(), True

    def finish(self) -> None:
        if self._held and not self._was_broken:
            self._release()
        self._close(Scorer.finish)

    def release(self) -> None:
        """After the last `finish`. What makes its scorers refers to its stream, and would keep both alive."""
        del self._new_scorer

    def summary(self) -> Score | None:
        """The pooled score so far, if any audio was judged."""
        return pool(scores) if (scores := self._scores()) else None

    def _scores(self) -> list[Score]:
        return [*self._parts, self._scorer.summary()] if self._scorer else self._parts.copy()

    def _close(self, end: Callable[[Scorer], list[Window]]) -> None:
        if self._scorer:
            self._windows += end(self._scorer)
            self._parts = self._scores() if len(self._parts) < _MAX_PARTS else [pool(self._scores())]
        self._scorer, self._held = None, SampleStore(compact=True)

    def _push(self, samples: Samples, time: float) -> None:
        if self._held is None:
            assert self._scorer
            self.origin = time - self._scorer_seconds
            self._scorer_seconds += len(samples) / self._sample_rate
            self._scorer.hear(samples)
            return
        if not self._held:
            self._held_from = time
        self._held.add(samples)
        if len(self._held) >= _LEAST_STRETCH_SECONDS * self._sample_rate:
            self._release()

    def _release(self) -> None:
        assert self._held
        samples, self._held = self._held.take(), None
        if self._scorer:
            gap_seconds = max(self._held_from - self.origin - self._scorer_seconds, 0.0)
            self._scorer_seconds += gap_seconds
            self._scorer.skip(gap_seconds)
        else:
            self._scorer = self._new_scorer(self._sample_rate, self._held_from)
            self._scorer_seconds = 0.0
        self._push(samples, self._held_from)
