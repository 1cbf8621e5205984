"""The fleet's counters and histograms, which outlive the streams."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from monitor.calls.dialog import Dialog
from monitor.engine.snapshot import (
    INTERRUPTION_EDGES,
    MOS_EDGES,
    RESPONSE_EDGES,
    SETUP_EDGES,
    Histogram,
    PacketCounts,
    Snapshot,
    TapCounts,
)
from monitor.results import Call, Finding, FindingKind, Score, Severity, Side, Verdict
from monitor.verdict.record import SIDES

Key = TypeVar("Key")

MAX_CODECS = 64
"""SDP can name any codec, and each would be a label."""
# The final responses that are labels. Any other counts under its class, as `4xx`.
_STATUSES = frozenset(
    {200, 302, 400, 401, 403, 404, 407, 408, 480, 484, 486, 487, 488, 500, 502, 503, 504, 603}
)
STATUS_LABELS = (*map(str, sorted(_STATUSES)), "2xx", "3xx", "4xx", "5xx", "6xx", "none")


class _Tally:
    def __init__(self, edges: tuple[float, ...] = MOS_EDGES) -> None:
        self.edges, self.counts, self.total = edges, [0] * (len(edges) + 1), 0.0

    def observe(self, value: float) -> None:
        self.counts[bisect_left(self.edges, value)] += 1
        self.total += value


class Totals:
    def __init__(self) -> None:
        self._window_mos: defaultdict[tuple[str, str, str], _Tally] = defaultdict(_Tally)
        self._network_mos: defaultdict[tuple[str, str], _Tally] = defaultdict(_Tally)
        self._windows: Counter[tuple[str, str]] = Counter()
        self._packets: defaultdict[tuple[str, str], list[int]] = defaultdict(lambda: list(PacketCounts()))
        self._findings: Counter[tuple[str, FindingKind, Severity]] = Counter()
        self._bad_calls: Counter[tuple[str, FindingKind]] = Counter()
        self._verdicts: Counter[tuple[str, Verdict]] = Counter()
        self._attempts: Counter[tuple[str, str]] = Counter()
        self._failed_attempts: Counter[tuple[str]] = Counter()
        self._setup: defaultdict[tuple[str], _Tally] = defaultdict(lambda: _Tally(SETUP_EDGES))
        self._response: defaultdict[tuple[str, Side], _Tally] = defaultdict(lambda: _Tally(RESPONSE_EDGES))
        self._interruptions: defaultdict[tuple[str, Side], _Tally] = defaultdict(
            lambda: _Tally(INTERRUPTION_EDGES)
        )
        self._taps: dict[str, TapCounts] = {}
        self._codecs: dict[str | None, str] = {None: "unknown"}
        self.skipped_windows = 0
        self.refused_streams = 0
        self.failed_streams = self.failed_calls = 0

    def add_window(self, group: str, codec: str | None, window: Score) -> None:
        if window.mos is not None and window.method:
            self._window_mos[group, self._label(codec), window.method].observe(window.mos)
            self._windows[group, window.cause or "none"] += 1

    def add_packets(
        self, group: str, codec: str | None, added: PacketCounts, network_mos: float | None
    ) -> None:
        key = group, self._label(codec)
        counts = self._packets[key]
        for index, count in enumerate(added):
            counts[index] += count
        if network_mos is not None:
            self._network_mos[key].observe(network_mos)

    def add_finding(self, call: Call, finding: Finding) -> None:
        key = finding.group, finding.kind, finding.severity
        self._findings[key] += 1
        if finding.severity == "bad":
            # A call with many spells of one fault counts once, so that it cannot page by itself.
            alike = (own for own in call.findings if (own.group, own.kind, own.severity) == key)
            self._bad_calls[key[:2]] += finding is min(alike, key=lambda own: own.start_seconds)

    def add_call(self, call: Call, waits_seconds: Sequence[Sequence[float]]) -> None:
        """`waits_seconds` has those of each party."""
        groups = [party.group for party in call.parties if party.group] + [
            stream.group for stream in call.streams
        ]
        is_judged = call.verdict not in ("unscored", "failed")
        verdicts: dict[str, Verdict] = dict.fromkeys(groups, "good" if is_judged else "unscored")
        verdicts |= {own.group: own.severity for own in reversed(call.findings) if own.severity != "note"}
        if call.verdict == "failed" and (group := call.parties[-1].group):
            verdicts[group] = "failed"
        self._verdicts.update(verdicts.items())
        for side, party, waits in zip(SIDES, call.parties, waits_seconds, strict=True):
            if party.group and party.interruptions is not None and party.speech_seconds:
                self._interruptions[party.group, side].observe(party.interruptions)
                for seconds in waits:
                    self._response[party.group, side].observe(seconds)

    def add_attempt(self, group: str, dialog: Dialog, has_failed: bool) -> None:
        status, responded_at = dialog.progress.status, dialog.progress.responded_at
        label = (
            "none" if status is None else str(status) if status in _STATUSES else f"{min(status // 100, 6)}xx"
        )
        self._attempts[group, label] += 1
        self._failed_attempts[group,] += has_failed
        if responded_at is not None:
            self._setup[group,].observe(max(responded_at - dialog.started_at, 0.0))

    def add_tap(self, tap: str, packets: int, dropped: int, malformed: int) -> None:
        old = self._taps.get(tap, TapCounts(0, 0, 0))
        self._taps[tap] = TapCounts(old.packets + packets, old.dropped + dropped, old.malformed + malformed)

    def forget_group(self, group: str) -> None:
        tables: list[dict[Any, Any]] = [self._window_mos, self._network_mos, self._windows, self._packets]
        tables += [self._findings, self._bad_calls, self._verdicts, self._attempts, self._failed_attempts]
        tables += [self._setup, self._response, self._interruptions]
        for table in tables:
            for key in [key for key in table if key[0] == group]:
                del table[key]

    def snapshot(self) -> Snapshot:
        return Snapshot(
            window_mos=_histograms(self._window_mos),
            window_network_mos=_histograms(self._network_mos),
            windows=dict(self._windows),
            packets={key: PacketCounts(*counts) for key, counts in self._packets.items()},
            findings=dict(self._findings),
            bad_calls=dict(self._bad_calls),
            verdicts=dict(self._verdicts),
            attempts=dict(self._attempts),
            failed_attempts=dict(self._failed_attempts),
            setup_seconds=_histograms(self._setup),
            response_seconds=_histograms(self._response),
            interruptions=_histograms(self._interruptions),
            taps=dict(self._taps),
            skipped_windows=self.skipped_windows,
            refused_streams=self.refused_streams,
            failed_streams=self.failed_streams,
            failed_calls=self.failed_calls,
        )

    def _label(self, codec: str | None) -> str:
        if codec and codec not in self._codecs and len(self._codecs) <= MAX_CODECS:
            self._codecs[codec] = codec
        return self._codecs.get(codec, "other")


def _histograms(tallies: Mapping[Key, _Tally]) -> dict[Key, Histogram]:
    return {key: Histogram(tuple(tally.counts), tally.total, tally.edges) for key, tally in tallies.items()}
