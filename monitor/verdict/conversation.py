"""How two parties took turns: who spoke when, how long each waited to answer, and who cut in."""

from bisect import bisect_right
from statistics import median
from typing import NamedTuple

from monitor.verdict.spans import Spans, length

_ASSENT_SECONDS = 0.8  # A shorter spurt within the other's turn, such as "mm-hm", takes no turn.
_INTERRUPTED_SECONDS = 0.5  # With less of the other's turn left, a spurt is a quick answer.


class Turns(NamedTuple):
    speech_seconds: float
    waits_seconds: list[float]
    """Before each answer. One that overlaps the end of the other's turn waited for none."""
    interruptions: int

    @property
    def response_seconds(self) -> float | None:
        return median(self.waits_seconds) if self.waits_seconds else None


def turns_of(own: Spans, other: Spans) -> Turns:
    """Takes the talk spurts of a party and those of the other party."""
    turns, other_turns = _without_assent(own, other), _without_assent(other, own)
    starts = [start for start, _ in other_turns]
    waits, interruptions, last_end = [], 0, -float("inf")
    for start, end in turns:
        if index := bisect_right(starts, start):
            other_end = other_turns[index - 1][1]
            if other_end - start > _INTERRUPTED_SECONDS:
                interruptions += 1
            elif other_end > last_end:
                waits.append(max(start - other_end, 0.0))
        last_end = end
    return Turns(length(own), waits, interruptions)


def _without_assent(own: Spans, other: Spans) -> Spans:
    starts = [start for start, _ in other]

    def is_within_a_turn(start: float, end: float) -> bool:
        index = bisect_right(starts, start)
        return index > 0 and other[index - 1][1] >= end

    return [
        (start, end)
        for start, end in own
        if end - start >= _ASSENT_SECONDS or not is_within_a_turn(start, end)
    ]
