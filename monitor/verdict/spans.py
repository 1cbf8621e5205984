"""Stretches of time, as sorted lists of disjoint (start, end) pairs on the capture's clock."""

from collections.abc import Iterable, Sequence
from itertools import chain

Span = tuple[float, float]
Spans = list[Span]

MAX_SPANS = 2048
"""Past this, `extend` lengthens the last span instead of adding one."""


def extend(spans: Spans, start: float, end: float, bridge: float = 0.0) -> None:
    """Add a span in place. It joins those that it overlaps or misses by at most `bridge`."""
    if spans and start < spans[-1][0]:
        spans[:] = union(spans, [(start, end)], bridge=bridge)
    elif spans and (start <= spans[-1][1] + bridge or len(spans) >= MAX_SPANS):
        spans[-1] = spans[-1][0], max(end, spans[-1][1])
    elif end >= start:
        spans.append((start, end))


def union(*lists: Iterable[Span], bridge: float = 0.0) -> Spans:
    joined: Spans = []
    for start, end in sorted(chain(*lists)):
        extend(joined, start, end, bridge)
    return joined


def intersection(these: Sequence[Span], those: Sequence[Span]) -> Spans:
    shared, i, j = [], 0, 0
    while i < len(these) and j < len(those):
        start, end = max(these[i][0], those[j][0]), min(these[i][1], those[j][1])
        if start < end:
            shared.append((start, end))
        if these[i][1] < those[j][1]:
            i += 1
        else:
            j += 1
    return shared


def difference(these: Sequence[Span], those: Sequence[Span], shortest: float = 0.0) -> Spans:
    """What is left of `these` without `those`, in pieces longer than `shortest`."""
    left, first = [], 0
    for start, end in these:
        while first < len(those) and those[first][1] < start:
            first += 1
        for index in range(first, len(those)):
            cut_start, cut_end = those[index]
            if cut_start >= end:
                break
            if cut_start - start > shortest:
                left.append((start, cut_start))
            start = max(start, cut_end)
        if end - start > shortest:
            left.append((start, end))
    return left


def length(spans: Iterable[Span]) -> float:
    return sum(end - start for start, end in spans)


def overlap(spans: Sequence[Span], start: float, end: float) -> float:
    """How many seconds of `spans` lie from `start` to `end`."""
    return length(intersection(spans, [(start, end)]))


def drop_before(spans: Spans, time: float) -> None:
    spans[:] = [span for span in spans if span[1] >= time]
