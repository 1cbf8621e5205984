"""Tells an outage from a capture that does not show everything."""

import logging
from dataclasses import replace
from typing import Literal

from monitor.verdict import policy
from monitor.verdict.call import OpenCall
from monitor.verdict.findings.fault import Fault
from monitor.verdict.spans import Spans, drop_before, extend, length

Doubt = Literal["one_direction", "no_media", "cut_packets"]

WARNINGS: dict[Doubt, str] = {
    "one_direction": "the capture shows audio in one direction only: either it misses the other, or every "
    "call is one-way. Only calls in which somebody calls out in vain are flagged",
    "no_media": "the capture shows SIP but no RTP: either it misses the media, or no call has audio. "
    "Calls with missing audio are not flagged",
    "cut_packets": "the capture's snap length cuts packets short, so their audio is not scored",
}
_DOUBTS: dict[str, Doubt] = {"one_way": "one_direction", "missing": "no_media"}
_CALLS_FOR_A_DOUBT = 3
_BLIND_MARGIN_SECONDS, _BLIND_MEMORY_SECONDS = 1.0, 600.0

_log = logging.getLogger("monitor")


class CaptureCheck:
    """Packets that every call lacks, once there are a few calls, may be missing only from the capture."""

    def __init__(self) -> None:
        self._suspects: dict[Doubt, set[str]] = {doubt: set() for doubt in _DOUBTS.values()}
        """For each doubt that no call has yet disproved, the first calls that raise it."""
        self.doubts: dict[Doubt, None] = {}
        self.blind: Spans = []
        """When a tap missed packets."""

    def note_blindness(self, time: float) -> None:
        extend(self.blind, time - _BLIND_MARGIN_SECONDS, time + _BLIND_MARGIN_SECONDS)
        drop_before(self.blind, time - _BLIND_MEMORY_SECONDS)

    def disprove(self, doubt: Doubt) -> None:
        self._suspects.pop(doubt, None)
        self.doubts.pop(doubt, None)

    def raise_doubt(self, doubt: Doubt) -> None:
        if doubt not in self.doubts:
            self.doubts[doubt] = None
            _log.warning(WARNINGS[doubt])

    def may_yet_excuse(self, faults: list[Fault]) -> bool:
        """Whether calls that are still to come could show that one of these faults is the capture's."""
        doubts = (
            _DOUBTS[fault.kind] for fault in faults if fault.rests_on_absence and fault.severity == "bad"
        )
        return any(doubt in self._suspects for doubt in doubts)

    def review(self, call: OpenCall, faults: list[Fault]) -> list[Fault]:
        """The faults, with those that the capture may explain lowered to notes."""
        if not self._suspects:
            return faults
        kinds = {fault.kind for fault in faults if fault.severity == "bad"}
        for leg, flow in call.flows():
            # Where the SIP too is seen in one direction only, a lone flow counts against the capture alone.
            is_half_seen = leg.dialog and leg.dialog.saw_request != leg.dialog.saw_response
            if is_half_seen and length(flow.flowing) >= policy.NO_PACKETS_SECONDS:
                kinds.add("one_way")
        for kind, doubt in _DOUBTS.items():
            if (
                kind in kinds
                and (suspects := self._suspects.get(doubt)) is not None
                and doubt not in self.doubts
            ):
                suspects.add(call.id)
                if len(suspects) >= _CALLS_FOR_A_DOUBT:
                    self.raise_doubt(doubt)
        return [
            replace(fault, severity="note", sentence=fault.sentence + ", or the capture missed them")
            if fault.rests_on_absence and _DOUBTS[fault.kind] in self.doubts
            else fault
            for fault in faults
        ]
