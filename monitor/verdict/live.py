"""What the findings say of a call right now, for gauges, the live page and the log."""

from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from monitor.results import Call, Finding, Severity
from monitor.verdict import policy
from monitor.verdict.findings import MAX_FAULTS, is_same
from monitor.verdict.flow import Status
from monitor.verdict.record import SIDES, Report, audio_fault_of

Quality = Literal["good", "poor", "bad", "unscored"]


class LiveCall(NamedTuple):
    record: Call
    """Its `Report.outline`."""
    open_findings: tuple[Finding, ...]
    groups: Mapping[str, Quality]
    """Each group that sends in the call or is at fault, with the worst of its own open findings."""


def show(report: Report, outline: Call, now: float) -> LiveCall:
    """Also sets the `status` of the call's flows."""
    pairs = zip(report.faults, outline.findings, strict=True)
    still_open = [(fault, finding) for fault, finding in pairs if policy.is_open(fault.kind, now - fault.end)]
    groups: dict[str, Quality] = {}
    for leg, flow in report.call.flows():
        faults = [fault for fault, _ in still_open if flow in fault.flows]
        severity: Severity = faults[0].severity if faults else "note"
        flow.status = Status(outline.call, SIDES[leg.side_of(flow)], severity, audio_fault_of(faults))
        if flow.sources and groups.get(flow.src.group) != "good":
            groups[flow.src.group] = (
                "good" if flow.is_voice and now - flow.ended_at < policy.SILENCE_SECONDS else "unscored"
            )
    for fault, _ in reversed(still_open):  # The worst last.
        if fault.severity != "note":
            groups[fault.place.group] = fault.severity
    return LiveCall(outline, tuple(finding for _, finding in still_open), groups)


def news(report: Report, record: Call) -> Iterator[tuple[Call, Finding]]:
    """The findings that have not been announced at their present severity. Notes wait for the end."""
    announced = report.call.announced
    for fault, finding in zip(report.faults, record.findings, strict=True):
        # A sender that has not begun may only be late.
        is_unsure = fault.rests_on_absence and fault.end - fault.start < policy.SILENCE_SECONDS
        if record.in_progress and (fault.severity == "note" or is_unsure):
            continue
        known = (other for other in announced if is_same(other, fault))
        if not any(policy.rank(other.severity) >= policy.rank(fault.severity) for other in known):
            announced.append(fault)
            del announced[: -2 * MAX_FAULTS]
            yield record, finding
