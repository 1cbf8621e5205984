"""Pass, fail or inconclusive: a run's figures against its limits."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Literal

from monitor.results import Cause
from monitor.sip.failure import Reason
from monitor.soak.plan import Limits, Plan
from monitor.soak.tally import CallCounts, Sound, Tally

VERSION = 1
EXIT_STATUSES = {"pass": 0, "fail": 1, "inconclusive": 3}


@dataclass(frozen=True, slots=True)
class Check:
    name: str
    value: float | None
    bound: Literal["at least", "at most"]
    limit: float
    passed: bool
    part: str | None = None
    """The phase and the path that it is about, where a run has several."""
    cause: Cause | None = None

    def __str__(self) -> str:
        value = "not measured" if self.value is None else f"{round(self.value, 3):g}"
        cause = f" ({self.cause})" if self.cause else ""
        return f"{self.title} is {value}, and must be {self.bound} {self.limit:g}{cause}"

    @property
    def title(self) -> str:
        return f"{self.part}: {self.name}" if self.part else self.name


@dataclass(frozen=True, slots=True)
class Failures:
    reason: Reason
    detail: str
    count: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Verdict:
    """docs/soak.md describes each field."""

    version: int = VERSION
    verdict: Literal["pass", "fail", "inconclusive"] = "pass"
    reasons: tuple[str, ...] = ()
    cause: Cause | None = None
    finished: bool
    target: str
    started_at: datetime
    duration_seconds: float
    calls: CallCounts
    failures: tuple[Failures, ...]
    codecs: tuple[str, ...]
    mos: float | None
    mos_p5: float | None
    mos_min: float | None
    dead_air_seconds: float | None
    delay_seconds: float | None
    setup_seconds: float | None
    scored_percent: float | None
    mos_decline: float | None
    delay_growth_seconds: float | None
    memory_growth_megabytes: float | None
    checks: tuple[Check, ...] = ()
    timeline: list[dict[str, float]]


def judge(tally: Tally, plan: Plan, target: str, *, finished: bool) -> Verdict:
    verdict = _figures(tally, target, finished)
    verdict = replace(verdict, checks=(*_run_checks(verdict, plan.limits), *_audio_checks(tally, plan)))
    if complaint := tally.pace.complaint():
        return replace(verdict, verdict="inconclusive", reasons=(complaint,))
    if failed := [check for check in verdict.checks if not check.passed]:
        cause = next((check.cause for check in failed if check.cause), None)
        return replace(verdict, verdict="fail", reasons=tuple(_reasons(verdict, failed)), cause=cause)
    return verdict


def _reasons(verdict: Verdict, failed: Sequence[Check]) -> Iterator[str]:
    if not verdict.calls.total:
        yield "there was no call"
    for failures in verdict.failures:
        yield f"{failures.detail} ({failures.count} of {verdict.calls.total} calls)"
    if verdict.calls.answered:  # Else every check has failed for that one reason.
        yield from map(str, failed)


def _figures(tally: Tally, target: str, finished: bool) -> Verdict:
    sound, growth, share = tally.sound, tally.series.growth("mos"), tally.scored_share
    return Verdict(
        finished=finished,
        target=target,
        started_at=datetime.fromtimestamp(tally.started_at, UTC),
        duration_seconds=time.time() - tally.started_at,
        calls=replace(tally.calls),
        failures=tuple(Failures(*failure, count) for failure, count in tally.failures.most_common()),
        codecs=tuple(sorted(tally.codecs)),
        mos=sound.mos.mean,
        mos_p5=sound.mos.percentile(5),
        mos_min=sound.mos.percentile(0),
        dead_air_seconds=sound.dead_air_seconds if sound.mos.count else None,
        delay_seconds=sound.delay_seconds.percentile(50),
        setup_seconds=tally.setup_seconds.percentile(100),
        scored_percent=None if share is None else 100 * share,
        mos_decline=None if growth is None else -growth,
        delay_growth_seconds=tally.series.growth("delay_seconds"),
        memory_growth_megabytes=tally.series.growth("memory_megabytes"),
        timeline=tally.series.steps(),
    )


def _cause(sound: Sound) -> Cause | None:
    return next((cause for cause, _ in sound.causes.most_common(1)), None)


def _at_least(name: str, value: float | None, limit: float | None) -> Iterator[Check]:
    if limit is not None:
        yield Check(name, value, "at least", limit, value is not None and value >= limit)


def _at_most(name: str, value: float | None, limit: float | None) -> Iterator[Check]:
    if limit is not None:
        yield Check(name, value, "at most", limit, value is not None and value <= limit)


def _run_checks(figures: Verdict, limits: Limits) -> Iterator[Check]:
    yield from _at_least("answered_calls", figures.calls.answered, 1)
    yield from _at_most("failed_calls", figures.calls.failed, limits.max_failed_calls)
    yield from _at_most("dropped_calls", figures.calls.dropped, limits.max_dropped_calls)
    yield from _at_most("setup_seconds", figures.setup_seconds, limits.max_setup)
    if figures.scored_percent is not None:
        yield from _at_least("scored_percent", figures.scored_percent, limits.min_scored)
    yield from _at_most("mos_decline", figures.mos_decline, limits.max_mos_decline)
    yield from _at_most("delay_growth_seconds", figures.delay_growth_seconds, limits.max_delay_growth)
    yield from _at_most("memory_growth_megabytes", figures.memory_growth_megabytes, limits.max_memory_growth)


def _audio_checks(tally: Tally, plan: Plan) -> Iterator[Check]:
    has_any = any(sound.mos.count for sound in tally.parts.values())
    for (index, path), sound in tally.parts.items():
        stage = plan.stages[index]
        if stage.name and has_any and not sound.mos.count:  # Not reached, or shorter than a window.
            continue
        part = ", ".join(filter(None, [stage.name, path if len(tally.paths) > 1 else None])) or None
        limits = stage.limits
        for check in (
            *_at_least("mos", sound.mos.mean, limits.min_mos),
            *_at_least("mos_p5", sound.mos.percentile(5), limits.lowest_p5),
        ):
            yield replace(check, part=part, cause=None if check.passed else _cause(sound))
        if sound.mos.count:
            for check in _at_most("dead_air_seconds", sound.dead_air_seconds, limits.max_dead_air):
                yield replace(check, part=part, cause=None if check.passed else "dead_air")
        if path == tally.looped_path:
            for check in _at_most("delay_seconds", sound.delay_seconds.percentile(95), limits.max_delay):
                yield replace(check, part=part)
