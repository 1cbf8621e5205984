"""A stream's quality over time, in bounded memory."""

from array import array
from collections.abc import Iterator, Sequence
from typing import get_args, overload

import numpy as np
from numpy.typing import NDArray

from monitor.results import Cause, Moment, Score

STEP_SECONDS = 5.0
MAX_MOMENTS = 1440
"""Two hours. Each time that a stream outgrows this, its steps become twice as long."""

# A step is a row of sums, each followed by what it is divided by, and then a count for each cause.
_MEANS = ("loss_ratio", "network_mos", "mos", "noisiness", "discontinuity", "coloration", "loudness")
_CAUSES: tuple[Cause, ...] = get_args(Cause)
_LOSS, _NETWORK_MOS, _FIRST_RATING, _FIRST_CAUSE = 0, 2, 4, 2 * len(_MEANS)
_WIDTH = _FIRST_CAUSE + len(_CAUSES)


class Moments(Sequence[Moment]):
    """The steps in which anything was measured. They become objects, ten times the size, only when read."""

    def __init__(self, sums: "array[float]", step_seconds: float) -> None:
        self._sums, self._step_seconds = sums.tobytes(), step_seconds

    @property
    def packed(self) -> tuple[bytes, float]:
        """The sums and the step. The history stores them, so a change of their layout needs a migration."""
        return self._sums, self._step_seconds

    def __len__(self) -> int:
        return len(self._steps())

    def __iter__(self) -> Iterator[Moment]:
        return iter(self[:])

    @overload
    def __getitem__(self, index: int) -> Moment: ...
    @overload
    def __getitem__(self, index: slice) -> tuple[Moment, ...]: ...
    def __getitem__(self, index: int | slice) -> Moment | tuple[Moment, ...]:
        if isinstance(index, int):
            return self[:][index]
        steps = self._steps()[index]
        return tuple(map(self._moment, steps.tolist(), _rows(self._sums)[steps].tolist()))

    def _steps(self) -> NDArray[np.intp]:
        return np.flatnonzero(_rows(self._sums).any(axis=1))

    def _moment(self, step: int, row: list[float]) -> Moment:
        means, causes = zip(_MEANS, row[::2], row[1::2], strict=False), row[_FIRST_CAUSE:]
        return Moment(
            start_seconds=step * self._step_seconds,
            end_seconds=(step + 1) * self._step_seconds,
            cause=_CAUSES[causes.index(max(causes))] if any(causes) else None,
            **{name: max(total, 0.0) / count for name, total, count in means if count > 0},
        )


class Timeline:
    def __init__(self) -> None:
        self._step_seconds = STEP_SECONDS
        self._sums = array("f")
        self._shown: Moments | None = None

    def add_packets(self, seconds: float, lost: int, expected: int, network_mos: float | None) -> None:
        at, sums = self._row_at(seconds), self._sums
        sums[at + _LOSS] += lost
        sums[at + _LOSS + 1] += expected
        if network_mos is not None:
            sums[at + _NETWORK_MOS] += network_mos
            sums[at + _NETWORK_MOS + 1] += 1

    def add_window(self, seconds: float, window: Score) -> None:
        row, sums = self._row_at(seconds), self._sums
        at = row + _FIRST_RATING
        for value in (window.mos, window.noisiness, window.discontinuity, window.coloration, window.loudness):
            if value is not None:
                sums[at] += value
                sums[at + 1] += 1
            at += 2
        if window.cause:
            sums[row + _FIRST_CAUSE + _CAUSES.index(window.cause)] += 1

    def withdraw(self, seconds: float) -> None:
        """Forget every step from the one that holds this time."""
        del self._sums[self._step(seconds) * _WIDTH :]
        self._shown = None

    def moments(self, exact: bool = False) -> Moments:
        """Unless it must be `exact`, this is brought up to date once a step."""
        if exact or self._shown is None:
            self._shown = Moments(self._sums, self._step_seconds)
        return self._shown

    def _step(self, seconds: float) -> int:
        return int(seconds // self._step_seconds) if seconds > 0 else 0

    def _row_at(self, seconds: float) -> int:
        """Where the step that holds this time starts in the sums, which grow to reach it."""
        while (step := self._step(seconds)) >= MAX_MOMENTS:
            self._coarsen()
        if (missing := (step + 1) * _WIDTH - len(self._sums)) > 0:
            self._sums.extend([0.0] * missing)
            self._shown = None
        return step * _WIDTH

    def _coarsen(self) -> None:
        rows = _rows(self._sums.tobytes())
        self._sums = array("f", np.add.reduceat(rows, np.arange(0, len(rows), 2)).tobytes())
        self._step_seconds, self._shown = 2 * self._step_seconds, None


def _rows(sums: bytes) -> NDArray[np.float32]:
    return np.frombuffer(sums, np.float32).reshape(-1, _WIDTH)
