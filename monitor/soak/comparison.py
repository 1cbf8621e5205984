"""Whether one run is really worse than another. docs/soak-results.md gives the method."""

import bisect
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import stdtrit

from monitor.soak.checks import Check
from monitor.soak.verdict import Verdict
from monitor.soak.windows import WindowRow

EXIT_STATUSES = {"no_worse": 0, "worse": 1, "inconclusive": 3}
_CONFIDENCE = 0.95
_PAIRING_SECONDS = 0.5  # Windows come once a second, so each has one partner this near.
_BLOCK_SECONDS = 5.0  # Windows overlap, but those of blocks this long share little.
_FEWEST_BLOCKS, _FEWEST_CALLS = 3, 8
_CALL_MOS_MARGIN = 0.75

Report = tuple[Verdict, Sequence[WindowRow] | None]


@dataclass(frozen=True, slots=True)
class Difference:
    """The second run's figure less the first's, with a confidence interval if there is enough for one."""

    name: Literal["mos", "delay_seconds"]
    part: str | None
    a: float
    b: float
    difference: float
    low: float | None
    high: float | None
    windows: int
    is_regression: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class Comparison:
    verdict: Literal["no_worse", "worse", "inconclusive"]
    reasons: tuple[str, ...]
    warnings: tuple[str, ...]
    differences: tuple[Difference, ...]


class _Pair(NamedTuple):
    a: WindowRow
    b: WindowRow


def compare(first: Report, second: Report, tolerance: float) -> Comparison:
    """`tolerance` is the largest loss of MOS that is no regression, however sure it is."""
    (a, rows_a), (b, rows_b) = first, second
    warnings = list(_warnings(a, b))
    if rows_a is None or rows_b is None:
        rows_a, rows_b = _steps(a), _steps(b)
        warnings.append("a report has no file of windows, so the steps of the timelines were compared")
    pairs = list(_pair(rows_a, rows_b))
    parts = list(dict.fromkeys(pair.a.part for pair in pairs))
    groups: dict[str | None, list[_Pair]] = {None: pairs} if pairs else {}
    groups |= {part: [pair for pair in pairs if pair.a.part == part] for part in parts if len(parts) > 1}
    differences = [_difference("mos", part, own, len(groups), tolerance) for part, own in groups.items()]
    if timed := [pair for pair in pairs if None not in (pair.a.delay_seconds, pair.b.delay_seconds)]:
        differences.append(_difference("delay_seconds", None, timed, 1, np.inf))
    doubts = [f"run {name} {doubt}" for name, run in (("A", a), ("B", b)) if (doubt := _doubt(run))]
    reasons = [*map(_sentence, filter(lambda each: each.is_regression, differences)), *_new_failures(a, b)]
    if not doubts and not reasons and (not pairs or differences[0].low is None):
        doubts.append("the runs share too few windows: each needs about 20 s of calls")
    return Comparison(
        verdict="inconclusive" if doubts else "worse" if reasons else "no_worse",
        reasons=tuple(doubts or reasons),
        warnings=tuple(warnings),
        differences=tuple(differences),
    )


def _doubt(run: Verdict) -> str | None:
    if not run.finished:
        return "did not finish"
    return f"was inconclusive: {'; '.join(run.reasons)}" if run.verdict == "inconclusive" else None


def _warnings(a: Verdict, b: Verdict) -> Iterator[str]:
    if None not in (a.seed, b.seed) and a.seed != b.seed:
        yield "the runs have different seeds, so they lost different packets"
    if any(one.impairments != other.impairments for one, other in zip(a.phases, b.phases, strict=False)):
        yield "the runs have different impairments"
    if a.codecs and b.codecs and a.codecs != b.codecs:
        yield "the runs used different codecs"


def _steps(verdict: Verdict) -> list[WindowRow]:
    return [
        WindowRow(0, "", step["end_seconds"], step["mos"], step.get("delay_seconds"))
        for step in verdict.timeline
        if step.keys() >= {"mos", "end_seconds"}
    ]


def _pair(first: Sequence[WindowRow], second: Sequence[WindowRow]) -> Iterator[_Pair]:
    """Windows of the same call and phase that hold the same speech, and so the same faults."""
    by_call: defaultdict[tuple[int, str], list[WindowRow]] = defaultdict(list)
    for row in sorted(second, key=lambda row: row.seconds):
        by_call[row.call, row.part].append(row)
    for row in first:
        others = by_call[row.call, row.part]
        at = bisect.bisect(others, row.seconds, key=lambda other: other.seconds)
        near = min(others[max(at - 1, 0) : at + 1], key=lambda o: abs(o.seconds - row.seconds), default=None)
        if near and abs(near.seconds - row.seconds) <= _PAIRING_SECONDS:
            yield _Pair(row, near)


def _difference(
    name: Literal["mos", "delay_seconds"],
    part: str | None,
    pairs: Sequence[_Pair],
    tests: int,
    tolerance: float,
) -> Difference:
    """The interval is widened for the number of `tests`, so that many phases raise no more false alarms."""
    a, b = np.array([[getattr(row, name) for row in pair] for pair in pairs]).T
    by_call = len({pair.a.call for pair in pairs}) >= _FEWEST_CALLS
    keys = [(pair.a.call, 0 if by_call else pair.a.seconds // _BLOCK_SECONDS) for pair in pairs]
    blocks = np.unique(keys, axis=0, return_inverse=True)[1].ravel()
    mean, count = float((b - a).mean()), int(blocks.max()) + 1
    low = high = None
    if count >= _FEWEST_BLOCKS:
        error = np.sqrt(np.square(np.bincount(blocks, b - a - mean)).sum() * count / (count - 1)) / len(pairs)
        reach = float(error * stdtrit(count - 1, 1 - (1 - _CONFIDENCE) / 2 / tests))
        low, high = mean - reach, mean + reach
    is_regression = high is not None and high < 0 and mean < -tolerance
    return Difference(
        name, part, float(a.mean()), float(b.mean()), mean, low, high, len(pairs), is_regression
    )


def _sentence(fall: Difference) -> str:
    place = f"{fall.part}: " if fall.part else ""
    return f"{place}MOS fell by {-fall.difference:.2f}, from {fall.a:.2f} to {fall.b:.2f}"


def _new_failures(a: Verdict, b: Verdict) -> Iterator[str]:
    """Faults that windows do not show, such as a dropped call."""
    before = {(check.part, check.name): check.value for check in a.checks}
    for check in b.checks:
        value = before.get((check.part, check.name))
        if not check.passed and value is not None and _is_far_worse(check, value):
            yield f"{check}; it was {round(value, 3):g}"


def _is_far_worse(check: Check, before: float) -> bool:
    """Two close runs can lie on either side of a limit."""
    if check.value is None:
        return True
    if "mos" in check.name:  # The windows tell of the others.
        return check.name == "call_mos" and check.value < before - _CALL_MOS_MARGIN
    if check.bound == "at least":
        return check.value < 0.95 * before
    return check.value > 1.5 * max(before, 0) + check.limit / 4
