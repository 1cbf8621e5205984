"""What a test is to do, and the limits that it is judged by."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from monitor.errors import InputError
from monitor.readers import as_number, as_tables, as_text, naming, read_table, read_toml
from monitor.soak.script.steps import MAX_STEPS, Step, expected_recordings, read_steps
from monitor.synth.network import Impairments
from monitor.synth.source import Phase

VERSION = 1
MAX_STAGES = 100
SHORTEST_JUDGED_SECONDS = 6.0
"""A phase that is shorter holds no whole window. It is a disturbance, and the next shows the recovery."""
_RECOVERY_SECONDS = 10.0
_MOS, _MOS_MARGIN = 4.0, 0.5
_DELAY_GROWTH_SECONDS = 0.3
_LARGE = 10_000_000

# Each option of the same name takes the same range.
_IMPAIRMENTS = {
    "loss": as_number(float, 0, 100),
    "burst": as_number(float, 1, 1000),
    "jitter": as_number(float, 0, 1000),
    "reorder": as_number(float, 0, 100),
    "duplicate": as_number(float, 0, 100),
    "drift": as_number(float, -50_000, 50_000),
}
_AUDIO_LIMITS = {
    "min_mos": as_number(float, 0, 5),
    "min_mos_p5": as_number(float, 0, 5),
    "min_call_mos": as_number(float, 0, 5),
    "max_dead_air": as_number(float, 0, _LARGE),
    "max_delay": as_number(float, 0, _LARGE),
}
_RUN_LIMITS = {
    "max_failed_calls": as_number(int, 0, _LARGE),
    "max_dropped_calls": as_number(int, 0, _LARGE),
    "max_bad_calls": as_number(int, 0, _LARGE),
    "max_setup": as_number(float, 0, _LARGE),
    "min_scored": as_number(float, 0, 100),
    "max_mos_decline": as_number(float, 0, 4),
    "max_delay_growth": as_number(float, 0, _LARGE),
    "max_memory_growth": as_number(float, 0, _LARGE),
}
LIMITS = _AUDIO_LIMITS | _RUN_LIMITS
_SECONDS = as_number(float, 0.02, _LARGE)


@dataclass(frozen=True, slots=True, kw_only=True)
class Limits:
    """Times are in seconds, memory in MB and `min_scored` in percent. `None` is the default, if any."""

    min_mos: float | None = None
    min_mos_p5: float | None = None
    min_call_mos: float | None = None
    max_dead_air: float = 1.0
    max_delay: float | None = None
    max_failed_calls: int = 0
    max_dropped_calls: int = 0
    max_bad_calls: int = 0
    max_setup: float | None = None
    min_scored: float = 90.0
    max_mos_decline: float | None = None
    max_delay_growth: float | None = None
    max_memory_growth: float | None = None

    @property
    def lowest_mos(self) -> float:
        return _MOS if self.min_mos is None else self.min_mos

    @property
    def lowest_p5(self) -> float:
        return self.lowest_mos - _MOS_MARGIN if self.min_mos_p5 is None else self.min_mos_p5

    @property
    def lowest_call_mos(self) -> float:
        if self.min_call_mos is None:
            return min(self.lowest_mos - _MOS_MARGIN, self.lowest_p5)
        return self.min_call_mos

    @property
    def most_call_delay_growth(self) -> float:
        return _DELAY_GROWTH_SECONDS if self.max_delay_growth is None else self.max_delay_growth


@dataclass(frozen=True, slots=True)
class Stage:
    """One phase of a scenario, with its limits. A run without a scenario has one that never ends."""

    name: str | None
    phase: Phase
    limits: Limits
    impairments: Mapping[str, float | str]
    """As the user gave them."""

    @property
    def is_judged(self) -> bool:
        return self.phase.seconds >= SHORTEST_JUDGED_SECONDS


@dataclass(frozen=True, slots=True)
class Plan:
    stages: tuple[Stage, ...]
    limits: Limits
    phases: tuple[Phase, ...]
    """What is done to our packets over time."""
    steps: tuple[Step, ...] = ()
    """What each call does. Without any, it plays the prompt or echoes."""

    @property
    def limits_mos(self) -> bool:
        """The default limits are for audio with a reference. A script that expects no recording has none."""
        limits = (stage.limits for stage in self.stages)
        is_asked = any((each.min_mos, each.min_mos_p5, each.min_call_mos) != (None,) * 3 for each in limits)
        return is_asked or not self.steps or bool(expected_recordings(self.steps))

    @property
    def seconds(self) -> float:
        """Once through, and on into the first phase if the last is a disturbance."""
        first, last = self.stages[0], self.stages[-1]
        recovery = 0.0 if last.is_judged else min(first.phase.seconds, _RECOVERY_SECONDS)
        return sum(stage.phase.seconds for stage in self.stages) + recovery

    @property
    def least_seconds(self) -> float:
        """The shortest run that tries every phase."""
        *earlier, last = (stage.phase.seconds for stage in self.stages)
        return sum(earlier) + min(last, SHORTEST_JUDGED_SECONDS)


def make_plan(options: Mapping[str, Any], scenario: Path | None = None, outage: str | None = None) -> Plan:
    """`options` holds the impairments and limits by name. A scenario's phases start from those."""
    given = {}
    for name, read in (_IMPAIRMENTS | LIMITS).items():
        if options.get(name) is not None:
            with naming("--" + name.replace("_", "-")):
                given[name] = read(options[name])
    stages, steps = _read_scenario(scenario, given) if scenario else ((), ())
    if stages and outage:
        raise InputError("--outage cannot be used with phases: give the scenario a phase with loss = 100")
    stages = stages or (_stage(None, math.inf, given | {"outage": outage}),)
    phases = (
        _with_outage(stages[0].phase.impairments, outage) if outage else [stage.phase for stage in stages]
    )
    return Plan(stages, _limits(given), tuple(phases), steps)


def _limits(values: Mapping[str, Any]) -> Limits:
    return Limits(**{limit.name: values[limit.name] for limit in fields(Limits) if limit.name in values})


def _stage(name: str | None, seconds: float, values: Mapping[str, Any]) -> Stage:
    impairments = Impairments(
        loss=values.get("loss", 0) / 100,
        burst_packets=values.get("burst"),
        jitter_seconds=values.get("jitter", 0) / 1000,
        reorder=values.get("reorder", 0) / 100,
        duplicate=values.get("duplicate", 0) / 100,
        drift_ppm=values.get("drift", 0),
    )
    named = {key: values[key] for key in (*_IMPAIRMENTS, "outage") if values.get(key)}
    return Stage(name, Phase(seconds, impairments), _limits(values), named)


def _with_outage(impairments: Impairments, outage: str) -> list[Phase]:
    try:
        seconds, period = map(_SECONDS, outage.split("/"))
    except ValueError:
        seconds = period = 0
    if seconds >= period:
        raise InputError(
            f"--outage is its length in seconds and a longer period, such as 2/30, not {outage!r}"
        )
    half = Phase((period - seconds) / 2, impairments)
    return [half, Phase(seconds, replace(impairments, loss=1.0)), half]


def _read_scenario(file: Path, given: Mapping[str, Any]) -> tuple[tuple[Stage, ...], tuple[Step, ...]]:
    with naming(str(file)):
        readers = {"phase": as_tables("phase", MAX_STAGES), "step": as_tables("step", MAX_STEPS)}
        if not (tables := read_table(read_toml(file, version=VERSION), readers)):
            raise ValueError("a scenario has tables, each headed [[phase]] or [[step]]")
        phases = enumerate(tables.get("phase", ()), 1)
        stages = tuple(_read_stage(f"phase {number}", table, given) for number, table in phases)
        return stages, read_steps(tables.get("step", ()), file.parent)


def _read_stage(place: str, table: Mapping[str, Any], given: Mapping[str, Any]) -> Stage:
    with naming(place):
        values = read_table(table, {"name": as_text, "seconds": _SECONDS, **_IMPAIRMENTS, **_AUDIO_LIMITS})
        if "seconds" not in values:
            raise ValueError("needs seconds, which is how long it lasts")
    return _stage(values.get("name", place), values["seconds"], {**given, **values})
