"""Puts a capture's packets on one clock, where some are misdated or two captures were interleaved.

A jump in time that lasts is real: a pause, or captures joined end to end. A jump that the next packets take
back is another clock. Its packets are moved by a constant, which keeps their spacing and so their jitter.
"""

import logging
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from monitor.jit import kernel
from monitor.wire.batch import PacketBatch, Records

Times = NDArray[np.float64]

_CLOCK = np.dtype([("first", "f8"), ("latest", "f8"), ("shift", "f8")])
"""The first and the latest time that a clock gave, and what is added to its times."""
_MAX_CLOCKS = 8
_JUMP_SECONDS = 2.0  # Less than this is the ordinary disorder of a capture on several interfaces.
_ABSURD_SECONDS = 86_400.0  # One packet alone does not prove that so much time has passed.
_FORGET_SECONDS = 10.0
# How far to look for the return to an earlier clock.
_LOOK_AHEAD_SECONDS, _LOOK_AHEAD_PACKETS, _LOOK_AHEAD_BYTES = 10.0, 1 << 16, 64 << 20
_FIRST_PACKETS = 5
_UNDECIDED, _LASTING, _TAKEN_BACK = range(3)

_log = logging.getLogger(__name__)


def on_one_clock(batches: Iterable[PacketBatch]) -> Iterator[PacketBatch]:
    """The same packets in the same order. Those after a jump wait until it is clear what kind it is."""
    timeline = _Timeline()
    for batch in batches:
        timeline.waiting.append(batch)
        yield from timeline.release(sum(len(held.data) for held in timeline.waiting) > _LOOK_AHEAD_BYTES)
    yield from timeline.release(everything=True)
    if timeline.moved:
        _log.warning(
            "%d packets are dated by another clock than the packets around them, up to %.0f s apart; "
            "they were moved to where they stand in the capture",
            timeline.moved,
            timeline.largest_shift_seconds,
        )


class _Timeline:
    def __init__(self) -> None:
        self.waiting: deque[PacketBatch] = deque()
        self.moved, self.largest_shift_seconds = 0, 0.0
        self._clocks = np.full(_MAX_CLOCKS, np.nan, _CLOCK)

    def release(self, everything: bool) -> Iterator[PacketBatch]:
        times = np.concatenate([np.empty(0), *(batch.packets["time"] for batch in self.waiting)])
        if np.isnan(self._clocks["latest"]).all() and len(times):
            if len(times) < _FIRST_PACKETS and not everything:
                return
            self._clocks[0] = np.nan, _starting_time(times[:_FIRST_PACKETS]), 0.0
        shifts = np.empty(len(times))
        shifts = shifts[: _find_shifts(times, self._clocks, everything, shifts)]
        self.moved += int(np.count_nonzero(shifts))
        self.largest_shift_seconds = float(np.abs(shifts).max(initial=self.largest_shift_seconds))
        while self.waiting and (len(shifts) or not len(self.waiting[0].packets)):
            batch = self.waiting.popleft()
            ready, rest = np.split(batch.packets, [len(shifts)])
            ready["time"] += shifts[: len(ready)]
            shifts = shifts[len(ready) :]
            if len(rest):
                self.waiting.appendleft(replace(batch, packets=rest, malformed=0))
            yield replace(batch, packets=ready)


def _starting_time(first: Times) -> float:
    """The first time that is not absurdly far from most of these."""
    median = np.sort(first)[len(first) // 2]
    return float(first[np.abs(first - median) < _ABSURD_SECONDS][0])


@kernel
def _find_shifts(times: Times, clocks: Records, is_complete: bool, shifts: Times) -> int:
    """Set what to add to each time, as far as that can be told yet, and return how far that is.

    The previous packet's clock is kept first in `clocks`.
    """
    current = clocks[0]
    for index, time in enumerate(times):
        if abs(time - current["latest"]) > _JUMP_SECONDS:
            first, latest, shift = current["first"], current["latest"], current["shift"]
            other, is_known = _other_clock(clocks, time, latest + shift)
            jump = _TAKEN_BACK if is_known else _judge_jump(times[index:], latest, is_complete)
            if jump == _UNDECIDED:
                return index
            if jump == _TAKEN_BACK:
                clock = clocks[other]
                # One that gives the same time again, such as 1970's zero, has no spacing to keep.
                is_running = is_known and time != clock["first"]
                current["first"] = clock["first"] if is_running else time
                current["shift"] = clock["shift"] if is_running else latest + shift - time
                clock["first"], clock["latest"], clock["shift"] = first, latest, shift
            elif abs(time - latest) > abs(time - latest - shift):  # The capture's first clock has gone on.
                current["first"], current["shift"] = np.nan, 0.0
        current["latest"], shifts[index] = time, current["shift"]
    return len(times)


@kernel
def _other_clock(clocks: Records, time: float, now: float) -> tuple[int, bool]:
    """The row of the recent clock that `time` is from, or else the row that has been unused the longest."""
    spare, longest = 1, 0.0
    for index in range(1, len(clocks)):
        clock = clocks[index]
        if np.isnan(clock["latest"]):
            return index, False
        unused_seconds = abs(now - clock["latest"] - clock["shift"])
        goes_on = min(abs(time - clock["latest"]), abs(time + clock["shift"] - now)) <= _JUMP_SECONDS
        if goes_on and unused_seconds < _FORGET_SECONDS:
            return index, True
        if unused_seconds > longest:
            spare, longest = index, unused_seconds
    return spare, False


@kernel
def _judge_jump(times: Times, before: float, is_complete: bool) -> int:
    """What kind of jump leads from `before` to the first of `times`."""
    is_absurd = abs(times[0] - before) > _ABSURD_SECONDS
    if is_absurd and (abs(times[1] - times[0]) > _ABSURD_SECONDS if len(times) > 1 else is_complete):
        return _TAKEN_BACK
    seconds = 0.0
    for index in range(1, min(len(times), _LOOK_AHEAD_PACKETS)):
        step = abs(times[index] - times[index - 1])
        if step > _JUMP_SECONDS and abs(times[index] - before) <= _JUMP_SECONDS:
            return _TAKEN_BACK
        seconds += min(step, _JUMP_SECONDS)
        if seconds > _LOOK_AHEAD_SECONDS:
            return _LASTING
    return _LASTING if is_complete or len(times) >= _LOOK_AHEAD_PACKETS else _UNDECIDED
