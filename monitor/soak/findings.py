"""Which of the monitor's own findings count against a test call."""

from collections.abc import Iterable
from typing import get_args

from monitor.results import Call, Cause, Finding
from monitor.soak.plan import Limits
from monitor.soak.rules import Rules
from monitor.synth.network import CLEAN
from monitor.verdict import policy

_SILENCES = frozenset({"dead_air", "one_way", "missing", "no_speech"})
_WINDOW_SECONDS = 4.0  # Low scores outlast their cause by this much.


def bad_findings(rules: Rules, call: Call, findings: Iterable[Finding]) -> list[Finding]:
    """Those that would make any call bad, less what the test itself has caused or allows."""
    origin = call.started_at.timestamp()
    return [
        finding
        for finding in findings
        if finding.severity == "bad"
        and not _is_excused(rules, finding.kind, origin + finding.start_seconds, origin + finding.end_seconds)
    ]


def _is_excused(rules: Rules, kind: str, start: float, end: float) -> bool:
    impaired = sum(
        min(ended + _WINDOW_SECONDS, end) - max(began, start)
        for index, began, ended in rules.impairments_between(start - _WINDOW_SECONDS, end)
        if rules.plan.phases[index].impairments != CLEAN
    )
    if (ours := impaired + rules.pace.was_deaf(start, end)) and end - start - ours < policy.FAULT_SECONDS:
        return True
    limits = [rules.plan.stages[index].limits for index, *_ in rules.stages_between(start, end)]
    if kind in _SILENCES:  # A script's steps know when the far end should speak.
        return bool(rules.plan.steps) or any(each.max_dead_air >= end - start for each in limits)
    return kind in get_args(Cause) and any(map(_allows_bad_audio, limits))


def _allows_bad_audio(limits: Limits) -> bool:
    usual = Limits()
    margin = usual.lowest_mos - policy.BAD_MOS
    return limits.lowest_mos < policy.BAD_MOS or limits.lowest_call_mos < usual.lowest_call_mos - margin
