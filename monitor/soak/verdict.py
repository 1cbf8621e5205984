"""Pass, fail or inconclusive: a run's figures against its limits."""

import itertools
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Literal

from monitor.soak.checks import Check, at_least, at_most, most_telling
from monitor.soak.plan import SHORTEST_JUDGED_SECONDS, Limits
from monitor.soak.rules import Part
from monitor.soak.script.figures import StepFigures
from monitor.soak.tally import CallCounts, ProblemCall, Sound, Tally

VERSION = 1
EXIT_STATUSES = {"pass": 0, "fail": 1, "inconclusive": 3}
UNFINISHED = "the run has not finished"
_MAX_PHASES = 240


@dataclass(frozen=True, slots=True)
class Failures:
    reason: str
    detail: str
    count: int


@dataclass(frozen=True, slots=True)
class PhaseSpan:
    """One pass through a phase."""

    name: str | None
    start_seconds: float
    end_seconds: float
    impairments: Mapping[str, float | str]


@dataclass(frozen=True, slots=True, kw_only=True)
class Verdict:
    """docs/soak-results.md describes each field. Those that an earlier release lacked have defaults."""

    version: int = VERSION
    verdict: Literal["pass", "fail", "inconclusive"] = "pass"
    reasons: tuple[str, ...] = ()
    cause: str | None = None
    finished: bool
    target: str
    started_at: datetime
    duration_seconds: float
    seed: int | None = None
    calls: CallCounts
    failures: tuple[Failures, ...]
    problem_calls: tuple[ProblemCall, ...] = ()
    codecs: tuple[str, ...]
    mos: float | None
    mos_p5: float | None
    mos_min: float | None
    dead_air_seconds: float | None
    delay_seconds: float | None
    setup_seconds: float | None
    first_audio_seconds: float | None = None
    clock_drift_ppm: float | None = None
    scored_percent: float | None
    mos_decline: float | None
    delay_growth_seconds: float | None
    memory_growth_megabytes: float | None
    checks: tuple[Check, ...] = ()
    steps: tuple[StepFigures, ...] = ()
    phases: tuple[PhaseSpan, ...] = ()
    timeline: list[dict[str, float]]


def judge(tally: Tally, target: str, seed: int, *, finished: bool) -> Verdict:
    verdict = _figures(tally, target, seed, finished)
    checks = (
        *_run_checks(verdict, tally.rules.plan.limits),
        *_phase_checks(tally),
        *tally.call_checks.values(),
        *_finding_checks(tally),
    )
    verdict, failed = replace(verdict, checks=checks), [check for check in checks if not check.passed]
    reasons = tuple(_reasons(verdict, failed)) if failed else ()
    if complaint := tally.rules.pace.complaint():
        return replace(verdict, verdict="inconclusive", reasons=(complaint,))
    if not finished:
        return replace(verdict, verdict="inconclusive", reasons=(UNFINISHED, *_failures(verdict)))
    if failed:
        cause = most_telling(failed).cause
        return replace(verdict, verdict="fail", reasons=reasons, cause=cause)
    return verdict


def _failures(verdict: Verdict) -> Iterator[str]:
    return (f"{each.detail} ({each.count} of {verdict.calls.total} calls)" for each in verdict.failures)


def _reasons(verdict: Verdict, failed: Sequence[Check]) -> Iterator[str]:
    if not verdict.calls.total:
        yield "there was no call"
    yield from _failures(verdict)
    if verdict.calls.answered:  # Else every check has failed for that one reason.
        yield from map(str, failed)


def _figures(tally: Tally, target: str, seed: int, finished: bool) -> Verdict:
    sound, growth, share = tally.sound, tally.series.growth("mos"), tally.scored_share
    rules, now = tally.rules, time.time()
    start, stages = rules.started_at, rules.plan.stages
    return Verdict(
        finished=finished,
        target=target,
        started_at=datetime.fromtimestamp(start, UTC),
        duration_seconds=now - start,
        seed=seed,
        calls=replace(tally.calls),
        failures=tuple(Failures(*failure, count) for failure, count in tally.failures.most_common()),
        problem_calls=tuple(sorted(tally.problem_calls, key=lambda call: call.started_at)),
        codecs=tuple(sorted(tally.codecs)),
        mos=sound.mos.mean,
        mos_p5=sound.mos.percentile(5),
        mos_min=sound.mos.percentile(0),
        dead_air_seconds=tally.dead_air_seconds if sound.mos.count and not rules.plan.steps else None,
        delay_seconds=sound.delay_seconds.percentile(50),
        setup_seconds=tally.setup_seconds.percentile(100),
        first_audio_seconds=tally.first_audio_seconds.percentile(50),
        clock_drift_ppm=tally.drift_ppm,
        scored_percent=None if share is None else 100 * share,
        mos_decline=None if growth is None else -growth,
        delay_growth_seconds=tally.series.growth("delay_seconds"),
        memory_growth_megabytes=tally.series.growth("memory_megabytes"),
        steps=tally.steps.figures(),
        phases=tuple(
            PhaseSpan(stages[index].name, began - start, ended - start, stages[index].impairments)
            for index, began, ended in itertools.islice(rules.stages_between(start, now), _MAX_PHASES)
        ),
        timeline=tally.series.steps(),
    )


def _run_checks(figures: Verdict, limits: Limits) -> Iterator[Check]:
    yield from at_least("answered_calls", figures.calls.answered, 1)
    yield from at_most("failed_calls", figures.calls.failed, limits.max_failed_calls)
    yield from at_most("dropped_calls", figures.calls.dropped, limits.max_dropped_calls)
    if figures.steps:
        yield from at_least("completed_scripts", figures.steps[-1].passed, 1)
    yield from at_most("setup_seconds", figures.setup_seconds, limits.max_setup)
    if figures.scored_percent is not None:
        yield from at_least("scored_percent", figures.scored_percent, limits.min_scored)
    yield from at_most("mos_decline", figures.mos_decline, limits.max_mos_decline)
    yield from at_most("delay_growth_seconds", figures.delay_growth_seconds, limits.max_delay_growth)
    yield from at_most("memory_growth_megabytes", figures.memory_growth_megabytes, limits.max_memory_growth)


def _finding_checks(tally: Tally) -> Iterator[Check]:
    kind = next((kind for kind, _ in tally.bad_calls.most_common(1)), None)
    yield from at_most(
        "bad_calls", tally.bad_calls.total(), tally.rules.plan.limits.max_bad_calls, cause=kind
    )


def _phase_checks(tally: Tally) -> Iterator[Check]:
    """A phase that no call met, or that has no window, fails."""
    rules = tally.rules
    for index, stage in enumerate(rules.plan.stages):
        if not (stage.is_judged and rules.plan.limits_mos):
            least = min(stage.phase.seconds, SHORTEST_JUDGED_SECONDS) / 2 if stage.name else None
            yield from at_least("call_seconds", tally.stage_seconds[index], least, part=stage.name)
            continue
        for path in rules.paths:
            sound, limits = tally.parts.get(Part(index, path), Sound()), stage.limits
            part = rules.title(Part(index, path))
            cause = next((cause for cause, _ in sound.causes.most_common(1)), None)
            yield from at_least("mos", sound.mos.mean, limits.lowest_mos, part=part, cause=cause)
            yield from at_least("mos_p5", sound.mos.percentile(5), limits.lowest_p5, part=part, cause=cause)
            if path == rules.looped_path:
                delay = sound.delay_seconds.percentile(95)
                yield from at_most("delay_seconds", delay, limits.max_delay, part=part)
